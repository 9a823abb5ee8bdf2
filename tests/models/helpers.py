"""Small recognisers with random weights."""

import pytest
import torch

from gar.core.config import presets
from gar.datasets.volleyball_labels import LABELS
from gar.models.onnx import missing_for_export
from gar.models.recogniser import ModelInfo, Recogniser
from gar.training.config import load_train_config
from tests.support import random_batch

MIRROR = [4, 5, 6, 7, 0, 1, 2, 3]
"""What each volleyball label becomes in a flipped image."""

VARIANTS = [name for name, path in presets("recognition").items() if path.parent.name == "variants"]
BOX_PRESETS = ["volleyball-boxes", *(f"volleyball-boxes+{name}" for name in VARIANTS)]
"""The model of boxes, and every baseline and ablation of it."""

JUNK = [torch.nan, torch.inf, 1e9]
"""What a missing actor's numbers might be."""

WITH_SCENE = {"size": (32, 64), "stage": 1, "channels": 4, "scene": True, "finetune": True}
"""The settings of a small backbone, for ``batch_with_frames``."""

needs_export = pytest.mark.skipif(
    missing_for_export() is not None, reason=f"exporting needs {missing_for_export()}"
)


def config_of(preset="volleyball-boxes", *overrides):
    """The preset for the five slots of ``random_batch``, with the penalty at every step."""
    common = ["actors.count=5", "train.jacobian_every=1", "runtime.device=cpu"]
    return load_train_config(preset, [*common, *overrides])


def model_of(config, **info):
    """A volleyball model. Its heads are perturbed, because some of their weights start at zero."""
    fields = {"labels": list(LABELS), "mirror": MIRROR, "sport": "volleyball"} | info
    model = Recogniser(ModelInfo(actors=config.actors, model=config.model, **fields))
    for parameter in model.heads.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def small_model(preset="volleyball-boxes", *overrides, **info):
    return model_of(config_of(preset, *overrides), **info)


def fill_missing(values, visible, junk):
    """``values [..., D]`` with ``junk`` wherever an actor is missing."""
    return values.masked_fill(~visible[..., None], junk)


def batch_with_frames():
    pixels = torch.randint(256, (3, 3, 32, 64, 3), dtype=torch.uint8)
    return random_batch() | {"pixels": pixels}
