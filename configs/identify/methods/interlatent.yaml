# The paper's method as written: a sequential VAE with Eq. 10's three penalties.
extends: tdrl
model:
  weights: {beta: 0.02, decoder: 1.0e-4, transition_rows: 1.0e-4, transition_columns: 1.0e-4, normalise: true}
search:
  - {model.weights: {decoder: 1.0e-4, transition_rows: 1.0e-4, transition_columns: 1.0e-4}}
  - {model.weights: {decoder: 1.0e-3, transition_rows: 1.0e-3, transition_columns: 1.0e-3}}
  - {model.weights: {decoder: 1.0e-2, transition_rows: 1.0e-2, transition_columns: 1.0e-2}}
  - {model.weights: {decoder: 1.0e-3, transition_rows: 1.0e-3, transition_columns: 1.0e-3, normalise: false}}
