# InterLatent that is not told who is missing.
extends: volleyball
published_mca: null
model: {masked: false}
