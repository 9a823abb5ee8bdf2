"""Telling a ball that is thrown about in a break from a rally that was hardly seen.

By its flights alone, a ball that is lobbed back to the server can look like a pass, a set and an
attack. But it comes too soon after a rally, or too shortly before the next.
"""

from collections.abc import Sequence

from gar.volleyball.rallies.points import FoundRally

HURRIED_BREAK = 12.0
"""Seconds between two rallies. In two scouted matches, 99% of the breaks were longer."""

AGAINST_HURRY = 8.0
"""The evidence that a rally needs to make up for such a break. A whole one has far more."""


def without_throws(rallies: Sequence[FoundRally]) -> list[FoundRally]:
    """Return the rallies, without the doubtful ones that lie in the break of a likelier one."""
    return [found for found in rallies if not _is_throw(found, rallies)]


def _is_throw(found: FoundRally, rallies: Sequence[FoundRally]) -> bool:
    if found.evidence >= AGAINST_HURRY:
        return False
    # Across a cut, an editor may have shortened the break.
    neighbours = [other for other in rallies if other.shot == found.shot]
    likelier = [other for other in neighbours if other.evidence > found.evidence]
    return any(_break_between(found, other) < HURRIED_BREAK for other in likelier)


def _break_between(one: FoundRally, other: FoundRally) -> float:
    return max(one.rally.start - other.rally.end, other.rally.start - one.rally.end)
