# The β-VAE baseline, whose prior is a standard normal at every step.
extends: tdrl
model:
  prior: {kind: independent}
