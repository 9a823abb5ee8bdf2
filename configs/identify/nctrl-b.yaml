# The same as nctrl-a on NCTRL's dataset B, which has three mixing layers.
extends: nctrl-a
process: {layers: 3}
model: {layers: 16}
train: {steps: 5000}
