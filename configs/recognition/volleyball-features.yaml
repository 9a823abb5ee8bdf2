# A Volleyball model for the whole-frame features in frame_features.npz.
# The labels come from the Volleyball annotations beside that file.
extends: features
data: {features: frame_features.npz}
train: {classifier: {epochs: 10}}  # these features are weak, and soon learned by heart
