# CaRiNG: TDRL whose encoder also sees the two steps before.
extends: tdrl
model:
  past: 2
  weights: {beta: 0.007}
