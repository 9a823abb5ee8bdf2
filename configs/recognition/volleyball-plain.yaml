# A fine-tuned ResNet-18 model of the players, with no scene and no ball.
# It learns from the clips' labels alone. Release 0.1 called it volleyball.
data: {boxes: detected}
actors:
  count: 16
  frames: 10
  geometry: true
  backbone: {name: resnet18.tv_in1k, mode: roi, size: [720, 1280], grid: [2, 1], finetune: true}
  # The reader does not judge who plays, because it has learned from annotated boxes.
  detector: {height: 720, rate: 25, players: everyone}
model:
  latent:
    size: 32
    width: 256
    prior_width: 8
    weights: {beta: 0.02, decoder: 1.0e-3, transition_rows: 1.0e-4, transition_columns: 1.0e-4}
  head: {kind: attention, width: 128, depth: 2}
train:
  latent: {epochs: 10, batch: 32, lr: 1.0e-3}
  classifier:
    {epochs: 30, batch: 8, accumulate: 4, lr: 3.0e-4, backbone_lr: 1.0e-4, weight_decay: 0.05}
  jacobian: 1.0e-4
  augment: {hide: 0.2}
runtime: {workers: 8}
