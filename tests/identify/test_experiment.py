import json
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest

from gar import GarError
from gar.identify.experiment import choose, identify
from gar.identify.fitting import Fitted
from gar.identify.processes import simulate
from gar.identify.series import Series
from gar.identify.settings import ProcessSettings, load_experiment

BRIEF = ["train={steps: 3, restarts: 1}", "process.sequences=40"]


@pytest.fixture
def series():
    return simulate(ProcessSettings(sequences=60), seed=0)


def test_restarts_are_chosen_by_held_out_likelihood_and_the_truth_steers_nothing(gar, series):
    def run(name):
        options = ["--data", f"{name}.npz", "--out", name, "--json"]
        return gar("identify", "intermittent", "train={steps: 20, restarts: 3}", *options).json

    in_other_units = series.x * [1e-6, 1, 1e6, 5, 2] + 1e4
    np.savez("told.npz", x=series.x, z=series.z, support=series.support)
    np.savez("plain.npz", x=in_other_units)

    told = run("told")
    plain = run("plain")

    assert len(told["tried"]) == 3
    assert told["chosen"] == min(told["tried"], key=lambda attempt: attempt["held_out_loss"])
    assert "mcc" in told
    assert "mcc" not in plain
    assert Path("told/scatter.png").exists()

    told_latents = np.load("told/latents.npz")
    plain_latents = np.load("plain/latents.npz")
    assert told_latents["z"].shape == told_latents["support"].shape == (60, 9, 5)
    np.testing.assert_allclose(told_latents["z"], plain_latents["z"], atol=0.02)


def test_training_choosing_and_scoring_share_no_sequence(monkeypatch):
    def first_values(call):
        """Tell apart the sequences of the series that a call was given."""
        (series,) = [argument for argument in call.args if isinstance(argument, Series)]
        return set(series.x[:, 0, 0])

    experiment = load_experiment("fastica", BRIEF)
    fitted = Mock(experiment=experiment)
    fitted.held_out_loss.return_value = 0.0
    fitted.standard_error.return_value = 0.0
    fitted.infer.side_effect = lambda series: {"z": series.x}
    fit_once = Mock(return_value=fitted)
    monkeypatch.setattr("gar.identify.experiment.fit_once", fit_once)

    identify(experiment)

    train = first_values(fit_once.call_args)
    validation = first_values(fitted.held_out_loss.call_args)
    test = first_values(fitted.infer.call_args)
    assert [len(train), len(validation), len(test)] == [32, 4, 4]
    assert len(train | validation | test) == 40


def test_a_restart_that_diverged_is_never_chosen(monkeypatch):
    losses = iter([np.nan, 2.0, 1.0, 3.0])
    monkeypatch.setattr(Fitted, "held_out_loss", lambda *_: next(losses))
    monkeypatch.setattr(Fitted, "standard_error", lambda *_: 0.5)

    result = identify(load_experiment("fastica", [*BRIEF, "train.restarts=4"]))

    assert result["chosen"] == {"restart": 2, "held_out_loss": 1.0, "standard_error": 0.5}


def test_a_search_fits_each_listed_change_only_when_asked():
    experiment = load_experiment("tdrl", BRIEF)

    tried = identify(experiment, search=True)["tried"]

    assert [attempt["model.weights.beta"] for attempt in tried] == [0.002, 0.007, 0.02, 0.07]
    assert len({attempt["held_out_loss"] for attempt in tried}) == 4
    assert len(identify(experiment)["tried"]) == 1


def test_a_search_keeps_the_most_penalised_fit_that_is_as_good_as_the_best(monkeypatch):
    losses = iter([1.0, 1.2, 1.4, 1.6])  # for penalties of 1e-4 to 1e-1
    monkeypatch.setattr(Fitted, "held_out_loss", lambda *_: next(losses))
    monkeypatch.setattr(Fitted, "standard_error", lambda *_: 0.5)

    result = identify(load_experiment("interlatent", BRIEF), search=True)

    assert result["chosen"]["model.weights"]["decoder"] == 1e-2


def test_an_earlier_result_is_not_overwritten(gar):
    command = ["identify", "fastica", *BRIEF, "--out", "out"]
    first = gar(*command, "--json").json

    assert "--overwrite" in gar(*command, "--seed", "1").error

    stored = json.loads(Path("out/result.json").read_text())
    assert stored["mcc"] == first["mcc"]


def test_recordings_of_unequal_length_with_dropped_frames_are_segmented(recordings, gar):
    with h5py.File("scores.h5", "w") as file:
        for name, values in recordings.items():
            file[f"scores/{name}"] = values

    outcome = gar("identify", "moseq", *BRIEF, "--data", "scores.h5", "--out", "out")

    assert outcome.code == 0
    latents = np.load("out/latents.npz")
    assert latents["names"].tolist() == ["mouse2", "mouse10"]
    has_regime = latents["regime"] >= 0
    has_latents = np.isfinite(latents["z"]).all(-1)
    assert np.flatnonzero(~has_regime[0]).tolist() == [20, 21, 22]
    assert has_regime[1].sum() == has_latents[1].sum() == 55
    assert Path("out/segmentation.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("intermittent", r"model\.latents=3"),
        ("given-support", "model.given_support"),
        ("cartpole-paper", "model.encoder"),
    ],
)
def test_a_method_that_cannot_fit_the_series_is_refused(series, method, message):
    x = series.x.copy()
    x[..., 3] = 7.0
    x[..., 4] = x[..., 0]
    np.savez("redundant.npz", x=x)

    with pytest.raises(GarError, match=rf"redundant\.npz: .*{message}"):
        identify(load_experiment(method, BRIEF), Path("redundant.npz"))


def test_the_command_says_that_a_process_is_not_used_with_your_own_series(gar, tmp_path):
    path = tmp_path / "series.npz"
    np.savez(path, x=np.random.default_rng(0).laplace(size=(20, 9, 3)))

    run = gar("identify", "fastica", "--data", path, "process.latents=4")

    assert "model.latents" in run.err
    assert "restart 1" in run.out


@pytest.mark.parametrize(
    ("candidates", "chosen"),  # each has a loss, its standard error and a penalty
    [
        ([(1.0, 0.1, 0.001), (1.09, 0.0, 0.01), (1.11, 0.5, 0.1)], 1),
        ([(1.05, 0.1, 0.0), (1.0, 0.1, 0.0), (1.02, 0.1, 0.0)], 1),
        ([(np.nan, np.nan, 1.0), (5.0, 0.1, 0.0)], 1),
    ],
    ids=["the best one's error counts", "equal penalties", "one diverged"],
)
def test_the_one_standard_error_rule(candidates, chosen):
    assert choose(*zip(*candidates, strict=True)) == chosen
