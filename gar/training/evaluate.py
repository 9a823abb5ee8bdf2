"""``gar compare``: whether one model is more accurate than another on the same clips."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted
from torch import Tensor

from gar.core.config import Settings, merged, override_tree, validate
from gar.core.errors import bad_input, suggest
from gar.core.files import has_format, write_json
from gar.core.noise import Noise
from gar.core.outputs import Origin, OutputFolder
from gar.core.plots import figure
from gar.core.sport import SPORTS
from gar.core.tables import write_csv
from gar.datasets.augment import hide_actors, imitate_detector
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
from gar.training.metrics import (
    FEWEST_VIDEOS,
    accuracy,
    calibration_error,
    confusion,
    paired_difference,
)
from gar.training.run_folder import (
    CONFUSION_FILE,
    PREDICTIONS_FILE,
    SCORES_FILE,
    SCORES_FORMAT,
    Inputs,
    scoring_inputs,
)
from gar.training.runtime import Runtime
from gar.training.setup import (
    cache_filler,
    check_anyone_is_found,
    extract_together,
    fitted_to,
    input_annotations,
    plugin_warnings,
)

# Reading one split of a dataset in the way that a saved model needs it.


class _Overridable(Settings):
    """What ``key.path=value`` can change in a test."""

    data: DataSettings
    runtime: RuntimeSettings = RuntimeSettings()


@dataclass(frozen=True)
class HeldOutSet:
    """The clips of one split, ready to be scored.

    Attributes:
        path: The dataset.
        split: ``train``, ``val``, ``test`` or ``all``.
        label_set: Which labels were read, ``original``, ``corrected`` or ``unknown``.
        data: The clips that could be read, as tensors.
        unreadable: The others, which count as wrong.
        warnings: What the reader of the scores should know.
        runtime: The device and the processes that score them.
        box_sources: How many clips have their boxes from each source.
        inputs: Hashes of the model and of the clips, which change if the scores could.
        annotations: The kinds of annotation that the model is given with the clips.
    """

    path: Path
    split: str
    label_set: str
    data: ClipDataset
    unreadable: list[Clip]
    warnings: list[str]
    runtime: Runtime
    box_sources: dict[str, int]
    inputs: Inputs
    annotations: list[str]

    @property
    def clips(self) -> list[Clip]:
        """All the clips, with the unreadable ones last."""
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
    overrides: Sequence[str] = (),
    plugins: Plugins = NO_PLUGINS,
) -> HeldOutSet:
    """Read a split with the ``data`` settings that the model was trained with, and overrides."""
    check_split(split, f"split '{split}'")
    info = model.info
    settings = _settings(info, overrides)
    runtime = Runtime(settings.runtime)
    dataset = open_dataset(path, settings.data, info.actors)
    clips = _clips_of_split(info, dataset, split)
    dataset.announce()

    warnings = plugin_warnings(plugins, clips, info)
    filler = cache_filler(model, settings.data, runtime, plugins)
    extraction = extract_together(filler, clips, runtime)
    if not extraction.ready:
        cause = f"it has no usable {split} clips{extraction.first_failure}"
        raise bad_input(path, cause, "Choose another split, or set data.split.")
    check_anyone_is_found(extraction, split, info, path)
    box_sources = count_box_sources(extraction, settings.data)
    readable = {ready.clip.name for ready in extraction.ready}
    unreadable = [clip for clip in clips if clip.name not in readable]
    absent = sum(clip.footage is None for clip in unreadable)
    if absent > len(clips) / 2:  # This copy is a sample of the dataset, and not a damaged one.
        unreadable = [clip for clip in unreadable if clip.footage is not None]
        warnings.append(f"{absent} of {len(clips)} clips have no frames, so this scores a sample")
    if unreadable:
        share = f"{len(unreadable)} of {len(unreadable) + len(readable)} clips"
        warnings.append(f"{share} could not be read, and count as wrong")
    warnings += _warnings(info, extraction)
    warnings += mixed_source_warnings(box_sources)

    data = ClipDataset(extraction.ready, info.actors, info.labels, extraction.cache)
    inputs = scoring_inputs(model, clips, settings.data)
    annotations = input_annotations(info, settings.data, clips)
    return HeldOutSet(
        path=path,
        split=split,
        label_set=dataset.label_set,
        data=data,
        unreadable=unreadable,
        warnings=warnings,
        runtime=runtime,
        box_sources=box_sources,
        inputs=inputs,
        annotations=annotations,
    )


def split_inputs(model: Recogniser, path: Path, split: str, overrides: Sequence[str]) -> Inputs:
    """Return the ``inputs`` that ``read_split`` would give, without running any network."""
    data = _settings(model.info, overrides).data
    dataset = open_dataset(path, data, model.info.actors)
    return scoring_inputs(model, _clips_of_split(model.info, dataset, split), data)


def _settings(info: ModelInfo, overrides: Sequence[str]) -> _Overridable:
    # The pairs to mirror may name labels that this dataset lacks, and testing flips nothing.
    stored = {"data": {**info.data, "mirror": []}}
    changes = override_tree(overrides)
    data_changes = changes.get("data")
    if isinstance(data_changes, dict) and "boxes" in data_changes:
        stored["data"]["tracks"] = None  # they would prevail over the boxes that are asked for
    settings = validate(_Overridable, merged(stored, changes), "the overrides")
    data = settings.data.model_copy(update={"sport": settings.data.sport or info.sport})
    return settings.model_copy(update={"data": data})


def _clips_of_split(info: ModelInfo, dataset: Dataset, split: str) -> list[Clip]:
    path = dataset.path
    dataset.check()
    own_shapes = info.actors.model_dump(exclude={"detector"})
    if fitted_to(info.actors, dataset).model_dump(exclude={"detector"}) != own_shapes:
        cause = "its features are not of the kind that the model was trained on"
        raise bad_input(path, cause, "Test another model.")

    add_contents(dataset)
    keep_split(dataset, info, trains=False)
    clips = [clip for clip in dataset.clips if in_split(clip, split)]
    if split == "test":
        clips = _without_learned(info, dataset, clips)
    unknown = sorted({clip.label for clip in clips} - set(info.labels))
    if unknown:
        cause = f"the model does not know the label '{unknown[0]}'"
        raise bad_input(path, cause, suggest(unknown[0], info.labels))
    return clips


def _without_learned(info: ModelInfo, dataset: Dataset, clips: list[Clip]) -> list[Clip]:
    """Leave out what the model was trained on. A name alone does not overrule the user's split."""
    learned = learned_videos(info, clips, by_name=not dataset.has_own_split)
    unseen = [clip for clip in clips if clip.video not in learned]
    if learned and not unseen:
        cause = f"the model was trained on all its test videos ({examples(sorted(learned))})"
        raise bad_input(dataset.path, cause, "Test on other videos, or pass --split all.")
    dataset.reading.skip("test video(s) that the model was trained on", sorted(learned))
    return unseen


