"""Whether the adapted model is the better one, going by the rallies that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gar.adaptation.rallies import FEWEST_RALLIES
from gar.datasets.clip_dataset import ClipDataset
from gar.evaluation.resampling import paired_difference
from gar.recognition.model import Recogniser
from gar.training.runtime import Runtime
from gar.training.scoring import map_batches

SIGNIFICANCE = 0.05
"""A gain with a larger p is reported as one that may be chance."""

FEWEST_EVENTS = 20
"""With fewer held out, one event is worth over five points, and neither model is called better."""

REVIEW_MORE = "Review more rallies, and keep the old model until then."


def is_right(model: Recogniser, data: ClipDataset, runtime: Runtime) -> np.ndarray:
    """Say for each clip whether the model gives it its label."""
    if not len(data):
        return np.zeros(0, bool)
    model.to(runtime.device)
    logits = map_batches(lambda batch, _: model.logits(batch), data, runtime)
    return logits.argmax(1) == data.targets


def judge(
    before: np.ndarray, after: np.ndarray, rallies: Sequence[int], given: int = 0
) -> dict[str, Any]:
    """Compare two models on the held-out events. The keys are those of ``gar adapt --json``.

    Arguments:
        before: Whether the old model has each event right, ``[S]``.
        after: Whether the new one has.
        rallies: The number of each event's rally, which is the unit of the test.
        given: How many rallies there were in all.

    Example:
        >>> are_right = np.arange(40) < 30
        >>> result = judge(are_right, are_right, rallies=[0] * 20 + [1] * 20)
        >>> result["before"], result["better"]
        ({'right': 30, 'accuracy': 75.0}, 'old')
    """
    if not len(rallies):
        reason = f"With fewer than {FEWEST_RALLIES} rallies none is held out"
        if given >= FEWEST_RALLIES:
            reason = "No rally is left that the old model has not learned"
        verdict = f"{reason}, so it is not known which model is better. {REVIEW_MORE}"
        return {"before": None, "after": None, "p": None, "better": None, "verdict": verdict}

    gains = after.astype(int) - before.astype(int)
    p = paired_difference(gains, [str(rally) for rally in rallies]).p
    better, verdict = _verdict(int(gains.sum()), len(gains), p)
    scores = {"before": _score(before), "after": _score(after)}
    return {**scores, "p": p, "better": better, "verdict": verdict}


def _score(are_right: np.ndarray) -> dict[str, Any]:
    return {"right": int(are_right.sum()), "accuracy": 100 * float(are_right.mean())}


def _verdict(gain: int, events: int, p: float) -> tuple[str | None, str]:
    """Return which model to use, and the same in words. A tie goes to the old one."""
    if gain < 0:
        return "old", f"The old model is better, by {-gain} of {events} events. Keep it."
    if gain == 0:
        return "old", "The old model is as good as the new one. Keep it."

    ahead = f"The new model is ahead by {gain} of {events} events"
    if events < FEWEST_EVENTS:
        return None, f"{ahead}, but they are too few to judge by. {REVIEW_MORE}"
    if p > SIGNIFICANCE:
        return "new", f"{ahead}, which may be chance (p = {p:.2g})."
    return "new", f"{ahead}, which is unlikely to be chance (p = {p:.2g})."
