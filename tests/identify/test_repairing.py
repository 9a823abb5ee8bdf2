from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from gar.identify.experiment import identify
from gar.identify.fitting import fit_once
from gar.identify.metrics import score
from gar.identify.processes import simulate
from gar.identify.repairs import NoiseAxes, repairs, turn
from gar.identify.settings import load_experiment

BRIEF = ["process={latents: 3, sequences: 200}", "train={steps: 6, batch: 32}"]


@pytest.fixture(scope="module")
def good_fit():
    small = [
        "process={latents: 3, regimes: 3, layers: 1, sequences: 3000}",
        "model={layers: 0, prior: {regimes: 3, width: 16}}",
        "train={steps: 450, seed: 11}",
    ]
    experiment = load_experiment("nctrl-a", small)
    series = simulate(experiment.process, seed=11)
    return fit_once(experiment, series, size=3, restart=0), series


def copy_of(fitted):
    return replace(fitted, model=deepcopy(fitted.model))


def test_a_fit_that_has_lost_a_regime_finds_it_again(good_fit):
    original, series = good_fit
    fitted = copy_of(original)
    with torch.no_grad():
        fitted.model.prior.flow.bias[0, :3] += 100  # the first regime now explains no step

    tried = list(repairs(fitted, series, series))

    broken = score(series, fitted.infer(series), lags=2)
    repaired = score(series, tried[-1][1].infer(series), lags=2)
    assert tried[0][0] == "split"
    assert broken["regime_accuracy"] < 0.7
    assert repaired["regime_accuracy"] > 0.9
    assert repaired["mcc"] > 0.95


def test_a_fit_whose_latents_are_rotated_is_turned_back(good_fit):
    original, series = good_fit
    fitted = copy_of(original)
    rotation = torch.tensor([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
    turn(fitted.model.encoder, fitted.model.prior, NoiseAxes(rotation, torch.zeros(4, 3)))

    name, turned = list(repairs(fitted, series, series))[-1]

    assert name == "turn"
    assert score(series, fitted.infer(series), lags=2)["mcc"] < 0.9
    assert score(series, turned.infer(series), lags=2)["mcc"] > 0.95
    assert turned.held_out_loss(series) < fitted.held_out_loss(series)


def test_the_result_lists_each_repair_and_keeps_the_best_held_out_fit():
    result = identify(load_experiment("nctrl-a", BRIEF))

    assert "repair" not in result["tried"][0]
    assert result["tried"][-1]["repair"] in ("split", "turn")
    assert result["chosen"] == min(result["tried"], key=lambda tried: tried["held_out_loss"])


@pytest.mark.parametrize(
    "override",
    ["train.repair=false", "train.steps=0", "model.prior.kind=slow", "model.encoder=mlp"],
)
def test_only_a_trained_flow_with_regimes_is_repaired(override):
    result = identify(load_experiment("nctrl-a", [*BRIEF, override]))

    assert len(result["tried"]) == 1
