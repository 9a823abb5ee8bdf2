import numpy as np
import pytest

from gar import GarError
from gar.datasets.clips import is_simulated
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball import BALL_FOLDER, TRACK_FOLDER
from gar.datasets.volleyball_labels import LABELS
from gar.models.settings import ActorSettings
from gar.video.read import open_source
from gar.volleyball.simulator.drawing import WIDTH
from gar.volleyball.simulator.match import (
    simulate_clips,
    simulate_rally,
    write_dataset,
    write_match,
)


def test_a_dataset_reads_back_with_its_splits_and_labels(simulated):
    dataset = open_dataset(simulated, DataSettings(), ActorSettings())

    assert dataset.errors == []
    assert is_simulated(simulated)
    splits = [clip.split for clip in dataset.clips]
    assert [splits.count(split) for split in ("train", "val", "test")] == [12, 6, 6]

    labels = [clip.label for clip in dataset.clips if clip.video == "1"]
    _, events = simulate_clips(seed=1, clips=6, pillars=2, ball=False)
    assert labels == [event.label for event in events]


def test_eight_clips_have_every_label_and_the_ball_is_with_the_one_player_who_acts(tmp_path):
    write_dataset(tmp_path, videos=(1, 0, 0), clips=8, offsets=[], pillars=0, ball=True)
    clips = open_dataset(tmp_path, DataSettings(), ActorSettings()).clips
    assert sorted(clip.label for clip in clips) == sorted(LABELS)

    for clip in clips:
        side, activity = clip.label.split("_")
        (track_file,) = (tmp_path / TRACK_FOLDER / clip.name).iterdir()
        rows = np.loadtxt(track_file, dtype=str)
        acting = rows[rows[:, -1] != "standing"]
        if activity == "winpoint":
            assert len(acting) == 0
            continue

        ((player, x1, y1, x2, y2, *_, action),) = acting
        x, y = np.loadtxt(tmp_path / BALL_FOLDER / f"{clip.name}.txt")[20]
        assert action == {"pass": "digging", "set": "setting", "spike": "spiking"}[activity]
        assert side == ("left" if int(player) < 6 else "right")
        assert x < WIDTH / 2 + 20 if side == "left" else x > WIDTH / 2 - 20
        assert int(x1) - 30 < x < int(x2) + 30
        assert int(y1) - 30 < y < int(y2) + 10


def test_the_same_dataset_is_written_every_time(tmp_path):
    for name in ("a", "b"):
        write_dataset(tmp_path / name, videos=(1, 0, 0), clips=1, offsets=[])

    first, second = (path.read_bytes() for path in tmp_path.rglob("25.jpg"))
    assert first == second


def test_the_root_may_be_a_string_and_the_key_frame_is_always_written(tmp_path):
    write_dataset(str(tmp_path), videos=(1, 0, 0), clips=1, offsets=[-2])

    images = sorted(path.name for path in (tmp_path / "videos/1/25").iterdir())
    assert images == ["23.jpg", "25.jpg"]


def test_lost_players_are_flagged_in_the_tracks_and_left_out_of_the_annotations(tmp_path):
    write_dataset(tmp_path, videos=(1, 0, 0), clips=1, offsets=[], pillars=12)
    scene, (event,) = simulate_clips(seed=1, clips=1, pillars=12, ball=False)
    (frame,) = scene.pictures(np.array([event.time]))
    assert frame.lost.any()

    track_file = tmp_path / "volleyball_tracking_annotation/1/25/25.txt"
    tracks = np.loadtxt(track_file, usecols=range(7))
    np.testing.assert_array_equal(tracks[:, 1:5], frame.boxes)
    np.testing.assert_array_equal(tracks[:, 6], frame.lost)

    _, _, *words = (tmp_path / "videos/1/annotations.txt").read_text().split()
    lefts = [int(word) for word in words[::5]]
    assert lefts == frame.boxes[~frame.lost, 0].tolist()


def test_a_video_comes_with_its_tracks_and_event_times(tmp_path):
    video = tmp_path / "match.mp4"

    timeline = write_match(video, tmp_path / "tracks.txt", seed=3, seconds=4)

    scene, start, events = simulate_rally(seed=3, seconds=4, ball=False)
    times, labels = zip(*timeline, strict=True)
    assert labels == tuple(event.label for event in events)
    np.testing.assert_allclose(np.add(start, times), [event.time for event in events], atol=0.01)
    assert len(list(open_source(video).frames())) == 100

    # MOT counts frames and players from 1.
    _, boxes, lost = zip(*scene.pictures(start + np.arange(100) / 25), strict=True)
    assert np.any(lost)
    rows = np.loadtxt(tmp_path / "tracks.txt", delimiter=",").reshape(100, 12, -1)
    corners = rows[..., 2:4]
    sizes = rows[..., 4:6]
    assert rows[:, 0, 0].tolist() == list(range(1, 101))
    assert rows[0, :, 1].tolist() == list(range(1, 13))
    np.testing.assert_array_equal(np.dstack([corners, corners + sizes]), boxes)
    np.testing.assert_array_equal(rows[..., 6], np.logical_not(lost))


def test_a_real_dataset_is_never_written_over(tmp_path):
    (tmp_path / "real/videos").mkdir(parents=True)
    with pytest.raises(GarError, match="real"):
        write_dataset(tmp_path / "real", videos=(1, 0, 0), clips=1, offsets=[])
    assert list((tmp_path / "real").rglob("*.*")) == []
