"""A benchmark's rows as a table for people, for a spreadsheet and for a paper, and as a plot."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.plots import figure
from gar.datasets.extraction import describe_box_sources
from gar.training.setup import describe_annotations

HIDDEN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)  # of the actors, for the occlusion plot

LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, they would belong to the line break
)

Row = dict[str, Any]


def table(rows: Sequence[Row], with_conditions: bool = False) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the cells. A spreadsheet needs the conditions as columns."""
    cells = []
    for row in rows:
        columns = {
            "config": row["config"],
            "MCA": row["mca"],
            "SD over seeds": row["mca_std"],
            "95% low": row["mca_interval"][0],
            "95% high": row["mca_interval"][1],
            "MPCA": row["mpca"],
            "merged MCA": row["merged_mca"],
            "MCA, 30% hidden": row["hidden"]["30%"],
            "parameters": row["parameters"],
            "seconds": None if row["seconds"] is None else round(row["seconds"]),
            "published MCA (full RGB Volleyball; not measured here)": row["published_mca"],
        }
        if with_conditions:
            columns["clips"] = row["clips"]
            columns["simulated"] = "yes" if row["simulated"] else "no"
            columns["labels"] = row["label_set"]
            columns["classes"] = row["classes"]
            columns["overrides"] = shlex.join(row["overrides"])
            columns["warnings"] = "; ".join(row["warnings"])
        cells.append([round(x, 1) if isinstance(x, float) else x for x in columns.values()])
    return list(columns), cells


def latex_table(rows: Sequence[Row], title: str) -> str:
    """Return a float that needs the package booktabs. The best MCA is bold."""
    best = max(round(row["mca"], 1) for row in rows)
    body = []
    for row in rows:
        mca = f"{row['mca']:.1f}"
        if round(row["mca"], 1) == best:
            mca = rf"\textbf{{{mca}}}"
        if row["mca_std"] is not None:
            mca += rf" $\pm$ {row['mca_std']:.1f}"
        interval = "{:.1f}--{:.1f}".format(*row["mca_interval"])
        others = [f"{each:.1f}" for each in (row["mpca"], row["merged_mca"], row["hidden"]["30%"])]
        cells = [row["config"].translate(LATEX_ESCAPES), mca, interval, *others]
        body.append(" & ".join(cells) + r" \\")

    caption = title.translate(LATEX_ESCAPES)
    if rows[0]["mca_std"] is not None:
        caption += r"; $\pm$ is the standard deviation over seeds"
    conditions = "\n".join(condition_lines(rows)).splitlines()
    lines = [
        r"% This table needs \usepackage{booktabs}.",
        *(f"% {line}" for line in conditions if line),
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}.}}",
        r"\begin{tabular}{lccccc}",
        r"\toprule",
        r"Method & MCA & 95\% interval & MPCA & Merged MCA & 30\% hidden \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def condition_lines(rows: Sequence[Row]) -> list[str]:
    """Return what goes under the table: each row's inputs and warnings, and the overrides."""
    lines = []
    for row in rows:
        label_set = "your own" if row["label_set"] == "unknown" else row["label_set"]
        labels = f"{label_set} labels in {row['classes']} classes"
        sources = describe_box_sources(row["box_sources"])
        lines.append(f"- {row['config']}: {labels}; clips by the source of their boxes: {sources}")
        lines.append(f"  - Annotations: {describe_annotations(**row['annotations'])}")
        if row["ball_clips"] is not None:
            lines.append(f"  - Clips with the ball in sight: {row['ball_clips']} of {row['clips']}")
        lines += [f"  - Warning: {warning}" for warning in row["warnings"]]

    overrides = shlex.join(rows[0]["overrides"])
    if overrides:
        code = textwrap.indent(overrides, "    ")  # Markdown shows it as it is, whatever it holds
        unless = ", but for the keys that are swept" if rows[0]["swept"] else ""
        lines += ["", f"Every config has these overrides{unless}:", "", code]
    return lines


def plot_occlusion(path: Path, curves: Mapping[str, np.ndarray], title: str) -> None:
    """Plot each config's MCA ``[seeds, HIDDEN_SHARES]``: its mean and its range over the seeds."""
    hidden = 100 * np.array(HIDDEN_SHARES)
    markers = cycle("osv^DPX*")  # they tell curves apart where colours repeat or are not printed
    with figure(path, 8, 4.6 + 0.2 * len(curves)) as canvas:
        axes = canvas.add_subplot(title=title, xlabel="actors hidden (%)", ylabel="MCA (%)")
        for name, mca in curves.items():
            (line,) = axes.plot(hidden, mca.mean(0), marker=next(markers), markersize=4, label=name)
            axes.fill_between(hidden, mca.min(0), mca.max(0), color=line.get_color(), alpha=0.12)
        axes.grid(alpha=0.3)
        canvas.legend(loc="outside lower center", frameon=False, fontsize="small")
