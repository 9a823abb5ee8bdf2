# gar's own method for latents that go missing and come back.
# The encoder is an invertible flow. A two-state Markov chain for each latent estimates at which
# steps that latent is active.
process: {kind: intermittent, latents: 5, steps: 9, missing: 2}
model:
  encoder: flow
  layers: 8
  noise: [0.2, 0.01]
  prior: {kind: support, width: 16}
  weights: {decoder: 0, transition_rows: 0, transition_columns: 0}  # for VAEs built on it
train: {steps: 3000, batch: 48, lr: 1.0e-2, restarts: 2}
