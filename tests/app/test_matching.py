from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar.app.score import Moment, Outcome, match_moments, match_times

TICK = 0.125  # exact in binary, so that sums can be compared
TIMES = st.lists(st.integers(0, 12).map(lambda ticks: ticks * TICK), max_size=4)


def best_by_trying_all(labelled, predicted, tolerance):
    """The most pairs that any pairing has, and the least total distance with so many."""
    no_partners = [float("inf")] * len(labelled)
    results = []
    for partners in permutations(predicted + no_partners, len(labelled)):
        distances = [abs(time - partner) for time, partner in zip(labelled, partners, strict=True)]
        allowed = [distance for distance in distances if distance <= tolerance]
        results.append((len(allowed), sum(allowed)))
    return min(results, key=lambda result: (-result[0], result[1]))


@given(TIMES, TIMES, st.sampled_from([0, 0.25, 1.0]))
def test_no_other_pairing_has_more_pairs_or_closer_ones(labelled, predicted, tolerance):
    pairs = match_times(labelled, predicted, tolerance)

    distance = sum(abs(labelled[row] - predicted[column]) for row, column in pairs)
    assert (len(pairs), distance) == best_by_trying_all(labelled, predicted, tolerance)
    assert len({column for _, column in pairs}) == len(pairs)


def test_a_long_chain_of_loose_pairs_beats_one_fewer_exact_ones():
    labelled = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    predicted = [time + 1 for time in labelled]
    assert len(match_times(labelled, predicted, tolerance=1.0)) == 6


@pytest.mark.parametrize(("time", "pairs"), [(0.55, 1), (0.05, 1), (0.551, 0), (0.049, 0)])
def test_the_tolerance_includes_its_ends(time, pairs):
    assert len(match_times([0.3], [time], tolerance=0.25)) == pairs


def test_only_the_same_label_matches_and_only_once():
    labelled = [Moment(1.0, "set"), Moment(2.0, "spike")]
    predicted = [Moment(0.8, "set"), Moment(1.1, "set"), Moment(2.0, "pass")]

    assert match_moments(labelled, predicted, lambda label: 0.25) == [
        Outcome("pass", None, 2.0),
        Outcome("set", 1.0, 1.1),
        Outcome("set", None, 0.8),
        Outcome("spike", 2.0, None),
    ]
