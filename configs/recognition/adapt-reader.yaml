# How gar adapt teaches the reader the rallies that you have reviewed.
# Half of its sights stay simulated, so that it does not forget other gyms.
extends: adapt
reader:
  model: null
  sights: 1200
  real: 0.5
  latent: {epochs: 0}
  classifier: {epochs: 2, batch: 8, optimizer: muon, lr: 5.0e-4}