def _warnings(info: ModelInfo, extraction: Extraction) -> list[str]:
    warnings = [f"in training, {warning}" for warning in info.warnings]
    warnings += extraction.gap_warnings
    if extraction.empty:
        warnings.append(_empty_clips_warning(extraction))

    clips = [ready.clip for ready in extraction.ready]
    seen = learned_videos(info, clips, by_name=True)
    if seen:
        is_certain = seen == learned_videos(info, clips, by_name=False)
        doubt = "" if is_certain else ", going by their names"
        warnings.append(f"the model was trained on {len(seen)} of these videos{doubt}")
    return warnings


def _empty_clips_warning(extraction: Extraction) -> str:
    empty = extraction.empty
    warning = f"{len(empty)} of {len(extraction.ready)} clips have nobody in them"
    if all(clip.track_source for clip in empty):
        warning += ", because the tracks have no boxes for them, so their labels are guessed"
    return warning


# The plots of a test and of a benchmark.


# A confusion matrix grows with its classes, up to a limit. The sizes are in inches.
CELL_SIZE = 0.5
ROOM_FOR_LABELS = 2.5
MAX_SIDE = 30

DARK_CELL = 0.5
"""The share above which a cell is so dark that its count is written in white."""

OCCLUSION_SIZE = (9, 4.8)
"""The width and the height in inches, with room for the legend at the right."""

MARKERS = "osv^DPX*"
"""Matplotlib's marker shapes. They tell curves apart where colours repeat or are not printed."""

# The ranges and the grid are faint, so that the curves stand out.
RANGE_OPACITY = 0.12
GRID_OPACITY = 0.3


def plot_confusion(path: Path, matrix: np.ndarray, labels: Sequence[str], title: str) -> None:
    """Save an image of a confusion matrix. Each count is shaded by its share of its true class.

    Arguments:
        path: The file to write.
        matrix: ``[C, C]``, the clips by true class (the row) and predicted class (the column).
        labels: The names of the C classes.
        title: The text above the plot.
    """
    class_sizes = matrix.sum(axis=1, keepdims=True)
    shares = matrix / class_sizes.clip(min=1)
    side = min(MAX_SIDE, ROOM_FOR_LABELS + CELL_SIZE * len(labels))
    ticks = range(len(labels))

    with figure(path, side, side) as canvas:
        axes = canvas.add_subplot(title=title, xlabel="predicted", ylabel="true")
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(ticks, labels, rotation=45, ha="right")
        axes.set_yticks(ticks, labels)

        for row, column in np.argwhere(matrix > 0):
            count = str(matrix[row, column])
            colour = "white" if shares[row, column] > DARK_CELL else "black"
            axes.text(column, row, count, ha="center", va="center", color=colour)


