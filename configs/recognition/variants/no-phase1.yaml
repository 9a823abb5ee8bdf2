# The same encoder and head, trained on labels from the start.
extends: volleyball
published_mca: null
train:
  latent: {epochs: 0}
