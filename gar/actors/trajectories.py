"""Tracked players at any time, from sightings at a few."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gar.actors.tracker import Sighting
from gar.actors.tracks import Tracks

EVIDENCE_SECONDS = 1.5
STRONGEST_EVIDENCE = 4.0  # log-odds; one odd frame must not outvote the rest


def keep_players(sightings: Sequence[Sighting], count: int) -> list[Sighting]:
    """Keep the ``count`` likeliest players of each sighting, judging each person by all the evidence near that time.

    Someone unseen stays as a missing player only if they are seen again.
    """
    evidence: dict[int, tuple[list[float], list[float]]] = defaultdict(lambda: ([], [0.0]))
    for sighting in sightings:
        odds = sighting.playing.clip(-STRONGEST_EVIDENCE, STRONGEST_EVIDENCE)
        for person, value in zip(sighting.ids[sighting.visible].tolist(), odds[sighting.visible].tolist(), strict=True):
            times, totals = evidence[person]
            times.append(sighting.time)
            totals.append(totals[-1] + value)

    def score(person: int, time: float, unseen: float) -> float:
        times, totals = evidence[person]
        first, last = bisect_left(times, time - unseen - EVIDENCE_SECONDS), bisect_right(times, time + EVIDENCE_SECONDS)
        return (totals[last] - totals[first]) / (last - first) if last > first and times[-1] >= time else -1.0

    kept = []
    for sighting in sightings:
        people = zip(sighting.ids.tolist(), sighting.unseen.tolist(), strict=True)
        scores = np.array([score(person, sighting.time, unseen) for person, unseen in people])
        order = np.lexsort((-scores, ~sighting.visible))
        kept.append(sighting.keeping(np.sort(order[scores[order] > 0][:count])))
    return kept


class Trajectories:
    """Interpolates between sightings. More than ``margin`` seconds outside them, nobody is there."""

    def __init__(self, sightings: Sequence[Sighting], margin: float) -> None:
        self.sightings, self.margin = sightings, margin
        self.times = [sighting.time for sighting in sightings]

    def at(self, time: float) -> Sighting:
        """The people of the nearest sighting, moved towards their boxes in the sighting on the other side."""
        if not self.times or not self.times[0] - self.margin <= time <= self.times[-1] + self.margin:
            return Sighting(time, shot=-1)
        after = bisect_left(self.times, time)
        around = self.sightings[max(after - 1, 0)], self.sightings[min(after, len(self.times) - 1)]
        near, far = sorted(around, key=lambda sighting: abs(sighting.time - time))
        result = near.keeping(np.arange(len(near.ids)))
        if near.time != far.time:
            _, mine, theirs = np.intersect1d(near.ids, far.ids, assume_unique=True, return_indices=True)
            result.boxes[mine] += (far.boxes[theirs] - near.boxes[mine]) * ((time - near.time) / (far.time - near.time))
        result.time = time
        return result

    def window(self, times: Sequence[float], count: int) -> tuple[Tracks, np.ndarray]:
        """A clip with a step at each of ``times``, and its actors' ids ``[count]`` with -1 for a spare place.

        Steps beyond a cut from the key frame are missing.
        """
        steps = [self.at(time) for time in times]
        shot = steps[len(steps) // 2].shot
        ids = np.unique(np.concatenate([step.ids for step in steps if step.shot == shot]))
        tracks = Tracks.empty(len(steps), len(ids))
        for index, step in enumerate(steps):
            if step.shot == shot:
                places = np.searchsorted(ids, step.ids)
                tracks.boxes[index, places], tracks.visible[index, places] = step.boxes, step.visible
        kept = ids[tracks.ranking()[:count]]
        return tracks.with_count(count), np.pad(kept, (0, count - len(kept)), constant_values=-1)
