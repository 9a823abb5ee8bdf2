import pytest

from gar.video.frames import FrameClock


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
