# The bundled reader of matches, from simulated play and real tracks.
# The classifier of clips is taken as it is from train.init.
data: {labels: corrected}
train:
  init: bundled
  protocol: final
  latent: {epochs: 0}
  classifier: {epochs: 0}
reader:
  classifier: {epochs: 32, batch: 16, optimizer: muon, lr: 3.0e-3, weight_decay: 0.05, warmup: 0.03}
