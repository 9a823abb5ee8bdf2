import numpy as np
import pytest

from gar.video.pyav import PyAVSource
from gar.video.write import SAMPLE_RATE, has_sound, sound_of
from tests.support import encode, numbered, with_beep


@pytest.fixture
def source(tmp_path):
    """Six seconds of video, with a tone from 4.0 to 4.5 s."""
    return PyAVSource(with_beep(tmp_path / "beep.mp4", seconds=6, beep_at=4))


def test_only_a_video_with_an_audio_stream_has_sound(source, tmp_path):
    silent = PyAVSource(encode(tmp_path / "silent.mp4", map(numbered, range(3))))
    assert has_sound(source)
    assert not has_sound(silent)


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