def plot_occlusion(
    path: Path, shares: Sequence[float], curves: Mapping[str, np.ndarray], title: str
) -> None:
    """Save a plot of each config's MCA as actors are hidden: the mean and the range over seeds.

    Arguments:
        path: The file to write.
        shares: How much of the clip each actor was hidden for in each test, from 0 to 1.
        curves: The MCA ``[seeds, shares]`` of each config, by its name.
        title: The text above the plot.
    """
    percent_hidden = 100 * np.array(shares)

    with figure(path, *OCCLUSION_SIZE) as canvas:
        axes = canvas.add_subplot(title=title, xlabel="actors hidden (%)", ylabel="MCA (%)")
        for (name, mca), marker in zip(curves.items(), cycle(MARKERS)):
            mean = mca.mean(axis=0)
            (line,) = axes.plot(percent_hidden, mean, marker=marker, markersize=4, label=name)

            worst = mca.min(axis=0)
            best = mca.max(axis=0)
            colour = line.get_color()
            axes.fill_between(percent_hidden, worst, best, color=colour, alpha=RANGE_OPACITY)

        axes.grid(alpha=GRID_OPACITY)
        canvas.legend(loc="outside right center", frameon=False, fontsize="small")


# The files that ``gar test`` writes.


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


# ``gar test``: scoring a model on held-out clips.


def clip_probabilities(
    model: Recogniser,
    held_out: HeldOutSet,
    hidden: float = 0.0,
    box_noise: BoxNoise | None = None,
    draw: int = 0,
) -> np.ndarray:
    """Return the probabilities ``[clips, C]``. The model is moved to the set's device.

    Arguments:
        model: The model.
        held_out: The clips.
        hidden: The share of the actors to occlude.
        box_noise: The errors of a detector, to be imitated on the boxes.
        draw: The seed of both. With one seed, every model meets the same disturbance.
    """
    model.to(held_out.runtime.device).eval()

    def disturb_and_classify(clean: Batch, first_clip: int) -> Tensor:
        batch = dict(clean)
        noise = Noise((draw, first_clip), len(batch["visible"]))
        if box_noise is not None and "boxes" in batch:
            batch["boxes"], batch["visible"], _ = imitate_detector(
                clean["boxes"], clean["visible"], clean["aspect"], box_noise, noise
            )
        batch["visible"] = hide_actors(batch["visible"], hidden, noise)
        return model.probabilities(batch)

    return map_batches(disturb_and_classify, held_out.data, held_out.runtime)


def _in_context(info: ModelInfo, held_out: HeldOutSet, probabilities: np.ndarray) -> np.ndarray:
    """Return the probabilities once the clips before and after each are taken into account."""
    order = info.order or info.context_order
    moments = [(ready.clip.video, ready.clip.time) for ready in held_out.data.clips]
    if order is None or not all(math.isfinite(time) for _, time in moments):
        cause = "context needs clips that follow each other in a video, both in training and here"
        raise bad_input(held_out.path, cause, "Test without --context (context=True in Python).")
    return order.rescore(moments, probabilities)


def _metrics(info: ModelInfo, held_out: HeldOutSet, probabilities: np.ndarray) -> dict[str, Any]:
    targets = held_out.targets(info.labels)
    videos = [clip.video for clip in held_out.clips]
    merged_classes = SPORTS[info.sport].merged_classes
    scores = accuracy(targets, held_out.answers(probabilities), info.labels, merged_classes, videos)
    calibration = calibration_error(held_out.data.targets, probabilities)
    return {**asdict(scores), "calibration_error": calibration}


def score_model(
    model: Recogniser,
    held_out: HeldOutSet,
    out: Path | None = None,
    context: bool = False,
    box_noise: BoxNoise | None = None,
) -> dict[str, Any]:
    """Return the metrics that ``gar test --json`` prints.

    Arguments:
        model: The model.
        held_out: The clips.
        out: A folder for the metrics, the confusion matrix and each clip's probabilities.
        context: Also score with the order of the labels, under the key ``context``.
        box_noise: The errors of a detector, to be imitated on the boxes.
    """
    info = model.info
    probabilities = clip_probabilities(model, held_out, box_noise=box_noise)
    result = {
        **_metrics(info, held_out, probabilities),
        "unreadable": len(held_out.unreadable),
        "videos": len({clip.video for clip in held_out.clips}),
        "split": held_out.split,
        "labels": held_out.label_set,
        "label_set": held_out.label_set,
        "classes": len(info.labels),
        "box_sources": held_out.box_sources,
        "annotations": {"training": info.annotations, "testing": held_out.annotations},
        "detector_noise": box_noise is not None,
        "sport": info.sport,
        "warnings": held_out.warnings,
        "simulated": is_simulated(held_out.path),
        "inputs": held_out.inputs,
    }
    if info.actors.ball is not None:
        result["ball_clips"] = sum(clip.shows_ball for clip in held_out.clips)
    if context:
        result["context"] = _metrics(info, held_out, _in_context(info, held_out, probabilities))
    if out is not None and held_out.runtime.is_main:
        write_report(out, result, held_out, info.labels, probabilities)
        result["out"] = str(out)
    return result


