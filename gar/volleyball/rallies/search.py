"""The likeliest rallies among the touches of a passage, by dynamic programming.

A passage's touches are all the bends of the ball's path, whatever caused them. A rally is a chain
of them, each in one of ``STATES``. It may pass over some, such as a block or the end of a flight
that was lost. Its score is the evidence that it is a rally and not just a ball being thrown about,
so only a positive score counts.

Evidence is a log-likelihood ratio. The amounts below are not fitted: they were set by judgement,
with simulated rallies and a few real ones in view.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from gar.core.results import View
from gar.perception.passages import Passage
from gar.perception.tracks import TrackerState, Trajectories
from gar.volleyball.play import FEWEST_PLAYERS
from gar.volleyball.players.filter import VIEWS, AnyViewFilter, load_any_view_filter
from gar.volleyball.rallies.touches import (
    ATTACK,
    BY_SERVER,
    FLOOR,
    FREE_BALL,
    PASS,
    SERVE,
    SET,
    SLOWEST_SERVE,
    STATES,
    TOSS,
    Measures,
    Normal,
    OnCourt,
    Role,
    State,
    ball_scale,
    place_on_court,
    player_scale,
    weigh_roles,
)

# The order and the rhythm of a rally.
#
# A rally opens with a serve. A team then has at most three touches, after which the ball must cross
# the net. A block is not a touch of its own here, but it lets an attack come back to the attackers,
# who then have three touches again.
#
# The chances are rounded from the 406 rallies of two scouted matches (openvolley/ovdata). The gaps
# are the times of flight that the strokes' heights and speeds give.


class Move(NamedTuple):
    """One way in which a touch can follow another.

    Attributes:
        before: The earlier touch's role.
        after: The later one's.
        crosses: Whether the other team makes the later touch.
        chance: Its probability after ``before``.
        gap: The median seconds between the two.
        spread: The standard deviation of the gap's logarithm.
    """

    before: Role
    after: Role
    crosses: bool
    chance: float
    gap: float
    spread: float

    def then(self, following: "Move") -> "Move":
        """Return this move and the next as one, for when the touch between them is not found."""
        gap = self.gap + following.gap
        spread = float(np.hypot(self.gap * self.spread, following.gap * following.spread)) / gap
        chance = self.chance * following.chance * UNSEEN_TOUCH
        crosses = self.crosses != following.crosses
        return Move(self.before, following.after, crosses, chance, gap, spread)


MOVES = (
    Move(TOSS, SERVE, crosses=False, chance=0.99, gap=1.05, spread=0.4),
    Move(SERVE, PASS, crosses=True, chance=0.81, gap=0.95, spread=0.33),
    Move(PASS, SET, crosses=False, chance=0.75, gap=1.65, spread=0.27),
    Move(PASS, ATTACK, crosses=False, chance=0.03, gap=1.65, spread=0.27),
    Move(PASS, PASS, crosses=True, chance=0.06, gap=1.8, spread=0.3),
    Move(PASS, ATTACK, crosses=True, chance=0.02, gap=1.6, spread=0.3),
    Move(SET, ATTACK, crosses=False, chance=0.88, gap=1.1, spread=0.5),
    Move(SET, FREE_BALL, crosses=False, chance=0.07, gap=1.7, spread=0.3),
    Move(SET, PASS, crosses=True, chance=0.03, gap=1.5, spread=0.35),
    Move(ATTACK, PASS, crosses=True, chance=0.48, gap=0.6, spread=0.6),
    Move(ATTACK, PASS, crosses=False, chance=0.12, gap=0.75, spread=0.45),  # off the block
    Move(FREE_BALL, PASS, crosses=True, chance=0.92, gap=1.7, spread=0.3),
    # Most rallies end with a bounce that is seen.
    Move(SERVE, FLOOR, crosses=True, chance=0.08, gap=1.0, spread=0.33),
    Move(PASS, FLOOR, crosses=False, chance=0.06, gap=1.4, spread=0.5),
    Move(ATTACK, FLOOR, crosses=True, chance=0.22, gap=0.55, spread=0.6),
    Move(ATTACK, FLOOR, crosses=False, chance=0.07, gap=0.65, spread=0.5),
    Move(FREE_BALL, FLOOR, crosses=True, chance=0.03, gap=1.7, spread=0.3),
)

UNSEEN_TOUCH = 0.05
"""The chance that a touch leaves no trace in the flights."""

LONGEST_GAP = 5.0
"""Seconds. Touches that are further apart do not follow each other."""

USUAL_GAP_DENSITY = 0.35
"""Of the logarithm of the time between any two bends, against which a gap is weighed."""

SHORTEST_GAP = 1e-3


def _with_unseen_touches() -> list[Move]:
    pairs = [(first, second) for first in MOVES for second in MOVES]
    return [
        *MOVES,
        *(first.then(second) for first, second in pairs if first.after is second.before),
    ]


def follow_scores(gaps: np.ndarray) -> np.ndarray:
    """Return the evidence ``[G, S, S]`` that one state follows another after ``gaps [G]``."""
    log_gaps = np.log(gaps.clip(min=SHORTEST_GAP))
    ratios = np.zeros((len(gaps), len(STATES), len(STATES)))
    for move in _with_unseen_touches():
        density = Normal(np.log(move.gap), move.spread).density(log_gaps)
        for side in (0, 1):
            before = STATES.index(State(move.before, side))
            after = STATES.index(State(move.after, side ^ move.crosses))
            ratios[:, before, after] += move.chance * density / USUAL_GAP_DENSITY
    with np.errstate(divide="ignore"):
        return np.log(ratios)


def chance_of_ending(role: Role) -> float:
    """Return the chance that nothing more is seen of a rally after a touch in this role."""
    return 1 - sum(move.chance for move in MOVES if move.before is role)


# The evidence that a rally opens with a touch. Warm-ups and drills have passes, sets and attacks
# too, and what they lack is a serve.
WITH_SERVE = -3.0
WITH_RECEPTION = -5.0  # a pass of a fast ball from beyond the net
WITH_PASS = -9.0  # a pass of a ball that was hardly seen
UNDER_WAY = -2.0  # any touch soon after a cut at which the ball is already flying
UNDER_WAY_UNSEEN = -4.0  # the same if no ball is seen at the cut
OUT_OF_NOTHING = -16.0

GLIMPSE = 0.6
"""Seconds. A ball that is seen or missed for no longer than this proves little."""

LONGEST_FLIGHT = 2.0
"""Seconds. The touch before or after one that is this near to a cut may lie beyond the cut."""

# The evidence against a rally that passes over a bend.
PASSING_OVER = -0.3
PASSING_OVER_LOFT = -2.5
LOFT = 4.0
"""m/s. A ball that leaves a bend faster upwards than this was most likely played."""

SHORTEST_BREAK = 4.0
"""Seconds from a rally's last touch to the next serve, even in a hurried game."""

