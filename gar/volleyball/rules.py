"""The rules of the game as a hidden Markov model, which finds the touches in the reader's scores.

The ball is either dead, or a team has made its first, second or third touch with some skill. A
touch takes three steps, as it does in the reader's answers, and then the ball flies:

    dead ─► touch ─► 2nd step ─► 3rd step ─► flight ─► the next touch, or dead

Which touch follows which is learned from scouted matches (order.py). A touch that was not seen has
a low score at many steps, so the best path can pass through it, and it is not reported.
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import log_expit

from gar.core.arrays import constant_runs
from gar.latent.hmm import posteriors, viterbi
from gar.models.reader import SKILLS
from gar.volleyball.order import next_moves

# These were chosen on simulated validation matches. The reader has already seen each step's
# neighbours and the order of play, so both count for less than in a plain hidden Markov model.
PLAY_WEIGHT = 0.3
ORDER_WEIGHT = 0.5
RALLY_COST = 5.0
BROKEN_RULE = 1e-3  # the chance of a touch that the rules do not allow, as after an unseen one
LEAST_CONFIDENCE = 0.4

COUNTED = [("serve", 3)] + [(skill, count) for skill in SKILLS[2:] for count in (1, 2, 3)]
TOUCHES = [(team, skill, count) for team in (0, 1) for skill, count in COUNTED]
PHASES = 4
DEAD = PHASES * len(TOUCHES)


class Found(NamedTuple):
    step: int
    team: int
    skill: str
    confidence: float


@cache
def transitions() -> torch.Tensor:
    """Return the score of going from each row's state to each column's."""
    scores = np.full((DEAD + 1, DEAD + 1), -np.inf)
    starts = np.arange(0, DEAD, PHASES)
    for start, (team, skill, count) in zip(starts, TOUCHES, strict=True):
        chances = defaultdict(lambda: BROKEN_RULE, _successors(team, skill, count))
        following = [chances[touch] for touch in TOUCHES] + [chances[None]]
        for phase in range(PHASES):
            scores[start + phase, start + min(phase + 1, PHASES - 1)] = 0
        scores[start + 2 : start + PHASES, [*starts, DEAD]] = ORDER_WEIGHT * np.log(following)

    is_serve = np.array([skill == "serve" for _, skill, _ in TOUCHES])
    scores[DEAD, starts] = np.where(is_serve, 0, ORDER_WEIGHT * np.log(BROKEN_RULE)) - RALLY_COST
    scores[DEAD, DEAD] = 0
    return torch.tensor(scores, dtype=torch.float32)


def _successors(team: int, skill: str, count: int) -> dict[tuple[int, str, int] | None, float]:
    """Return the chance of each next touch, and of None. A block only hands the ball on."""
    chances: dict[tuple[int, str, int] | None, float] = defaultdict(float)
    for move, chance in next_moves(skill, count, sloppiness=0.3).items():
        whose, _, later = move.partition(" ")
        if later == "block":
            for touch, share in _successors(1 - team, "block", 0).items():
                chances[touch] += chance * share
        elif whose == "same":
            chances[team, later, count + 1] += chance
        else:
            chances[(1 - team, later, 1) if later else None] += chance
    return chances


def find_touches(
    touches: np.ndarray, none: np.ndarray, in_play: np.ndarray
) -> list[tuple[slice, list[Found]]]:
    """Return the steps of each rally, and those of its touches that were seen.

    ``touches [T, 2, 4]`` has the probability of each team and skill, and ``none [T]`` that of no
    touch. ``in_play [T]`` are log-odds.
    """
    log_odds = np.log(touches + 1e-3) - np.log(none + 1e-3)[:, None, None]
    log_odds = uniform_filter1d(log_odds, 3, axis=0, mode="nearest")
    teams = np.array([team for team, _, _ in TOUCHES])
    skills = np.array([SKILLS.index(skill) - 1 for _, skill, _ in TOUCHES])

    # A shot may begin in the middle of a rally. The middle of a sure break is not decoded, so that
    # the memory does not grow with the match.
    initial = torch.full((DEAD + 1,), -RALLY_COST)
    initial[DEAD] = 0
    path = np.full(len(none), DEAD)
    chances = np.zeros((len(none), len(TOUCHES)), "f4")
    may_be_play = maximum_filter1d((in_play > -3) | (none < 0.5), 61)
    for steps in constant_runs(may_be_play):
        if may_be_play[steps.start]:
            scores = np.repeat(PLAY_WEIGHT * log_expit(in_play[steps, None]), DEAD + 1, axis=1)
            scores[:, :DEAD:PHASES] += log_odds[steps, teams, skills]
            scores[:, DEAD] = PLAY_WEIGHT * log_expit(-in_play[steps])
            model = (initial, transitions(), torch.tensor(scores, dtype=torch.float32))
            path[steps] = viterbi(*model).numpy()
            chances[steps] = posteriors(*model)[:, :DEAD:PHASES].numpy()

    rallies = []
    for steps in constant_runs(path == DEAD):
        if path[steps.start] == DEAD:
            continue
        found = []
        for step in (steps.start + np.flatnonzero(path[steps] % PHASES == 0)).tolist():
            team, skill, _ = TOUCHES[path[step] // PHASES]
            is_alike = (teams == team) & (skills == SKILLS.index(skill) - 1)
            reach = 10 if skill == "serve" else 2  # a serve from out of sight has a vague time
            nearby = chances[max(0, step - reach) : step + reach + 1, is_alike]
            confidence = min(1.0, float(nearby.sum()))
            if confidence >= LEAST_CONFIDENCE:
                found.append(Found(step, team, skill, confidence))
        if found:
            rallies.append((steps, found))
    return rallies
