import math
from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from gar.identify.experiment import identify
from gar.identify.fitting import fit_once
from gar.identify.metrics import score
from gar.identify.processes import simulate
from gar.identify.regimes import RegimePrior
from gar.identify.repairs import (
    better_axes,
    regime_worth,
    repairs,
    spare_regime,
    split_busiest_regime,
    turn,
)
from gar.identify.settings import load_experiment
from gar.latent.flow_encoder import FlowEncoder
from gar.latent.observed import Observed, history
from tests.latent.helpers import perturbed

MEANS = torch.tensor([[-4.0, 0.0], [4.0, 0.0], [0.0, 8.0]])


def prior_with_means(means, shared=True):
    """A prior whose regimes are unit Gaussians around ``means [R, L]``, whatever the past."""
    prior = RegimePrior(size=2, width=4, bends=2, lags=1, regimes=len(means), shared=shared)
    prior.flow.output.data *= 0.01
    prior.flow.bias.data[0] = means.flatten()
    return prior


def sequences_in(regimes, scales=None):
    """Latents whose sequence i stays in ``regimes[i]``."""
    regimes = torch.tensor(regimes)
    noise = torch.randn(len(regimes), 6, 1, 2)
    if scales is not None:
        noise = noise * scales[regimes, None, None]
    return Observed.of(MEANS[regimes, None, None] + noise)


def test_no_regime_is_spare_when_each_explains_steps_of_its_own():
    latents = sequences_in([0, 1, 2] * 20)

    assert spare_regime(prior_with_means(MEANS), latents) is None


def test_a_regime_that_no_step_uses_is_spare():
    latents = sequences_in([0, 2] * 20)

    assert spare_regime(prior_with_means(MEANS), latents) == 1


def test_twin_regimes_are_worth_nothing_although_they_are_used():
    latents = sequences_in([0, 1] * 20)

    worth = regime_worth(prior_with_means(MEANS[[0, 1, 1]]), latents)

    assert worth[0] > 1000
    assert worth[1:].max() <= 0


@pytest.mark.parametrize("shared", [True, False])
def test_a_split_gives_the_spare_regime_the_density_of_the_busiest(shared):
    prior = perturbed(prior_with_means(MEANS, shared), by=0.05).float()
    latents = sequences_in([0] * 10 + [2] * 30)
    before = prior.emissions(latents.x, latents)[10:, :, 1:]

    split_busiest_regime(prior, latents, spare=1)

    after = prior.emissions(latents.x, latents)[10:, :, 1:]
    assert torch.equal(after[..., 0], before[..., 0])
    for half in (1, 2):
        assert (after[..., half] - before[..., 2]).abs().mean() < 0.05
    assert not torch.equal(after[..., 1], after[..., 2])


def encoder_that_applies(matrix):
    encoder = FlowEncoder(input_dim=2, latent_dim=2, layers=0)
    encoder.whitening.is_fitted.fill_(True)
    encoder.network.weights.data[-1] = matrix
    return encoder


def test_a_turn_undoes_a_rotation_of_the_latents():
    scales = torch.tensor([[0.3, 1.0], [1.0, 0.3], [0.5, 0.5]])
    truth = sequences_in([0, 1, 2] * 200, scales)
    truth.x[:, 0] = torch.randn(600, 1, 2)
    by_45_degrees = torch.tensor([[1.0, 1.0], [-1.0, 1.0]]) / math.sqrt(2)
    encoder = encoder_that_applies(by_45_degrees)
    prior = prior_with_means(MEANS @ by_45_degrees)
    latents = Observed.of(encoder.encode(truth).detach())

    turn(encoder, prior, *better_axes(prior, latents, held_out=latents))

    from_truth = encoder.network.weights[-1].abs()
    assert from_truth.amax(0).min() > 0.99
    assert from_truth.amin(0).max() < 0.05


def test_no_axes_are_better_when_the_noise_is_the_same_in_every_direction():
    latents = sequences_in([0, 1, 2] * 50)
    held_out = sequences_in([0, 1, 2] * 50)

    assert better_axes(prior_with_means(MEANS), latents, held_out) is None


def test_a_turned_prior_predicts_the_same_means_along_the_new_axes():
    prior = perturbed(RegimePrior(size=2, width=4, bends=0, lags=2, regimes=3))
    earlier = deepcopy(prior)
    encoder = encoder_that_applies(torch.eye(2)).double()
    latents = Observed.of(torch.randn(50, 6, 1, 2, dtype=torch.float64))
    axes = torch.tensor([[0.9, -0.3], [0.5, 1.2]], dtype=torch.float64)

    turn(encoder, prior, axes, log_scales=torch.zeros(4, 2))

    def means(of_prior, z):
        return of_prior.flow(history(z, 2), torch.tensor(True)).loc.unflatten(-1, (3, 2))

    assert torch.allclose(encoder.encode(latents), latents.x @ axes)
    assert torch.allclose(means(prior, latents.x @ axes), means(earlier, latents.x) @ axes)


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
    turn(fitted.model.encoder, fitted.model.prior, rotation, torch.zeros(4, 3))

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
