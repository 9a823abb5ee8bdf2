# The TDRL baseline: a sequential VAE that assumes nothing is missing.
# Its prior has a flow for each latent component.
model:
  encoder: mlp
  layers: 2
  width: 64
  prior: {kind: transition, width: 16, bends: 2}
  weights: {beta: 0.02, decoder: 0, transition_rows: 0, transition_columns: 0}
train: {steps: 2500, batch: 48, lr: 1.0e-2}
search:
  - {model.weights.beta: 0.002}
  - {model.weights.beta: 0.007}
  - {model.weights.beta: 0.02}
  - {model.weights.beta: 0.07}
