"""``gar identify``: one experiment, on a simulated process or on a user's series."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gar.core.arrays import write_npz
from gar.core.config import merged, override_tree, validate
from gar.core.devices import announce_device, pick_device, pick_dtype
from gar.core.errors import OTHER_OUT, bad_input
from gar.core.files import has_format, write_json
from gar.core.outputs import Origin, OutputFolder
from gar.identify.fitting import Fitted, fit_once
from gar.identify.images import as_keypoints
from gar.identify.metrics import score
from gar.identify.plots import plot_scatter, plot_segmentation
from gar.identify.processes import simulate
from gar.identify.reading import read_series
from gar.identify.repairs import repairs
from gar.identify.series import Series
from gar.identify.settings import MIN_STEPS, Experiment, FitSettings, MethodSettings
from gar.latent.flow_encoder import ICA_SAMPLES, independent_directions

FORMAT = "gar-identify"
VERSION = 1

Attempt = tuple[Fitted, dict[str, Any]]  # a fit, and what the result says of it


def identify(
    experiment: Experiment,
    data: Path | None = None,
    out: Path | None = None,
    search: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit a method, choose an attempt by its validation likelihood, and test it.

    The series in ``data`` replace the simulated process, and ``search`` tries each set of changes
    in ``experiment.search``. The latents, the result and the plots go into the folder ``out``.

    The result has the metrics that the known truth allows, the ``chosen`` attempt and all those
    ``tried``, whether the data was ``simulated``, and the ``seconds`` taken.
    """
    outputs = None if out is None else _result_folder(out, data, overwrite)
    start_time = time.monotonic()
    series = read_series(data) if data else simulate(experiment.process, experiment.train.seed)

    device = pick_device(experiment.train.device)
    convolutions = None
    if experiment.model.encoder == "cnn":
        convolutions = torch.bfloat16 if pick_dtype(device) == torch.bfloat16 else torch.float32
    announce_device(experiment.train.device, device, convolutions=convolutions, model=torch.float32)

    series = _prepared(series, experiment)
    train, validation, test = split(series, experiment.train)
    change_sets = experiment.search if search and experiment.search else [{}]
    attempts = _fit_all(experiment, change_sets, train, validation, data)
    best, chosen = _best(attempts)
    result = {
        **score(test, best.infer(test), best.experiment.model.prior.lags),
        "chosen": chosen,
        "tried": [summary for _, summary in attempts],
        "simulated": data is None,
        "seconds": round(time.monotonic() - start_time, 1),
    }
    if outputs is not None:
        with outputs.replacing() as staging:
            _write(staging, result, best, series, test)
    return result


