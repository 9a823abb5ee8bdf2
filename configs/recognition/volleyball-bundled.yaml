# The model that ships with gar: box geometry, trained under the default detector's measured errors.
extends: volleyball-boxes
data: {labels: corrected}
train:
  classifier: {epochs: 80}
  augment:
    camera: {zoom: 0.2, tilt: 0.12}
    boxes:  # from gar calibrate
      jitter: [0.117, 0.044, 0.096, 0.066]
      bias: [-0.038, -0.018, 0.008, -0.033]
      miss: 0.072
      merge: 0.419
      bystanders: 1.0
    vary_boxes: true
    hide: 0
