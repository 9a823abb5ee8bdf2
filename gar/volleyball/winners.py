"""Which rallies were played, and who won them, by the rule that a rally's winner serves next.

A ball that is thrown back in a break can look like a serve, and on the beach the teams change ends
after every seventh point. Both would mislead about the rally before. So a hidden Markov model
follows the whole match. Its state after each rally has three parts:

    phase    the points since the ends changed, from 0 to 6, or 7 in a match that keeps its ends
    played   whether it was a rally at all
    server   the end from which the next serve is due
"""

import numpy as np
import torch
from scipy.special import expit

from gar.latent.hmm import posteriors

BEACH = 0.2  # the share of matches that change ends
SLIP = 0.03  # the chance of losing count, as after a missed rally or at the end of a set


def weigh_rallies(
    played: np.ndarray, server: np.ndarray, ending: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-odds ``[R]`` that each rally was played, and that the team at end 1 won it.

    The arguments are the log-odds that each rally gives by itself: that it was played, that its
    serve was due from end 1, and that end 1 won it.
    """
    clock = np.eye(8)
    clock[:7, :7] = (1 - SLIP) * np.roll(np.eye(7), 1, axis=1) + SLIP / 7
    next_server = np.repeat(_both(ending)[:, None], 8, axis=1)  # [R, phase, server]
    next_server[:, 0] = _both(-ending)  # the winner has crossed over

    # Each is [R, phase, server, next phase, next server]. Any serve has an even chance in a break.
    if_played = np.einsum("ra,pq,rqb->rpaqb", 2 * _both(server), clock, next_server)
    if_not = np.broadcast_to(np.eye(16).reshape(8, 2, 8, 2), if_played.shape)
    moves = np.einsum("rk,krpaqb->rpaqkb", _both(played), [if_not, if_played])
    transitions = np.stack([moves, moves], axis=2).reshape(-1, 32, 32)

    initial = np.repeat([BEACH / 7] * 7 + [1 - BEACH], 4)
    model = (initial, transitions, np.ones((len(played) + 1, 32)))
    chances = posteriors(*(torch.tensor(part).log() for part in model))[1:].numpy()
    chances = chances.reshape(-1, 8, 2, 2)
    winners = chances[:, 1:, 1].sum(1) + chances[:, 0, 1, ::-1]
    return _log_odds(chances.sum((1, 3))), _log_odds(winners)


def _both(log_odds: np.ndarray) -> np.ndarray:
    return expit(np.stack([-log_odds, log_odds], axis=1))


def _log_odds(both: np.ndarray) -> np.ndarray:
    return np.diff(np.log(both.clip(min=1e-300)))[:, 0]
