# The LEAP baseline: TDRL with a penalty on dependent noise.
# A discriminator on the noise of the flow prior gives that penalty.
extends: tdrl
model:
  prior: {kind: adversarial}
  weights: {beta: 0.007}
