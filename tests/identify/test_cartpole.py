import numpy as np
import pytest
import torch

from gar.identify.experiment import identify
from gar.identify.processes import simulate
from gar.identify.regimes import independent_axes
from gar.identify.settings import ProcessSettings, load_experiment


def test_the_cart_and_its_pole_are_always_wholly_in_the_image():
    series = simulate(ProcessSettings(kind="cartpole", sequences=20, steps=16), seed=0)
    red, _, blue = np.moveaxis(series.x.reshape(-1, 64, 64, 3).astype(int), -1, 0)
    is_pole = blue > red + 20
    is_cart = red > 200

    for mask in (is_pole, is_cart):
        assert mask.any((1, 2)).all()
        assert not mask[:, [0, -1]].any()
        assert not mask[:, :, [0, -1]].any()


def test_the_true_states_hold_the_regimes_and_the_linear_start_finds_them():
    untrained = ["process.sequences=400", "train={steps: 0, seed: 11}"]

    result = identify(load_experiment("cartpole-states", untrained))
    control = identify(load_experiment("cartpole-states", [*untrained, "model.linear_start=false"]))

    assert result["regime_accuracy"] > 0.7
    assert result["mcc"] > 0.97
    assert control["regime_accuracy"] < 0.5


def test_independent_axes_undo_a_mixing():
    mixing = torch.tensor([[1.0, 0.6], [-0.8, 1.0]], dtype=torch.float64)
    variances = torch.tensor([[1.0, 4.0], [3.0, 1.0], [1.0, 1.0]], dtype=torch.float64)
    covariances = mixing.T @ variances.diag_embed() @ mixing

    unmixed = (mixing @ independent_axes(covariances, counts=torch.ones(3))).abs()

    assert (unmixed.amin(0) / unmixed.amax(0)).tolist() == pytest.approx([0, 0], abs=1e-3)
