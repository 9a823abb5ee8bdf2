# InterLatent without the penalty on the mixing g.
extends: interlatent
model:
  weights: {decoder: 0}
