"""A video's rallies, events and winners, from the reader's scores and the rules of the game."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import expit

from gar.core.arrays import constant_runs
from gar.core.results import TIME_DECIMALS, Event, Rally, Serve, View
from gar.core.sport import SIDES, SIDES_OF_VIEW, Decoded, Recognise
from gar.models.reader import SKILLS, Reader
from gar.models.sight import STEP, Looks
from gar.perception.passages import Passage
from gar.perception.tracks import NOBODY, Trajectories
from gar.volleyball.reading import Stretch, read_passages, view_of
from gar.volleyball.rules import find_touches
from gar.volleyball.winners import weigh_rallies

CLIP_WEIGHT = 0.5  # the power of a clip model's probabilities, beside the reader's own
SURE_WINNER = 2.0  # log-odds
LONGEST_BREAK = 100.0  # seconds; a time-out is shorter, and the break between two sets longer

# In seconds.
LEAD = 1.0  # a rally starts so long before its first touch
CELEBRATION = 1.5  # and ends so long after the ball is dead, when its point is celebrated
EVENT_REACH = 0.75  # a touch's label holds so long each way, unless another touch is nearer


class Played(NamedTuple):
    """A likely rally, whose winner is still open."""

    rally: Rally
    touches: list[Event]
    view: View
    shot: int
    dead: float  # the time at which the ball is
    odds: float  # the log-odds that it was played
    ending: float  # and that team 1 has won it


def read_match(
    passages: Sequence[Passage],
    people: Trajectories,
    ask: Recognise,
    view: View | None,
    reader: Reader,
    looks: Looks | None = None,
) -> Decoded:
    """Volleyball's ``RallyDecoder``. With no ``view`` given, the reader tells each shot's."""
    stretches = read_passages(reader, passages, people, looks)
    return decode(stretches, ask, view)


def decode(stretches: Sequence[Stretch], ask: Recognise | None, view: View | None) -> Decoded:
    players = {person for each in stretches for person, odds in each.plays.items() if odds > 0}
    played: list[Played] = []
    unread = []
    for _, of_shot in groupby(stretches, key=lambda stretch: stretch.shot):
        shot = list(of_shot)
        own_view = view or view_of(shot)
        for stretch in shot:
            touches = _touch_probabilities(stretch, own_view)
            if ask is not None and own_view == "side":  # a clip model knows no other view
                _add_clip_model(touches, stretch.times, ask, players)
            own = _rallies(stretch, touches, own_view)
            unread += _unread(stretch, own)
            played += own

    evidence = [
        (each.odds, _server_odds(last, each), each.ending)
        for last, each in zip([None, *played], played, strict=False)
    ]
    rallies = []
    events = []
    views: Counter[View] = Counter()
    weighed = weigh_rallies(*np.reshape(evidence, (-1, 3)).T)
    for each, odds, winner in zip(played, *(part.tolist() for part in weighed), strict=True):
        if odds < 0:
            unread.append((each.rally.start, each.rally.end))
            continue
        rally, own_events = _with_winner(each, winner)
        rallies.append(rally)
        events += own_events
        views[each.view] += 1

    usual_view = max(views, key=views.__getitem__, default=view)
    players |= {event.player for event in events if event.player is not None}
    return Decoded(usual_view, rallies, events, players, sorted(unread))


def _touch_probabilities(stretch: Stretch, view: View) -> np.ndarray:
    """Return ``[T, 2, 4]``, the probability of a touch by each team with each skill."""
    second_team = expit(stretch.team[:, int(view == "end")])
    teams = np.column_stack([1 - second_team, second_team])
    return teams[:, :, None] * stretch.skill[:, None, 1:]


def _add_clip_model(
    touches: np.ndarray, times: np.ndarray, ask: Recognise, players: set[int]
) -> None:
    """Let a clip model shift each likely touch's probability among the labels that it knows."""
    named = touches[:, :, 1:]
    totals = named.sum((1, 2))
    (peaks,) = np.nonzero((totals > 0.2) & (totals == maximum_filter1d(totals, 5)))
    if not len(peaks):
        return

    by_label = ask(times[peaks].tolist(), players)
    opinions = np.array([[by_label[f"{side}_{skill}"] for skill in SKILLS[2:]] for side in SIDES])
    for peak, opinion in zip(peaks, opinions.transpose(2, 0, 1), strict=True):
        named[max(0, peak - 1) : peak + 2] *= (opinion + 0.05) ** CLIP_WEIGHT
    named *= (totals / named.sum((1, 2)).clip(min=1e-30))[:, None, None]


