"""The files that ``gar test`` writes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.contents import has_format
from gar.core.files import write_json
from gar.core.outputs import Origin, OutputFolder
from gar.core.tables import write_csv
from gar.evaluation.held_out import HeldOutSet
from gar.evaluation.metrics import confusion
from gar.evaluation.plots import plot_confusion
from gar.recognition.store import ModelPath, model_file
from gar.training.run_folder import CONFUSION_FILE, PREDICTIONS_FILE, SCORES_FILE, SCORES_FORMAT
from gar.training.run_record import RUN_FILE

FORMAT = SCORES_FORMAT
VERSION = 1

DECIMALS = 4
"""Of each probability in the table of clips."""


def default_folder(model: ModelPath, split: str) -> Path:
    """Return a folder in the model's run if that can be written to, and else under ``results``."""
    run = model_file(model).parent
    if (run / RUN_FILE).exists() and os.access(run, os.W_OK):
        return run / split
    return Path("results", split)


def report_folder(out: Path, data: Path, other_inputs: Sequence[Path] = ()) -> OutputFolder:
    names = [PREDICTIONS_FILE, CONFUSION_FILE, SCORES_FILE]
    unrecorded = names if has_format(out / SCORES_FILE, FORMAT) else []
    origin = Origin(command="test", input=str(data.resolve()))
    return OutputFolder(out, origin, names, [data, *other_inputs], unrecorded)


def write_report(
    out: Path,
    result: dict[str, Any],
    held_out: HeldOutSet,
    labels: list[str],
    probabilities: np.ndarray,
) -> None:
    """Write each clip's ``probabilities [clips, C]``, the confusion matrix and the metrics."""
    predicted = probabilities.argmax(1)
    rounded = probabilities.astype(float).round(DECIMALS).tolist()
    rows = []
    for ready, best, values in zip(held_out.data.clips, predicted, rounded, strict=True):
        rows.append([ready.clip.name, ready.clip.label, labels[best], *values])
    no_answer = [""] * (1 + len(labels))
    rows += [[clip.name, clip.label, *no_answer] for clip in held_out.unreadable]

    title = f"{held_out.split}: MCA {result['mca']:.1f}% of {len(rows)} clips"
    if held_out.unreadable:
        title += f", {len(held_out.unreadable)} unreadable"
    if result["simulated"]:
        title = f"simulated {title}"
    matrix = confusion(held_out.data.targets, predicted, len(labels))

    with report_folder(out, held_out.path).replacing(keep_earlier=True) as staging:
        write_csv(staging / PREDICTIONS_FILE, ["clip", "label", "predicted", *labels], rows)
        plot_confusion(staging / CONFUSION_FILE, matrix, labels, title)
        write_json(staging / SCORES_FILE, {"format": FORMAT, "version": VERSION, **result})
