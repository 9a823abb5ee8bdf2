"""``gar benchmark``: training and testing several configs over several seeds."""

import re
import time
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gar.core.config import Overrides, as_words, flattened, override_tree
from gar.core.errors import bad_input
from gar.core.files import read_json, write_json, write_text
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.tables import markdown_table, write_csv
from gar.datasets.clips import is_simulated
from gar.datasets.opening import check_split, in_split, open_dataset
from gar.models.store import load_model
from gar.training.benchmark_table import (
    HIDDEN_SHARES,
    Row,
    condition_lines,
    latex_table,
    plot_occlusion,
    table,
)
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
from gar.training.run_folder import BENCHMARK_FILE, RunRecord, as_run_began
from gar.training.runtime import Runtime

FORMAT = "gar-benchmark-run"
VERSION = 1

DRAWS = 3  # who is hidden is drawn so many times for each share, and the accuracies are averaged


def run_benchmark(
    configs: Sequence[str],
    overrides: Overrides,
    data: Path,
    seeds: int,
    out: Path,
    split: str,
    overwrite: bool,
    sweep: Mapping[str, Sequence[Any]] | None = None,
) -> list[Row]:
    """Return a row for each config and each combination of the values in ``sweep``.

    ``out`` gets every run, the table and the occlusion plot.
    """
    check_split(split, f"split '{split}'")
    if split not in ("val", "test"):
        cause = "a benchmark trains on these clips, so it cannot be scored on them"
        raise bad_input(f"split '{split}'", cause, "Choose val or test.")
    fixed = ["train.protocol=train"] if split == "val" else []
    root = out / "val" if split == "val" else out

    sweep = sweep or {}
    seeded = {}
    folders = {}
    swept = {}
    for config, *values in product(configs, *sweep.values()):
        own = flattened(override_tree([dict(zip(sweep, values, strict=True))]))
        name = "+".join([config, *as_words([own])])
        changes = [*overrides, own, *fixed]
        seeded[name] = [
            load_train_config(config, [*changes, f"train.seed={n}"]) for n in range(seeds)
        ]
        folders[name] = root / re.sub(r"[^\w+.-]+", "_", name).lstrip("._")
        swept[name] = own
    if len(set(folders.values())) < len(folders):
        cause = "two configs would share one run folder"
        raise bad_input(root, cause, "Give them names that differ in a letter.")

    files = ["benchmark.csv", "benchmark.md", "benchmark.tex", "occlusion.png"]
    has_runs = any(out.glob(f"*/seed*/{BENCHMARK_FILE.format(split='*')}"))
    unrecorded = [name for name in files if has_runs and name != "benchmark.tex"]
    origin = Origin(command="benchmark", input=str(data.resolve()))
    outputs = OutputFolder(out, origin, files, [data], unrecorded)
    outputs.check(overwrite)
    for first_seed, *_ in seeded.values():
        _check_can_be_tested(first_seed, data, split)

    rows = []
    curves = {}
    for name, versions in seeded.items():
        runs = []
        for seed, version in enumerate(versions):
            notice(f"{name}, seed {seed}")
            runs.append(_measure(version, data, folders[name] / f"seed{seed}", split, overwrite))
        row = summarise(name, runs, versions[0].published_mca)
        conditions = {"overrides": as_words(overrides), "simulated": is_simulated(data)}
        rows.append({**row, "swept": swept[name], **conditions})
        curves[name] = np.array([run["hidden"] for run in runs])

    if Runtime(versions[0].runtime).is_main:
        dataset = data.resolve().name + (" (simulated)" if is_simulated(data) else "")
        title = f"{dataset}: {rows[0]['clips']} {split} clips, {seeds} seed(s)"
        parts = [title, markdown_table(*table(rows)), "\n".join(condition_lines(rows))]
        page = "\n\n".join(part.rstrip() for part in parts) + "\n"
        with outputs.replacing(keep_earlier=True) as staging:
            write_csv(staging / "benchmark.csv", *table(rows, with_conditions=True))
            write_text(staging / "benchmark.md", page)
            write_text(staging / "benchmark.tex", latex_table(rows, title))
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
    earlier = None if overwrite else RunRecord.latest(folder)
    if earlier is not None and (edited := earlier.edited_code()):
        notice(f"The code of the {' and the '.join(edited)} has changed. Training again.")
        overwrite = True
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
        is_complete = "per_class" in stored
        if is_complete and stored.get("inputs") == split_inputs(model, data, split, overrides):
            return stored
        notice(f"{result_file} is not known to be of this model and these clips. Testing again.")
        seconds = stored.get("seconds")

    held_out = read_split(model, data, split, overrides)
    scores = score_model(model, held_out, folder / split)
    truth = held_out.targets(model.info.labels)
    hidden = []
    for share in HIDDEN_SHARES:
        count = DRAWS if share else 1
        draws = [clip_probabilities(model, held_out, share, draw=draw) for draw in range(count)]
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
        "published_mca": None if first["label_set"] == "unknown" else published_mca,
        **{key: first[key] for key in ("label_set", "classes", "box_sources", "annotations")},
        "ball_clips": first.get("ball_clips"),
        "warnings": list(dict.fromkeys(warnings)),
    }
