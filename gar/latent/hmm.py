"""Exact inference in hidden Markov chains, in log space.

Every function takes ``initial [..., S]``, ``transitions [..., T-1, S, S]`` (from row to column; a lone ``[S, S]``
serves every step) and ``emissions [..., T, S]``, all as logarithms that broadcast against each other.
"""

import torch
from torch import Tensor, nn


def _steps(transitions: Tensor, emissions: Tensor) -> list[tuple[Tensor, Tensor]]:
    shape = (*transitions.shape[:-3], emissions.shape[-2] - 1, *transitions.shape[-2:])
    return list(zip(transitions.expand(shape).unbind(-3), emissions.unbind(-2)[1:], strict=True))


def _forward(initial: Tensor, transitions: Tensor, emissions: Tensor) -> list[Tensor]:
    alphas = [initial + emissions[..., 0, :]]
    for transition, emission in _steps(transitions, emissions):
        alphas.append((alphas[-1][..., :, None] + transition).logsumexp(-2) + emission)
    return alphas


def log_likelihood(initial: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    """The forward algorithm: log p of the observations with the states summed out, ``[...]``."""
    return _forward(initial, transitions, emissions)[-1].logsumexp(-1)


def posteriors(initial: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    """Forward-backward: each step's state probabilities given all the observations, ``[..., T, S]``."""
    alphas = _forward(initial, transitions, emissions)
    betas = [torch.zeros_like(alphas[-1])]
    for transition, emission in reversed(_steps(transitions, emissions)):
        betas.append((transition + (emission + betas[-1])[..., None, :]).logsumexp(-1))
    return (torch.stack(alphas, -2) + torch.stack(betas[::-1], -2)).softmax(-1)


def viterbi(initial: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    """The most probable sequence of states, ``[..., T]``."""
    score, pointers = initial + emissions[..., 0, :], []
    for transition, emission in _steps(transitions, emissions):
        best, origin = (score[..., :, None] + transition).max(-2)
        score = best + emission
        pointers.append(origin)
    path = [score.argmax(-1, keepdim=True)]
    for origin in reversed(pointers):
        path.append(origin.gather(-1, path[-1]))
    return torch.cat(path[::-1], -1)


class MarkovChain(nn.Module):
    """A learnable chain, or a batch of ``chains`` of them, that at first keeps its state with probability ``stay``."""

    def __init__(self, states: int, stay: float, *chains: int) -> None:
        super().__init__()
        eye = torch.eye(states)
        matrix = stay * eye + (1 - stay) / max(states - 1, 1) * (1 - eye)
        self.initial = nn.Parameter(torch.zeros(*chains, states))
        self.transitions = nn.Parameter(matrix.log().repeat(*chains, 1, 1, 1))

    def logs(self) -> tuple[Tensor, Tensor]:
        """The ``initial`` and ``transitions`` arguments of this module's functions."""
        return self.initial.log_softmax(-1), self.transitions.log_softmax(-1)
