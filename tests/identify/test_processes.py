import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from gar.identify.processes import IntermittentProcess, cycle_transitions, sample_regimes, simulate
from gar.identify.settings import ProcessSettings


def test_the_transition_has_the_zero_rows_and_columns_of_the_missing_latents():
    process = IntermittentProcess(ProcessSettings(), np.random.default_rng(0))
    was_active = torch.tensor([True, False, True, True, False])
    active = torch.tensor([False, True, True, False, True])
    previous, noise = torch.randn(2, 5).double()

    slopes = jacobian(lambda z: process.step(z, was_active, active, noise), previous)

    assert torch.equal(slopes != 0, active[:, None] & was_active)


def test_a_missing_latent_does_not_reach_the_observation():
    process = IntermittentProcess(ProcessSettings(sequences=10), np.random.default_rng(0))
    series = process.sample()

    active_part = torch.tensor(series.z * series.support)

    np.testing.assert_allclose(series.x, process.mixing(active_part))


@pytest.mark.parametrize("stationary", [True, False])
@pytest.mark.parametrize("missing", [1, 2, 3])
def test_the_six_scenarios_are_seeded_and_have_their_supports(stationary, missing):
    settings = ProcessSettings(sequences=200, missing=missing, stationary=stationary)
    series = simulate(settings, seed=0)

    missing_counts = (~series.support).sum(-1)
    assert (missing_counts == missing).all()
    keeps_first_support = (series.support == series.support[:, :1]).all()
    assert keeps_first_support == stationary

    assert np.array_equal(series.x, simulate(settings, seed=0).x)
    assert not np.array_equal(series.x, simulate(settings, seed=1).x)


def test_regimes_follow_their_transition_matrix():
    regime = sample_regimes(sequences=500, steps=50, regimes=3, random=np.random.default_rng(0))

    counts = np.zeros((3, 3))
    np.add.at(counts, (regime[:, :-1], regime[:, 1:]), 1)
    frequencies = counts / counts.sum(1, keepdims=True)

    np.testing.assert_allclose(frequencies, cycle_transitions(3), atol=0.02)
