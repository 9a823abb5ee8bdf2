"""The decoder, on scores that are written by hand."""

import numpy as np
import pytest

from gar.models.reader import SKILLS
from gar.volleyball.match import decode
from gar.volleyball.reading import Stretch

SIDE_OUT = [(2, "left_serve"), (3, "right_pass"), (4.5, "right_set"), (6, "right_spike")]
SURE = 6.0  # log-odds


def later(touches, seconds):
    return [(time + seconds, *rest) for time, *rest in touches]


def scores(touches, rallies, seconds=40, ending=0.0, flies=(0, 0), shot=0, start=0):
    """A touch is a time, a label, and perhaps its probability. A rally is two times."""
    times = start + np.arange(10 * seconds) / 10
    skill = np.tile([1.0, 0, 0, 0, 0], (len(times), 1))
    team = np.zeros((len(times), 2))
    for time, label, *chance in touches:
        side, name = label.split("_")
        near = np.abs(times - time) < 0.15
        skill[near, SKILLS.index(name)] = chance[0] if chance else 0.99
        team[near] = SURE if side == "right" else -SURE
    skill[:, 0] = 1 - skill[:, 1:].sum(1)

    in_play = np.full(len(times), -SURE)
    for first, last in rallies:
        in_play[(times > first - 0.15) & (times < last)] = SURE
    has_ball = (times > flies[0]) & (times < flies[1])
    ones = np.ones(len(times), int)
    winner = np.full((len(times), 2), ending)
    return Stretch(
        times, shot, has_ball, ones > 0, skill, team, winner, in_play, -ones, 7 * ones, {}
    )


def decoded(*stretches, ask=None, view=None):
    return decode(stretches, ask, view)


def labels(result):
    return [event.label for event in result.events]


def test_a_rally_has_its_serve_its_touches_and_who_made_them():
    result = decoded(scores(SIDE_OUT, [(2, 7)]))
    (rally,) = result.rallies
    assert (rally.serve.time, rally.serve.side, rally.winner) == (2, "left", None)
    assert [(event.time, event.label) for event in result.events] == SIDE_OUT[1:]
    assert all(event.confidence > 0.95 and event.player == 7 for event in result.events)
    assert result.view == "side"


def test_a_given_view_names_the_teams():
    assert labels(decoded(scores(SIDE_OUT, [(2, 7)]), view="end"))[0] == "far_pass"


def test_touches_that_were_not_seen_neither_part_a_rally_nor_are_reported():
    touches = [*SIDE_OUT[:2], (10.5, "right_pass"), (12, "right_set")]
    result = decoded(scores(touches, [(2, 13)]))
    assert len(result.rallies) == 1
    assert labels(result) == ["right_pass", "right_pass", "right_set"]


def test_the_order_of_play_settles_a_touch_that_the_reader_doubts():
    doubtful = [(4.5, "right_set", 0.45), (4.5, "right_serve", 0.54)]
    result = decoded(scores([*SIDE_OUT[:2], *doubtful, SIDE_OUT[3]], [(2, 7)]))
    assert labels(result) == ["right_pass", "right_set", "right_spike"]


def test_a_touch_in_a_break_is_no_rally():
    assert decoded(scores([(20, "left_pass", 0.7)], [])).rallies == []


@pytest.mark.parametrize(
    ("pause", "ending", "winner"),
    [(20, 0, "left"), (20, 1, "left"), (20, 4, None), (150, 0, None), (150, 4, "right")],
)
def test_the_winner_weighs_the_next_serve_against_how_the_rally_ended(pause, ending, winner):
    first = scores(SIDE_OUT, [(2, 7)], seconds=10, ending=ending)
    second = scores(later(SIDE_OUT, pause), [(pause + 2, pause + 7)], seconds=10, start=pause)
    result = decoded(first, second)
    assert result.rallies[0].winner == winner
    points = [e for e in result.events if "winpoint" in e.label and result.rallies[0].holds(e.time)]
    assert [point.label for point in points] == [f"{winner}_winpoint"] * (winner is not None)


def short_rally(server, start, ending=0.0, in_play=SURE):
    stretch = scores(
        [(start + 2, f"{server}_serve")], [(start + 2, start + 4)], 10, ending, start=start
    )
    return stretch._replace(in_play=stretch.in_play.clip(max=in_play))


@pytest.mark.parametrize(("in_play", "winners"), [(3, ["left", None]), (9, [None, "left", None])])
def test_a_doubtful_serve_out_of_turn_is_a_ball_thrown_back_and_is_reported(in_play, winners):
    thrown = short_rally("right", 10, in_play=in_play)
    result = decoded(short_rally("left", 0, ending=-4), thrown, short_rally("left", 20))
    assert [rally.winner for rally in result.rallies] == winners
    assert len(result.rallies) + len(result.unread) == 3


def test_a_doubtful_rally_stands_if_nothing_speaks_against_it():
    assert len(decoded(short_rally("left", 0, in_play=2)).rallies) == 1


@pytest.mark.parametrize("changes_ends", [False, True], ids=["indoors", "beach"])
def test_winners_are_right_where_the_ends_change_after_every_seventh_point(changes_ends):
    random = np.random.default_rng(0)
    teams = random.integers(2, size=43)  # who serves each rally, having won the one before
    ends = np.arange(42) // 7 % 2 * changes_ends
    servers = teams[:-1] ^ ends
    winners = teams[1:] ^ ends
    endings = np.where(winners, 3.0, -3.0)
    endings[[3, 13]] = 0  # these two are not seen, and the second is the last before a change

    sides = np.array(["left", "right"])
    result = decoded(*map(short_rally, sides[servers], 20 * np.arange(42), endings))

    assert [rally.winner for rally in result.rallies] == sides[winners].tolist()


def test_a_clip_model_helps_to_name_a_touch_and_invents_none():
    def spikes(times, players):
        named = {f"{side}_{skill}": 0.0 for side in ("left", "right") for skill in SKILLS[2:]}
        return {label: np.full(len(times), p) for label, p in (named | {"right_spike": 1}).items()}

    doubtful = [(4.5, "right_set", 0.25), (4.5, "right_spike", 0.7)]
    stretch = scores([*SIDE_OUT[:2], *doubtful], [(2, 6)])
    alone = decoded(stretch).events
    helped = decoded(stretch, ask=spikes).events
    assert [event.label for event in helped] == ["right_pass", "right_spike"]
    assert alone[1].label != "right_spike" or alone[1].confidence < helped[1].confidence - 0.1


def test_a_ball_that_flies_on_outside_any_rally_is_reported():
    result = decoded(scores(SIDE_OUT, [(2, 7)], flies=(20, 32)))
    ((start, end),) = result.unread
    assert (start, end) == pytest.approx((20, 32), abs=1)
    assert decoded(scores(SIDE_OUT, [(2, 7)], flies=(1, 10))).unread == []
