"""Scoring models on held-out clips.

``gar test`` is ``read_split`` and then ``score_model``. ``gar compare`` is ``compare_answers``.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted
from torch import Tensor

from gar.core.config import Overrides, Settings, merged, override_tree, validate
from gar.core.errors import bad_input, suggest
from gar.core.files import has_format, write_json
from gar.core.noise import Noise
from gar.core.outputs import Origin, OutputFolder
from gar.core.plots import figure
from gar.core.sport import SPORTS
from gar.core.tables import write_csv
from gar.datasets.augment import imitate_detector, occluded
from gar.datasets.clips import Clip, Dataset, examples, is_simulated
from gar.datasets.extraction import Extraction, count_box_sources, mixed_source_warnings
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import check_split, in_split, open_dataset
from gar.datasets.settings import BoxNoise, DataSettings
from gar.models.features import Batch
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.store import MODEL_FILE, RUN_FILE, ModelPath, model_file
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.training.config import RuntimeSettings
from gar.training.known_videos import add_contents, keep_split, learned_videos
from gar.training.losses import map_batches
from gar.training.metrics import accuracy, by_class, calibration_error, paired_difference
from gar.training.run_folder import (
    CONFUSION_FILE,
    PREDICTIONS_FILE,
    SCORES_FILE,
    SCORES_FORMAT,
    Inputs,
    RunRecord,
    scoring_inputs,
)
from gar.training.runtime import Runtime
from gar.training.setup import (
    cache_filler,
    check_anyone_is_found,
    check_fits,
    extract_together,
    input_annotations,
    plugin_warnings,
)

FORMAT = SCORES_FORMAT
VERSION = 1


class _Overridable(Settings):
    """What ``key.path=value`` can change in a test."""

    data: DataSettings
    runtime: RuntimeSettings = RuntimeSettings()


@dataclass(frozen=True)
class HeldOutSet:
    """The clips of one split, ready to be scored."""

    path: Path
    split: str
    label_set: str
    data: ClipDataset  # the clips that could be read
    unreadable: list[Clip]  # the others, which count as wrong
    warnings: list[str]
    runtime: Runtime
    box_sources: dict[str, int]  # how many clips have their boxes from each source
    inputs: Inputs  # hashes of the model and of the clips, which change if the scores could
    annotations: list[str]  # the kinds that the model is given with the clips

    @property
    def clips(self) -> list[Clip]:
        return [*(ready.clip for ready in self.data.clips), *self.unreadable]

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the class that the probabilities give each clip, and -1 for an unreadable one."""
        return np.pad(probabilities.argmax(1), (0, len(self.unreadable)), constant_values=-1)

    def targets(self, labels: Sequence[str]) -> np.ndarray:
        return np.array([labels.index(clip.label) for clip in self.clips])


def read_split(
    model: Recogniser,
    path: Path,
    split: str = "test",
    overrides: Overrides = (),
    plugins: Plugins = NO_PLUGINS,
) -> HeldOutSet:
    """Read a split with the ``data`` settings that the model was trained with, and overrides."""
    check_split(split, f"split '{split}'")
    info = model.info
    settings = _settings(info, overrides)
    runtime = Runtime(settings.runtime)
    dataset = open_dataset(path, settings.data, info.actors)
    clips = _clips_to_score(info, dataset, split)
    dataset.announce()
    warnings = plugin_warnings(plugins, clips, info)

    flips = info.mirror is not None
    filler = cache_filler(model, settings.data, runtime, plugins, flips)
    extraction = extract_together(filler, clips, runtime)
    if not extraction.ready:
        cause = f"it has no usable {split} clips{extraction.first_failure}"
        raise bad_input(path, cause, "Choose another split, or set data.split.")
    check_anyone_is_found(extraction, split, info, path)

    readable = {ready.clip.name for ready in extraction.ready}
    unreadable = [clip for clip in clips if clip.name not in readable]
    absent = sum(clip.footage is None for clip in unreadable)
    if absent > len(clips) / 2:  # This copy is a sample of the dataset, and not a damaged one.
        unreadable = [clip for clip in unreadable if clip.footage is not None]
        warnings.append(f"{absent} of {len(clips)} clips have no frames, so this scores a sample")
    if unreadable:
        share = f"{len(unreadable)} of {len(unreadable) + len(readable)} clips"
        warnings.append(f"{share} could not be read, and count as wrong")

    box_sources = count_box_sources(extraction, settings.data)
    return HeldOutSet(
        path=path,
        split=split,
        label_set=dataset.label_set,
        data=ClipDataset(
            extraction.ready, info.actors, info.labels, extraction.cache, both_views=flips
        ),
        unreadable=unreadable,
        warnings=[*warnings, *_warnings(info, extraction), *mixed_source_warnings(box_sources)],
        runtime=runtime,
        box_sources=box_sources,
        inputs=scoring_inputs(model, clips, settings.data),
        annotations=input_annotations(info, clips),
    )


