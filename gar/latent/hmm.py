"""Exact inference in hidden Markov models of S states over T steps, in log space.

Every function takes three tensors of logarithms, whose leading axes broadcast:

    initial      [..., S]          the probability of each state at the first step
    transitions  [..., T-1, S, S]  of moving from the row's state to the column's;
                                   a lone [S, S] serves every step
    emissions    [..., T, S]       of each step's observation in each state

Example:
    The middle observation favours state 1, but not enough to pay for two changes of state.

    >>> initial = torch.tensor([0.5, 0.5]).log()
    >>> transitions = torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log()
    >>> emissions = torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.9, 0.1]]).log()
    >>> viterbi(initial, transitions, emissions)
    tensor([0, 0, 0])
"""

import torch
from torch import Tensor, nn


def log_likelihood(initial: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    """Return log p(observations) with the states summed out, ``[...]``: the forward algorithm."""
    alphas = _forward(initial, transitions, emissions)
    return alphas[-1].logsumexp(-1)


def posteriors(initial: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    """Return p(state at t | all observations), ``[..., T, S]``: the forward-backward algorithm.

    These are probabilities, not logarithms.
    """
    alphas = _forward(initial, transitions, emissions)
    betas = [torch.zeros_like(alphas[-1])]  # β(t) = log p(observations after t | state at t)
    for transition, emission in reversed(_later_steps(transitions, emissions)):
        future = emission + betas[-1]
        departures = transition + future[..., None, :]
        betas.append(departures.logsumexp(-1))
    log_joint = torch.stack(alphas, -2) + torch.stack(betas[::-1], -2)
    return log_joint.softmax(-1)


@torch.no_grad()
def viterbi(
    initial: Tensor, transitions: Tensor, emissions: Tensor, tied: Tensor | None = None
) -> Tensor:
    """Return the most probable sequence of states, ``[..., T]``.

    With ``tied [S]``, states share emissions: each reads that column of ``emissions [..., T, K]``.

    The steps fill two arrays, and leave no small tensors behind. Over a whole match, those would
    fragment the heap by hundreds of megabytes.
    """
    steps = emissions.shape[-2]
    columns = slice(None) if tied is None else tied
    transitions = transitions.expand(*transitions.shape[:-3], steps - 1, *transitions.shape[-2:])

    score = initial + emissions[..., 0, columns]
    score = score + score.new_zeros(*transitions.shape[:-3], 1)  # for the transitions' leading axes
    origins = score.new_empty((steps - 1, *score.shape), dtype=torch.int16)
    for step in range(1, steps):
        arrivals = score[..., :, None] + transitions[..., step - 1, :, :]
        best_score, origins[step - 1] = arrivals.max(-2)
        score = best_score + emissions[..., step, columns]

    path = score.new_empty((*score.shape[:-1], steps), dtype=torch.long)
    path[..., -1] = score.argmax(-1)
    for step in range(steps - 1, 0, -1):
        state = path[..., step, None]
        path[..., step - 1, None] = origins[step - 1].gather(-1, state)
    return path


def _forward(initial: Tensor, transitions: Tensor, emissions: Tensor) -> list[Tensor]:
    """Return α(t) = log p(observations up to t, state at t) for each step, each ``[..., S]``."""
    alphas = [initial + emissions[..., 0, :]]
    for transition, emission in _later_steps(transitions, emissions):
        arrivals = alphas[-1][..., :, None] + transition
        alphas.append(arrivals.logsumexp(-2) + emission)
    return alphas


def _later_steps(transitions: Tensor, emissions: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the transition ``[..., S, S]`` and emission ``[..., S]`` of steps 2 to T."""
    moves = emissions.shape[-2] - 1
    transitions = transitions.expand(*transitions.shape[:-3], moves, *transitions.shape[-2:])
    return list(zip(transitions.unbind(-3), emissions.unbind(-2)[1:], strict=True))


class MarkovChain(nn.Module):
    """A Markov chain with learnable logits, or a ``batch_shape`` of independent ones.

    Before training, its states are equally likely and each lasts with the probability ``stay``.
    Its methods are the functions above, for log ``emissions [..., *batch_shape, T, S]``.
    """

    def __init__(self, states: int, stay: float, batch_shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        move = (1 - stay) / max(states - 1, 1)
        eye = torch.eye(states)
        matrix = stay * eye + move * (1 - eye)
        self.initial = nn.Parameter(torch.zeros(*batch_shape, states))
        self.transitions = nn.Parameter(matrix.log().repeat(*batch_shape, 1, 1, 1))

    def transition_matrix(self) -> Tensor:
        """Return the probabilities of moving from row to column, ``[*batch_shape, S, S]``."""
        return self.transitions.log_softmax(-1).squeeze(-3).exp()

    def log_likelihood(self, emissions: Tensor) -> Tensor:
        return log_likelihood(*self._log_probabilities(), emissions)

    def posteriors(self, emissions: Tensor) -> Tensor:
        return posteriors(*self._log_probabilities(), emissions)

    def viterbi(self, emissions: Tensor) -> Tensor:
        return viterbi(*self._log_probabilities(), emissions)

    def _log_probabilities(self) -> tuple[Tensor, Tensor]:
        return self.initial.log_softmax(-1), self.transitions.log_softmax(-1)
