"""A user's own path of the ball."""

from pathlib import Path

import numpy as np
import pytest

import gar
from gar.perception.given_ball import read_ball
from gar.video.read import open_source
from tests.support import BlobDetector, encode, moving_blobs, numbered


def thrown(start, seconds=1.0, rate=20):
    """The rows of a ball that is thrown to the right."""
    t = np.arange(round(seconds * rate)) / rate
    return np.column_stack([start + t, 0.2 + 0.3 * t, 0.6 - 0.5 * t + 0.4 * t * t]).round(4)


def table(rows, header="time,x,y", name="ball.csv"):
    lines = [",".join(map(str, row)) for row in rows]
    Path(name).write_text("\n".join([header, *lines]))
    return Path(name)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A video of 300 s."""
    path = tmp_path_factory.mktemp("video") / "long.mp4"
    return open_source(encode(path, map(numbered, range(600)), rate=2))


def test_rows_come_back_as_they_are_in_passages_with_a_still_camera(source):
    held = [[20.1, 0.5, 0.5], [21.7, 0.5, 0.51]]
    (first, second), warnings = read_ball(table([*held, *thrown(3.0)]), source)

    assert warnings == []
    assert np.array_equal(first.ball_path(), thrown(3.0))
    assert second.ball_path().tolist() == held
    assert (second.start, second.end) == pytest.approx((18.6, 24.2), abs=0.5)
    assert np.array_equal(second.camera.poses[-1], np.eye(3))
    assert [touch.time for touch in first.touches] == pytest.approx([3.0, 3.95])


def test_a_path_through_the_breaks_is_divided_between_the_flights(source):
    held = [[time + 0.5, 0.5, 0.5] for time in range(290) if not 118 < time < 122]
    passages, _ = read_ball(table([*held, *thrown(119.6), *thrown(120.6)]), source)

    assert sum(len(passage.ball_path()) for passage in passages) == len(held) + 40
    assert max(passage.end - passage.start for passage in passages) < 125
    assert any(passage.start < 115 and passage.end > 125 for passage in passages)


@pytest.mark.parametrize("unseen", [("", ""), ("nan", "NaN"), (0, 0), (-1, -1)])
def test_a_row_may_say_that_the_ball_is_out_of_sight(source, unseen):
    (passage,), _ = read_ball(table([(0.5, 0.1, 0.2), (0.6, *unseen)]), source)
    assert passage.ball_path().tolist() == [[0.5, 0.1, 0.2]]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("time,x,y", [(0.5, 640, 360)], "line 2.*pixels.*96 by 64"),
        ("Frame,Visibility,X,Y", [(1, 1, 0.5, 0.5)], "counts frames"),
        ("time,x,y", [(frame, 0.5, 0.5) for frame in range(5)], "look like frames"),
        ("time,x,y", thrown(400.0), "video ends at 300.0 s"),
        ("time,x,y", [(0.5, 0.1, 0.1), (0.5, 0.9, 0.9)], "line 3.*two places"),
        ("time,x,y", [(0.5, 0.1, "")], "y is missing"),
        ("time,across,down", [(0.5, 0.1, 0.1)], "no header"),
    ],
)
def test_a_table_that_cannot_be_this_videos_ball_is_refused(source, header, rows, cause):
    with pytest.raises(gar.GarError, match=f"ball.csv.*{cause}"):
        read_ball(table(rows, header), source)


def test_heights_from_the_bottom_are_refused(source):
    with pytest.raises(gar.GarError, match="from the top"):
        read_ball(table(thrown(3.0) * (1, 1, -1) + (0, 0, 1)), source)


@pytest.mark.parametrize("rally", range(1, 6))
def test_a_real_path_is_taken_as_it_is_and_refused_upside_down(real, source, rally):
    path = sorted((real / "beach").glob("*_ball.csv"))[rally - 1]
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    assert read_ball(table(rows), source)[0]
    with pytest.raises(gar.GarError, match="from the top"):
        read_ball(table(rows * (1, 1, -1) + (0, 0, 1)), source)


@pytest.mark.parametrize("has_tracks", [False, True])
def test_a_prediction_and_an_encoding_show_the_given_ball(has_tracks):
    video = moving_blobs(Path("v.mp4"), seconds=12)
    Path("own.txt").write_text("".join(f"{frame},1,10,10,8,20,1\n" for frame in range(1, 301)))
    tracks = "own.txt" if has_tracks else None
    Path("out").mkdir()
    ball = table(thrown(6.0), "Time (s),x,y", name="out/ball.csv")
    before = ball.read_bytes()
    predictor = gar.load(detector=BlobDetector(), players="everyone")

    prediction = predictor.predict(video, tracks=tracks, ball=ball, out="out")
    encoding = predictor.encode(video, tracks=tracks, ball=ball, step=0.5)

    assert np.array_equal(prediction.ball, thrown(6.0))
    assert ball.read_bytes() == before
    assert encoding.ball[13] == pytest.approx(thrown(6.0)[10, 1:])
    assert np.isnan(encoding.ball[:12]).all()
    frames = np.loadtxt("out/tracks.txt", delimiter=",")[:, 0]
    assert 6.5 * 25 // 1 in frames
    assert (1 in frames) == has_tracks
