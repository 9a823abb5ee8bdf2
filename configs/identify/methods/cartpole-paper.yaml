# NCTRL as published, on the images of CartPole.
# The encoder and the decoder are the CNNs of Table 3 in NCTRL's supplement.
process: {kind: cartpole, latents: 2, steps: 8, sequences: 800}
model:
  encoder: cnn
  latents: 4
  prior: {kind: labelled-regime, regimes: 5, lags: 2, width: 16, bends: 2}
  weights: {beta: 0.02, decoder: 0, transition_rows: 0, transition_columns: 0}
train: {steps: 1200, batch: 8, lr: 2.0e-3}