def _rallies(stretch: Stretch, touches: np.ndarray, view: View) -> list[Played]:
    times = stretch.times.round(TIME_DECIMALS)
    played: list[Played] = []
    for steps, found in find_touches(touches, stretch.skill[:, 0], stretch.in_play):
        dead = times[steps.stop - 1]
        earliest = played[-1].rally.end if played else times[0]
        start = min(max(times[steps.start] - LEAD, earliest), times[found[0].step])
        end = min(dead + CELEBRATION, times[-1])

        serve = None
        events = []
        moments = np.array([times[touch.step] for touch in found])
        borders = [start, *(moments[:-1] + moments[1:]) / 2, end]
        for index, (step, team, skill, confidence) in enumerate(found):
            time = float(times[step])
            side = SIDES_OF_VIEW[view][team]
            if skill == "serve":
                serve = serve or Serve(time=time, side=side)
                continue
            since = max(borders[index], time - EVENT_REACH)
            until = min(borders[index + 1], time + EVENT_REACH)
            event = Event.rounded(time, since, until, f"{side}_{skill}", confidence)
            toucher = int(stretch.toucher[step])
            events.append(
                event.model_copy(update={"player": None if toucher == NOBODY else toucher})
            )

        # Only the time just after the ball is dead shows how the rally ended.
        after = stretch.winner[steps.stop :, int(view == "end")][: round(1.5 / STEP)]
        ending = float(after.sum()) * STEP / 1.5
        rally = Rally(start=round(start, TIME_DECIMALS), end=round(end, TIME_DECIMALS), serve=serve)

        # This was fitted on simulated validation matches. Only its neighbours can refute a rally.
        odds = max(0.1, 2 * (float(stretch.in_play[steps].max()) - 4))
        played.append(Played(rally, events, view, stretch.shot, dead, odds, ending))
    return played


def _server_odds(last: Played | None, played: Played) -> float:
    """Return the log-odds, going by a rally's serve, that the rally before left it to team 1."""
    serve = played.rally.serve
    if not (last and serve and last.view == played.view):
        return 0
    if serve.time - last.rally.end > LONGEST_BREAK:
        return 0
    trust = 6 if last.shot == played.shot else 3  # an editor may have cut a rally out
    return trust if serve.side == SIDES_OF_VIEW[played.view][1] else -trust


def _with_winner(played: Played, log_odds: float) -> tuple[Rally, list[Event]]:
    rally = played.rally
    if abs(log_odds) < SURE_WINNER:
        return rally, played.touches

    winner = SIDES_OF_VIEW[played.view][log_odds > 0]
    rally = rally.model_copy(update={"winner": winner})
    start = max([played.dead, *(touch.end for touch in played.touches)])
    if start >= rally.end:  # the footage ends too soon
        return rally, played.touches
    point = Event.rounded(rally.end, start, rally.end, f"{winner}_winpoint", expit(abs(log_odds)))
    return rally, [*played.touches, point]


def _unread(stretch: Stretch, played: Sequence[Played]) -> list[tuple[float, float]]:
    """Return the times outside rallies that the reader half believes, or that a ball flies on."""
    times = stretch.times
    moves = uniform_filter1d(stretch.has_ball.astype(float), 51, mode="constant") > 0.8
    is_unread = (expit(stretch.in_play) > 0.25) | maximum_filter1d(moves, 41)
    for each in played:
        is_unread[(times >= each.rally.start) & (times <= each.rally.end)] = False
    runs = [times[run] for run in constant_runs(is_unread) if is_unread[run.start]]
    return [(float(run[0]), float(run[-1])) for run in runs if run[-1] - run[0] >= 3]
