import zlib

import numpy as np
import pytest

from gar import GarError
from gar.datasets.clips import is_simulated
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.video.read import open_source
from gar.volleyball.simulator.match import (
    BALL_COLOUR,
    PILLAR_GREY,
    Match,
    write_dataset,
    write_match,
)


# Published results on simulated data depend on these values.
@pytest.mark.parametrize(
    ("number", "image_checksum", "box_sum", "lost"),
    [
        pytest.param(25, 3722294276, 13339, [6, 7, 8], id="pass"),
        pytest.param(52, 1849908174, 13291, [7, 9, 11], id="set"),
        pytest.param(75, 788860775, 13044, [9, 11], id="spike"),
        pytest.param(100, 2992452353, 12942, [], id="winpoint"),
        pytest.param(190, 3515303210, 13361, [0, 1, 5], id="between events"),
    ],
)
def test_a_seed_renders_the_released_frames(number, image_checksum, box_sum, lost):
    frame = Match(seed=0, events=8, pillars=2).render(number)

    assert zlib.crc32(frame.image.tobytes()) == image_checksum
    assert frame.boxes.sum() == box_sum
    assert np.flatnonzero(frame.lost).tolist() == lost


def test_the_ball_is_drawn_where_it_is_and_changes_nothing_else():
    match = Match(seed=0, events=3, pillars=0, ball=True)
    with_ball = match.render(40)
    without = Match(seed=0, events=3, pillars=0).render(40)

    changed = np.argwhere((with_ball.image != without.image).any(-1))

    assert np.allclose(changed.mean(0)[::-1], match.ball_at(40), atol=1)
    assert (with_ball.image[tuple(changed.T)] == BALL_COLOUR).all()
    assert np.array_equal(with_ball.boxes, without.boxes)


def test_the_ball_is_out_of_sight_behind_a_pillar():
    match = Match(seed=0, events=2, pillars=6, ball=True)
    flight = match.flights[0]
    hidden = [frame for frame in range(flight.start, flight.end) if match.ball_at(frame) is None]

    x, y = flight.at(hidden[0]).astype(int)

    assert (match.render(hidden[0]).image[y, x] == PILLAR_GREY).all()


def test_a_dataset_reads_back_with_its_splits_and_labels(simulated):
    dataset = open_dataset(simulated, DataSettings(), ActorSettings())

    assert dataset.errors == []
    assert is_simulated(simulated)
    splits = [clip.split for clip in dataset.clips]
    assert [splits.count(split) for split in ("train", "val", "test")] == [12, 6, 6]

    labels = [clip.label for clip in dataset.clips if clip.video == "1"]
    assert labels == [event.label for event in Match(seed=1, events=6).events]


def test_the_root_may_be_a_string_and_the_key_frame_is_always_written(tmp_path):
    write_dataset(str(tmp_path), videos=(1, 0, 0), clips=1, offsets=[-2])

    images = sorted(path.name for path in (tmp_path / "videos/1/25").iterdir())
    assert images == ["23.jpg", "25.jpg"]


def test_lost_players_are_flagged_in_the_tracks_and_left_out_of_the_annotations(tmp_path):
    write_dataset(tmp_path, videos=(1, 0, 0), clips=1, offsets=[], pillars=6)
    frame = Match(seed=1, events=1, pillars=6).render(25)
    assert frame.lost.any()

    track_file = tmp_path / "volleyball_tracking_annotation/1/25/25.txt"
    tracks = np.loadtxt(track_file, usecols=range(7))
    np.testing.assert_array_equal(tracks[:, 1:5], frame.boxes)
    np.testing.assert_array_equal(tracks[:, 6], frame.lost)

    _, _, *words = (tmp_path / "videos/1/annotations.txt").read_text().split()
    lefts = [int(word) for word in words[::5]]
    assert lefts == frame.boxes[~frame.lost, 0].tolist()


def test_only_the_player_who_acts_has_an_action(tmp_path):
    write_dataset(tmp_path, videos=(1, 0, 0), clips=1, offsets=[])
    first_pass = Match(seed=1, events=1).events[0]
    expected = ["standing"] * 12
    expected[first_pass.player] = "digging"

    track_file = tmp_path / "volleyball_tracking_annotation/1/25/25.txt"
    actions = [line.split()[-1] for line in track_file.read_text().splitlines()]
    assert actions == expected


def test_a_video_comes_with_its_tracks_and_event_times(tmp_path):
    video = tmp_path / "match.mp4"

    timeline = write_match(video, tmp_path / "tracks.txt", seed=3, events=2)

    assert timeline == [(0.52, "right_pass"), (1.52, "right_set")]
    assert len(list(open_source(video).frames())) == 50

    # The first key frame is at 0.52 s, which is frame 14 when counted from 1.
    key_frame = Match(seed=3, events=2).render(25)
    assert key_frame.lost.any()
    tracks = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    rows = tracks[tracks[:, 0] == 14]
    corners = rows[:, 2:4]
    sizes = rows[:, 4:6]
    assert rows[:, 1].tolist() == list(range(1, 13))
    np.testing.assert_array_equal(np.hstack([corners, corners + sizes]), key_frame.boxes)
    np.testing.assert_array_equal(rows[:, 6], ~key_frame.lost)


def test_a_real_dataset_is_never_written_over(tmp_path):
    (tmp_path / "real/videos").mkdir(parents=True)
    with pytest.raises(GarError, match="real"):
        write_dataset(tmp_path / "real", videos=(1, 0, 0), clips=1, offsets=[])
    assert list((tmp_path / "real").rglob("*.*")) == []
