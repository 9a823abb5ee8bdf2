# The volleyball-plain preset with a frozen backbone.
# The backbone keeps its ImageNet weights, so both phases train from the cache.
extends: volleyball-plain
actors:
  backbone: {name: resnet18.a1_in1k, finetune: false}
train:
  classifier: {epochs: 40, batch: 32, accumulate: 1, lr: 1.0e-3}
