# TDRL: the same sequential VAE with no notion of missingness and no penalty.
extends: volleyball
published_mca: 92.9
model:
  masked: false
  latent:
    weights: {decoder: 0, transition_rows: 0, transition_columns: 0}
train: {jacobian: 0}
