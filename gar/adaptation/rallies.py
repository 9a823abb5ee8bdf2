"""Labelled clips in rallies. Neighbouring clips look alike, so a rally is never divided."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gar.datasets.clips import Clip
from gar.recognition.info import ModelInfo
from gar.recognition.order import GAP_EDGES

RallyClips = list[Clip]

LONGEST_PAUSE = GAP_EDGES[-1]
"""Seconds. Where no rallies are marked, a longer pause between two clips begins a new one."""

TIME_SLACK = 0.25
"""Seconds by which the first or the last event of a rally may have been moved since."""

HELD_OUT_SHARE = 0.25
"""Of the rallies. It leaves most corrections to learn from, and some forty events of one set."""

FEWEST_RALLIES = 4
"""With fewer, that share is less than one rally, and none is held out."""


def split_at_pauses(clips: Iterable[Clip]) -> list[RallyClips]:
    """Group clips that follow each other in one video. Those without times go by their video.

    Example:
        >>> clips = [Clip(str(time), "final", time, "pass") for time in (1.0, 20.0, 2.5)]
        >>> [[clip.time for clip in rally] for rally in split_at_pauses(clips)]
        [[1.0, 2.5], [20.0]]
    """
    rallies: list[RallyClips] = []
    previous = None
    for clip in sorted(clips, key=lambda clip: (clip.video, clip.time)):
        if previous is None or _are_apart(previous, clip):
            rallies.append([])
        rallies[-1].append(clip)
        previous = clip
    return rallies


def _are_apart(earlier: Clip, later: Clip) -> bool:
    return earlier.video != later.video or later.time - earlier.time > LONGEST_PAUSE


def hold_out(
    rallies: Sequence[RallyClips],
    seed: int,
    is_known: Callable[[RallyClips], bool] = lambda _: False,
) -> tuple[list[RallyClips], list[RallyClips]]:
    """Return the rallies to learn from, and those to judge by, none of which ``is_known``."""
    if len(rallies) < FEWEST_RALLIES:
        return list(rallies), []

    count = round(HELD_OUT_SHARE * len(rallies))
    shuffled = np.random.default_rng(seed).permutation(len(rallies)).tolist()
    unknown = [index for index in shuffled if not is_known(rallies[index])]
    chosen = set(unknown[:count])
    learned = [rally for index, rally in enumerate(rallies) if index not in chosen]
    held_out = [rally for index, rally in enumerate(rallies) if index in chosen]
    return learned, held_out


def has_learned(info: ModelInfo, names: set[str], rally: RallyClips) -> bool:
    """Say whether a model has seen any of a rally. It may have seen all of the videos ``names``."""
    known = [info.videos.get(clip.content or "") for clip in rally]
    times = [time for video in known if video for time in video.learned]
    if not times:
        return rally[0].video in names
    start, end = np.nan_to_num([rally[0].time, rally[-1].time])
    return any(start - TIME_SLACK <= time <= end + TIME_SLACK for time in times)
