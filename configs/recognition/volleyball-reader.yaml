# The config of the bundled model's reader, which learns from simulated matches and real tracks.
# The classifier of clips is taken as it is from train.init.
data: {labels: corrected}
train:
  init: bundled
  protocol: final
  latent: {epochs: 0}
  classifier: {epochs: 0}
reader:
  classifier: {epochs: 30, batch: 16, optimizer: muon, lr: 3.0e-3, weight_decay: 0.05, warmup: 0.03}