def split_inputs(model: Recogniser, path: Path, split: str, overrides: Overrides) -> Inputs:
    """Return the ``inputs`` that ``read_split`` would give, without running any network."""
    data = _settings(model.info, overrides).data
    dataset = open_dataset(path, data, model.info.actors)
    return scoring_inputs(model, _clips_to_score(model.info, dataset, split), data)


def _settings(info: ModelInfo, overrides: Overrides) -> _Overridable:
    # The pairs to mirror may name labels that this dataset lacks, and testing flips nothing.
    stored = {"data": {**info.data, "mirror": []}}
    changes = override_tree(overrides)
    data_changes = changes.get("data")
    if isinstance(data_changes, dict) and "boxes" in data_changes:
        stored["data"]["tracks"] = None  # they would prevail over the boxes that are asked for
    settings = validate(_Overridable, merged(stored, changes), "the overrides")
    data = settings.data.model_copy(update={"sport": settings.data.sport or info.sport})
    return settings.model_copy(update={"data": data})


def _clips_to_score(info: ModelInfo, dataset: Dataset, split: str) -> list[Clip]:
    """Return the split's clips. The test split leaves out what the model was trained on."""
    dataset.check()
    check_fits(info, dataset, "the model", "Test another model.")

    add_contents(dataset)
    keep_split(dataset, info, trains=False)
    clips = [clip for clip in dataset.clips if in_split(clip, split)]
    if split == "test":
        # A video's name alone does not overrule the user's own split.
        learned = learned_videos(info, clips, by_name=not dataset.has_own_split)
        clips = [clip for clip in clips if clip.video not in learned]
        if learned and not clips:
            cause = f"the model was trained on all its test videos ({examples(sorted(learned))})"
            raise bad_input(dataset.path, cause, "Test on other videos, or pass --split all.")
        dataset.reading.skip("test video(s) that the model was trained on", sorted(learned))

    unknown = sorted({clip.label for clip in clips} - set(info.labels))
    if unknown:
        cause = f"the model does not know the label '{unknown[0]}'"
        raise bad_input(dataset.path, cause, suggest(unknown[0], info.labels))
    return clips


def _warnings(info: ModelInfo, extraction: Extraction) -> list[str]:
    clips = [ready.clip for ready in extraction.ready]
    warnings = [f"in training, {warning}" for warning in info.warnings]
    warnings += extraction.gap_warnings
    if extraction.empty:
        warning = f"{len(extraction.empty)} of {len(clips)} clips have nobody in them"
        if all(clip.track_source for clip in extraction.empty):
            warning += ", because the tracks have no boxes for them, so their labels are guessed"
        warnings.append(warning)

    seen = learned_videos(info, clips, by_name=True)
    if seen:
        is_certain = seen == learned_videos(info, clips, by_name=False)
        doubt = "" if is_certain else ", going by their names"
        warnings.append(f"the model was trained on {len(seen)} of these videos{doubt}")
    return warnings


