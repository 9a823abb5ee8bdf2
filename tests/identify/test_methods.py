import numpy as np
import pytest

from gar.core.config import presets
from gar.identify.experiment import identify
from gar.identify.settings import load_experiment

ONE_EPOCH = ["process.sequences=500", "train={steps: 1, restarts: 1}"]

# A CNN needs a few epochs before its latents follow the images.
BRIEF_CARTPOLE = ["process={sequences: 200, steps: 4}", "train={steps: 60, keypoint_epochs: 4}"]

# On the test sets of these runs, Gaussian noise in place of the latents has an MCC of about 0.09,
# or 0.17 for CartPole. The best of 50 draws has 0.13, or 0.25.
BEYOND_NOISE = 0.35


@pytest.mark.parametrize("name", presets("identify"))
def test_every_method_finds_latents_that_are_better_than_noise(name):
    overrides = BRIEF_CARTPOLE if name.startswith("cartpole") else ONE_EPOCH

    result = identify(load_experiment(name, overrides))

    assert BEYOND_NOISE < result["mcc"] < 1
    assert np.isfinite(result["chosen"]["held_out_loss"])
