# Collective Activity: moving, waiting, queueing and talking, with boxes tracked outward from the annotated frames.
extends: volleyball-tracks
actors:
  count: 13
  backbone: {size: [480, 720]}
  detector: {height: 540, rate: 5}
train:
  classifier: {epochs: 15}
