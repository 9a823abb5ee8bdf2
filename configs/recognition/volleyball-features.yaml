# Whole-frame features in frame_features.npz, labelled by the Volleyball annotations beside it.
extends: features
data: {features: frame_features.npz}
