from array import array

import pytest

from gar.perception.tracks import TrackerState
from gar.predict.logs import LogEntry, TrackLog


def make_entry(time):
    return LogEntry(TrackerState(time), array("d", [time]), [f"a fault at {time} s"])


def logged_times(path, identity="video"):
    entries = TrackLog(path, identity).read()
    return [entry.state.time for entry in entries]


@pytest.fixture
def path(tmp_path):
    """A log with entries at 1 and 2 seconds."""
    log = TrackLog(tmp_path / "sightings.jsonl", "video")
    log.append(make_entry(1.0))
    log.append(make_entry(2.0))
    return log.path


def test_entries_are_read_as_they_were_written(path):
    _, entry = TrackLog(path, "video").read()
    assert entry.state.time == 2.0
    assert entry.times == array("d", [2.0])
    assert entry.warnings == ["a fault at 2.0 s"]


def test_a_missing_log_is_empty(tmp_path):
    assert logged_times(tmp_path / "missing.jsonl") == []


@pytest.mark.parametrize("damage", [b'{"sighting": nu', b"{}\n", b"[1]\n", b"\xff\n"], ids=repr)
def test_the_next_entry_replaces_a_damaged_ending(path, damage):
    path.write_bytes(path.read_bytes() + damage)
    log = TrackLog(path, "video")
    assert len(log.read()) == 2
    log.append(make_entry(3.0))
    assert logged_times(path) == [1.0, 2.0, 3.0]


def test_the_log_of_another_video_is_kept(path):
    log = TrackLog(path, "another video")
    assert log.read() == []
    log.append(make_entry(3.0))

    assert logged_times(path) == [1.0, 2.0]
    assert logged_times(path, "another video") == [3.0]


def test_starting_again_drops_the_entries_that_were_read(path):
    log = TrackLog(path, "video")
    log.read()
    log.start_again()
    log.append(make_entry(3.0))
    assert logged_times(path) == [3.0]
