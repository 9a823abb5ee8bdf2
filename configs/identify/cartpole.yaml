# gar's own method on 64x64 images of CartPole in five environments.
# Learned keypoints describe each image. A flow with a hidden Markov model of the regimes is then
# fitted to them, starting from a linear one.
process: {kind: cartpole, latents: 2, steps: 16, sequences: 1500}
model:
  keypoints: 6
  encoder: flow
  layers: 2
  noise: [0.005, 0.005]
  linear_start: true
  prior: {kind: regime, regimes: 5, lags: 2, width: 16}
  weights: {decoder: 0, transition_rows: 0, transition_columns: 0}  # for VAEs built on it
train: {steps: 3000, batch: 32, lr: 1.0e-2}
