import numpy as np
import pytest

from gar.perception.flights import Arc, Flight, follow_one_ball, meet


def thrown(start, place, velocity, evidence=30.0):
    """A second of flight under a gravity of 400 px/s²."""
    t = np.linspace(0, 1, 26)
    points = np.add(place, np.outer(t, velocity)) + np.outer(t**2, [0, 200])
    return Flight.through(start + t, points, evidence)


def test_an_arc_follows_a_ball_that_flies_away_from_the_camera():
    truth = Arc(1.0, np.array([300, 200, 150, -80, 0, 400, 0.2]))
    times = np.linspace(0, 2, 50)
    arc = Arc.fit(times, truth.at(times))
    np.testing.assert_allclose(arc.at(times), truth.at(times), atol=0.5)
    assert arc.recession == pytest.approx(0.2, abs=0.02)


def test_a_flight_that_meets_the_last_is_preferred_to_a_clearer_one_elsewhere():
    first = thrown(0, [100, 300], [200, -200])
    second = thrown(1, [300, 300], [-100, -300])
    elsewhere = thrown(1.4, [700, 100], [100, 0], evidence=32)

    path = follow_one_ball([elsewhere, second, first])

    assert [flight.start for flight in path] == [0, 1]
    assert meet(first, second).point == pytest.approx([300, 300], abs=1)
