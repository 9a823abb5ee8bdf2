"""The error that gar raises for input it cannot use, and the parts of its messages."""

import difflib
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

OTHER_OUT = "Choose another --out, or pass --overwrite (out= and overwrite=True in Python)."
"""The fix for an output that would replace earlier work."""


class GarError(Exception):
    """A problem that the user can put right. The message names the file, the cause and the fix.

    Example:
        >>> import gar
        >>> try:
        ...     gar.train("volleyball-boxes", "data", "run", {"train.sed": 3})
        ... except gar.GarError as error:
        ...     print(error)
        volleyball-boxes: unknown key 'train.sed'. Did you mean 'seed'?
    """


def bad_input(source: Path | str, cause: str, fix: str, line: int | None = None) -> GarError:
    """Build an error that reads ``source, line N: cause. Fix.``"""
    location = f"{source}, line {line}" if line else source
    return GarError(f"{location}: {cause.rstrip('.')}. {fix}")


def as_path(value: object, argument: str) -> Path:
    """Return a caller's ``argument`` as a path, or raise an error that names it."""
    if not isinstance(value, str | os.PathLike):
        cause = f"its type is {type(value).__name__}, which is not a path"
        raise bad_input(argument, cause, "Give a str or a Path.")
    return Path(value)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the closest known word, or all of them if none is close."""
    options = list(known)
    close_matches = difflib.get_close_matches(word.lower(), options, n=1)
    if close_matches:
        return f"Did you mean '{close_matches[0]}'?"
    return f"Choose from: {', '.join(options)}."


def first_line(error: BaseException) -> str:
    """Return the gist of a library's exception, short enough to quote in a message."""
    system_message = getattr(error, "strerror", None)
    text = system_message or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


def accepts(function: Callable[..., object], arguments: Sequence[str]) -> bool:
    """Say whether a user's ``function`` can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # a compiled function may not tell its signature
        return True
    return True
