# A deeper flow and a longer fit, for mixing with four nonlinear layers or more.
extends: intermittent
model: {layers: 16}
train: {steps: 5000, restarts: 1}
