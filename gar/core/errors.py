"""The error that gar raises for input it cannot use."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class GarError(Exception):
    """Something the user can put right. The message names the file, the cause and the fix."""


def bad_input(source: Path | str, cause: str, fix: str, line: int | None = None) -> GarError:
    """An error that reads ``source, line N: cause. Fix.``"""
    place = f"{source}, line {line}" if line else str(source)
    return GarError(f"{place}: {cause.rstrip('.')}. {fix}")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them all when none is near."""
    options = list(known)
    nearest = difflib.get_close_matches(word.lower(), options, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(options)}."


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, short enough to quote in a message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
