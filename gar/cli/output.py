"""How results reach stdout, and everything else stderr."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

BAD_INPUT = 2
INTERRUPTED = 130
"""The exit code by which shells report Ctrl-C."""

STDOUT = 1
STDERR = 2

MOST_LISTED = 20
"""The text of a result lists so many problems. Its JSON has them all."""


@contextmanager
def working() -> Iterator[None]:
    """Send whatever libraries print, from Python or from C, to stderr."""
    sys.stdout.flush()
    real_stdout = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(real_stdout, STDOUT)
        os.close(real_stdout)


def show(result: Any, as_json: bool, lines: Sequence[str]) -> None:
    """Print the result as JSON, or else its ``lines``. Under torchrun, one process does."""
    if os.environ.get("RANK", "0") != "0":
        return
    text = json.dumps(result, default=str) if as_json else "\n".join(lines)
    encoding = sys.stdout.encoding or "utf-8"
    printable = text.encode(encoding, "replace").decode(encoding)
    print(printable, flush=True)


def print_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


def listing(items: Sequence[str]) -> list[str]:
    """Return the first items as indented lines, and a count of the rest."""
    lines = [f"  {item}" for item in items[:MOST_LISTED]]
    if len(items) > MOST_LISTED:
        lines.append(f"  and {len(items) - MOST_LISTED} more; --json lists them all")
    return lines


def accuracy_lines(metrics: dict[str, Any], sport: str) -> list[str]:
    """Return a line for each accuracy. Merged MCA has one only if the sport merges classes."""
    from gar.core.sport import SPORTS

    titles = {"mca": "MCA", "mpca": "MPCA"}
    if SPORTS[sport].merged_classes:
        titles["merged_mca"] = "Merged MCA"

    lines = []
    for key, title in titles.items():
        low, high = metrics["intervals"][key]
        accuracy = f"{metrics[key]:5.1f}"
        interval = f"95%: {low:.1f} to {high:.1f}"
        lines.append(f"{title:<11}{accuracy}  ({interval})")
    return lines
