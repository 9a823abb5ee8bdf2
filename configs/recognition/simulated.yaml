# A small ResNet-18 model for the simulated matches of gar demo.
actors:
  count: 12
  frames: 3
  stride: 3
  backbone: {name: resnet18.a1_in1k, mode: crop, size: [64, 48], stage: -2, grid: [2, 1]}
model:
  latent:
    size: 24
    width: 96
    prior_width: 8
    weights: {beta: 0.02, decoder: 1.0e-3, transition_rows: 1.0e-4, transition_columns: 1.0e-4}
  head: {kind: attention, width: 48, depth: 1}
train:
  latent: {epochs: 8, batch: 32, lr: 3.0e-3}
  classifier: {epochs: 30, batch: 32, lr: 4.0e-3, weight_decay: 0.1}
  jacobian: 1.0e-4
  jacobian_every: 4
  augment: {hide: 0.3}
