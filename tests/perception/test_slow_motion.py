import numpy as np
import pytest

import gar
from gar.perception.camera import IDENTITY, CameraPath
from gar.perception.flights import Flight
from gar.perception.passages import Passage
from gar.perception.slow_motion import slow_spans
from gar.perception.tracks import TrackerState, Trajectories

SIZE = (960, 540)


def rally(speeds, metre):
    """Two people of 1.8 m toss a ball to and fro. Each flight of 1.4 s plays at its own speed."""
    t = np.linspace(0, 1.4, 36)
    flights = []
    start = 0.0
    for index, speed in enumerate(speeds):
        x = (1 + 4 * t / 1.4)[:: -1 if index % 2 else 1]
        height = 2 + 9.81 / 2 * t * (1.4 - t)
        points = np.column_stack([x * metre, 500 - height * metre])
        flights.append(Flight.through(start + t / speed, points, evidence=50))
        start += 1.4 / speed

    times = np.array([0, start])
    passage = Passage(flights, CameraPath(times, np.array([IDENTITY] * 2), SIZE))
    pixels = [[(x - 0.3) * metre, 500 - 1.8 * metre, (x + 0.3) * metre, 500] for x in (1, 5)]
    boxes = np.array(pixels) / (SIZE * 2)
    states = [TrackerState(time, np.arange(2), boxes, np.zeros(2), np.ones(2)) for time in times]
    return [passage], Trajectories(states, margin=0.1)


@pytest.mark.parametrize("metre", [15, 100], ids=["far", "near"])
@pytest.mark.parametrize(
    ("speeds", "spans"),
    [
        ([1, 1, 1], []),
        ([0.5, 0.5], [(0, 5.6)]),
        ([1, 0.25, 0.25, 1], [(1.4, 12.6)]),
        ([1, 0.5, 1], []),  # one odd flight may be a bad fit
    ],
)
def test_slow_motion_is_told_at_any_distance(metre, speeds, spans):
    found = slow_spans(*rally(speeds, metre))
    np.testing.assert_allclose(found, spans)


@pytest.mark.parametrize(
    ("name", "is_slow"),
    [
        ("faults/picture/half_speed", True),
        ("faults/picture/slow_section", True),
        ("footage/end_line_gym_1", False),
    ],
)
def test_a_prediction_warns_of_real_slow_motion(real, name, is_slow):
    prediction = gar.load().predict(real / f"{name}.mp4")
    assert ["slow motion from about" in each for each in prediction.warnings] == [True] * is_slow
    assert len(prediction.rallies) == (0 if is_slow else 1)
