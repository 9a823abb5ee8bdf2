"""Where rallies start and end, when only the moments in them are known."""

from collections.abc import Sequence

from gar.review.corrections import Span
from gar.timeline.results import TIME_DECIMALS

AFTER_LAST_MOMENT = 1.5
"""Seconds. By then the ball has landed."""

BETWEEN_RALLIES = 10**-TIME_DECIMALS
"""Seconds. A rally ends at least so long before the next, so that no moment is in both."""


def rally_spans(moments: Sequence[Sequence[float]], duration: float) -> list[Span]:
    """Return spans that do not overlap and lie in the video, for each rally's ordered times.

    Example:
        >>> rally_spans([[1.0, 4.0], [5.0, 9.0]], duration=10.0)
        [(1.0, 4.999), (5.0, 10.0)]
    """
    spans = []
    for index, times in enumerate(moments):
        limit = duration
        if index + 1 < len(moments):
            limit = round(moments[index + 1][0] - BETWEEN_RALLIES, TIME_DECIMALS)
        end = round(times[-1] + AFTER_LAST_MOMENT, TIME_DECIMALS)
        spans.append((times[0], max(min(end, limit), times[-1])))
    return spans
