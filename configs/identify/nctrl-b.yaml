# NCTRL's dataset B: as A, with three-layer mixing.
extends: nctrl-a
process: {layers: 3}
model: {layers: 16}
train: {steps: 8000, restarts: 1}
