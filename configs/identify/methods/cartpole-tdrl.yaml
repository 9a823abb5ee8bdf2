# The TDRL baseline on CartPole.
# It has the keypoints of the cartpole preset, and no regimes.
extends: cartpole
model:
  encoder: mlp
  prior: {kind: transition, bends: 2}
  weights: {beta: 0.002}
search:
  - {model.weights.beta: 0.002}
  - {model.weights.beta: 0.007}
  - {model.weights.beta: 0.02}
  - {model.weights.beta: 0.07}
