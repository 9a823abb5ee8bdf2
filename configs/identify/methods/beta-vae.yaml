# β-VAE: a standard normal prior at every step.
extends: tdrl
model:
  prior: {kind: independent}
