"""Release 0.1's results stay as they were. Tolerances allow for rounding on another CPU."""

import json
from pathlib import Path

import pytest

from tests.pinned import cases

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def numbers_of(epoch):
    return {name: value for name, value in epoch.items() if name != "stage"}


@pytest.mark.parametrize("seed", range(4))
def test_the_bundled_model_s_probabilities(tmp_path, seed):
    expected = RELEASED["probabilities"][seed]
    assert cases.bundled_probabilities(tmp_path, seed) == pytest.approx(expected, abs=1e-5)


def test_the_events_of_a_real_rally(real):
    expected = [pytest.approx(event, abs=1.5e-3) for event in RELEASED["events"]]
    assert cases.events_from_tracks(real) == expected


@pytest.mark.parametrize("preset", cases.RUNS)
def test_the_losses_of_a_short_run(tmp_path, simulated, preset):
    measured = cases.training_losses(tmp_path / "run", simulated, preset)
    for epoch, expected in zip(measured, RELEASED["losses"][preset], strict=True):
        assert epoch["stage"] == expected["stage"]
        assert numbers_of(epoch) == pytest.approx(numbers_of(expected), rel=2e-3)


@pytest.mark.parametrize("preset", cases.EXPERIMENTS)
def test_the_scores_of_a_short_experiment(tmp_path, preset):
    expected = RELEASED["identify"][preset]
    without_repairs = cases.identify_scores(tmp_path, preset, "train.repair=false")
    assert without_repairs == pytest.approx(expected, rel=2e-3)
