"""The model card of a run: what a stranger needs to know, in the form that the hub shows."""

from gar.core.tables import markdown_table
from gar.models.recogniser import Recogniser

CARD_FILE = "README.md"

TEMPLATE = """\
---
library_name: gar
pipeline_tag: video-classification
tags: [group-activity-recognition]
---

# A model of group activities

This model was trained with gar{simulated}. It gives a short clip one of {classes} labels.

{table}
```python
import gar

predictor = gar.load("hf-hub:USER/NAME")  # or the path of this folder
{use}
```

Loading it runs no code from this folder.{own}
Its accuracy is not stated here. `gar test --model MODEL --data DATA` measures that.
"""


def model_card(model: Recogniser) -> str:
    """Return the page. It names no path and no video."""
    info = model.info
    actors = info.actors
    inputs = {
        "boxes": actors.geometry,
        "their motion": actors.motion,
        f"{actors.precomputed} ready-made numbers for an actor": actors.precomputed,
        f"images, through {actors.backbone and actors.backbone.name}": actors.backbone,
        "the ball": actors.ball,
        "the whole scene": actors.has_scene,
    }
    latent = info.model.latent
    terms = ("beta", "decoder", "transition_rows", "transition_columns")
    facts = {
        "labels": ", ".join(info.labels),
        "sport": info.sport,
        "a clip": f"{actors.frames} step(s) of up to {actors.count} actor(s)",
        "it sees": ", ".join(name for name in inputs if inputs[name]),
        "a clip's arrays": "; ".join(f"{name} {shape}" for name, shape in info.arrays.items())
        or None,
        "is told who is missing": "yes" if info.model.masked else "no",
        "latents of an actor": latent.size if latent else "none",
        "weights in their loss": latent
        and ", ".join(f"{term} {getattr(latent.weights, term):g}" for term in terms),
        "prior": latent and (latent.prior or "the paper's"),
        "head": info.model.head.kind,
        "reads whole matches with": "a reader of its own" if model.reader else None,
        "parameters": f"{sum(each.numel() for each in model.parameters()):,}",
        "videos learned from": len(info.trained_on),
        "annotations learned from": ", ".join(info.annotations or ["not recorded"]),
        "code that you must register": ", ".join(info.model.sources()) or None,
        "warnings from training": "; ".join(info.warnings) or None,
    }
    rows = [[name, " ".join(str(fact).split())] for name, fact in facts.items() if fact is not None]
    use = 'prediction = predictor.predict("match.mp4")'
    if actors.precomputed:
        arguments = ", ".join(f"{name}={name}" for name in info.arrays or ["features"])
        use = f"probabilities = predictor.classify({arguments})"
    return TEMPLATE.format(
        simulated=" on **simulated** data" if info.simulated else "",
        classes=len(info.labels),
        table=markdown_table(["", "this model"], rows),
        use=use,
        own=" So get the code that the table names from its author."
        if info.model.sources()
        else "",
    )