def score_model(
    model: Recogniser,
    held_out: HeldOutSet,
    out: Path | None = None,
    context: bool = False,
    box_noise: BoxNoise | None = None,
    hide: float = 0.0,
) -> dict[str, Any]:
    """Return what ``gar test --json`` prints, and write the report to ``out`` if it is given.

    With ``context``, each clip is scored again in the light of the clips before and after it.
    """
    info = model.info
    truth = held_out.targets(info.labels)
    videos = [clip.video for clip in held_out.clips]
    merged_classes = SPORTS[info.sport].merged_classes

    def metrics(probabilities: np.ndarray) -> dict[str, Any]:
        predicted = held_out.answers(probabilities)
        scores = accuracy(truth, predicted, info.labels, merged_classes, videos)
        scores["calibration_error"] = calibration_error(held_out.data.targets, probabilities)
        return scores | by_class(truth, predicted, info.labels)

    probabilities = clip_probabilities(model, held_out, hide, box_noise)
    result = {
        **metrics(probabilities),
        "unreadable": len(held_out.unreadable),
        "videos": len(set(videos)),
        "split": held_out.split,
        "labels": held_out.label_set,
        "label_set": held_out.label_set,
        "classes": len(info.labels),
        "box_sources": held_out.box_sources,
        "annotations": {"training": info.annotations, "testing": held_out.annotations},
        "detector_noise": box_noise is not None,
        "hide": hide,
        "sport": info.sport,
        "warnings": held_out.warnings,
        "simulated": is_simulated(held_out.path),
        "inputs": held_out.inputs,
    }
    if info.actors.ball is not None:
        result["ball_clips"] = sum(clip.shows_ball for clip in held_out.clips)

    if context:
        order = info.order or info.context_order
        moments = [(ready.clip.video, ready.clip.time) for ready in held_out.data.clips]
        if order is None or not all(math.isfinite(time) for _, time in moments):
            cause = (
                "context needs clips that follow each other in a video, both in training and here"
            )
            fix = "Test without --context (context=True in Python)."
            raise bad_input(held_out.path, cause, fix)
        result["context"] = metrics(order.rescore(moments, probabilities))

    if out is not None and held_out.runtime.is_main:
        _write_report(out, result, held_out, info.labels, probabilities)
        result["out"] = str(out)
    return result


def clip_probabilities(
    model: Recogniser,
    held_out: HeldOutSet,
    hidden: float = 0.0,
    box_noise: BoxNoise | None = None,
    draw: int = 0,
) -> np.ndarray:
    """Return ``[clips, C]`` for the readable clips. The model is moved to the set's device.

    A share ``hidden`` of the actors is occluded, the ball and the scene among them. ``box_noise``
    imitates a detector's errors. In one ``draw``, every model meets the same disturbance.
    """
    model.to(held_out.runtime.device).eval()

    def disturb_and_classify(clean: Batch, first_clip: int) -> Tensor:
        batch = dict(clean)
        noise = Noise((draw, first_clip), len(batch["visible"]))
        if box_noise is not None and "boxes" in batch:
            batch["boxes"], batch["visible"], _ = imitate_detector(
                clean["boxes"], clean["visible"], clean["aspect"], box_noise, noise
            )
        return model.probabilities(occluded(batch, hidden, noise))

    return map_batches(disturb_and_classify, held_out.data, held_out.runtime)


def _write_report(
    out: Path,
    result: dict[str, Any],
    held_out: HeldOutSet,
    labels: list[str],
    probabilities: np.ndarray,
) -> None:
    predicted = probabilities.argmax(1)
    rounded = probabilities.astype(float).round(4).tolist()
    rows = []
    for ready, best, values in zip(held_out.data.clips, predicted, rounded, strict=True):
        rows.append([ready.clip.name, ready.clip.label, labels[best], *values])
    no_answer = [""] * (1 + len(labels))
    rows += [[clip.name, clip.label, *no_answer] for clip in held_out.unreadable]

    title = f"{held_out.split}: MCA {result['mca']:.1f}% of {len(rows)} clips"
    if held_out.unreadable:
        title += f", {len(held_out.unreadable)} unreadable"
    if result["hide"]:
        title += f", {result['hide']:.0%} hidden"
    if result["simulated"]:
        title = f"simulated {title}"

    with report_folder(out, held_out.path).replacing(keep_earlier=True) as staging:
        write_csv(staging / PREDICTIONS_FILE, ["clip", "label", "predicted", *labels], rows)
        plot_confusion(staging / CONFUSION_FILE, np.array(result["confusion"]), labels, title)
        write_json(staging / SCORES_FILE, {"format": FORMAT, "version": VERSION, **result})


def plot_confusion(path: Path, counts: np.ndarray, labels: Sequence[str], title: str) -> None:
    """Save the confusion matrix. Each count is shaded by its share of its true class."""
    classes = range(len(labels))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    inches = min(30, 2.5 + 0.5 * len(labels))

    with figure(path, inches, inches) as canvas:
        axes = canvas.add_subplot(xlabel="predicted", ylabel="true")
        canvas.suptitle(title, wrap=True)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(classes, labels, rotation=45, ha="right")
        axes.set_yticks(classes, labels)
        for row, column in np.argwhere(counts > 0):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)


