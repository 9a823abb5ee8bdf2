"""Following the ball, from pixels to passages."""

import csv
from itertools import islice

import cv2
import numpy as np
import pytest

from gar.perception import passages as passage_module
from gar.perception.ball import Candidates, find_candidates
from gar.perception.camera import CameraPath, steady_frames, working_size
from gar.perception.flights import Flight
from gar.perception.passages import Passage, find_passages
from gar.video.read import open_source
from gar.volleyball.sport import VOLLEYBALL
from tests.ball_footage import as_frames, ball_at, draw_ball, rally_images
from tests.filming import SIDE_OUT, SIZE, Bend, film_rally, later

SHORT = later(SIDE_OUT[1:4], -2.6)  # a pass at 0.4 s, a set at 2.0 s, and its end at 3.2 s
SECONDS = 3.4


def follow(frames, size=SIZE):
    candidates = find_candidates(steady_frames(frames, size), VOLLEYBALL.ball_check())
    return passages_among(candidates, size)


def passages_among(candidates, size=SIZE):
    return [passage for part in find_passages(candidates, size) for passage in part.passages]


def assert_is_the_short_rally(passages):
    (passage,) = passages
    times = [touch.time for touch in passage.touches]
    assert times == pytest.approx([bend.time for bend in SHORT], abs=0.1)


def exact_candidates(seconds, scripts, cut_at=np.inf):
    balls = [film_rally(script)[0] for script in scripts]
    for time in np.arange(0, seconds, 0.04).tolist():
        places = [ball_at(ball, time) for ball in balls]
        points = np.reshape([place for place in places if place is not None], (-1, 2))
        yield Candidates(time, int(time >= cut_at), np.eye(3), points, np.full(len(points), 2.0))


@pytest.mark.parametrize("fps", [25, 60])
def test_the_path_and_its_touches_are_found(fps):
    passages = follow(as_frames(rally_images(SECONDS, [SHORT], fps)))
    assert_is_the_short_rally(passages)

    truth, _ = film_rally(SHORT)
    path = passages[0].ball_path()
    inside = path[(path[:, 0] > 0.5) & (path[:, 0] < 3.1)]
    errors = [np.hypot(*(ball_at(truth, time) - (x * 960, y * 540))) for time, x, y in inside]
    assert len(inside) >= 60
    assert np.quantile(errors, 0.95) < 3


def test_a_ball_that_falls_into_the_image_is_not_touched_there():
    times = np.arange(0.4, 1.05, 0.1)
    points = np.column_stack([400 + 20 * times, 250 * times**2 - 30])
    camera = CameraPath(np.array([0.0, 2.0]), np.tile(np.eye(3), (2, 1, 1)), SIZE)

    passage = Passage([Flight.through(times, points, evidence=30)], camera)

    assert [touch.time for touch in passage.touches] == pytest.approx([1.0])


def test_a_pan_under_a_score_graphic():
    def with_graphic(image):
        cv2.rectangle(image, (60, 440), (300, 490), (20, 20, 90), cv2.FILLED)
        for x in (100, 180, 260):
            draw_ball(image, np.array([x, 465.0]))
        return image

    images = rally_images(SECONDS, [SHORT], pan=75)
    passages = follow(as_frames((time, with_graphic(image)) for time, image in images))
    assert_is_the_short_rally(passages)

    truth, _ = film_rally(SHORT)
    time, x, y = min(passages[0].ball_path(), key=lambda row: abs(row[0] - 2.6))
    assert (x * 960, y * 540) == pytest.approx(ball_at(truth, time) - (75 * time, 0), abs=4)


def test_repeated_frames_at_another_size_and_with_black_bars():
    def shrunk(image):
        barred = cv2.copyMakeBorder(image, 90, 90, 0, 0, cv2.BORDER_CONSTANT)
        return cv2.resize(barred, (640, 480), interpolation=cv2.INTER_AREA)

    originals = [shrunk(image) for _, image in rally_images(SECONDS, [SHORT])]
    at_30_fps = [(count / 30, originals[int(count * 25 / 30)]) for count in range(100)]
    assert_is_the_short_rally(follow(as_frames(at_30_fps), working_size(640, 480)))


def test_a_ball_that_leaves_the_image_comes_back_as_the_same_flight():
    high_ball = [Bend(0.3, 5, 0, 1), Bend(2.9, 1, 0, 2.3)]
    (passage,) = follow(as_frames(rally_images(3.0, [high_ball])))
    assert len(passage.flights) == 1
    assert np.diff(passage.ball_path()[:, 0]).max() > 0.8


def test_a_pause_or_a_cut_ends_a_passage():
    scripts = [SIDE_OUT, later(SIDE_OUT, 16), later(SIDE_OUT, 40)]
    found = passages_among(exact_candidates(50, scripts, cut_at=43.8))

    spans = [(passage.start, passage.end) for passage in found]
    expected = [(0.5, 8.8), (16.5, 24.8), (40.5, 43.8), (43.8, 48.8)]
    assert np.array(spans) == pytest.approx(np.array(expected), abs=0.1)


def test_endless_play_is_given_in_parts(monkeypatch):
    monkeypatch.setattr(passage_module, "LONGEST_PASSAGE", 15.0)
    scripts = [later(SIDE_OUT, 6 * count) for count in range(8)]
    found = passages_among(exact_candidates(50, scripts))
    assert len(found) > 1
    assert max(passage.end - passage.start for passage in found) < 21


def test_a_second_ball_is_not_followed():
    spare = [Bend(3.4, -8, 3, 1), Bend(4.9, -4, 3, 1), Bend(6.2, -8, 3, 1)]
    (both,) = passages_among(exact_candidates(9, [SIDE_OUT, spare]))

    times = [touch.time for touch in both.touches]
    assert times == pytest.approx([bend.time for bend in SIDE_OUT], abs=0.1)


def test_what_moves_without_falling_is_no_ball():
    def gliding(time):
        return Candidates(time, 0, np.eye(3), np.array([[200 * time, 300.0]]), np.array([2.0]))

    assert passages_among(gliding(count / 25) for count in range(100)) == []


def test_a_stored_passage_has_the_same_path():
    passage, _ = film_rally()
    assert np.array_equal(Passage.from_json(passage.to_json()).ball_path(), passage.ball_path())


def test_the_ball_of_a_real_broadcast(real):
    source = open_source(real / "footage" / "side_rally.mp4")
    (passage,) = follow(islice(source.frames(), 200), working_size(source.width, source.height))
    found = {round(time * source.fps): (x, y) for time, x, y in passage.ball_path()}

    with (real / "footage" / "side_rally_ball.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if int(row["frame"]) < 200]
    misses = []
    for row in rows:
        if int(row["frame"]) in found:
            place = np.multiply(found[int(row["frame"])], (source.width, source.height))
            misses.append(np.hypot(*(place - (float(row["x"]), float(row["y"])))))
    hits = np.count_nonzero(np.less_equal(misses, 12))
    assert hits >= 0.85 * len(rows)
    assert hits >= 0.95 * len(misses)
