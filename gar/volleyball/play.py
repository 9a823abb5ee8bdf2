"""The view, and when there is play, as the reader tells them from the players' boxes alone."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import expit

from gar.core.arrays import constant_runs, nearest_index
from gar.core.results import View
from gar.core.sport import Play
from gar.models.sight import STEP
from gar.perception.tracks import TrackerState, Trajectories
from gar.volleyball.reading import NO_BALL, Stretch, bundled_reader, read, view_of

CELEBRATION = 30  # steps
NO_PLAY = "no volleyball play seen from the side was found"
END_VIEW = (
    "the camera is behind the end line in {:.0%} of the footage; "
    "left and right do not apply there, so it has no events without the ball"
)


def find_play(players: Sequence[TrackerState], aspect: float, view: View | None) -> Play:
    """Return which states show play from the side. A ``view`` overrules the reader's."""
    in_play = np.zeros(len(players), bool)
    from_the_end = np.zeros(len(players), bool)
    for shot in constant_runs(state.shot for state in players):
        people = Trajectories(players[shot], margin=STEP)
        stretch = read_players(people, aspect)
        steps = nearest_index(stretch.times, np.array(people.times))

        # Without the ball the reader is seldom sure, so only the middle of a clear break is left
        # out. A point is celebrated for a few seconds, and a clip may show nothing else.
        is_near_play = maximum_filter1d(expit(stretch.in_play) > 0.1, 2 * CELEBRATION + 1)
        is_clip = len(stretch.times) <= CELEBRATION
        in_play[shot] = (stretch.has_people & (is_near_play | is_clip))[steps]
        from_the_end[shot] = (view or view_of([stretch])) == "end"

    if not in_play.any():
        return Play(in_play, if_absent=NO_PLAY, view=view)
    share = from_the_end[in_play].mean()
    warning = END_VIEW.format(share) if share else None
    return Play(in_play & ~from_the_end, warning, NO_PLAY, "end" if share > 1 / 2 else "side")


def read_players(players: Trajectories, aspect: float) -> Stretch:
    times = np.arange(players.times[0], players.times[-1] + STEP / 2, STEP)
    return read(bundled_reader(), times, players, NO_BALL, aspect)
