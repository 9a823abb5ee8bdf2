# InterLatent as its paper gives it, with the three penalties of Eq. 10.
# It is TDRL's sequential VAE with those penalties added to the loss.
extends: tdrl
model:
  weights:
    beta: 0.02
    decoder: 1.0e-4
    transition_rows: 1.0e-4
    transition_columns: 1.0e-4
    normalise: true
search:
  - {model.weights: {decoder: 1.0e-4, transition_rows: 1.0e-4, transition_columns: 1.0e-4}}
  - {model.weights: {decoder: 1.0e-3, transition_rows: 1.0e-3, transition_columns: 1.0e-3}}
  - {model.weights: {decoder: 1.0e-2, transition_rows: 1.0e-2, transition_columns: 1.0e-2}}
  - {model.weights: {decoder: 1.0e-1, transition_rows: 1.0e-1, transition_columns: 1.0e-1}}
