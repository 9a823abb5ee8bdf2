"""A reader's account of what it read, so that nothing is guessed or left out in silence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

MOST_EXAMPLES = 3
"""A message about many files or lines names this many of them."""


@dataclass
class Reading:
    """How a dataset was understood.

    Attributes:
        layout: the kind of dataset that it was taken for.
        columns: the columns of a table, or the arrays of an ``.npz``, that were used.
        time_unit: the unit of a table's times.
        encoding: the encoding of a table's text.
        skipped: a phrase for each kind of thing that was passed over.
        warnings: a message for each guess that may be wrong, and each option without an effect.

    Example:
        >>> reading = Reading("label folders")
        >>> reading.skip("file(s) that are not clips", ["goal/notes.txt"])
        >>> reading.lines()
        ['Read as: label folders', 'Skipped: 1 file(s) that are not clips: goal/notes.txt']
    """

    layout: str = ""
    columns: list[str] = field(default_factory=list)
    time_unit: str | None = None
    encoding: str | None = None
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def skip(self, what: str, names: Sequence[object]) -> None:
        """Record that the things with these ``names`` were passed over, if there are any."""
        if names:
            self.skipped.append(f"{len(names)} {what}: {examples(names)}")

    def lines(self) -> list[str]:
        """All but the warnings, as text."""
        parts = [self.layout]
        if self.columns:
            parts.append(f"with {', '.join(self.columns)}")
        if self.time_unit:
            parts.append(f"times in {self.time_unit}")
        if self.encoding:
            parts.append(f"text in {self.encoding}")
        skipped = [f"Skipped: {phrase}" for phrase in self.skipped]
        return [f"Read as: {'; '.join(parts)}", *skipped]


def examples(names: Sequence[object]) -> str:
    """The first few names, and a count of the rest.

    Example:
        >>> examples([2, 3, 5, 7, 11])
        '2, 3, 5 and 2 more'
    """
    text = ", ".join(str(name) for name in names[:MOST_EXAMPLES])
    if len(names) > MOST_EXAMPLES:
        text += f" and {len(names) - MOST_EXAMPLES} more"
    return text
