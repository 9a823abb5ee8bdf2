"""``gar benchmark``: training and testing several configs over several seeds."""

import re
import shlex
import textwrap
import time
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.errors import bad_input
from gar.core.files import read_json, write_json, write_text
from gar.core.outputs import Origin, OutputFolder
from gar.core.plots import figure
from gar.core.progress import notice
from gar.core.tables import markdown_table, write_csv
from gar.datasets.clips import is_simulated
from gar.datasets.extraction import describe_box_sources
from gar.datasets.opening import check_split, in_split, open_dataset
from gar.models.store import load_model
from gar.training.checkpoint import CHECKPOINT_FILE
from gar.training.config import TrainConfig, load_train_config
from gar.training.evaluate import (
    clip_probabilities,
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

FORMAT = "gar-benchmark-run"
VERSION = 1

HIDDEN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)  # of the actors, for the occlusion plot
DRAWS = 3  # who is hidden is drawn so many times for each share, and the accuracies are averaged

Row = dict[str, Any]


def run_benchmark(
    configs: Sequence[str],
    overrides: Sequence[str],
    data: Path,
    seeds: int,
    out: Path,
    split: str,
    overwrite: bool,
) -> list[Row]:
    """Return a row for each config. ``out`` gets every run, the table and the occlusion plot."""
    check_split(split, f"split '{split}'")
    if split not in ("val", "test"):
        cause = "a benchmark trains on these clips, so it cannot be scored on them"
        raise bad_input(f"split '{split}'", cause, "Choose val or test.")
    changes = [*overrides, "train.protocol=train"] if split == "val" else overrides
    root = out / "val" if split == "val" else out

    seeded = {}
    folders = {}
    for name in configs:
        seeded[name] = [
            load_train_config(name, [*changes, f"train.seed={n}"]) for n in range(seeds)
        ]
        folders[name] = root / re.sub(r"[^\w+.-]+", "_", name).lstrip("._")
    if len(set(folders.values())) < len(folders):
        cause = "two configs would share one run folder"
        raise bad_input(root, cause, "Give them names that differ in a letter.")

    files = ["benchmark.csv", "benchmark.md", "occlusion.png"]
    has_runs = any(out.glob(f"*/seed*/{BENCHMARK_FILE.format(split='*')}"))
    origin = Origin(command="benchmark", input=str(data.resolve()))
    outputs = OutputFolder(out, origin, files, [data], unrecorded=files if has_runs else [])
    outputs.check(overwrite)
    for first_seed, *_ in seeded.values():
        _check_can_be_tested(first_seed, data, split)

    rows = []
    curves = {}
    for name, versions in seeded.items():
        runs = []
        for seed, config in enumerate(versions):
            notice(f"{name}, seed {seed}")
            runs.append(_measure(config, data, folders[name] / f"seed{seed}", split, overwrite))
        row = summarise(name, runs, versions[0].published_mca)
        rows.append({**row, "overrides": list(overrides), "simulated": is_simulated(data)})
        curves[name] = np.array([run["hidden"] for run in runs])

    if Runtime(seeded[configs[0]][0].runtime).is_main:
        dataset = data.resolve().name + (" (simulated)" if is_simulated(data) else "")
        title = f"{dataset}: {rows[0]['clips']} {split} clips, {seeds} seed(s)"
        parts = [title, markdown_table(*table(rows)), "\n".join(condition_lines(rows))]
        page = "\n\n".join(part.rstrip() for part in parts) + "\n"
        with outputs.replacing(keep_earlier=True) as staging:
            write_csv(staging / "benchmark.csv", *table(rows, with_conditions=True))
            write_text(staging / "benchmark.md", page)
            plot_occlusion(staging / "occlusion.png", curves, title)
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
    scores = score_model(model, held_out, folder / split)
    truth = held_out.targets(model.info.labels)
    hidden = []
    for share in HIDDEN_SHARES:
        draws = [clip_probabilities(model, held_out, share, draw=draw) for draw in range(DRAWS)]
        accuracies = [100 * np.mean(held_out.answers(each) == truth) for each in draws]
        hidden.append(float(np.mean(accuracies)))

    result = {
        "format": FORMAT,
        "version": VERSION,
        **scores,
        "hidden": hidden,
        "seconds": seconds,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    if held_out.runtime.is_main:
        write_json(result_file, result)
    return result


def summarise(config: str, runs: Sequence[dict[str, Any]], published_mca: float | None) -> Row:
    """Return the row of a config from the results of its seeds."""

    def mean(key: str) -> Any:
        known = [run[key] for run in runs if run[key] is not None]
        return np.mean(known, axis=0).tolist() if known else None

    first = runs[0]
    accuracies = [run["mca"] for run in runs]
    share_names = [f"{share:.0%}" for share in HIDDEN_SHARES]
    warnings = [warning for run in runs for warning in run["warnings"]]
    return {
        "config": config,
        "seeds": len(runs),
        "clips": first["clips"],
        "mca": mean("mca"),
        "mca_std": float(np.std(accuracies, ddof=1)) if len(runs) > 1 else None,
        "mca_interval": np.mean([run["intervals"]["mca"] for run in runs], axis=0).tolist(),
        "mca_by_seed": accuracies,
        "mpca": mean("mpca"),
        "merged_mca": mean("merged_mca"),
        "hidden": dict(zip(share_names, mean("hidden"), strict=True)),
        "parameters": first["parameters"],
        "seconds": mean("seconds"),
        "published_mca": published_mca,
        **{key: first[key] for key in ("label_set", "classes", "box_sources", "annotations")},
        "ball_clips": first.get("ball_clips"),
        "warnings": list(dict.fromkeys(warnings)),
    }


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
        code = textwrap.indent(overrides, "    ")  # Markdown shows it as it is, whatever it holds
        lines += ["", "Every config has these overrides:", "", code]
    return lines


def plot_occlusion(path: Path, curves: Mapping[str, np.ndarray], title: str) -> None:
    """Plot each config's MCA ``[seeds, HIDDEN_SHARES]``: its mean and its range over the seeds."""
    hidden = 100 * np.array(HIDDEN_SHARES)
    markers = cycle("osv^DPX*")  # they tell curves apart where colours repeat or are not printed
    with figure(path, 9, 4.8) as canvas:
        axes = canvas.add_subplot(title=title, xlabel="actors hidden (%)", ylabel="MCA (%)")
        for name, mca in curves.items():
            (line,) = axes.plot(hidden, mca.mean(0), marker=next(markers), markersize=4, label=name)
            axes.fill_between(hidden, mca.min(0), mca.max(0), color=line.get_color(), alpha=0.12)
        axes.grid(alpha=0.3)
        canvas.legend(loc="outside right center", frameon=False, fontsize="small")
