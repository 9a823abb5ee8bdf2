# InterLatent without the two penalties on the transition f.
extends: interlatent
model:
  weights: {decoder: 1.0e-4, transition_rows: 0, transition_columns: 0}
search:
  - {model.weights: {decoder: 1.0e-4}}
  - {model.weights: {decoder: 1.0e-3}}
  - {model.weights: {decoder: 1.0e-2}}
  - {model.weights: {decoder: 1.0e-1}}
