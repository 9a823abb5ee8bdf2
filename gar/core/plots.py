"""Matplotlib figures that are saved to a file and need no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from gar.core.files import atomic_write

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # dollar signs in users' labels and file names stay text
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of ``width`` by ``height`` inches, and save it when the block ends."""
    with rc_context(_STYLE):
        canvas = Figure(figsize=(width, height), layout="constrained")
        yield canvas
        with atomic_write(path) as partial:
            canvas.savefig(partial, dpi=110)