SAME_TOUCH = 0.25
"""Seconds. Bends this close together can stand for the same touch."""

TEMPERATURE = 1.5
"""Scores are divided by this for a probability, since a touch's measures are not independent."""

Reduction = Callable[..., np.ndarray]


class Played(NamedTuple):
    """One touch of a rally: its index in the passage, and how likely its label is."""

    touch: int
    time: float
    state: State
    probability: float


class Chain(NamedTuple):
    """The touches of one rally, and the evidence that they are one."""

    touches: list[Played]
    evidence: float


@dataclass(frozen=True)
class RallySearch:
    """The scores of all the rallies that N touches can make, for H positions of the net.

    Attributes:
        times: ``[N]``.
        evidence: ``[H, N, S]``, for each touch being in each state.
        net_prior: ``[H]``, for each position of the net. With no rally, that is the whole score.
        opening: ``[H, N, S]``, for a rally opening so.
        closing: ``[N, S]``, for its ending so.
        steps: For each touch, the earlier ones ``[K]`` that it can follow, and the evidence
            ``[K, S, S]`` that it does.
    """

    times: np.ndarray
    evidence: np.ndarray
    net_prior: np.ndarray
    opening: np.ndarray
    closing: np.ndarray
    steps: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, measures: Measures, court: OnCourt, evidence: np.ndarray) -> "RallySearch":
        opening = _opening(measures, court)
        closing = _closing(measures, court)
        return cls(measures.times, evidence, court.log_prior, opening, closing, _steps(measures))

    def best_score(self) -> float:
        """Return the evidence for the best rallies, which is zero if there are none."""
        _, finished = self._forward(np.max)
        return float(finished[:, -1].max())

    def best_rallies(self) -> list[Chain]:
        """Return each rally in the reading of the passage that scores best."""
        scores, finished = self._forward(np.max)
        net = int(finished[:, -1].argmax())
        posterior = self._posterior()

        rallies = []
        stop = len(self.times)
        while finished[net, stop] > finished[net, 0]:
            totals = scores[net, :stop] + self.closing[:stop]
            touch, state = divmod(int(totals.argmax()), len(STATES))
            chain = self._trace_back(touch, state, net, scores, finished)
            touches = [self._played(touch, STATES[state], posterior) for touch, state in chain]
            stop = self._before_break(touches[0].touch)
            rallies.append(Chain(touches, float(totals.max() - finished[net, stop])))
        return rallies[::-1]

    def _before_break(self, touch: int) -> int:
        """Return how many touches are early enough for a rally before one that opens here."""
        return int(np.searchsorted(self.times, self.times[touch] - SHORTEST_BREAK))

    def _after_break(self, touch: int) -> int:
        """Return the first touch that can open a rally after one that ends here."""
        return int(np.searchsorted(self.times, self.times[touch] + SHORTEST_BREAK, side="right"))

    def _forward(self, reduce: Reduction) -> tuple[np.ndarray, np.ndarray]:
        """Run Viterbi's algorithm with ``np.max``, or the forward algorithm with ``logsumexp``.

        Returns:
            The scores ``[H, N, S]`` of reaching each touch in each state, and the scores
            ``[H, N + 1]`` of the finished rallies among the first 0, 1, ... N touches.
        """
        scores = np.empty_like(self.evidence)
        finished = np.tile(self.net_prior[:, None], len(self.times) + 1)
        for touch, (earlier, following) in enumerate(self.steps):
            opened = finished[:, self._before_break(touch), None] + self.opening[:, touch]
            continued = scores[:, earlier, :, None] + following  # [H, K, S, S]
            continued = continued.reshape(len(scores), -1, len(STATES))
            ways = np.concatenate([opened[:, None], continued], axis=1)
            scores[:, touch] = reduce(ways, axis=1) + self.evidence[:, touch]

            endings = np.column_stack([finished[:, touch], scores[:, touch] + self.closing[touch]])
            finished[:, touch + 1] = reduce(endings, axis=1)
        return scores, finished

    def _trace_back(
        self, touch: int, state: int, net: int, scores: np.ndarray, finished: np.ndarray
    ) -> list[tuple[int, int]]:
        """Return the touches and the states of the best rally that ends so."""
        chain = [(touch, state)]
        while True:
            earlier, following = self.steps[touch]
            continued = scores[net, earlier] + following[:, :, state]
            opened = finished[net, self._before_break(touch)] + self.opening[net, touch, state]
            if continued.max(initial=-np.inf) <= opened:
                return chain[::-1]
            step, state = divmod(int(continued.argmax()), len(STATES))
            touch = int(earlier[step])
            chain.append((touch, state))

    def _backward(self) -> np.ndarray:
        """Return the summed scores ``[H, N, S]`` of all that can follow each touch and state."""
        scores = np.full_like(self.evidence, -np.inf)
        later_rallies = np.zeros((len(scores), len(self.times) + 1))  # from each touch on
        for touch in reversed(range(len(self.times))):
            closed = later_rallies[:, self._after_break(touch), None] + self.closing[touch]
            scores[:, touch] = np.logaddexp(scores[:, touch], closed)
            from_here = scores[:, touch] + self.evidence[:, touch]

            opened = logsumexp(self.opening[:, touch] + from_here, axis=-1)
            later_rallies[:, touch] = np.logaddexp(later_rallies[:, touch + 1], opened)
            earlier, following = self.steps[touch]
            steps_to_here = following + from_here[:, None, None]  # [H, K, S, S]
            onwards = np.logaddexp.reduce(steps_to_here, axis=-1)
            scores[:, earlier] = np.logaddexp(scores[:, earlier], onwards)
        return scores

    def _posterior(self) -> np.ndarray:
        """Return the probability ``[N, S]`` that each touch is played in each state."""
        tempered = RallySearch(
            self.times,
            self.evidence / TEMPERATURE,
            self.net_prior / TEMPERATURE,
            self.opening / TEMPERATURE,
            self.closing / TEMPERATURE,
            [(earlier, following / TEMPERATURE) for earlier, following in self.steps],
        )
        forward, finished = tempered._forward(logsumexp)
        total = logsumexp(finished[:, -1])
        return np.exp(forward + tempered._backward() - total).sum(0)

    def _played(self, touch: int, state: State, posterior: np.ndarray) -> Played:
        time = float(self.times[touch])
        label = (state.role.activity, state.side)
        has_label = [(other.role.activity, other.side) == label for other in STATES]
        is_near = np.abs(self.times - time) <= SAME_TOUCH
        probability = posterior[is_near][:, has_label].sum()
        return Played(touch, time, state, min(float(probability), 1.0))


