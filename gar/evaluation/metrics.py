"""How often a classifier is right, and how well it knows it. Every metric is in percent.

Shapes: S clips and C classes. A class is given by its index among the model's labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

from gar.evaluation.resampling import TAIL, Interval, bootstrap_interval

INTERVAL_QUANTILES = (TAIL, 1 - TAIL)
"""The quantiles that hold the middle 95% of a distribution."""

JEFFREYS_PRIOR = 0.5
"""What Jeffreys's prior for a proportion adds to the hits, and to the misses."""

POSTERIOR_DRAWS = 10_000
"""The draws that estimate MPCA's interval. They are seeded, so it is the same in every run."""

CALIBRATION_BINS = 10
"""The number of equally wide bins of confidence."""


@dataclass(frozen=True)
class Accuracy:
    """The accuracies on one set of clips. The names of the fields are JSON keys.

    Attributes:
        clips: The number of clips.
        mca: Multi-class accuracy, the share of the clips that are right.
        mpca: Mean per-class accuracy, the mean recall of the classes that have any clips.
        merged_mca: MCA after the classes that the sport merges have been joined.
        intervals: The 95% interval of each of the three, by its name. It comes from resampling
            whole videos, and is never narrower than if the clips were independent.

    Example:
        >>> truth = np.array([0, 0, 0, 1, 2])
        >>> predicted = np.array([0, 0, 0, 0, 1])
        >>> merged_classes = {"walking": "moving", "crossing": "moving"}
        >>> scores = accuracy(truth, predicted, ["walking", "crossing", "waiting"], merged_classes)
        >>> round(scores.mca), round(scores.mpca), round(scores.merged_mca)
        (60, 33, 80)
        >>> [round(end) for end in scores.intervals["mca"]]
        [23, 88]
    """

    clips: int
    mca: float
    mpca: float
    merged_mca: float
    intervals: dict[str, Interval]


def accuracy(
    truth: np.ndarray,
    predicted: np.ndarray,
    labels: Sequence[str],
    merged_classes: Mapping[str, str],
    videos: Sequence[str] = (),
) -> Accuracy:
    """Score predictions against the truth.

    Arguments:
        truth: Each clip's true class, ``[S]``.
        predicted: Each clip's predicted class, ``[S]``, or -1 where there is no answer.
        labels: The names of the C classes.
        merged_classes: The coarser class of each label that merged MCA joins with another.
        videos: Each clip's video. Without two or more, the clips are taken to be independent.
    """
    is_right = truth == predicted

    coarse_labels = np.array([merged_classes.get(label, label) for label in labels])
    is_right_merged = (coarse_labels[truth] == coarse_labels[predicted]) & (predicted >= 0)

    mpca, mpca_interval = _mean_recall(truth, is_right)
    intervals = {
        "mca": _wilson_interval(is_right),
        "mpca": mpca_interval,
        "merged_mca": _wilson_interval(is_right_merged),
    }
    if 1 < len(set(videos)) < len(truth):
        by_video = {
            "mca": bootstrap_interval(is_right, videos),
            "mpca": bootstrap_interval(is_right, videos, classes=truth),
            "merged_mca": bootstrap_interval(is_right_merged, videos),
        }
        intervals = {name: _widened(intervals[name], by_video[name]) for name in intervals}

    return Accuracy(
        clips=len(truth),
        mca=_percent(is_right.mean()),
        mpca=mpca,
        merged_mca=_percent(is_right_merged.mean()),
        intervals=intervals,
    )


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the clips ``[C, C]`` by true class (the row) and predicted class (the column)."""
    return confusion_matrix(truth, predicted, labels=range(classes))


def calibration_error(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the expected calibration error, in percentage points.

    The clips are put in bins by the confidence of their prediction. The error is the gap between
    a bin's mean confidence and its accuracy, averaged over the bins by their numbers of clips.

    Arguments:
        truth: Each clip's true class, ``[S]``.
        probabilities: ``[S, C]``.

    Example:
        A model that is 90% sure, and right half of the time, is 40 points off.

        >>> round(calibration_error(np.array([0, 1]), np.array([[0.9, 0.1], [0.9, 0.1]])))
        40
    """
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == truth

    bins = (confidence * CALIBRATION_BINS).astype(int)
    bins = bins.clip(max=CALIBRATION_BINS - 1)  # a confidence of 1 is in the last bin

    summed_gaps = np.bincount(bins, weights=confidence - is_right)
    return _percent(np.abs(summed_gaps).sum() / len(truth))


def _mean_recall(truth: np.ndarray, is_right: np.ndarray) -> tuple[float, Interval]:
    """Return MPCA and its interval.

    Each class's recall has a beta posterior under Jeffreys's prior. The interval is that of the
    mean of those recalls.
    """
    _, classes, totals = np.unique(truth, return_inverse=True, return_counts=True)
    hits = np.bincount(classes, weights=is_right)
    misses = totals - hits
    mpca = _percent((hits / totals).mean())

    random = np.random.default_rng(0)
    shape = (POSTERIOR_DRAWS, len(hits))
    recalls = random.beta(hits + JEFFREYS_PRIOR, misses + JEFFREYS_PRIOR, shape)
    low, high = np.quantile(recalls.mean(axis=1), INTERVAL_QUANTILES)

    # The prior pulls small classes towards one half, which can leave MPCA itself outside.
    low = min(_percent(low), mpca)
    high = max(_percent(high), mpca)
    return mpca, (low, high)


def _wilson_interval(is_right: np.ndarray) -> Interval:
    """Return Wilson's interval for the share of ``is_right [S]`` that is true."""
    hits = int(is_right.sum())
    low, high = binomtest(hits, len(is_right)).proportion_ci(method="wilson")
    return _percent(low), _percent(high)


def _widened(by_clip: Interval, shares_by_video: Interval) -> Interval:
    """Return what covers both. A few videos that happen to agree would give no width at all."""
    low, high = map(_percent, shares_by_video)
    return min(by_clip[0], low), max(by_clip[1], high)


def _percent(share: float) -> float:
    return 100 * float(share)
