"""Every preset trains a model that can be tested."""

import pytest

from gar.core.config import presets
from gar.models.store import load_model
from gar.training.config import load_train_config
from tests.support import SMALL_BACKBONE, TINY
from tests.training.runs import real_clips_with_frames

VARIANTS = [name for name, path in presets("recognition").items() if path.parent.name == "variants"]

ONE_EPOCH = [
    "train.latent={epochs: 1, batch: 9, accumulate: 1}",
    "train.classifier={epochs: 1, batch: 9, accumulate: 1}",
]

CLASSES_OF_PRESET = {
    "volleyball": 8,
    "volleyball-paper": 8,
    "volleyball-plain": 8,
    "volleyball-frozen": 8,
    "volleyball-tracks": 8,
    "volleyball-crops": 8,
    "volleyball-six": 6,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_comparison_runs_to_a_tested_model(simulated, gar, variant):
    has_latent = load_train_config(variant).model.latent is not None
    tiny = [each for each in TINY if has_latent or not each.startswith("model.latent")]
    quick_actors = [*SMALL_BACKBONE, "actors.backbone.finetune=false", "actors.ball={frames: 3}"]
    settings = [*tiny, *quick_actors, *ONE_EPOCH, "data.boxes=annotated"]

    trained = gar("train", variant, "--data", simulated, "--out", "run", *settings, "--json").json
    tested = gar("test", "--model", trained["model"], "--data", simulated, "--json").json
    assert tested["clips"] == 6


@pytest.mark.parametrize(("preset", "classes"), CLASSES_OF_PRESET.items())
def test_every_volleyball_preset_runs_on_the_real_clips(real, gar, preset, classes):
    data = real_clips_with_frames(real)
    settings = [
        *TINY,
        "actors.frames=2",
        "actors.detector.height=270",
        "actors.backbone={size: [64, 96], stage: 2}",
        *ONE_EPOCH,
        "data.split={train: [7, 39], test: [41]}",
    ]

    trained = gar("train", preset, "--data", data, "--out", "run", *settings, "--json").json
    tested = gar("test", "--model", trained["model"], "--data", data, "--json").json
    assert tested["clips"] == 1
    assert len(load_model("run").info.labels) == classes
