# InterLatent without the penalty on the decoder g.
extends: interlatent
model:
  weights: {transition_rows: 1.0e-4, transition_columns: 1.0e-4, decoder: 0}
search:
  - {model.weights: {transition_rows: 1.0e-4, transition_columns: 1.0e-4}}
  - {model.weights: {transition_rows: 1.0e-3, transition_columns: 1.0e-3}}
  - {model.weights: {transition_rows: 1.0e-2, transition_columns: 1.0e-2}}
  - {model.weights: {transition_rows: 1.0e-1, transition_columns: 1.0e-1}}
