import av
import numpy as np
import pytest

from gar.video.pyav import PyAVSource
from gar.video.write import SAMPLE_RATE, sound_of, write_video
from tests.support import beep_time, encode, number_of, numbered, with_beep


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


@pytest.fixture
def source(tmp_path):
    """Six seconds of video, with a tone from 4.0 to 4.5 s."""
    return PyAVSource(with_beep(tmp_path / "beep.mp4", seconds=6, beep_at=4))


def test_a_silent_video_gives_no_sound_track(path, tmp_path):
    silent = PyAVSource(encode(tmp_path / "silent.mp4", map(numbered, range(3))))
    write_video(path, frames_at([0, 0.04]), fps=25, sound=silent)
    with av.open(str(path)) as container:
        assert not container.streams.audio


def test_spans_are_joined_into_one_track_without_gaps(source):
    blocks = list(sound_of(source, spans=[(0.5, 1.5), (3.75, 5.0)]))

    position = 0
    for block in blocks:
        assert block.pts == position
        position += block.samples
    assert position == 2.25 * SAMPLE_RATE

    left_channel = np.concatenate([block.to_ndarray()[0] for block in blocks])
    loud_times = np.flatnonzero(np.abs(left_channel) > 0.1) / SAMPLE_RATE
    assert loud_times[0] == pytest.approx(1.25, abs=0.01)
    assert loud_times[-1] == pytest.approx(1.75, abs=0.01)


def test_sound_carries_on_when_stereo_becomes_surround(real):
    source = PyAVSource(real / "faults" / "video" / "stereo_then_surround.ts")
    duration = source.info().duration
    blocks = [block.to_ndarray() for block in sound_of(source, spans=[(0, duration)])]
    samples = np.concatenate(blocks, axis=1)
    assert samples.shape == pytest.approx((2, duration * SAMPLE_RATE), rel=0.05)
    assert np.abs(samples[:, -SAMPLE_RATE // 2 :]).max() > 0.01


def loud_times(source, span):
    left_channel = np.concatenate([block.to_ndarray()[0] for block in sound_of(source, [span])])
    return span[0] + np.flatnonzero(np.abs(left_channel) > 0.1) / SAMPLE_RATE


@pytest.mark.parametrize("start", [0, 4.5])
def test_the_sound_of_joined_recordings_stays_with_their_frames(tmp_path, start):
    first = with_beep(tmp_path / "first.ts", seconds=3, beep_at=9)
    second = with_beep(tmp_path / "second.ts", seconds=3, beep_at=2)
    joined = tmp_path / "joined.ts"
    joined.write_bytes(first.read_bytes() + second.read_bytes())

    alone = loud_times(PyAVSource(second), (0, 3))[0]
    assert loud_times(PyAVSource(joined), (start, 6))[0] == pytest.approx(3 + alone, abs=0.025)


@pytest.mark.parametrize(
    ("name", "seconds"), [("joined.MTS", 8), ("second_sound_is_default.mp4", 3)]
)
def test_the_sound_that_a_player_plays_lasts_to_the_end(real, name, seconds):
    source = PyAVSource(real / "faults" / "video" / name)
    samples = np.concatenate([block.to_ndarray()[0] for block in sound_of(source, [(0, seconds)])])
    assert len(samples) / SAMPLE_RATE == pytest.approx(seconds, abs=0.05)
    assert np.abs(samples[-SAMPLE_RATE // 2 :]).max() > 0.01
