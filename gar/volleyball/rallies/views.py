"""Whether a passage shows a game at all, and from where the camera sees it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from gar.timeline.results import View
from gar.tracking.passages import Passage
from gar.tracking.state import TrackerState
from gar.tracking.trajectories import Trajectories
from gar.volleyball.play import FEWEST_PLAYERS
from gar.volleyball.players.filter import AnyViewFilter, load_any_view_filter
from gar.volleyball.players.view import VIEWS
from gar.volleyball.rallies.court import place_on_court
from gar.volleyball.rallies.measures import Measures, ball_scale, player_scale
from gar.volleyball.rallies.roles import weigh_roles
from gar.volleyball.rallies.search import RallySearch

OTHER_VIEW_LIMIT = 0.5
"""A passage whose people mostly look like a close-up or a crowd is no game."""

SCALE_RATIOS = (0.45, 2.2)
"""Of the ball's scale to the players'. Beyond these, it is slow motion or not their ball."""

SECOND_BALL_LIMIT = 0.3
"""A game has one ball. If a second flies for more than this share of the time, it is a warm-up."""

VIEW_DOUBT = 0.01
"""Added to the probabilities of the views, so that no detection is ever certain."""

LAYOUT_WEIGHT = 2.5
"""The detections of one passage count as so many independent opinions on the view."""

LINES_WEIGHT = 6.0
"""The evidence for a view in which the court's lines are found."""

SAME_CAMERA = 3.0
"""The evidence that a shot has the view that most of its video has."""

MOST_SAMPLES = 100
"""The players' boxes are looked at no more often than this to find a whole video's view."""

LEAST_END_PERSPECTIVE = 1.6
"""From behind the end line, the near players look at least this many times as tall as the far ones.

The two teams stand about 12 m deep, and few gyms let a camera stand over 20 m from the nearer one.
"""

FAR_AND_NEAR = (10, 90)
"""The percentiles of the boxes' heights that stand for the far players and for the near ones."""


def shows_game(passage: Passage, players: Trajectories, view_given: bool = False) -> bool:
    """Say whether there are two teams, one ball, and gravity as it should be for their size."""
    counts = [players.at(touch.time).visible.sum() for touch in passage.touches]
    if np.median(counts) < FEWEST_PLAYERS or passage.second_ball > SECOND_BALL_LIMIT:
        return False

    views = _layout_views(passage, players)
    looks_other = len(views) > 0 and views[:, VIEWS.index("other")].mean() > OTHER_VIEW_LIMIT
    if looks_other and not view_given:
        return False

    lowest, highest = SCALE_RATIOS
    return lowest < ball_scale(passage) / player_scale(passage, players) < highest


def choose_views(
    passages: Sequence[Passage], measures: Sequence[Measures], players: Trajectories
) -> list[View]:
    """Return each passage's view. A shot comes from one camera, so its passages vote together."""
    for_the_side: dict[int, float] = defaultdict(float)
    for passage, measured in zip(passages, measures, strict=True):
        by_ball = _rally_score(measured, "side") - _rally_score(measured, "end")
        by_lines = LINES_WEIGHT * (("side" in measured.lines) - ("end" in measured.lines))
        for_the_side[passage.shot] += by_ball + by_lines + _by_layout(passage, players)

    majority = SAME_CAMERA * np.sign(sum(for_the_side.values()))
    votes = [for_the_side[passage.shot] + majority for passage in passages]
    return ["side" if vote >= 0 else "end" for vote in votes]


def view_of_players(players: Trajectories, aspect: float) -> View | None:
    """Return the view from where the players stand, or None if their boxes do not tell it.

    The end view costs the user all events, so the layout and the perspective must both show it.
    """
    states = [state for state in players.states if state.visible.sum() >= FEWEST_PLAYERS]
    if not states:
        return None
    stride = math.ceil(len(states) / MOST_SAMPLES)
    samples = states[::stride]
    if _side_over_end(_views_of_boxes(samples, aspect)) >= 0:
        return "side"
    perspective = np.median([_near_over_far(state) for state in samples])
    return "end" if perspective >= LEAST_END_PERSPECTIVE else None


def _near_over_far(state: TrackerState) -> float:
    """Return how many times as tall the near players look as the far ones."""
    _, top, _, bottom = state.boxes[state.visible].T
    far, near = np.percentile(bottom - top, FAR_AND_NEAR)
    return float(near / far)


def _layout_views(passage: Passage, players: Trajectories) -> np.ndarray:
    """Return the probabilities ``[D, 3]`` of ``VIEWS`` at the passage's detections, if any."""
    states = players.between(passage.start, passage.end)
    return np.array([state.view for state in states if state.view]).reshape(-1, len(VIEWS))


def _views_of_boxes(states: Sequence[TrackerState], aspect: float) -> np.ndarray:
    """Return the same for players whom the filter has not seen, such as a user's own tracks."""
    player_filter = _view_filter()
    boxes = [state.boxes[state.visible] for state in states]
    return np.array([player_filter.view_of(in_sight, aspect) for in_sight in boxes])


@cache
def _view_filter() -> AnyViewFilter:
    """Read the filter once, since every passage of a match asks it."""
    return load_any_view_filter()


def _side_over_end(views: np.ndarray) -> float:
    """Return the mean log-odds of the side view against the end view, from ``views [D, 3]``."""
    log_views = np.log(views + VIEW_DOUBT).mean(0)
    return float(log_views[VIEWS.index("side")] - log_views[VIEWS.index("end")])


def _by_layout(passage: Passage, players: Trajectories) -> float:
    """Return the evidence for the side view that lies in where the people stand."""
    views = _layout_views(passage, players)
    if len(views) == 0:
        width, height = passage.camera.size
        at_touches = [players.at(touch.time) for touch in passage.touches]
        views = _views_of_boxes(at_touches, width / height)
    return LAYOUT_WEIGHT * _side_over_end(views)


def _rally_score(measures: Measures, view: View) -> float:
    """Return how much the touches look like a rally in this view, and zero if they do not."""
    court = place_on_court(measures, view)
    search = RallySearch.of(measures, court, weigh_roles(measures, court))
    return search.best_score()