def _opening(measures: Measures, court: OnCourt) -> np.ndarray:
    """Return the evidence ``[H, N, S]`` that a rally opens with each touch in each state."""
    follows_cut = measures.since_cut < LONGEST_FLIGHT
    starts_in_flight = measures.since_cut[0] < GLIMPSE or measures.at_image_edge[0]
    under_way = UNDER_WAY if starts_in_flight else UNDER_WAY_UNSEEN
    otherwise = np.where(follows_cut, under_way, OUT_OF_NOTHING)

    opening = np.empty((*court.along.shape, len(STATES)))
    for index, state in enumerate(STATES):
        evidence = otherwise
        if state.role in BY_SERVER:
            evidence = np.maximum(otherwise, WITH_SERVE)
        elif state.role is PASS:
            evidence = np.maximum(otherwise, _as_reception(state, measures, court))
        elif state.role is FLOOR:
            evidence = np.full_like(otherwise, -np.inf)
        opening[..., index] = evidence
    return opening


def _as_reception(state: State, measures: Measures, court: OnCourt) -> np.ndarray:
    """Return the evidence ``[H, N]`` that a first touch receives a serve that was not found."""
    speed = -state.towards_net * court.arriving_speed
    from_net = -state.towards_net * court.along
    has_crossed = speed * measures.arriving_seconds > from_net
    is_served = has_crossed & (speed > SLOWEST_SERVE)
    is_hardly_seen = measures.arriving_seconds < GLIMPSE
    return np.select([is_served, is_hardly_seen], [WITH_RECEPTION, WITH_PASS], OUT_OF_NOTHING)


