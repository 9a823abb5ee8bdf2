# LEAP: the flow prior with a discriminator on its noise.
extends: tdrl
model:
  prior: {kind: adversarial}
  weights: {beta: 0.007}
