"""The table of a benchmark, with one row for each config."""

import shlex
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from gar.datasets.box_sources import describe_box_sources
from gar.training.annotations import describe_annotations

HIDDEN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
"""The shares of the actors that are occluded, for the plot of accuracy against occlusion."""

CODE_INDENT = "    "
"""Markdown shows a block with this indentation as it is, whatever a user has typed in it."""

Row = dict[str, Any]


def _mean(runs: Sequence[dict[str, Any]], key: str) -> Any:
    """Average a number or a list over the runs that have it, or return None if none has."""
    values = [run[key] for run in runs if run[key] is not None]
    if not values:
        return None
    return np.mean(values, axis=0).tolist()


def summarise(config: str, runs: Sequence[dict[str, Any]], published_mca: float | None) -> Row:
    """Return the row of a config from the results of its seeds."""
    accuracies = [run["mca"] for run in runs]
    intervals = [run["intervals"] for run in runs]
    share_names = [f"{share:.0%}" for share in HIDDEN_SHARES]
    return {
        "config": config,
        "seeds": len(runs),
        "clips": runs[0]["clips"],
        "mca": _mean(runs, "mca"),
        "mca_std": float(np.std(accuracies, ddof=1)) if len(runs) > 1 else None,
        "mca_interval": _mean(intervals, "mca"),
        "mca_by_seed": accuracies,
        "mpca": _mean(runs, "mpca"),
        "merged_mca": _mean(runs, "merged_mca"),
        "hidden": dict(zip(share_names, _mean(runs, "hidden"), strict=True)),
        "parameters": runs[0]["parameters"],
        "seconds": _mean(runs, "seconds"),
        "published_mca": published_mca,
    }


def _columns(row: Row) -> dict[str, Any]:
    low, high = row["mca_interval"]
    columns = {
        "config": row["config"],
        "MCA": row["mca"],
        "SD over seeds": row["mca_std"],
        "95% low": low,
        "95% high": high,
        "MPCA": row["mpca"],
        "merged MCA": row["merged_mca"],
        "MCA, 30% hidden": row["hidden"]["30%"],
        "parameters": row["parameters"],
        "seconds": None if row["seconds"] is None else round(row["seconds"]),
        "published MCA (full RGB Volleyball; not measured here)": row["published_mca"],
    }
    return {title: _rounded(value) for title, value in columns.items()}


def _rounded(value: Any) -> Any:
    return round(value, 1) if isinstance(value, float) else value


def table(rows: Sequence[Row]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the cells of the table."""
    return _header_and_cells([_columns(row) for row in rows])


def table_with_conditions(rows: Sequence[Row]) -> tuple[list[str], list[list[Any]]]:
    """Return the same for a spreadsheet, which has no list under its table."""
    return _header_and_cells([_columns(row) | _condition_columns(row) for row in rows])


def _condition_columns(row: Row) -> dict[str, Any]:
    return {
        "clips": row["clips"],
        "simulated": "yes" if row["simulated"] else "no",
        "labels": row["label_set"],
        "classes": row["classes"],
        "overrides": shlex.join(row["overrides"]),
        "warnings": "; ".join(row["warnings"]),
    }


def _header_and_cells(lines: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    return list(lines[0]), [list(line.values()) for line in lines]


def condition_lines(rows: Sequence[Row]) -> list[str]:
    """Return what goes under the table: each row's inputs and warnings, and the overrides."""
    lines = []
    for row in rows:
        labels = f"{row['label_set']} labels in {row['classes']} classes"
        sources = describe_box_sources(row["box_sources"])
        lines.append(f"- {row['config']}: {labels}; clips by the source of their boxes: {sources}")
        lines.append(f"  - Annotations: {describe_annotations(**row['annotations'])}")
        if row["ball_clips"] is not None:
            lines.append(f"  - Clips with the ball in sight: {row['ball_clips']} of {row['clips']}")
        lines += [f"  - Warning: {warning}" for warning in row["warnings"]]

    overrides = shlex.join(rows[0]["overrides"])
    if overrides:
        lines += [
            "",
            "Every config has these overrides:",
            "",
            textwrap.indent(overrides, CODE_INDENT),
        ]
    return lines
