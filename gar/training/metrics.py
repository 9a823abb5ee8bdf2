"""How often a classifier is right, and how well it knows it. Every metric is in percent.

Shapes: S clips and C classes. A class is given by its index among the model's labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

# Intervals and tests that take the video for the unit.
#
# The clips of one video share their teams, their camera and often their frames, so their errors are
# not independent. Shapes: S clips, V videos and C classes. Every draw is seeded.


Interval = tuple[float, float]
"""The lower and the upper end of a 95% interval."""

TAIL = 0.025
"""The chance that a 95% interval leaves on either side."""

DRAWS = 10_000

DRAWS_AT_ONCE = 500
"""This bounds the memory when there are thousands of videos."""

MOST_VIDEOS_TO_ENUMERATE = 16
"""Up to here the paired test is exact, with 65,536 cases. Volleyball has 16 test videos."""

FEWEST_VIDEOS = 6
"""With fewer, even a win in every video has a chance above 5%."""

ROUNDING = 1e-9
"""Sums of the same numbers in another order may differ by this much, and count as equal."""


class PairedDifference(NamedTuple):
    """How far one model's accuracy is above another's, as a share of the clips.

    Attributes:
        difference: The mean over the clips.
        interval: The differences that the test does not reject at 5%.
        p: The chance of so large a difference, either way, if the models are equally good.
    """

    difference: float
    interval: Interval
    p: float


def bootstrap_interval(
    is_right: np.ndarray, videos: Sequence[str], classes: np.ndarray | None = None
) -> Interval:
    """Return an interval for the share of ``is_right [S]``, by drawing whole videos.

    Arguments:
        is_right: Whether each clip is right.
        videos: Each clip's video. There must be two or more.
        classes: Each clip's true class ``[S]``. With it, the share is the mean of the recalls of
            the classes that a draw has.
    """
    if classes is None:
        classes = np.zeros(len(is_right), int)
    in_class = classes[:, None] == np.unique(classes)
    hits = _sum_by_video(in_class & is_right[:, None], videos)
    totals = _sum_by_video(in_class, videos)

    shares = []
    for times_drawn in _bootstrap_draws(len(totals)):
        drawn_totals = times_drawn @ totals
        recalls = (times_drawn @ hits) / drawn_totals.clip(min=1)
        classes_drawn = np.count_nonzero(drawn_totals, axis=1)
        shares.append(recalls.sum(axis=1) / classes_drawn)

    tail = _expanded_tail(len(totals))
    low, high = np.quantile(np.concatenate(shares), [tail, 1 - tail])
    return float(low), float(high)


def paired_difference(gains: np.ndarray, videos: Sequence[str]) -> PairedDifference:
    """Test whether the mean of ``gains [S]`` is zero, by swapping the two models in whole videos.

    Swapping them in some videos lowers the total exactly if those videos' mean gain is above zero.
    So the mean gains of all subsets give both p and the interval, which therefore agree
    (Hartigan, 1969). With fewer than ``FEWEST_VIDEOS``, the interval is the videos' whole range,
    and holds less than 95%.
    """
    video_gains = _sum_by_video(gains, videos)
    video_clips = _sum_by_video(np.ones(len(gains)), videos)

    batches = []
    for subsets in _subsets(len(video_clips)):
        subsets = subsets[subsets.any(axis=1)]
        batches.append((subsets @ video_gains) / (subsets @ video_clips))
    means = np.sort(np.concatenate(batches))

    # Swapping in no video is a case too, and it ties with what was observed.
    cases = len(means) + 1
    at_most_zero = np.count_nonzero(means <= ROUNDING) + 1
    at_least_zero = np.count_nonzero(means >= -ROUNDING) + 1
    one_sided_p = min(at_most_zero, at_least_zero) / cases

    rank = max(int(TAIL * cases), 1)
    interval = (float(means[rank - 1]), float(means[-rank]))
    return PairedDifference(float(gains.mean()), interval, float(min(2 * one_sided_p, 1)))


def _sum_by_video(values: np.ndarray, videos: Sequence[str]) -> np.ndarray:
    """Add up ``values [S, ...]`` into ``[V, ...]``."""
    names, video_of_clip = np.unique(videos, return_inverse=True)
    sums = np.zeros((len(names), *values.shape[1:]))
    np.add.at(sums, video_of_clip, values)
    return sums


def _bootstrap_draws(videos: int) -> Iterator[np.ndarray]:
    """Yield batches ``[draws, V]`` of how often each video is drawn."""
    random = np.random.default_rng(0)
    chances = np.full(videos, 1 / videos)
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        yield random.multinomial(videos, chances, DRAWS_AT_ONCE)


def _subsets(videos: int) -> Iterator[np.ndarray]:
    """Yield batches ``[subsets, V]`` of 0 and 1: every subset of the videos, or random ones."""
    if videos <= MOST_VIDEOS_TO_ENUMERATE:
        numbers = np.arange(2**videos)
        yield (numbers[:, None] >> np.arange(videos)) & 1
        return
    random = np.random.default_rng(0)
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        yield random.integers(2, size=(DRAWS_AT_ONCE, videos))


def _expanded_tail(videos: int) -> float:
    """Return a tail that makes up for a bootstrap's narrowness on few units (Hesterberg, 2015)."""
    freedom = videos - 1
    width = stats.t.ppf(1 - TAIL, freedom) * np.sqrt(videos / freedom)
    return float(stats.norm.sf(width))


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
