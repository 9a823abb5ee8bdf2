"""What the reader should say at each step of a sight, whether that is simulated or real."""

from collections.abc import Iterable

import numpy as np

from gar.models.features import Sample
from gar.models.reader import SKILLS
from gar.perception.tracks import NO_ACTION, NOBODY
from gar.volleyball.simulator.court import Point, Touch

TOUCH_REACH = 0.15  # seconds around a touch in which a step has its skill
UNKNOWN_PLAYER = NOBODY - 1  # of a touch whose player is not to be learned


def answers_at(
    times: np.ndarray,
    touches: Iterable[Touch],
    points: Iterable[Point],
    sides: np.ndarray,
    people: np.ndarray,
) -> Sample:
    """Return the targets of a ``Reading``. What is not known is NaN, or ``NO_ACTION`` in an index.

    ``sides [2, 2]`` says of each team whether it is on the right and whether it is the further.
    ``people [T, N]`` names the person who is seen in each slot, as a touch names its player.
    """
    steps = len(times)
    in_play = np.zeros(steps, "f4")
    team, winner = np.full((2, steps, 2), np.nan, "f4")
    for point in points:
        in_play[(times > point.start - TOUCH_REACH) & (times < point.end)] = 1
        if point.winner is not None:
            winner[(times > point.end) & (times < point.end + 2)] = sides[point.winner]

    skill = np.zeros(steps, int)
    toucher = np.full(steps, NO_ACTION)
    nearest = np.full(steps, 0.6)  # seconds; further from every touch, a step has no team
    for touch in touches:
        if not times[0] - 1 < touch.time < times[-1] + 1:
            continue
        lags = np.abs(times - touch.time)
        team[lags < nearest] = sides[touch.team]
        is_now = lags < nearest.clip(max=TOUCH_REACH)
        skill[is_now] = SKILLS.index(touch.skill)
        is_toucher = people[is_now] == touch.player
        slots = np.where(is_toucher.any(1), is_toucher.argmax(1), people.shape[1])
        toucher[is_now] = NO_ACTION if touch.player == UNKNOWN_PLAYER else slots
        nearest = np.minimum(nearest, lags)

    answers = {"skill": skill, "team": team, "winner": winner, "in_play": in_play}
    unknown = {"plays": np.full(people.shape, np.nan, "f4"), "end_view": in_play * np.nan}
    return answers | {"toucher": toucher} | unknown
