"""The order in which activities follow each other, learned from neighbouring clips."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
import torch

from gar.core.config import Settings
from gar.latent.hmm import posteriors

# The seconds that divide the gaps between clips into bins. Saved models depend on them. A gap
# beyond the last edge, which is more than 80 frames at 25 a second, is a break between rallies.
GAP_EDGES = (0.7, 1.3, 2.0, 3.21)
SMOOTHING = 0.1  # added to every count, so that an order that training never showed is possible

Timed = tuple[str, float]  # a clip's video, and its time in that video in seconds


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

        ``mirror [C]`` is what each label becomes in a flipped image. If it is given, half of every
        count goes to the mirrored pair.
        """
        counts = np.zeros((len(GAP_EDGES) + 1, classes, classes))
        for indices, gap_bins in _by_video(clips):
            for gap_bin, (earlier, later) in zip(gap_bins, pairwise(indices), strict=True):
                counts[gap_bin, labels[earlier], labels[later]] += 1

        if mirror is not None:
            mirrored = counts.take(mirror, axis=1).take(mirror, axis=2)
            counts = (counts + mirrored) / 2
        return cls(counts=counts.tolist())

    @property
    def known(self) -> bool:
        """Whether rallies gave three pairs of clips for each label. Fewer are mostly chance."""
        counts = np.array(self.counts[:-1])
        return bool(counts.sum() >= 3 * counts.shape[-1])

    def frequencies(self) -> np.ndarray:
        """Return p(label), ``[C]``. Each label is counted once more, so that none has 0."""
        totals = np.sum(self.counts, axis=(0, 1)) + 1
        return totals / totals.sum()

    def next_label(self) -> np.ndarray:
        """Return p(next label | label) within a rally, ``[C, C]``, with a row for each label."""
        counts = np.sum(self.counts[:-1], axis=0) + SMOOTHING
        return counts / counts.sum(axis=1, keepdims=True)

    def log_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of log(seconds to the next label) in a rally.

        Each is ``[C, C]``, for the gap from the row's label to the column's. Only the bin of each
        gap is stored, so the logarithms are taken to be spread evenly over their bins.
        """
        counts = np.array(self.counts[:-1]) + SMOOTHING
        shares = counts / counts.sum(axis=0)

        edges = np.log([0.3, *GAP_EDGES]).reshape(-1, 1, 1)  # a gap of 0 would have no logarithm
        centres = (edges[:-1] + edges[1:]) / 2
        mean = np.sum(shares * centres, axis=0)
        between_bins = (centres - mean) ** 2
        within_bins = np.diff(edges, axis=0) ** 2 / 12  # the variance of a uniform distribution
        variance = np.sum(shares * (between_bins + within_bins), axis=0)
        return mean, np.sqrt(variance)

    def rescore(self, clips: Sequence[Timed], probabilities: np.ndarray) -> np.ndarray:
        """Turn ``probabilities [B, C]`` of each clip alone into those given its whole video.

        A video is a hidden Markov model that has a step for each clip and a state for each label.
        Its transitions depend on the gap from one clip to the next.
        """
        counts = np.array(self.counts) + SMOOTHING
        totals = counts.sum(axis=(0, 2), keepdims=True)
        log_transitions = torch.tensor(counts / totals).log()  # p(gap bin, next label | label)

        # By Bayes' rule, p(clip | label) is proportional to p(label | clip) / p(label).
        log_prior = torch.tensor(self.frequencies()).log()
        alone = torch.tensor(probabilities, dtype=torch.float64)
        log_emissions = alone.clamp(min=1e-9).log() - log_prior

        rescored = np.empty_like(probabilities)
        for indices, gap_bins in _by_video(clips):
            transitions = log_transitions[torch.tensor(gap_bins)]
            rescored[indices] = posteriors(log_prior, transitions, log_emissions[indices]).numpy()
        return rescored


def _by_video(clips: Sequence[Timed]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield the indices of each video's clips in order of time, and the bins of their gaps."""
    in_order = sorted(range(len(clips)), key=lambda index: clips[index])
    for _, group in groupby(in_order, key=lambda index: clips[index][0]):
        indices = list(group)
        times = [clips[index][1] for index in indices]
        yield indices, np.digitize(np.diff(times), GAP_EDGES)
