"""A run that release 0.1 began with the preset volleyball goes on as it began."""

import json
from pathlib import Path

import pytest

from gar import GarError
from gar.models.store import load_model
from gar.training.config import load_train_config
from gar.training.losses import LatentObjective
from gar.training.run import train
from gar.training.run_folder import with_earlier_defaults, with_released_preset
from tests.support import SMALL_BACKBONE
from tests.training.runs import (
    SAVE_EVERY_STEP,
    killed_at,
    killed_at_first_classifier_step,
    tiny_config,
)

QUICK = [*SMALL_BACKBONE, "data.boxes=annotated", SAVE_EVERY_STEP]


@pytest.fixture
def plain_run(simulated, tmp_path):
    folder = tmp_path / "run"
    with killed_at(LatentObjective, "forward", call=2):
        train(tiny_config(*QUICK, preset="volleyball-plain"), simulated, folder)
    return folder


def mark_as_released(folder):
    stored = json.loads((folder / "run.json").read_text())
    del stored["inputs"], stored["first_version"]
    (folder / "run.json").write_text(json.dumps({**stored, "version": 1}))


def test_a_released_run_survives_two_more_starts(simulated, plain_run, capfd):
    mark_as_released(plain_run)
    today = tiny_config(*QUICK, preset="volleyball")
    with killed_at_first_classifier_step():
        train(today, simulated, plain_run)
    actors = load_model(train(today, simulated, plain_run)).info.actors

    assert actors.ball is None
    assert not actors.has_scene
    assert capfd.readouterr().err.count("now called volleyball-plain") == 2


def test_a_run_of_volleyball_plain_is_not_taken_for_a_released_one(simulated, plain_run):
    with pytest.raises(GarError, match="other settings"):
        train(tiny_config(*QUICK, preset="volleyball"), simulated, plain_run)


@pytest.mark.parametrize("variant", ["tdrl", "attention", "mlp-head", "volleyball-six"])
@pytest.mark.parametrize("overrides", [[], ["model.head.width=32"], ["actors.backbone=null"]])
def test_what_builds_on_the_preset_goes_on_too(variant, overrides):
    stored = load_train_config(f"volleyball-plain+{variant}", overrides)
    asked = load_train_config(variant, [*overrides, "runtime.workers=3", "data.cache=elsewhere"])
    resumed = with_released_preset(asked, stored, Path("run"))

    assert resumed.deciding_keys() == stored.deciding_keys()
    assert resumed.runtime.workers == 3
    assert resumed.data.cache == "elsewhere"


@pytest.mark.parametrize(
    ("then", "now"),
    [([], ["train.seed=1"]), ([], ["model.latent.size=64"]), (["model.latent.size=64"], [])],
)
def test_a_change_of_the_users_own_is_not_passed_over(then, now):
    stored = load_train_config("volleyball-plain", then)
    asked = load_train_config("volleyball", now)
    assert with_released_preset(asked, stored, Path("run")) is asked


def test_a_released_run_of_adapt_goes_on_without_an_anchor():
    asked = load_train_config("adapt")
    stored = asked.model_dump(exclude={"train": {"anchor"}})
    resumed = with_earlier_defaults(asked, type(asked).model_validate(stored), Path("run"))
    assert resumed.train.anchor is None
    assert with_earlier_defaults(asked, asked, Path("run")).train.anchor is not None
