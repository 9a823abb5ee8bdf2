"""The classifier, the whole model and its saved format."""
