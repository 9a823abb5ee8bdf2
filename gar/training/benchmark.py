"""``gar benchmark``: training and testing several configs over several seeds."""

import re
import shlex
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.errors import bad_input
from gar.core.files import read_json, write_json, write_text
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.tables import markdown_table, write_csv
from gar.datasets.clips import is_simulated
from gar.datasets.extraction import describe_box_sources
from gar.datasets.opening import check_split, in_split, open_dataset
from gar.models.recogniser import Recogniser
from gar.models.store import load_model
from gar.training.checkpoint import CHECKPOINT_FILE
from gar.training.config import TrainConfig, load_train_config
from gar.training.evaluate import (
    HeldOutSet,
    clip_probabilities,
    plot_occlusion,
    read_split,
    report_folder,
    score_model,
    split_inputs,
)
from gar.training.known_videos import add_contents
from gar.training.run import train
from gar.training.run_folder import BENCHMARK_FILE, as_run_began
from gar.training.runtime import Runtime
from gar.training.setup import describe_annotations

# The table of a benchmark, with one row for each config.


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


FORMAT = "gar-benchmark-run"
VERSION = 1

CSV_FILE = "benchmark.csv"
MARKDOWN_FILE = "benchmark.md"
PLOT_FILE = "occlusion.png"

DRAWS = 3
"""Who is hidden is drawn so many times for each share, and the accuracies are averaged."""


def run_benchmark(
    configs: Sequence[str],
    overrides: Sequence[str],
    data: Path,
    seeds: int,
    out: Path,
    split: str,
    overwrite: bool,
) -> list[dict[str, Any]]:
    """Return a row for each config. ``out`` gets every run, the table and the occlusion plot."""
    check_split(split, f"split '{split}'")
    if split not in ("val", "test"):
        cause = "a benchmark trains on these clips, so it cannot be scored on them"
        raise bad_input(f"split '{split}'", cause, "Choose val or test.")
    changes = [*overrides, "train.protocol=train"] if split == "val" else overrides
    seeded = {name: _with_each_seed(name, changes, seeds) for name in configs}
    folders = _run_folders(list(seeded), out / "val" if split == "val" else out)
    outputs = _table_folder(out, data)
    outputs.check(overwrite)
    for first_seed, *_ in seeded.values():
        _check_can_be_tested(first_seed, data, split)

    rows = []
    occlusion_curves = {}
    for name, versions in seeded.items():
        runs = []
        for seed, config in enumerate(versions):
            notice(f"{name}, seed {seed}")
            runs.append(_measure(config, data, folders[name] / f"seed{seed}", split, overwrite))
        row = summarise(name, runs, versions[0].published_mca)
        row |= _conditions(runs)
        rows.append({**row, "overrides": list(overrides), "simulated": is_simulated(data)})
        occlusion_curves[name] = np.array([run["hidden"] for run in runs])

    any_config = seeded[configs[0]][0]
    if Runtime(any_config.runtime).is_main:
        title = _title(data, split, rows[0])
        parts = [title, markdown_table(*table(rows)), "\n".join(condition_lines(rows))]
        page = "\n\n".join(part.rstrip() for part in parts) + "\n"
        with outputs.replacing(keep_earlier=True) as staging:
            write_csv(staging / CSV_FILE, *table_with_conditions(rows))
            write_text(staging / MARKDOWN_FILE, page)
            plot_occlusion(staging / PLOT_FILE, HIDDEN_SHARES, occlusion_curves, title)
    return rows


def _check_can_be_tested(config: TrainConfig, data: Path, split: str) -> None:
    """Refuse a split with nothing to test on, before any training."""
    dataset = open_dataset(data, config.data, config.actors)
    dataset.check()
    clips = [clip for clip in dataset.clips if in_split(clip, split)]
    add_contents(dataset)
    trained = {clip.content: clip.video for clip in dataset.clips if clip.split == "train"}
    for clip in clips:
        if clip.content is not None and clip.content in trained:
            cause = f"its {split} video {clip.video} is a copy of {trained[clip.content]}, in train"
            raise bad_input(data, cause, "Keep one of them.")

    has_backbone = config.actors.backbone is not None
    if all(clip.lacks_input(has_backbone) for clip in clips):
        cause = f"its {split} clips have no frames" if clips else f"it has no {split} clips"
        raise bad_input(data, cause, "Choose another split, or set data.split.")


