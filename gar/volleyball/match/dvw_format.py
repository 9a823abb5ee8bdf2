"""What the reader and the writer of DataVolley's ``.dvw`` files both know.

A file is a list of sections such as ``[3TEAMS]``, whose lines are fields divided by semicolons and
never quoted. Each line of ``[3SCOUT]`` starts with a code. In ``a13RQ+``, the visiting team's
number 13 receives (R) a jump serve (Q) well (+).
"""

import re

SUFFIX = ".dvw"

TEAM_MARKS = ("*", "a")
"""A code starts with one of these. The home team is team 0, and the visiting team is team 1."""

UNKNOWN_PLAYER = "$$"

SERVE = "S"
RECEPTION = "R"
SET = "E"
ATTACK = "A"
BLOCK = "B"
DIG = "D"
FREE_BALL = "F"

WINNING = "#"
ERROR = "="
NOT_GIVEN = "~"

# Positions in a line of [3SCOUT], counted from 0. The line-ups come after these.
SET_FIELD = 8
VIDEO_NUMBER_FIELD = 11
VIDEO_TIME_FIELD = 12
SCOUT_FIELDS = 27

# Positions in a line of [3TEAMS].
NAME_FIELD = 1
SETS_WON_FIELD = 2
EXACT_NAME_FIELD = 6

CODE_PAGE_FIELD = 8
"""Its position in the first line of ``[3MATCH]``. Older files have 1 there, which names none."""

FINAL_SCORE_FIELD = 4
"""Its position in a line of ``[3SET]``."""

# A name is given again as this character, the number of hexadecimal digits to a letter, and then
# the digits. That copy does not depend on the file's encoding, and can hold a semicolon.
_EXACT_MARK = "\x0f"
_EXACT_TEXT = re.compile(_EXACT_MARK + r"(?:2((?:[0-9A-F]{2})+)|4((?:[0-9A-F]{4})+))")
_LAST_LATIN_1_LETTER = "\xff"


def encode_exactly(text: str) -> str:
    r"""Return the field that holds a name's exact copy.

    Example:
        >>> encode_exactly("Aü"), encode_exactly("Aę")
        ('\x0f241FC', '\x0f400410119')
    """
    if all(letter <= _LAST_LATIN_1_LETTER for letter in text):
        return _EXACT_MARK + "2" + text.encode("latin-1").hex().upper()
    return _EXACT_MARK + "4" + text.encode("utf-16-be", errors="replace").hex().upper()


def decode_exactly(field: str) -> str | None:
    """Return the name of which ``field`` is the exact copy, or None if it is no such copy."""
    found = _EXACT_TEXT.fullmatch(field)
    if found is None:
        return None
    narrow, wide = found.groups()
    if narrow:
        return bytes.fromhex(narrow).decode("latin-1")
    return bytes.fromhex(wide).decode("utf-16-be", errors="replace")
