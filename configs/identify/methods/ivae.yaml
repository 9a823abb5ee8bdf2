# iVAE, with the last observation as its auxiliary variable.
extends: tdrl
model:
  prior: {kind: auxiliary}
