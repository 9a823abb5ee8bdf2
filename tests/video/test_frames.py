from pathlib import Path

import numpy as np
import pytest

from gar.video.frames import Frame, FrameClock, FrameCursor, Source, nearest

TEN_FRAMES = [index / 10 for index in range(10)]


class Recording(Source):
    """Blank frames at the given times. It records where it is opened, and how often closed."""

    def __init__(self, times=TEN_FRAMES):
        self.path = Path("recording.mp4")
        self.width = 4
        self.height = 2
        self.fps = 10.0
        self.warnings = []
        self.times = times
        self.starts = []
        self.closed = 0

    def frames(self, start=0.0):
        self.starts.append(start)
        try:
            for time in self.times:
                if time >= start:
                    yield Frame(time, lambda: np.zeros((2, 4, 3), np.uint8))
        finally:
            self.closed += 1


def test_a_cursor_opens_the_source_once_for_rising_times():
    source = Recording()
    cursor = FrameCursor(source)
    found = [cursor.advance_to(time).time for time in (0.44, 0.44, 0.46, 0.71)]
    assert found == [0.4, 0.4, 0.5, 0.7]
    assert source.starts == pytest.approx([0.24])


def test_a_cursor_reopens_the_source_for_an_earlier_time():
    source = Recording()
    cursor = FrameCursor(source)
    cursor.advance_to(0.6)
    assert cursor.advance_to(0.1).time == 0.1
    assert source.starts == pytest.approx([0.4, 0.0])
    assert source.closed == 1


def test_a_cursor_stays_on_the_last_frame():
    cursor = FrameCursor(Recording())
    found = [cursor.advance_to(time).time for time in (0.8, 5.0, 6.0)]
    assert found == [0.8, 0.9, 0.9]


def test_a_cursor_that_opens_after_the_end_gives_nothing():
    assert FrameCursor(Recording()).advance_to(5.0) is None


def test_a_closed_cursor_releases_the_source_and_can_be_used_again():
    source = Recording()
    cursor = FrameCursor(source)
    cursor.advance_to(0.2)
    cursor.close()
    assert source.closed == 1
    assert cursor.advance_to(0.7).time == 0.7


def test_the_earlier_of_two_equally_near_frames_is_taken():
    pairs = nearest(Recording().frames(), [0.05, 0.15, 0.55, 0.65])
    assert [frame.time for _, frame in pairs] == [0.0, 0.1, 0.5, 0.6]


def test_pairing_stops_a_margin_after_the_last_frame():
    pairs = nearest(Recording().frames(), [0.9, 0.93, 0.97], margin=0.05)
    assert [time for time, _ in pairs] == [0.9, 0.93]


@pytest.mark.parametrize(
    ("times", "duration"),
    [([0.0], 0.1), ([0.0, 0.1, 0.201], 0.301), ([0.0, 0.1, 0.6], 1.1)],
    ids=["one frame", "rounded timestamps", "variable rate"],
)
def test_the_duration_includes_the_last_frame(times, duration):
    info = Recording(times).info()
    assert info.frames == len(times)
    assert info.duration == duration


def test_a_warning_names_the_file_and_is_given_once():
    source = Recording()
    source.warn("damaged")
    source.warn("damaged")
    assert source.warnings == ["recording.mp4: damaged"]


@pytest.mark.parametrize(
    ("timestamps", "times"),
    [
        pytest.param([0, 0.1, 30, 30.1], [0, 0.1, 30, 30.1], id="a pause is kept"),
        pytest.param([None, None, 0.5], [0, 0.1, 0.5], id="missing timestamps"),
        pytest.param([0, 0.1, 0.1, 0.3], [0, 0.1, 0.2, 0.3], id="a repeat shifts nothing else"),
        pytest.param([0, 5, 0, 0.5], [0, 5, 5.1, 5.6], id="joined recordings"),
        pytest.param([0, 9000, 9000.5], [0, 0.1, 0.6], id="a leap is closed"),
    ],
)
def test_times_rise_and_keep_what_is_plausible(timestamps, times):
    clock = FrameClock(fps=10)
    assert [clock.tick(timestamp) for timestamp in timestamps] == pytest.approx(times)
