# NCTRL as published: the MLPs of Table 2, and Viterbi labels from an autoregressive HMM on x.
extends: nctrl-a
model:
  encoder: mlp
  layers: 3
  width: 128
  prior: {kind: labelled-regime, regimes: 5, lags: 2, width: 16, bends: 2}
  weights: {beta: 0.02}
train: {steps: 4000, batch: 64, lr: 3.0e-3, restarts: 1}
