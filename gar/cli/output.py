"""How results reach stdout, and everything else stderr."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from gar.core.sport import SPORTS

BAD_INPUT = 2  # the exit code


@contextmanager
def working() -> Iterator[None]:
    """Send whatever libraries print, from Python or from C, to stderr."""
    sys.stdout.flush()
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(real_stdout, 1)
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


def listing(items: Sequence[str], most: int = 20) -> list[str]:
    """Return the first items as indented lines, and a count of the rest."""
    lines = [f"  {item}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"  and {len(items) - most} more; --json lists them all")
    return lines


def warning_lines(result: dict[str, Any]) -> list[str]:
    return [f"Warning: {warning}" for warning in result["warnings"]]


def score_line(sets: Sequence[dict[str, Any]]) -> str:
    """Return the sets' scores, with a question mark at each that is unsure."""
    return ", ".join(
        "{}-{}{}".format(*own["points"], "" if own["is_sure"] else "?") for own in sets
    )


def accuracy_lines(metrics: dict[str, Any], sport: str) -> list[str]:
    """Return a line for each accuracy. Merged MCA has one only if the sport merges classes."""
    titles = {"mca": "MCA", "mpca": "MPCA"}
    if SPORTS[sport].merged_classes:
        titles["merged_mca"] = "Merged MCA"

    lines = []
    for key, title in titles.items():
        low, high = metrics["intervals"][key]
        lines.append(f"{title:<11}{metrics[key]:5.1f}  (95%: {low:.1f} to {high:.1f})")
    return lines


def class_lines(per_class: dict[str, dict[str, Any]]) -> list[str]:
    """Return a line for each label, under a heading."""
    width = max(map(len, per_class))
    lines = [f"  {'':<{width}}  clips  recall  precision     F1"]
    for label, own in per_class.items():
        figures = [own[key] for key in ("recall", "precision", "f1")]
        recall, precision, f1 = ("-" if each is None else f"{each:.1f}" for each in figures)
        clips = own["clips"]
        scores = f"{recall:>8}{precision:>11}{f1:>7}"
        lines.append(f"  {label.ljust(width)}{clips:7}{scores}")
    return lines
