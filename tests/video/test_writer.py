import pytest

from gar.video.pyav import PyAVSource
from gar.video.write import write_video
from tests.support import beep_time, number_of, numbered, with_beep


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.mp4"


def frames_at(times, height=64):
    for number, time in enumerate(times):
        yield time, numbered(number, height=height)


def test_written_video_plays_in_browsers_with_its_timing_and_sound(path, tmp_path):
    original = PyAVSource(with_beep(tmp_path / "in.mp4", seconds=3, beep_at=1.5))
    times = [0, 0.04, 0.5, 0.54, 2.0, 2.96]

    write_video(path, frames_at(times), fps=25, sound=original)

    written = PyAVSource(path)
    assert written.can_be_copied
    assert [frame.time for frame in written.frames()] == pytest.approx(times)
    assert written.warnings == []
    assert beep_time(path) == pytest.approx(1.5, abs=0.05)


def test_an_odd_height_gains_a_row(path):
    write_video(path, frames_at([0, 0.04], height=63), fps=25)
    assert PyAVSource(path).height == 64


def test_two_frames_with_one_time_are_both_kept(path):
    write_video(path, frames_at([0, 0.04, 0.04, 0.08]), fps=25)
    numbers = [number_of(frame.image) for frame in PyAVSource(path).frames()]
    assert numbers == [0, 1, 2, 3]


def test_an_interruption_leaves_the_earlier_file(path):
    def interrupted_frames():
        yield from frames_at([0, 0.04])
        raise KeyboardInterrupt

    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_video(path, interrupted_frames(), fps=25)

    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"
