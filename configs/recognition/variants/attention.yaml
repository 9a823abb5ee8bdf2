# No latent model: the attention head reads the actors' features.
extends: volleyball
published_mca: null
model: {latent: null}
train: {jacobian: 0}
