"""When footage shows volleyball being played, seen from the side.

Play needs a view of the court from the side, enough players, and some movement. A single
detection is too noisy to tell, so each tracker state is judged together with its neighbours.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gar.core.arrays import constant_runs
from gar.core.results import View
from gar.core.sport import Play
from gar.perception.tracks import TrackerState
from gar.volleyball.players.filter import VIEWS

NEARBY_SECONDS = 1.0
"""A state's neighbourhood is the part of its shot that is within this time of it."""

OTHER_VIEW_LIMIT = 0.25
"""A neighbourhood shows the court if its mean probability of the view "other" is below this.
Real play hardly ever looks like something else."""

FEWEST_PLAYERS = 6
"""Play needs at least half of the twelve players in sight."""

FASTEST_COUNT = 3
"""The pace is that of this many players, since in a rally only a few run at a time."""

SLOWEST_PACE = 0.25
"""Body heights a second. At a lower pace the players are only standing about."""

SHORTEST_RALLY = 2.0
"""Seconds. Briefer play counts only if it fills at least half of its shot."""

END_LINE_WARNING_SHARE = 0.2
"""The user is warned if more than this share of the footage is from behind the end line."""

NO_PLAY = "no volleyball play seen from the side was found"


def find_play(
    players: Sequence[TrackerState],
    aspect: float,
    court_given: bool = False,
    view: View | None = None,
) -> Play:
    """Return which states show play, with a warning if many are seen from behind the end line.

    Arguments:
        players: the players at each of S detections, in order of time.
        aspect: the image's width over its height.
        court_given: whether the user has outlined the court. If so, a view that is neither from
            the side nor from the end can show play too.
        view: where the camera stands, if the user has said so.
    """
    if not players:
        return Play(np.zeros(0, bool), if_absent=NO_PLAY)

    times = np.array([state.time for state in players])
    shots = np.array([state.shot for state in players])
    views = np.array([state.view for state in players])
    neighbourhoods = _neighbourhoods(times, shots)

    shows_court = _shows_court(views, neighbourhoods)
    from_the_end = _is_from_the_end(views, shots)
    if view is not None:
        from_the_end[:] = view == "end"
    right_view = (shows_court | court_given) & ~from_the_end
    enough_players = _has_enough_players(players, neighbourhoods)
    moving = _is_moving(players, neighbourhoods, aspect)

    looks_like_play = right_view & enough_players & moving
    in_play = _without_brief_play(looks_like_play, times, shots)
    warning = _end_line_warning(shows_court & from_the_end)
    return Play(in_play, warning, NO_PLAY, _usual_view(from_the_end[shows_court]))


def _usual_view(from_the_end: np.ndarray) -> View | None:
    if len(from_the_end) == 0:
        return None
    return "end" if from_the_end.mean() > 1 / 2 else "side"


def pace(before: TrackerState, after: TrackerState, aspect: float) -> float:
    """Return the mean speed of the fastest players, in body heights a second.

    Each move is measured against the median player's, which removes the camera's movement. The
    pace is NaN if fewer than ``FASTEST_COUNT`` players are visible in both states.
    """
    before = before.select(before.visible)
    after = after.select(after.visible)
    common, in_before, in_after = np.intersect1d(before.ids, after.ids, return_indices=True)
    if len(common) < FASTEST_COUNT:
        return np.nan
    old_boxes = before.boxes[in_before]
    new_boxes = after.boxes[in_after]

    corner_moves = (new_boxes - old_boxes).reshape(-1, 2, 2)
    centre_moves = corner_moves.mean(axis=1) * (aspect, 1)  # [P, 2], in image heights
    camera_move = np.median(centre_moves, axis=0)
    distances = np.linalg.norm(centre_moves - camera_move, axis=1)
    longest = np.sort(distances)[-FASTEST_COUNT:]

    _, tops, _, bottoms = new_boxes.T
    body_height = np.median(bottoms - tops)
    seconds = after.time - before.time
    return float(longest.mean() / body_height / seconds)


def _neighbourhoods(times: np.ndarray, shots: np.ndarray) -> list[slice]:
    """Return, for each state, the states of its shot that are within ``NEARBY_SECONDS`` of it."""
    nearby_starts = np.searchsorted(times, times - NEARBY_SECONDS, side="left")
    nearby_stops = np.searchsorted(times, times + NEARBY_SECONDS, side="right")
    shot_starts = np.searchsorted(shots, shots, side="left")
    shot_stops = np.searchsorted(shots, shots, side="right")

    starts = np.maximum(nearby_starts, shot_starts)
    stops = np.minimum(nearby_stops, shot_stops)
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]


def _shows_court(views: np.ndarray, neighbourhoods: list[slice]) -> np.ndarray:
    """Return ``[S]``, true where the court is seen, whether from the side or from the end."""
    other = views[:, VIEWS.index("other")]
    nearby_other = np.array([other[near].mean() for near in neighbourhoods])
    return nearby_other < OTHER_VIEW_LIMIT


def _is_from_the_end(views: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """Return ``[S]``, true where the camera is more likely behind the end line than at the side.

    A shot comes from one camera, so all its states vote and get the same answer.
    """
    end = views[:, VIEWS.index("end")]
    side = views[:, VIEWS.index("side")]
    votes_by_shot = np.bincount(shots, weights=end - side)
    return votes_by_shot[shots] > 0


def _has_enough_players(players: Sequence[TrackerState], neighbourhoods: list[slice]) -> np.ndarray:
    """Return ``[S]``, true where the nearby states mostly have enough players in sight."""
    counts = np.array([state.visible.sum() for state in players])
    nearby_counts = np.array([np.median(counts[near]) for near in neighbourhoods])
    return nearby_counts >= FEWEST_PLAYERS


def _is_moving(
    players: Sequence[TrackerState], neighbourhoods: list[slice], aspect: float
) -> np.ndarray:
    """Return ``[S]``, true unless the players nearby are known to be standing about."""
    later_paces = [pace(before, after, aspect) for before, after in pairwise(players)]
    paces = np.array([np.nan, *later_paces])  # the first state has none before it

    moving = np.ones(len(players), bool)
    for index, near in enumerate(neighbourhoods):
        nearby_paces = paces[near]
        known_paces = nearby_paces[np.isfinite(nearby_paces)]
        if len(known_paces) > 0:
            moving[index] = known_paces.mean() >= SLOWEST_PACE
    return moving


def _without_brief_play(in_play: np.ndarray, times: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """Drop brief play from shots that mostly show something else.

    For a moment, passers-by can line up like two teams.
    """
    kept = in_play.copy()
    states_by_shot = np.bincount(shots)
    for run in constant_runs(in_play, shots):
        run_times = times[run]
        seconds = run_times[-1] - run_times[0]
        shot = shots[run.start]
        share_of_shot = len(run_times) / states_by_shot[shot]
        if seconds < SHORTEST_RALLY and share_of_shot < 1 / 2:
            kept[run] = False
    return kept


def _end_line_warning(behind_end_line: np.ndarray) -> str | None:
    share = behind_end_line.mean()
    if share <= END_LINE_WARNING_SHARE:
        return None
    return (
        f"the camera is behind the end line in {share:.0%} of the footage; "
        "left and right do not apply there, so it has no events without the ball"
    )