@dataclass(frozen=True)
class Answers:
    """Which clips one model gets right.

    Attributes:
        held_out: The clips.
        classes: How many labels the model chooses between.
        is_right: ``[clips]``, in order of name, as two models may fail to read different ones.
    """

    held_out: HeldOutSet
    classes: int
    is_right: np.ndarray

    @classmethod
    def of(cls, model: Recogniser, held_out: HeldOutSet) -> "Answers":
        predicted = held_out.answers(clip_probabilities(model, held_out))
        is_right = predicted == held_out.targets(model.info.labels)
        order = np.argsort([clip.name for clip in held_out.clips])
        return cls(held_out, len(model.info.labels), is_right[order])


def seed_runs(folder: Path) -> list[Path]:
    """Return the finished runs in a benchmark's folder of one config, or none for another path."""
    if (folder / MODEL_FILE).exists():
        return []
    return natsorted(model.parent for model in folder.glob(f"seed*/{MODEL_FILE}"))


def compare_answers(first: Sequence[Answers], second: Sequence[Answers]) -> dict[str, Any]:
    """Return what ``gar compare --json`` prints, from the answers of each side's seeds."""
    held_out = first[0].held_out
    for answers in (*first, *second):
        _check_same_clips(held_out, answers.held_out)

    gains = _share_right(first) - _share_right(second)
    videos = [clip.video for clip in _by_name(held_out)]
    video_count = len(set(videos))
    units = videos if video_count > 1 else [str(index) for index in range(len(videos))]
    paired = paired_difference(gains, units)

    warnings = [*_side_warnings("A", first), *_side_warnings("B", second)]
    warnings += _few_videos_warnings(video_count)
    return {
        "a": _side(first),
        "b": _side(second),
        "difference": 100 * paired.difference,
        "interval": [100 * end for end in paired.interval],
        "p": paired.p,
        "clips": len(videos),
        "videos": video_count,
        "split": held_out.split,
        "label_set": held_out.label_set,
        "warnings": warnings,
        "simulated": is_simulated(held_out.path),
    }


def _by_name(held_out: HeldOutSet) -> list[Clip]:
    return sorted(held_out.clips, key=lambda clip: clip.name)


def _check_same_clips(first: HeldOutSet, second: HeldOutSet) -> None:
    if first.label_set != second.label_set:
        cause = (
            f"one model reads the {first.label_set} labels, "
            f"and the other the {second.label_set} ones"
        )
        raise bad_input(first.path, cause, "Choose one with --labels (labels= in Python).")

    if [clip.name for clip in _by_name(first)] != [clip.name for clip in _by_name(second)]:
        counts = f"{len(first.clips)} and {len(second.clips)}"
        cause = f"the models would be scored on different clips ({counts})"
        fix = "Set data.split for both, to videos that neither was trained on."
        raise bad_input(first.path, cause, fix)

    for ours, theirs in zip(_by_name(first), _by_name(second), strict=True):
        if ours.label != theirs.label:
            cause = f"the models call clip {ours.name} '{ours.label}' and '{theirs.label}'"
            raise bad_input(first.path, cause, "Compare models that have the same classes.")


def _share_right(seeds: Sequence[Answers]) -> np.ndarray:
    """Return the share ``[clips]`` of the seeds that get each clip right."""
    return np.mean([answers.is_right for answers in seeds], axis=0)


def _side(seeds: Sequence[Answers]) -> dict[str, Any]:
    return {
        "mca": 100 * float(_share_right(seeds).mean()),
        "mca_by_seed": [100 * float(answers.is_right.mean()) for answers in seeds],
        "classes": seeds[0].classes,
        "box_sources": seeds[0].held_out.box_sources,
    }


def _side_warnings(side: str, seeds: Sequence[Answers]) -> list[str]:
    warnings = [f"{side}: {text}" for answers in seeds for text in answers.held_out.warnings]
    return list(dict.fromkeys(warnings))


def _few_videos_warnings(videos: int) -> list[str]:
    if videos == 1:
        return ["there is one video, so its clips count as independent, which understates p"]
    if videos < FEWEST_VIDEOS:
        return [f"with {videos} videos, p cannot fall below 0.05, and the interval is too narrow"]
    return []
