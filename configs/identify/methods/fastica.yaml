# The FastICA baseline, which unmixes the latents linearly.
# It is the flow model's starting point, with no layers and no training.
model:
  encoder: flow
  layers: 0
  prior: {kind: independent}
  weights: {decoder: 0, transition_rows: 0, transition_columns: 0}  # for VAEs built on it
train: {steps: 0}
