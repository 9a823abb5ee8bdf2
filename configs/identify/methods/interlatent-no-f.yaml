# InterLatent without the penalties on the transition f.
extends: interlatent
model:
  weights: {transition_rows: 0, transition_columns: 0}
