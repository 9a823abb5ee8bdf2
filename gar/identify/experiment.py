"""``gar identify``: one experiment, on a simulated process or on a user's series."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from gar.core.arrays import write_npz
from gar.core.config import merged, override_tree, validate
from gar.core.devices import announce_device, pick_device, pick_dtype
from gar.core.errors import OTHER_OUT, bad_input
from gar.core.files import has_format, write_json
from gar.core.outputs import Origin, OutputFolder
from gar.identify.fitting import Candidate, Fitted, choose, fit_once
from gar.identify.keypoints import as_keypoints
from gar.identify.metrics import plot_scatter, plot_segmentation, score
from gar.identify.processes import simulate
from gar.identify.reading import read_series
from gar.identify.repairs import repairs
from gar.identify.series import Series
from gar.identify.settings import MIN_STEPS, Experiment, MethodSettings
from gar.latent.flow_encoder import ICA_SAMPLES, independent_directions

FORMAT = "gar-identify"
"""The name of the format, stored in ``result.json``."""

VERSION = 1
"""The version of the format, stored in ``result.json`` and with the latents."""

LATENTS_FILE = "latents.npz"
"""The file in the output folder that holds what the model inferred."""

RESULT_FILE = "result.json"
SCATTER_FILE = "scatter.png"
SEGMENTATION_FILE = "segmentation.png"

FOLDS = 10
"""One piece in this many is held out for validation, and another for the test."""


class _Split(NamedTuple):
    train: Series
    validation: Series
    test: Series


@dataclass
class _Attempt:
    """One restart of one set of changes to the settings, or a repair of one."""

    changes: dict[str, Any]
    restart: int
    held_out: Candidate
    fitted: Fitted
    repair: str | None = None

    def summary(self) -> dict[str, Any]:
        repair = {"repair": self.repair} if self.repair else {}
        return {
            **self.changes,
            "restart": self.restart,
            **repair,
            "held_out_loss": self.held_out.loss,
            "standard_error": self.held_out.standard_error,
        }


def _standardised(series: Series) -> Series:
    """Give each value zero mean and unit variance. A constant one becomes zero.

    It is worked out in float64, so that any scale and offset survive.
    """
    if series.holds_images:
        return series
    samples = series.x[series.visible]
    varies = np.ptp(samples, axis=0) > 0
    deviation = np.where(varies, samples.std(0), np.inf)
    centred = series.x - samples.mean(0)
    return replace(series, x=centred / deviation)


def _split(series: Series, experiment: Experiment) -> _Split:
    """Cut the series into pieces, and deal them at random to training, validation and test."""
    visible_steps = int(series.visible.sum())
    window = min(experiment.train.window, visible_steps // FOLDS)
    pieces = series.cut(max(MIN_STEPS, window))

    count = len(pieces.x)
    order = np.random.default_rng(experiment.train.seed).permutation(count)
    held_out = max(1, count // FOLDS)
    test_start = count - held_out
    validation_start = test_start - held_out
    return _Split(
        train=pieces.take(order[:validation_start]),
        validation=pieces.take(order[validation_start:test_start]),
        test=pieces.take(order[test_start:]),
    )


def _with_changes(experiment: Experiment, changes: dict[str, Any]) -> Experiment:
    """Return the experiment with the ``key.path: value`` changes made."""
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    tree = merged(experiment.model_dump(), override_tree(overrides))
    return validate(Experiment, tree, "search")


def _latent_count(experiment: Experiment, series: Series, simulated: bool) -> int:
    """Return how many latents the model gets."""
    if experiment.model.latents:
        return experiment.model.latents
    if simulated:
        return experiment.process.latents
    return series.x.shape[-1]


def _check_rank(series: Series, latents: int, source: Path | str) -> None:
    """Refuse observations that cannot be whitened to that many latents."""
    samples = series.x[series.visible][:ICA_SAMPLES]
    rank = independent_directions(samples)
    if rank < latents:
        cause = (
            f"its {samples.shape[1]} values vary in only {rank} independent directions, "
            f"too few for {latents} latents"
        )
        fix = f"Drop constant or repeated columns, or set model.latents={max(rank, 1)}."
        raise bad_input(source, cause, fix)


def _check_method(method: MethodSettings, series: Series, latents: int, source: Path | str) -> None:
    """Refuse a method that cannot be fitted to the series."""
    reads_images = method.encoder == "cnn"
    if reads_images != series.holds_images:
        cause = "the cnn encoder is for CartPole's images, which need it or keypoints"
        raise bad_input(source, cause, "Change model.encoder, or set model.keypoints.")

    has_support = series.support is not None and series.support.shape[-1] == latents
    if method.given_support and not has_support:
        cause = "model.given_support needs a support for each latent"
        raise bad_input(source, cause, "Choose another method.")

    if method.encoder == "flow" or method.infer_support:
        _check_rank(series, latents, source)


def _held_out(fitted: Fitted, split: _Split) -> Candidate:
    loss = fitted.held_out_loss(split.validation)
    standard_error = fitted.standard_error(split.validation)
    return Candidate(loss, standard_error, fitted.experiment.model.penalty)


def _best(attempts: list[_Attempt]) -> _Attempt:
    return attempts[choose([attempt.held_out for attempt in attempts])]


def _fit_all(
    experiment: Experiment, split: _Split, data: Path | None, search: bool
) -> list[_Attempt]:
    """Fit every restart, with ``search`` for each listed set of changes, and repair the best."""
    change_sets = experiment.search if search and experiment.search else [{}]
    candidates = [_with_changes(experiment, changes) for changes in change_sets]

    attempts = []
    for changes, candidate in zip(change_sets, candidates, strict=True):
        latents = _latent_count(candidate, split.train, simulated=data is None)
        _check_method(candidate.model, split.train, latents, source=data or "the process")
        for restart in range(candidate.train.restarts):
            fitted = fit_once(candidate, split.train, latents, restart)
            attempts.append(_Attempt(changes, restart, _held_out(fitted, split), fitted))

    best = _best(attempts)
    for repair, fitted in repairs(best.fitted, split.train, split.validation):
        held_out = _held_out(fitted, split)
        attempts.append(replace(best, held_out=held_out, fitted=fitted, repair=repair))
    return attempts


def _without_images(series: Series, experiment: Experiment) -> Series:
    """Replace images by their keypoints, if the method asks for that."""
    method = experiment.model
    if not series.holds_images or not method.keypoints or method.encoder == "cnn":
        return series
    size = _latent_count(experiment, series, simulated=True)
    if size > 2 * method.keypoints:
        cause = f"{method.keypoints} keypoint(s) are too few for {size} latents"
        raise bad_input("model.keypoints", cause, "Give at least half as many.")
    return as_keypoints(series, _split(series, experiment).train, experiment, size)


def _write(out: Path, result: dict[str, Any], fitted: Fitted, series: Series, test: Series) -> None:
    """Write the latents of the whole series, the result and the plots."""
    inferred = fitted.infer(series)
    arrays = dict(inferred)
    if series.names:
        arrays["names"] = np.array(series.names)
        arrays["lengths"] = np.array(series.lengths)
    write_npz(out / LATENTS_FILE, **arrays, version=VERSION)
    write_json(out / RESULT_FILE, {"format": FORMAT, "version": VERSION, **result})

    if "mcc" in result:
        origin = "simulated data" if result["simulated"] else "data"
        title = f"Held-out {origin}: MCC {result['mcc']:.3f}"
        plot_scatter(out / SCATTER_FILE, test, fitted.infer(test)["z"], title)
    if "regime" in inferred and not series.holds_images:
        plot_segmentation(out / SEGMENTATION_FILE, series, inferred["regime"])


def _result_folder(out: Path, data: Path | None, overwrite: bool) -> OutputFolder:
    names = [LATENTS_FILE, RESULT_FILE, SCATTER_FILE, SEGMENTATION_FILE]
    unrecorded = names if has_format(out / RESULT_FILE, FORMAT) else []
    origin = Origin(command="identify", input=str(data.resolve()) if data else "")
    outputs = OutputFolder(out, origin, names, [data] if data else [], unrecorded)
    outputs.check(overwrite)
    if (out / LATENTS_FILE).exists() and not overwrite:
        raise bad_input(out, "it holds an earlier result", OTHER_OUT)
    return outputs


def identify(
    experiment: Experiment,
    data: Path | None = None,
    out: Path | None = None,
    search: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit a method, choose an attempt by its validation likelihood, and test it.

    Arguments:
        experiment: The process, the method and its training.
        data: A file of series to use instead of the simulated process.
        out: A folder for the latents, the result and the plots.
        search: Whether to try each set of changes in ``experiment.search``.
        overwrite: Replace an earlier result in ``out``, and set the user's own files aside.

    Returns:
        The metrics that the known truth allows, the ``chosen`` attempt and all those ``tried``,
        whether the data was ``simulated``, and the ``seconds`` taken.
    """
    outputs = None if out is None else _result_folder(out, data, overwrite)
    start_time = time.monotonic()
    series = read_series(data) if data else simulate(experiment.process, experiment.train.seed)
    _announce(experiment)
    series = _standardised(_without_images(series, experiment))
    split = _split(series, experiment)

    attempts = _fit_all(experiment, split, data, search)
    best = _best(attempts)
    lags = best.fitted.experiment.model.prior.lags
    metrics = score(split.test, best.fitted.infer(split.test), lags)

    result = {
        **metrics,
        "chosen": best.summary(),
        "tried": [attempt.summary() for attempt in attempts],
        "simulated": data is None,
        "seconds": round(time.monotonic() - start_time, 1),
    }
    if outputs is not None:
        with outputs.replacing() as staging:
            _write(staging, result, best.fitted, series, split.test)
    return result


def _announce(experiment: Experiment) -> None:
    requested = experiment.train.device
    device = pick_device(requested)
    convolutions = None
    if experiment.model.encoder == "cnn":
        has_bfloat16 = pick_dtype(device) == torch.bfloat16
        convolutions = torch.bfloat16 if has_bfloat16 else torch.float32
    announce_device(requested, device, convolutions=convolutions, model=torch.float32)
