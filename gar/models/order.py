"""The order in which activities follow each other, learned from neighbouring clips."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from gar.core.config import Settings
from gar.latent.hmm import posteriors

GAP_EDGES = (0.7, 1.3, 2.0, 3.21)
"""The seconds that divide the gaps between clips into bins. Saved models depend on them.

A gap beyond the last edge, which is more than 80 frames at 25 a second, is a break between rallies.
"""

GAP_BINS = len(GAP_EDGES) + 1

SHORTEST_GAP = 0.3
"""Seconds. The first bin is taken to begin here, because a gap of 0 has no logarithm."""

SMOOTHING = 0.1
"""It is added to every count, so that an order that training never showed is still possible."""

FEWEST_PAIRS_PER_LABEL = 3
"""With fewer pairs of clips in rallies than this for each label, the counts are mostly chance."""

LEAST_PROBABILITY = 1e-9
"""It stands in for a classifier's probability of 0, which has no logarithm."""

Timed = tuple[str, float]
"""A clip's video, and its time in that video in seconds."""


class LabelOrder(Settings):
    """Which of C labels follows which, and how soon. It is saved with a model."""

    counts: list[list[list[float]]]
    """``counts[g][a][b]`` is how often label b came next after label a, with a gap in bin g. The
    last bin holds the breaks between rallies."""

    @classmethod
    def learn(
        cls,
        clips: Sequence[Timed],
        labels: Sequence[int],
        classes: int,
        mirror: Sequence[int] | None,
    ) -> "LabelOrder":
        """Count the labels and the gap of each clip and the next one of its video.

        Arguments:
            clips: each clip's video and time, in any order.
            labels: the index of each clip's label.
            classes: the number of labels, C.
            mirror: ``[C]``, what each label becomes when the image is flipped. If it is given,
                half of every count goes to the mirrored pair.
        """
        counts = np.zeros((GAP_BINS, classes, classes))
        for indices in _indices_by_video(clips):
            gap_bins = _gap_bins(clips, indices)
            for gap_bin, (earlier, later) in zip(gap_bins, pairwise(indices), strict=True):
                counts[gap_bin, labels[earlier], labels[later]] += 1

        if mirror is not None:
            mirrored = counts.take(mirror, axis=1).take(mirror, axis=2)
            counts = (counts + mirrored) / 2
        return cls(counts=counts.tolist())

    @property
    def known(self) -> bool:
        """Whether enough training clips followed each other closely to have taught an order."""
        counts = self._counts_in_rallies()
        classes = counts.shape[-1]
        return bool(counts.sum() >= FEWEST_PAIRS_PER_LABEL * classes)

    def frequencies(self) -> np.ndarray:
        """Return p(label), ``[C]``. Each label is counted once more, so that none has 0."""
        totals = np.sum(self.counts, axis=(0, 1)) + 1
        return totals / totals.sum()

    def next_label(self) -> np.ndarray:
        """Return p(next label | label) within a rally, ``[C, C]``, with a row for each label."""
        counts = self._counts_in_rallies().sum(axis=0) + SMOOTHING
        return counts / counts.sum(axis=1, keepdims=True)

    def log_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of log(seconds to the next label) in a rally.

        Each is ``[C, C]``, for the gap from the row's label to the column's. Only the bin of each
        gap is stored, so the logarithms are taken to be spread evenly over their bins.
        """
        counts = self._counts_in_rallies() + SMOOTHING
        shares = counts / counts.sum(axis=0)

        edges = np.log([SHORTEST_GAP, *GAP_EDGES]).reshape(-1, 1, 1)
        lower_edges = edges[:-1]
        upper_edges = edges[1:]
        centres = (lower_edges + upper_edges) / 2
        widths = upper_edges - lower_edges

        mean = np.sum(shares * centres, axis=0)
        between_bins = (centres - mean) ** 2
        within_bins = widths**2 / 12  # the variance of a uniform distribution
        variance = np.sum(shares * (between_bins + within_bins), axis=0)
        return mean, np.sqrt(variance)

    def rescore(self, clips: Sequence[Timed], probabilities: np.ndarray) -> np.ndarray:
        """Return each clip's label probabilities ``[B, C]``, given all the clips of its video.

        A video is a hidden Markov model that has a step for each clip and a state for each label.
        Its transitions depend on the gap from one clip to the next.

        Arguments:
            clips: the video and time of each of B clips, in any order.
            probabilities: ``[B, C]``, what the classifier says of each clip alone.
        """
        counts = np.array(self.counts) + SMOOTHING
        totals = counts.sum(axis=(0, 2), keepdims=True)
        log_transitions = torch.tensor(counts / totals).log()  # p(gap bin, next label | label)

        # By Bayes' rule, p(clip | label) is proportional to p(label | clip) / p(label).
        log_prior = torch.tensor(self.frequencies()).log()
        alone = torch.tensor(probabilities, dtype=torch.float64)
        log_emissions = alone.clamp(min=LEAST_PROBABILITY).log() - log_prior

        rescored = np.empty_like(probabilities)
        for indices in _indices_by_video(clips):
            gap_bins = torch.tensor(_gap_bins(clips, indices))
            transitions = log_transitions[gap_bins]
            emissions = log_emissions[indices]
            rescored[indices] = posteriors(log_prior, transitions, emissions).numpy()
        return rescored

    def _counts_in_rallies(self) -> np.ndarray:
        """Return the counts without the bin of the breaks, ``[GAP_BINS - 1, C, C]``."""
        return np.array(self.counts[:-1])


def _indices_by_video(clips: Sequence[Timed]) -> list[list[int]]:
    """Return the indices of each video's clips, in order of time."""
    in_order = sorted(range(len(clips)), key=lambda index: clips[index])
    by_video = defaultdict(list)
    for index in in_order:
        video, _ = clips[index]
        by_video[video].append(index)
    return list(by_video.values())


def _gap_bins(clips: Sequence[Timed], indices: list[int]) -> np.ndarray:
    """Return the bin of the gap from each of the clips at ``indices`` to the next of them."""
    chosen = [clips[index] for index in indices]
    times = [time for _, time in chosen]
    return np.digitize(np.diff(times), GAP_EDGES)
