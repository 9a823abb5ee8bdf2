"""Finer times for a scout's touches, which keep the scout's order."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gar.evaluation.matching import Moment
from gar.timeline.results import TIME_DECIMALS
from gar.volleyball.match.scout_touches import TOLERANCE

SHORTEST_GAP = 0.2
"""Seconds. Touches that share a second are put so far apart, where there is room."""


def refine_times(
    scouted: Sequence[Moment], predicted: Sequence[Moment], duration: float
) -> tuple[list[float], int]:
    """Return a rising time in the video for each scouted touch, and how many are the model's.

    Arguments:
        scouted: In the order of play.
        predicted: In order of time.
        duration: The video's.

    Example:
        >>> scouted = [Moment(1, "far_serve"), Moment(1, "near_pass"), Moment(1, "near_set")]
        >>> refine_times(scouted, [Moment(2.15, "far_serve")], duration=9)
        ([2.15, 2.35, 2.55], 1)
    """
    anchors = _same_touches(scouted, predicted)
    times: list[float] = []
    earliest = 0.0
    for index in [*anchors, len(scouted)]:
        latest = anchors.get(index, duration)
        rough = [moment.time for moment in scouted[len(times) : index]]
        times += _spread(rough, earliest, latest)
        if index in anchors:
            times.append(latest)
        earliest = latest
    return times, len(anchors)


def _same_touches(scouted: Sequence[Moment], predicted: Sequence[Moment]) -> dict[int, float]:
    """Pair as many touches as both orders allow, and return the model's time by the scout's index.

    Among such pairings, this one has the least total distance.
    """
    predicted_times = [moment.time for moment in predicted]
    pairs = []
    for index, (time, label) in enumerate(scouted):
        first = bisect_left(predicted_times, time - TOLERANCE)
        last = bisect_right(predicted_times, time + TOLERANCE)
        pairs += [(index, found.time) for found in predicted[first:last] if found.label == label]

    # For each pair, the best chain that ends with it: its length, its negated distance, and the
    # position of the pair before.
    empty = (0, 0.0, -1)
    chains: list[tuple[int, float, int]] = []
    for index, time in pairs:
        best = empty
        for position, (length, nearness, _) in enumerate(chains):
            earlier_index, earlier_time = pairs[position]
            if earlier_index < index and earlier_time < time:
                best = max(best, (length, nearness, position))
        length, nearness, before = best
        chains.append((length + 1, nearness - abs(time - scouted[index].time), before))

    chosen = []
    position = max(range(len(chains)), key=chains.__getitem__, default=-1)
    while position >= 0:
        chosen.append(pairs[position])
        _, _, position = chains[position]
    return dict(reversed(chosen))


def _spread(rough: list[float], earliest: float, latest: float) -> list[float]:
    """Move the times as far as is needed for them to rise between two others."""
    gap = min(SHORTEST_GAP, (latest - earliest) / (len(rough) + 1))
    times = []
    previous = earliest
    for index, time in enumerate(rough):
        room_for_the_rest = gap * (len(rough) - index)
        previous = min(max(time, previous + gap), latest - room_for_the_rest)
        times.append(round(previous, TIME_DECIMALS))
    return times
