model:
  latent: {size: 2, width: 2, prior_width: 2, weights: {beta: 0.1}}
  head: {width: 4, depth: 1, heads: 2}
train:
  latent: {epochs: 1, batch: 4}
  classifier: {epochs: 2, batch: 4, lr: 0.01}
runtime: {device: cpu, tensorboard: false, checkpoint_seconds: 0}
