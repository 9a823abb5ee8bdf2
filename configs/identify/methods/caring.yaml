# The CaRiNG baseline: TDRL whose encoder also sees two earlier steps.
extends: tdrl
model:
  past: 2
  weights: {beta: 0.007}
