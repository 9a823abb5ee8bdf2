# No latent model: the actors are pooled and classified.
extends: volleyball
published_mca: null
model:
  latent: null
  head: {depth: 0}
train: {jacobian: 0}
