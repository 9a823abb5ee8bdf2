import zlib

import numpy as np
import pytest

from gar.volleyball.simulator.match import Match
from gar.volleyball.simulator.play import NET_X


# Release 0.1 gave these values. Published results on simulated data depend on them.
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


def test_each_team_stays_on_its_side_of_the_net():
    match = Match(seed=1, events=8)
    for event in match.events:
        left, _, right, _ = match.render(event.frame).boxes.T
        centres = (left + right) / 2
        assert centres[:6].max() < NET_X < centres[6:].min()
