# The strongest recipe for the Volleyball benchmark, which needs a GPU.
# It learns from the clips' labels alone: people are detected, and gar's tracker follows the ball.
# docs/train.md gives the evidence for each choice.
published_mca: 95.7
data: {boxes: detected, ball_source: tracked}
actors:
  count: 16  # twelve players, and room for referees and people beside the court
  frames: 10
  geometry: true
  motion: true
  ball: {}
  backbone:
    name: resnet18.tv_in1k
    mode: roi
    size: [720, 1280]
    grid: [3, 2]  # about the cells of the last feature map that a player covers
    channels: 256
    scene: true
    finetune: true
  # The reader does not judge who plays, because it has learned from annotated boxes.
  detector: {height: 720, rate: 25, players: everyone}
model:
  latent:
    size: 128
    width: 512
    prior_width: 8
    weights: {beta: 0.02, decoder: 1.0e-3, transition_rows: 1.0e-4, transition_columns: 1.0e-4}
  head: {kind: attention, width: 256, depth: 2}
train:
  protocol: final  # the peers train once, on train and val together
  latent: {epochs: 10, batch: 32, accumulate: 4, lr: 1.0e-3}
  classifier:
    epochs: 30
    batch: 8
    accumulate: 2
    lr: 3.0e-4
    backbone_lr: 1.0e-4
    weight_decay: 0.05
    warmup: 0.17  # five epochs
  jacobian: 1.0e-4
  augment:
    frames: 5
    hide: 0.2
    scene: 0.9  # or else the model learns the gyms by heart
    # The ball is hidden now and then, so that the model still works where the tracker loses it.
    ball: {hide: 0.2, gap: 0.3}
runtime: {workers: 8}
