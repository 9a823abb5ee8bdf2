# Adapt the bundled model to labels that you corrected in the report page.
# Pass --init to start from another model. gar adapt trains with this config too.
train:
  init: bundled
  latent: {epochs: 0}
  classifier: {epochs: 20, batch: 32, lr: 2.0e-4}
  jacobian: 1.0e-4
  augment:
    camera: {zoom: 0.05, tilt: 0.03}
    boxes: {jitter: [0.04, 0.02, 0.06, 0.03]}
    hide: 0.1
  anchor:
    clips: 3500  # about as many as the bundled models have learned from
    interpolate: 0.5
    augment:
      camera: {zoom: 0.2, tilt: 0.12, perspective: 0.2, pan: 0.1}
      boxes: {jitter: [0.8, 0.15, 0.2, 0.12], miss: 0.1, bystanders: 0.7}  # other formations
      vary_boxes: true
      key_frame_only: 0.5
      ball: {hide: 0.5}