def report_folder(out: Path, data: Path, other_inputs: Sequence[Path] = ()) -> OutputFolder:
    names = [PREDICTIONS_FILE, CONFUSION_FILE, SCORES_FILE]
    unrecorded = names if has_format(out / SCORES_FILE, FORMAT) else []
    origin = Origin(command="test", input=str(data.resolve()))
    return OutputFolder(out, origin, names, [data, *other_inputs], unrecorded)


def default_folder(model: ModelPath, split: str) -> Path:
    """Return a folder in the model's run if that can be written to, and else under ``results``."""
    run = model_file(model).parent
    if (run / RUN_FILE).exists() and os.access(run, os.W_OK):
        return run / split
    return Path("results", split)


@dataclass(frozen=True)
class Answers:
    """Which clips one model gets right, by name, as two models may fail to read different ones."""

    held_out: HeldOutSet
    classes: int
    clips: list[Clip]
    is_right: np.ndarray

    @classmethod
    def of(cls, model: Recogniser, held_out: HeldOutSet) -> "Answers":
        labels = model.info.labels
        is_right = held_out.answers(clip_probabilities(model, held_out)) == held_out.targets(labels)
        clips = held_out.clips
        order = np.argsort([clip.name for clip in clips])
        return cls(held_out, len(labels), [clips[index] for index in order], is_right[order])


def compare_answers(first: Sequence[Answers], second: Sequence[Answers]) -> dict[str, Any]:
    """Return what ``gar compare --json`` prints, from the answers of each side's seeds."""
    for answers in (*first, *second):
        _check_same_task(first[0], answers)

    sides = {}
    share_right = {}  # of the seeds, for each clip
    warnings = []
    for side, seeds in {"a": first, "b": second}.items():
        share_right[side] = np.mean([seed.is_right for seed in seeds], axis=0)
        sides[side] = {
            "mca": 100 * float(share_right[side].mean()),
            "mca_by_seed": [100 * float(seed.is_right.mean()) for seed in seeds],
            "classes": seeds[0].classes,
            "box_sources": seeds[0].held_out.box_sources,
        }
        for seed in seeds:
            warnings += [f"{side.upper()}: {text}" for text in seed.held_out.warnings]

    units = [clip.video for clip in first[0].clips]
    videos = len(set(units))
    if videos == 1:
        units = [str(index) for index in range(len(units))]
        warnings.append(
            "there is one video, so its clips count as independent, which understates p"
        )
    elif videos < 6:  # even a win in every video then has a chance above 5%
        warnings.append(
            f"with {videos} videos, p cannot fall below 0.05, and the interval is too narrow"
        )

    paired = paired_difference(share_right["a"] - share_right["b"], units)
    held_out = first[0].held_out
    return {
        **sides,
        "difference": 100 * paired.difference,
        "interval": [100 * end for end in paired.interval],
        "p": paired.p,
        "clips": len(units),
        "videos": videos,
        "split": held_out.split,
        "label_set": held_out.label_set,
        "warnings": list(dict.fromkeys(warnings)),
        "simulated": is_simulated(held_out.path),
    }


def _check_same_task(first: Answers, second: Answers) -> None:
    path = first.held_out.path
    one = first.held_out.label_set
    other = second.held_out.label_set
    if one != other:
        cause = f"one model reads the {one} labels, and the other the {other} ones"
        raise bad_input(path, cause, "Choose one with --labels (labels= in Python).")

    if [clip.name for clip in first.clips] != [clip.name for clip in second.clips]:
        counts = f"{len(first.clips)} and {len(second.clips)}"
        cause = f"the models would be scored on different clips ({counts})"
        fix = "Set data.split for both, to videos that neither was trained on."
        raise bad_input(path, cause, fix)

    for ours, theirs in zip(first.clips, second.clips, strict=True):
        if ours.label != theirs.label:
            cause = f"the models call clip {ours.name} '{ours.label}' and '{theirs.label}'"
            raise bad_input(path, cause, "Compare models that have the same classes.")


def seed_runs(folder: Path) -> list[Path]:
    """Return the finished runs in a benchmark's folder of one config, or none for another path."""
    if (folder / MODEL_FILE).exists():
        return []
    runs = natsorted(model.parent for model in folder.glob(f"seed*/{MODEL_FILE}"))
    records = [(run.name, record) for run in runs if (record := RunRecord.read(run))]
    for (name, record), (next_name, following) in pairwise(records):
        if difference := record.difference_but_seed(following):
            cause = f"its {next_name} was trained with {difference} than its {name}"
            raise bad_input(
                folder, cause, "Run the benchmark with all of its seeds, or delete one."
            )
    return runs
