# SlowVAE: Laplace steps.
extends: tdrl
model:
  prior: {kind: slow}
