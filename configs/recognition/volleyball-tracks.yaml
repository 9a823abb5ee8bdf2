# Annotated boxes: the tracking annotation, else tracks_normalized.pkl, else tracked outward from the key frame.
extends: volleyball
published_mca: null
data: {boxes: tracked}
actors: {count: 12}
