"""The learning rate's schedule, and the configs that are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from gar import GarError
from gar.core.config import override_tree
from gar.training.config import Schedule, load_train_config


def rates(steps, warmup):
    schedule = Schedule(warmup=warmup)
    return np.array([schedule.rate(step, steps) for step in range(steps)])


def test_the_rate_rises_in_a_straight_line_during_the_warm_up():
    assert rates(steps=20, warmup=0.2)[:4] == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8])


def test_the_rate_then_falls_along_a_cosine_from_one_to_zero():
    falling = rates(steps=1000, warmup=0.2)[200:]
    assert (np.diff(falling) < 0).all()

    at_thirds = falling[[0, 266, 533, -1]]
    assert at_thirds == pytest.approx([1, 0.75, 0.25, 0], abs=1e-3)


@pytest.mark.parametrize("steps", [1, 2, 100])
@pytest.mark.parametrize("warmup", [0, 0.1, 0.9])
def test_no_step_is_wasted_on_a_rate_of_zero(steps, warmup):
    assert rates(steps, warmup).min() > 0


def test_the_warm_up_cannot_take_the_whole_stage():
    with pytest.raises(ValidationError, match="warmup"):
        Schedule(warmup=1)


def test_a_sport_that_is_not_registered_is_refused():
    with pytest.raises(GarError, match=r"data\.sport.*voleyball.*volleyball"):
        load_train_config("custom", ["data.sport=voleyball"])


@pytest.mark.parametrize("key", ["model.head.kind=mlp", "model.latent=null", "actors.frames=5"])
def test_a_key_that_the_starting_model_would_overrule_is_refused(gar, simulated, key):
    options = ["--data", simulated, "--out", "run"]
    name, _ = key.split("=")
    Path("mine.yaml").write_text(json.dumps({"extends": "adapt", **override_tree([key])}))

    assert name in gar("train", "adapt", key, *options).error
    assert name in gar("train", "mine.yaml", *options).error
    assert name in gar("train", "custom", "--init", "bundled", key, *options).error


def test_a_written_out_config_that_starts_from_a_model_is_accepted(gar):
    Path("mine.yaml").write_text(gar("config", "adapt", "model.head.kind=attention").out)
    assert gar("config", "mine.yaml", "actors.detector.rate=2").code == 0
