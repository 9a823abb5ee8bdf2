from array import array

import pytest

from gar.perception.tracks import TrackerState
from gar.predict.logs import TrackLog, VideoTracks


def step_at(time):
    return VideoTracks([TrackerState(time)], array("d", [time]), warnings=[f"a fault at {time} s"])


def logged_times(folder, identity="video"):
    return [state.time for state in TrackLog(folder, identity).read().states]


@pytest.fixture
def log(tmp_path):
    """A log with steps at 1 and 2 seconds."""
    log = TrackLog(tmp_path, "video")
    log.append(step_at(1.0))
    log.append(step_at(2.0))
    return log


def test_steps_are_read_as_they_were_written(log):
    tracks = log.read()
    assert [state.time for state in tracks.states] == [1.0, 2.0]
    assert tracks.times == array("d", [1.0, 2.0])
    assert tracks.warnings == ["a fault at 1.0 s", "a fault at 2.0 s"]


def test_a_missing_log_is_empty(tmp_path):
    assert logged_times(tmp_path) == []


@pytest.mark.parametrize("damage", [b'{"states": nu', b"{}\n", b"[1]\n", b"\xff\n"], ids=repr)
def test_the_next_step_replaces_a_damaged_ending(log, tmp_path, damage):
    log.path.write_bytes(log.path.read_bytes() + damage)
    assert len(log.read().states) == 2
    log.append(step_at(3.0))
    assert logged_times(tmp_path) == [1.0, 2.0, 3.0]


def test_the_log_of_another_video_is_kept(log, tmp_path):
    assert logged_times(tmp_path, "another video") == []
    TrackLog(tmp_path, "another video").append(step_at(3.0))

    assert logged_times(tmp_path) == [1.0, 2.0]
    assert logged_times(tmp_path, "another video") == [3.0]
