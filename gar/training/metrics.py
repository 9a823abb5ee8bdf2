"""How often a classifier is right, how sure that figure is, and whether another one is better.

The clips of one video share their teams, their camera and often their frames, so their errors are
not independent, and intervals and tests take the video for the unit. Every draw is seeded.

Shapes: S clips, V videos and C classes. A class is its index among the model's labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

Interval = tuple[float, float]

TAIL = 0.025  # the chance that a 95% interval leaves on either side
DRAWS = 10_000
DRAWS_AT_ONCE = 500  # bounds the memory when there are thousands of videos


def accuracy(
    truth: np.ndarray,
    predicted: np.ndarray,
    labels: Sequence[str],
    merged_classes: Mapping[str, str],
    videos: Sequence[str] = (),
) -> dict[str, Any]:
    """Return MCA, MPCA and merged MCA in percent, with their 95% ``intervals``.

    ``predicted [S]`` is -1 for a clip with no answer. ``merged_classes`` gives the coarser class of
    each label that merged MCA joins with another.
    """
    is_right = truth == predicted
    coarse_labels = np.array([merged_classes.get(label, label) for label in labels])
    is_right_merged = (coarse_labels[truth] == coarse_labels[predicted]) & (predicted >= 0)

    _, classes, totals = np.unique(truth, return_inverse=True, return_counts=True)
    hits = np.bincount(classes, weights=is_right)
    mpca = (hits / totals).mean()

    # Under Jeffreys's prior, each class's recall has a beta posterior. The prior pulls small
    # classes towards one half, which could leave MPCA outside its own interval.
    recalls = np.random.default_rng(0).beta(hits + 0.5, totals - hits + 0.5, (DRAWS, len(hits)))
    low, high = np.quantile(recalls.mean(axis=1), [TAIL, 1 - TAIL])

    # An interval covers all of its ends. It is never narrower than if the clips were independent,
    # because a few videos that happen to agree would give no width at all.
    ends = {
        "mca": _wilson_interval(is_right),
        "mpca": [low, mpca, high],
        "merged_mca": _wilson_interval(is_right_merged),
    }
    if 1 < len(set(videos)) < len(truth):
        ends["mca"] += bootstrap_interval(is_right, videos)
        ends["mpca"] += bootstrap_interval(is_right, videos, classes=truth)
        ends["merged_mca"] += bootstrap_interval(is_right_merged, videos)

    intervals = {name: (100 * float(min(at)), 100 * float(max(at))) for name, at in ends.items()}
    return {
        "clips": len(truth),
        "mca": 100 * float(is_right.mean()),
        "mpca": 100 * float(mpca),
        "merged_mca": 100 * float(is_right_merged.mean()),
        "intervals": intervals,
    }


def by_class(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Return ``per_class``, in percent, and ``confusion``, which has a row for each true label.

    A figure that has no clips to go by is None. A clip with no answer is in no column.
    """
    answered = predicted >= 0
    confusion = np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (truth[answered], predicted[answered]), 1)

    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole else None

    per_class = {}
    for index, label in enumerate(labels):
        hits = int(confusion[index, index])
        clips = int(np.count_nonzero(truth == index))
        answers = int(confusion[:, index].sum())
        per_class[label] = {
            "clips": clips,
            "recall": percent(hits, clips),
            "precision": percent(hits, answers),
            "f1": percent(2 * hits, clips + answers),
        }
    return {"per_class": per_class, "confusion": confusion.tolist()}


def _wilson_interval(is_right: np.ndarray) -> list[float]:
    return list(stats.binomtest(int(is_right.sum()), len(is_right)).proportion_ci(method="wilson"))


def bootstrap_interval(
    is_right: np.ndarray, videos: Sequence[str], classes: np.ndarray | None = None
) -> Interval:
    """Return an interval for the share of ``is_right [S]``, by drawing from two or more videos.

    With each clip's true class, the share is the mean recall of the classes that a draw has.
    """
    if classes is None:
        classes = np.zeros(len(is_right), int)
    in_class = classes[:, None] == np.unique(classes)
    hits = _sum_by_video(in_class & is_right[:, None], videos)
    totals = _sum_by_video(in_class, videos)
    count = len(totals)

    random = np.random.default_rng(0)
    shares = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        times_drawn = random.multinomial(count, np.full(count, 1 / count), DRAWS_AT_ONCE)
        drawn_totals = times_drawn @ totals
        recalls = (times_drawn @ hits) / drawn_totals.clip(min=1)
        shares.append(recalls.sum(axis=1) / np.count_nonzero(drawn_totals, axis=1))

    # A smaller tail makes up for a bootstrap's narrowness on few units (Hesterberg, 2015).
    width = stats.t.ppf(1 - TAIL, count - 1) * np.sqrt(count / (count - 1))
    tail = stats.norm.sf(width)
    low, high = np.quantile(np.concatenate(shares), [tail, 1 - tail])
    return float(low), float(high)


class PairedDifference(NamedTuple):
    difference: float  # the mean gain of a clip
    interval: Interval  # the differences that the test does not reject at 5%
    p: float  # the chance of so large a difference, either way, if the models are equally good


def paired_difference(gains: np.ndarray, videos: Sequence[str]) -> PairedDifference:
    """Test whether the mean of ``gains [S]`` is zero, by swapping the two models in whole videos.

    Swapping them in some videos lowers the total exactly if those videos' mean gain is above zero.
    So the mean gains of all subsets give both p and the interval, which therefore agree
    (Hartigan, 1969). With fewer than six videos, the interval is their whole range, and holds less
    than 95%.
    """
    video_gains = _sum_by_video(gains, videos)
    video_clips = _sum_by_video(np.ones(len(gains)), videos)
    count = len(video_clips)

    def mean_gains(subsets: np.ndarray) -> np.ndarray:
        subsets = subsets[subsets.any(axis=1)]
        return (subsets @ video_gains) / (subsets @ video_clips)

    if count <= 16:  # as many as Volleyball has test videos: every one of up to 65,536 subsets
        means = mean_gains((np.arange(2**count)[:, None] >> np.arange(count)) & 1)
    else:
        random = np.random.default_rng(0)
        shapes = [(DRAWS_AT_ONCE, count)] * (DRAWS // DRAWS_AT_ONCE)
        means = np.concatenate([mean_gains(random.integers(2, size=shape)) for shape in shapes])
    means.sort()

    # Swapping in no video is a case too, and it ties with what was observed.
    rounding = 1e-9  # sums of the same numbers in another order count as equal
    cases = len(means) + 1
    at_most_zero = np.count_nonzero(means <= rounding) + 1
    at_least_zero = np.count_nonzero(means >= -rounding) + 1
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


def calibration_error(truth: np.ndarray, probabilities: np.ndarray, bins: int = 10) -> float:
    """Return the expected calibration error of ``probabilities [S, C]``, in percentage points.

    The clips are put in equally wide bins by the confidence of their prediction. The error is the
    gap between a bin's mean confidence and its accuracy, averaged over the clips.
    """
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == truth
    bin_of_clip = (confidence * bins).astype(int).clip(max=bins - 1)
    summed_gaps = np.bincount(bin_of_clip, weights=confidence - is_right)
    return 100 * float(np.abs(summed_gaps).sum() / len(truth))