def split(series: Series, settings: FitSettings) -> tuple[Series, Series, Series]:
    """Cut the series into pieces, and deal them at random: 80% train, 10% validate and 10% test."""
    window = min(settings.window, int(series.visible.sum()) // 10)
    pieces = series.cut(max(MIN_STEPS, window))
    order = np.random.default_rng(settings.seed).permutation(len(pieces.x))
    held_out = max(1, len(order) // 10)
    train, validation, test = np.split(order, [-2 * held_out, -held_out])
    return pieces.take(train), pieces.take(validation), pieces.take(test)


def choose(losses: Sequence[float], errors: Sequence[float], penalties: Sequence[float]) -> int:
    """Return the index of the most penalised fit within a standard error of the best.

    This is the one-standard-error rule. The lowest loss alone would always favour the weakest
    penalty. Among equal penalties the lowest loss wins, and one that is not finite never does.
    """
    finite = [index for index, loss in enumerate(losses) if np.isfinite(loss)]
    if not finite:
        return 0
    best = min(finite, key=lambda index: losses[index])
    as_good = [index for index in finite if losses[index] <= losses[best] + errors[best]]
    return max(as_good, key=lambda index: (penalties[index], -losses[index]))


def _best(attempts: list[Attempt]) -> Attempt:
    losses = [summary["held_out_loss"] for _, summary in attempts]
    errors = [summary["standard_error"] for _, summary in attempts]
    penalties = [fitted.experiment.model.penalty for fitted, _ in attempts]
    return attempts[choose(losses, errors, penalties)]


def _prepared(series: Series, experiment: Experiment) -> Series:
    """Replace images by their keypoints if the method asks for that, and standardise the values."""
    method = experiment.model
    if series.holds_images:
        if not method.keypoints or method.encoder == "cnn":
            return series
        size = method.latents or experiment.process.latents
        if size > 2 * method.keypoints:
            cause = f"{method.keypoints} keypoint(s) are too few for {size} latents"
            raise bad_input("model.keypoints", cause, "Give at least half as many.")
        train, _, _ = split(series, experiment.train)
        series = as_keypoints(series, train, experiment, size)

    # A user's values are still float64, so any scale and offset survive. A constant becomes zero.
    samples = series.x[series.visible]
    deviation = np.where(np.ptp(samples, axis=0) > 0, samples.std(0), np.inf)
    return replace(series, x=(series.x - samples.mean(0)) / deviation)


def _fit_all(
    experiment: Experiment,
    change_sets: list[dict[str, Any]],
    train: Series,
    validation: Series,
    data: Path | None,
) -> list[Attempt]:
    """Fit every restart for each set of ``key.path: value`` changes, and repair the best fit."""
    candidates = []
    for changes in change_sets:
        overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
        tree = merged(experiment.model_dump(), override_tree(overrides))
        candidates.append(validate(Experiment, tree, "search"))

    def attempt(fitted: Fitted, origin: dict[str, Any]) -> Attempt:
        loss = fitted.held_out_loss(validation)
        error = fitted.standard_error(validation)
        return fitted, {**origin, "held_out_loss": loss, "standard_error": error}

    attempts = []
    for changes, candidate in zip(change_sets, candidates, strict=True):
        default_latents = train.x.shape[-1] if data else candidate.process.latents
        latents = candidate.model.latents or default_latents
        _check_method(candidate.model, train, latents, source=data or "the process")
        for restart in range(candidate.train.restarts):
            fitted = fit_once(candidate, train, latents, restart)
            attempts.append(attempt(fitted, {**changes, "restart": restart}))

    best, summary = _best(attempts)
    for repair, fitted in repairs(best, train, validation):
        attempts.append(attempt(fitted, {**summary, "repair": repair}))
    return attempts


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
        rank = independent_directions(series.x[series.visible][:ICA_SAMPLES])
        if rank < latents:
            cause = (
                f"its {series.x.shape[-1]} values vary in only {rank} independent directions, "
                f"too few for {latents} latents"
            )
            fix = f"Drop constant or repeated columns, or set model.latents={max(rank, 1)}."
            raise bad_input(source, cause, fix)


def _result_folder(out: Path, data: Path | None, overwrite: bool) -> OutputFolder:
    names = ["latents.npz", "result.json", "scatter.png", "segmentation.png"]
    unrecorded = names if has_format(out / "result.json", FORMAT) else []
    origin = Origin(command="identify", input=str(data.resolve()) if data else "")
    outputs = OutputFolder(out, origin, names, [data] if data else [], unrecorded)
    outputs.check(overwrite)
    if (out / "latents.npz").exists() and not overwrite:
        raise bad_input(out, "it holds an earlier result", OTHER_OUT)
    return outputs


def _write(out: Path, result: dict[str, Any], fitted: Fitted, series: Series, test: Series) -> None:
    """Write the latents of the whole series, the result and the plots."""
    inferred = fitted.infer(series)
    if series.names:
        inferred["names"] = np.array(series.names)
        inferred["lengths"] = np.array(series.lengths)
    write_npz(out / "latents.npz", **inferred, version=VERSION)
    write_json(out / "result.json", {"format": FORMAT, "version": VERSION, **result})

    if "mcc" in result:
        origin = "simulated data" if result["simulated"] else "data"
        title = f"Held-out {origin}: MCC {result['mcc']:.3f}"
        plot_scatter(out / "scatter.png", test, fitted.infer(test)["z"], title)
    if "regime" in inferred and not series.holds_images:
        plot_segmentation(out / "segmentation.png", series, inferred["regime"])
