# A model for your own ready-made features in an .npz file.
# The shape of the features is read from the file.
model:
  latent:
    size: 32
    width: 128
    prior_width: 8
    weights: {beta: 0.02, decoder: 1.0e-3, transition_rows: 1.0e-4, transition_columns: 1.0e-4}
  head: {kind: attention, width: 64, depth: 1}
train:
  latent: {epochs: 8, batch: 64, lr: 3.0e-3}
  classifier: {epochs: 40, batch: 64, lr: 2.0e-3, weight_decay: 0.2}  # val chooses among these
  jacobian: 1.0e-3
  augment: {hide: 0.5}
