"""Small seeded runs that must recover the truth, each beside a control that must not."""

import numpy as np
import pytest

from gar.core.arrays import write_npz
from gar.core.config import presets
from gar.identify.experiment import identify
from gar.identify.processes import simulate
from gar.identify.settings import load_experiment

SMALL_PROCESS = "process={latents: 3, missing: 1, layers: 2, sequences: 3000}"

INTERMITTENT = [
    SMALL_PROCESS,
    "model.layers=5",
    "train={steps: 600, restarts: 1, seed: 11}",
]
SWITCHING = [
    "process={latents: 3, regimes: 3, sequences: 3000}",
    "model={layers: 3, prior: {regimes: 3, width: 16}}",
    "train={steps: 600, restarts: 1, seed: 11}",
]


def shuffled(values):
    """Deal the steps of ``values [B, T, ...]`` out again, in the same order on every call."""
    steps = values.reshape(-1, *values.shape[2:])
    order = np.random.default_rng(0).permutation(len(steps))
    return steps[order].reshape(values.shape)


def test_latents_and_support_are_recovered_but_not_without_the_prior():
    without_prior = [*INTERMITTENT, "model.prior.kind=independent"]

    result = identify(load_experiment("intermittent", INTERMITTENT))
    control = identify(load_experiment("intermittent", without_prior))

    assert result["mcc"] > 0.97
    assert result["support_f1"] > 0.9
    assert control["mcc"] < 0.92


def test_regimes_are_recovered_but_not_with_time_shuffled(tmp_path):
    experiment = load_experiment("nctrl-a", SWITCHING)
    series = simulate(experiment.process, experiment.train.seed)
    path = tmp_path / "shuffled.npz"
    write_npz(path, x=shuffled(series.x), z=shuffled(series.z), regime=shuffled(series.regime))

    result = identify(experiment)
    control = identify(experiment, path)

    assert result["regime_accuracy"] > 0.95
    assert result["mcc"] > 0.95
    assert result["transition_mse"] < 1e-3
    assert control["regime_accuracy"] < 0.7
    assert control["mcc"] < 0.95


def test_the_video_model_s_vae_gains_from_knowing_the_support():
    overrides = [SMALL_PROCESS, "process.latents=4", "train={steps: 550, seed: 11}"]

    result = identify(load_experiment("given-support", overrides))
    control = identify(load_experiment("tdrl", overrides))

    assert result["mcc"] > 0.9
    assert control["mcc"] < 0.9


ONE_EPOCH = ["process.sequences=500", "train={steps: 1, restarts: 1}"]

# A CNN needs a few epochs before its latents follow the images.
BRIEF_CARTPOLE = ["process={sequences: 200, steps: 4}", "train={steps: 60, keypoint_epochs: 2}"]

# On the test sets of these runs, Gaussian noise in place of the latents has an MCC of about 0.09,
# or 0.17 for CartPole. The best of 50 draws has 0.13, or 0.25.
BEYOND_NOISE = 0.35


@pytest.mark.parametrize("name", presets("identify"))
def test_every_method_finds_latents_that_are_better_than_noise(name):
    overrides = BRIEF_CARTPOLE if name.startswith("cartpole") else ONE_EPOCH

    result = identify(load_experiment(name, overrides))

    assert BEYOND_NOISE < result["mcc"] < 1
    assert np.isfinite(result["chosen"]["held_out_loss"])
