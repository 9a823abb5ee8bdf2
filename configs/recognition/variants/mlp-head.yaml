# The paper's classifier: an MLP over the concatenated latents, with actors ordered from left to right.
extends: volleyball
published_mca: null
model:
  head: {kind: mlp, width: 256, depth: 2}
train: {actions: 0}
