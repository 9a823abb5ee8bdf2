# The encoder stays as phase 1 left it.
extends: volleyball
published_mca: null
train: {freeze_encoder: true}
