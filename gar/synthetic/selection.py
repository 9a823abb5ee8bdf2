"""Choosing among fitted models by their likelihood on held-out sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Candidate(NamedTuple):
    """What is known of a fitted model without the true latents.

    Attributes:
        loss: Its negative log-likelihood on held-out sequences, or a bound on that.
        standard_error: That of the loss.
        penalty: The sum of the weights of the penalties with which it was trained.

    Example:
        >>> Candidate(loss=1.2, standard_error=0.1, penalty=0.0).loss
        1.2
    """

    loss: float
    standard_error: float
    penalty: float


def choose(candidates: Sequence[Candidate]) -> int:
    """Return the index of the most penalised candidate within a standard error of the best.

    This is the one-standard-error rule. The lowest loss alone would always favour the weakest
    penalty. Among equal penalties the lowest loss wins, and one that is not finite never does.

    Example:
        >>> choose([Candidate(1.00, 0.1, 0.001), Candidate(1.05, 0.1, 0.01), Candidate(2, 0.1, 1)])
        1
    """
    finite = {index: each for index, each in enumerate(candidates) if np.isfinite(each.loss)}
    if not finite:
        return 0
    best = min(finite.values(), key=lambda each: each.loss)
    limit = best.loss + best.standard_error

    as_good = [index for index, each in finite.items() if each.loss <= limit]
    return max(as_good, key=lambda index: (finite[index].penalty, -finite[index].loss))
