# NCTRL as published, in which a separate HMM labels the regimes.
# The networks are the MLPs of its Table 2. The labels are the Viterbi path of an autoregressive
# hidden Markov model (HMM) of the observations.
extends: nctrl-a
model:
  encoder: mlp
  layers: 3
  width: 128
  prior: {kind: labelled-regime, regimes: 5, lags: 2, width: 16, bends: 2}
  weights: {beta: 0.02}
train: {steps: 4000, batch: 64, lr: 3.0e-3, repair: false}
