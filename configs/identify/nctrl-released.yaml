# The same as nctrl-a on data in the style of NCTRL's released code.
extends: nctrl-a
process: {kind: released}
model:
  layers: 4
  prior: {shared: false, width: 16}  # a network per component, as in the paper
train: {steps: 3000, batch: 64, restarts: 3, repair: false}
