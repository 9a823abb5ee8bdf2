# gar's own method for switching regimes, on NCTRL's dataset A.
# The latents are mixed by two layers. The encoder is an invertible flow, and a hidden Markov model
# of the regimes is part of its likelihood.
process: {kind: regimes, latents: 8, regimes: 5, steps: 6, sequences: 50000, layers: 2}
model:
  encoder: flow
  layers: 6
  noise: [0.1, 0.002]
  prior: {kind: regime, regimes: 5, lags: 2, width: 48}
  weights: {decoder: 0, transition_rows: 0, transition_columns: 0}  # for VAEs built on it
train: {steps: 4000, batch: 128, lr: 1.0e-2, repair: true}
