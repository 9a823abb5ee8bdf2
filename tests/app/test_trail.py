import pytest

from gar.app.drawing import Trail, trail_at

FPS = 30


def flight(frames):
    """A ball whose x is its frame's number in hundredths, with times rounded as a timeline's."""
    return [(round(frame / FPS, 3), frame / 100, 0.5) for frame in frames]


@pytest.mark.parametrize("frame", [0, 1, 2, 59])
def test_the_ball_is_at_the_position_of_its_own_frame(frame):
    assert trail_at(flight(range(60)), frame / FPS).ball == (frame / 100, 0.5)


def test_the_path_is_the_recent_past_and_fades():
    oldest, *_, newest = trail_at(flight(range(60)), 1.01).segments

    assert oldest.start == (0.13, 0.5)
    assert newest.end == (0.3, 0.5)
    assert 0 < oldest.freshness < 0.2
    assert 0.9 < newest.freshness <= 1


def test_the_path_is_not_joined_where_the_ball_was_lost():
    segments = trail_at(flight([0, 1, 10, 12]), 12 / FPS).segments
    assert [(segment.start[0], segment.end[0]) for segment in segments] == [(0, 0.01), (0.1, 0.12)]


def test_a_lost_ball_leaves_only_its_path_and_then_nothing():
    ball = flight(range(10))

    assert trail_at(ball, 0.5).ball is None
    assert trail_at(ball, 0.5).segments
    assert trail_at(ball, 1.0) == Trail([], None)
