# The fast variant: a frozen backbone on each annotated actor's crop instead of on the whole frame.
extends: volleyball-frozen
data: {boxes: tracked}
actors:
  count: 12
  backbone: {mode: crop, size: [128, 64]}
