"""One spelling for the many ways in which people type a label."""

import difflib
import re
import unicodedata
from collections.abc import Collection

SIDES = ("left", "right")

END_SIDES = ("near", "far")
"""The sides as a camera behind an end line sees them. A mirror does not swap these."""

# A run of spaces, underscores or dashes between two words.
WORD_BREAK = re.compile(r"(?<=\S)[\s_\-\u2010-\u2015]+(?=\S)")

TYPO_SIMILARITY = 0.87
"""difflib's ratio. One slip in ``left_set`` scores at least 0.875, and ``right_shot`` scores 0.84
against ``right_set``."""

_DIGITS = re.compile(r"[0-9]+")


def canonical(label: str) -> str:
    """Return the label in lower case, with one underscore between words.

    Example:
        >>> canonical(" Corner - kick ")
        'corner_kick'
    """
    text = unicodedata.normalize("NFC", label)
    return WORD_BREAK.sub("_", text.strip().lower())


def side_of(label: str, sides: Collection[str] = SIDES) -> str | None:
    """Return the first word of the label that is one of the ``sides``, if there is any.

    Example:
        >>> side_of("attack_left"), side_of("leftover")
        ('left', None)
        >>> side_of("near_miss"), side_of("near_pass", END_SIDES)
        (None, 'near')
    """
    for word in label.split("_"):
        if word in sides:
            return word
    return None


def misspelt_label(label: str, known: Collection[str]) -> str | None:
    """Return the known label that ``label`` is a slip of the finger for, if there is one.

    Example:
        >>> misspelt_label("left_sett", ["left_set"]), misspelt_label("left_serve", ["left_set"])
        ('left_set', None)
        >>> misspelt_label("formation_12", ["formation_11"]) is None
        True
    """
    if label in known:
        return None
    numbers = _DIGITS.findall(label)
    candidates = [other for other in known if _DIGITS.findall(other) == numbers]
    matches = difflib.get_close_matches(label, candidates, n=1, cutoff=TYPO_SIMILARITY)
    return matches[0] if matches else None
