"""From a video to a ``Prediction``."""
