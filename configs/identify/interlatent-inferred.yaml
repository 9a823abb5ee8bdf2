# The public InterLatent class, inferring which latents are active.
# Its loss is Eq. 10. Its encoder is invertible and starts from ICA, and its prior has an on-off
# Markov chain for each latent.
process: {kind: intermittent, latents: 5, steps: 9, missing: 2}
model:
  encoder: mlp
  infer_support: true
  layers: 8
  prior: {kind: support, width: 16}
  weights: {beta: 1, decoder: 1.0e-3, transition_rows: 1.0e-4, transition_columns: 1.0e-4}
train: {steps: 4000, batch: 48, lr: 1.0e-2, restarts: 2}
