import av
import numpy as np
import pytest

from gar.cli.speed_video import looped
from tests.support import encode, number_of, numbered

FPS = 25
FRAMES = 20


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])  # a transport stream starts after time 0
def test_a_looped_video_repeats_whole_at_an_even_pace(tmp_path, suffix):
    images = map(numbered, range(FRAMES))
    short = encode(tmp_path / f"short{suffix}", images, FPS)
    long = looped(short, tmp_path / "long.mp4", duration=2)

    with av.open(str(long)) as container:
        frames = list(container.decode(video=0))
    numbers = [number_of(frame.to_ndarray(format="rgb24")) for frame in frames]
    assert numbers == list(range(FRAMES)) * 3
    assert [frame.time for frame in frames] == pytest.approx(np.arange(3 * FRAMES) / FPS)
