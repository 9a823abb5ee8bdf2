"""Every preset trains a model that can be tested."""

import pytest

from gar.core.config import presets
from gar.models.store import load_model
from tests.support import SMALL_BACKBONE, TINY

VARIANTS = [name for name, path in presets("recognition").items() if path.parent.name == "variants"]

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
    with_own_networks = [override for override in TINY if not override.startswith("model.")]
    quick_actors = [*SMALL_BACKBONE, "actors.backbone.finetune=false", "data.boxes=annotated"]
    one_epoch = ["train.latent.batch=9", "train.classifier={epochs: 1, batch: 9}"]
    settings = [*with_own_networks, *quick_actors, *one_epoch, "actors.ball={frames: 3}"]

    trained = gar("train", variant, "--data", simulated, "--out", "run", *settings, "--json").json
    tested = gar("test", "--model", trained["model"], "--data", simulated, "--json").json
    assert tested["clips"] == 6


@pytest.mark.parametrize(("preset", "classes"), CLASSES_OF_PRESET.items())
def test_every_volleyball_preset_runs_on_the_real_clips(real, gar, preset, classes):
    data = real / "volleyball"
    settings = [
        *TINY,
        "actors.frames=2",
        "actors.detector.height=270",
        "actors.backbone.size=[64,96]",
        "train.classifier.epochs=1",
        "data.split={train: [7, 39], test: [41]}",  # the videos that have frames
    ]

    trained = gar("train", preset, "--data", data, "--out", "run", *settings, "--json").json
    tested = gar("test", "--model", trained["model"], "--data", data, "--json").json
    assert (tested["clips"], tested["unreadable"]) == (44, 43)  # one has frames
    assert len(load_model("run").info.labels) == classes