def _table_folder(out: Path, data: Path) -> OutputFolder:
    names = [CSV_FILE, MARKDOWN_FILE, PLOT_FILE]
    has_runs = any(out.glob(f"*/seed*/{BENCHMARK_FILE.format(split='*')}"))
    origin = Origin(command="benchmark", input=str(data.resolve()))
    return OutputFolder(out, origin, names, [data], unrecorded=names if has_runs else [])


def _with_each_seed(name: str, overrides: Sequence[str], seeds: int) -> list[TrainConfig]:
    return [load_train_config(name, [*overrides, f"train.seed={seed}"]) for seed in range(seeds)]


def _run_folders(names: Sequence[str], out: Path) -> dict[str, Path]:
    folders = {}
    for name in names:
        safe_name = re.sub(r"[^\w+.-]+", "_", name).lstrip("._")
        folders[name] = out / safe_name
    if len(set(folders.values())) < len(folders):
        cause = "two configs would share one run folder"
        raise bad_input(out, cause, "Give them names that differ in a letter.")
    return folders


def _conditions(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return what the runs of one config were scored on, and every warning about them."""
    keys = ("label_set", "classes", "box_sources", "annotations")
    conditions = {key: runs[0][key] for key in keys}
    conditions["ball_clips"] = runs[0].get("ball_clips")
    warnings = [warning for run in runs for warning in run["warnings"]]
    return {**conditions, "warnings": list(dict.fromkeys(warnings))}


def _title(data: Path, split: str, row: dict[str, Any]) -> str:
    dataset = data.resolve().name
    if row["simulated"]:
        dataset += " (simulated)"
    return f"{dataset}: {row['clips']} {split} clips, {row['seeds']} seed(s)"


def _measure(
    config: TrainConfig, data: Path, folder: Path, split: str, overwrite: bool
) -> dict[str, Any]:
    """Train and test one seed, or reuse what an earlier call made from the same inputs."""
    report_folder(folder / split, data).check(overwrite)
    if not overwrite:
        config = as_run_began(config, folder)
    is_resumed = not overwrite and (folder / CHECKPOINT_FILE).exists()
    began = time.monotonic()
    trained = train(config, data, folder, overwrite, resume=True)
    is_timed_whole = trained.fresh and not is_resumed
    seconds = time.monotonic() - began if is_timed_whole else None

    model = load_model(trained.model)
    overrides = [
        f"runtime={config.runtime.model_dump_json()}",
        f"data={config.data.model_dump_json()}",
    ]
    result_file = folder / BENCHMARK_FILE.format(split=split)
    if not trained.fresh and result_file.exists():
        stored = read_json(result_file, FORMAT, VERSION)
        is_complete = "unreadable" in stored
        if is_complete and stored.get("inputs") == split_inputs(model, data, split, overrides):
            return stored
        notice(f"{result_file} is not known to be of this model and these clips. Testing again.")
        seconds = stored.get("seconds")

    held_out = read_split(model, data, split, overrides)
    result = {
        "format": FORMAT,
        "version": VERSION,
        **score_model(model, held_out, folder / split),
        "hidden": [_mca_with_hidden(model, held_out, share) for share in HIDDEN_SHARES],
        "seconds": seconds,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    if held_out.runtime.is_main:
        write_json(result_file, result)
    return result


def _mca_with_hidden(model: Recogniser, held_out: HeldOutSet, share: float) -> float:
    accuracies = []
    for draw in range(DRAWS):
        predicted = held_out.answers(clip_probabilities(model, held_out, share, draw=draw))
        accuracies.append(100 * np.mean(predicted == held_out.targets(model.info.labels)))
    return float(np.mean(accuracies))