def _closing(measures: Measures, court: OnCourt) -> np.ndarray:
    """Return the evidence ``[N, S]`` that a rally's last touch is each touch in each state."""
    ends_in_flight = measures.until_cut[-1] < GLIMPSE or measures.at_image_edge[-1]
    is_cut_short = ends_in_flight & (measures.until_cut < LONGEST_FLIGHT)
    columns = []
    for state in STATES:
        column = np.where(is_cut_short, 0.0, np.log(chance_of_ending(state.role)))
        if state.role is TOSS:
            column = np.full_like(column, -np.inf)
        if state.role is SERVE:  # a serve that nobody receives must be seen to fly
            is_served = state.towards_net * court.leaving_speed > SLOWEST_SERVE
            column = np.where(is_served, column, -np.inf)
        columns.append(column)
    return np.stack(columns, axis=1)


def _steps(measures: Measures) -> list[tuple[np.ndarray, np.ndarray]]:
    is_loft = measures.leaving.upward > LOFT
    passing_over = np.where(is_loft & ~measures.at_image_edge, PASSING_OVER_LOFT, PASSING_OVER)
    passed = passing_over.cumsum()

    steps = []
    for touch, time in enumerate(measures.times):
        gaps = time - measures.times[:touch]
        earlier = np.flatnonzero(gaps < LONGEST_GAP)
        between = passed[touch] - passing_over[touch] - passed[earlier]
        steps.append((earlier, follow_scores(gaps[earlier]) + between[:, None, None]))
    return steps


# Whether a passage shows a game at all, and from where the camera sees it.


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
