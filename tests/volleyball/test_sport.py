import numpy as np
import pytest
import torch

from gar.core.results import Event
from gar.datasets.volleyball_labels import LABELS
from gar.models.store import load_model
from gar.training.evaluate import read_split
from gar.volleyball.sport import VOLLEYBALL, drop_breaks, is_point

BALL_VIDEOS = ["data.split.test=['7', '10']", "data.boxes=key"]
TOUCH_CLIPS = 186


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


@pytest.fixture
def touches(real):
    """One batch of the passes, sets and spikes of the two videos.

    They are training clips of the bundled model, so they show that it reads the ball, not how well.
    """
    held_out = read_split(load_model("bundled"), real / "volleyball", "test", BALL_VIDEOS)
    is_touch = [not clip.label.endswith("winpoint") for clip in held_out.clips]
    return held_out.data.batch(np.flatnonzero(is_touch))


@torch.no_grad()
def test_the_ball_puts_right_what_half_of_the_players_leave_open(touches):
    model = load_model("bundled")
    assert model.info.labels == list(LABELS)
    assert len(touches["label"]) == TOUCH_CLIPS
    touches["visible"][:, :, ::2] = False

    def share_right(ball):
        predicted = model.logits({**touches, "ball": ball}).argmax(1)
        return (predicted == touches["label"]).float().mean()

    with_own_ball = share_right(touches["ball"])
    with_no_ball = share_right(torch.full_like(touches["ball"], torch.nan))
    with_another_ball = share_right(touches["ball"].roll(1, dims=0))

    assert with_own_ball > 0.8
    assert with_own_ball > with_no_ball + 0.1
    assert with_another_ball < with_no_ball - 0.1
