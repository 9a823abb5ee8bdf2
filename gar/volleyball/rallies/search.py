"""The likeliest rallies among the touches of a passage, by dynamic programming.

A passage's touches are all the bends of the ball's path, whatever caused them. A rally is a chain
of them, each in one of ``STATES``. It may pass over some, such as a block or the end of a flight
that was lost. Its score is the evidence that it is a rally and not just a ball being thrown about,
so only a positive score counts.

Evidence is a log-likelihood ratio. The amounts below are not fitted: they were set by judgement,
with simulated rallies and a few real ones in view.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from gar.volleyball.rallies.court import OnCourt
from gar.volleyball.rallies.measures import Measures
from gar.volleyball.rallies.order import LONGEST_GAP, chance_of_ending, follow_scores
from gar.volleyball.rallies.roles import (
    BY_SERVER,
    FLOOR,
    PASS,
    SERVE,
    SLOWEST_SERVE,
    STATES,
    TOSS,
    State,
)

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
    """One touch of a rally: its index in the passage, and how likely its label is.

    Example:
        >>> Played(3, 1.25, State(PASS, side=0), probability=0.9).state.role.activity
        'pass'
    """

    touch: int
    time: float
    state: State
    probability: float


class Chain(NamedTuple):
    """The touches of one rally, and the evidence that they are one.

    Example:
        >>> Chain([Played(0, 2.0, State(SERVE, side=0), probability=0.9)], 4.5).evidence
        4.5
    """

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

    Example:
        >>> from gar.volleyball.rallies.court import place_on_court
        >>> from gar.volleyball.simulator.filming import film_rally
        >>> from gar.volleyball.rallies.roles import weigh_roles
        >>> measures = Measures.of(*film_rally())
        >>> court = place_on_court(measures, "side")
        >>> evidence = weigh_roles(measures, court)
        >>> search = RallySearch.of(measures, court, evidence)
        >>> (rally,) = search.best_rallies()
        >>> [played.state.role.name for played in rally.touches]
        ['serve', 'first touch', 'second touch', 'attack', 'bounce on the floor']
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
