# The SlowVAE baseline, whose latents change by Laplace-distributed steps.
extends: tdrl
model:
  prior: {kind: slow}
