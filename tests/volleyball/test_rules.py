import pytest

from gar.core.results import Event
from gar.datasets.volleyball_labels import LABELS
from gar.volleyball.sport import VOLLEYBALL, drop_breaks, is_point


def make_event(label, start, end):
    return Event(time=(start + end) / 2, start=start, end=end, label=label, confidence=0.9)


def test_only_the_winpoints_are_points():
    points = {label for label in LABELS if is_point(label)}
    assert points == {"left_winpoint", "right_winpoint"}


def test_a_whole_rally_is_kept():
    rally = [
        make_event("left_pass", 20, 21),
        make_event("left_set", 21, 22),
        make_event("left_spike", 22, 23),
        make_event("left_winpoint", 24, 27),
    ]
    assert drop_breaks(rally) == rally


@pytest.mark.parametrize(("seconds", "kept"), [(5, True), (5.1, False)])
def test_a_touch_lasts_at_most_five_seconds(seconds, kept):
    touch = make_event("left_pass", 20, 20 + seconds)
    assert (touch in drop_breaks([touch])) is kept


def test_a_point_may_be_celebrated_for_any_time():
    events = [make_event("left_spike", 20, 21), make_event("left_winpoint", 21, 60)]
    assert drop_breaks(events) == events


@pytest.mark.parametrize(("pause", "kept"), [(4.9, True), (5, False)])
def test_a_point_follows_the_last_touch_within_five_seconds(pause, kept):
    first_touch = make_event("left_set", 19, 20)
    last_touch = make_event("left_spike", 20, 21)
    point = make_event("left_winpoint", 21 + pause, 30)
    assert (point in drop_breaks([first_touch, last_touch, point])) is kept


@pytest.mark.parametrize(("start", "kept"), [(4.9, True), (5, False)])
def test_an_early_point_may_end_a_rally_from_before_the_video(start, kept):
    point = make_event("right_winpoint", start, 8)
    assert (point in drop_breaks([point])) is kept


def test_a_rally_has_one_point():
    spike = make_event("left_spike", 20, 21)
    point = make_event("left_winpoint", 21, 22)
    second_point = make_event("right_winpoint", 22, 23)
    assert drop_breaks([spike, point, second_point]) == [spike, point]


def test_a_break_is_no_rally_for_a_point_to_end():
    events = [make_event("left_pass", 0, 20), make_event("left_winpoint", 20, 23)]
    assert drop_breaks(events) == []


def test_the_rules_apply_only_to_a_model_that_knows_points():
    endless = [make_event("left_pass", 0, 20)]
    assert VOLLEYBALL.apply_rules(endless, LABELS) == []
    assert VOLLEYBALL.apply_rules(endless, ["left_pass", "right_pass"]) == endless
