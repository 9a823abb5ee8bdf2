"""Reading one split of a dataset in the way that a saved model needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gar.core.config import Settings, merged, override_tree, validate
from gar.core.errors import bad_input, suggest
from gar.datasets.box_sources import count_box_sources, mixed_source_warnings
from gar.datasets.clip_dataset import ClipDataset
from gar.datasets.clips import Clip, Dataset
from gar.datasets.extraction import Extraction
from gar.datasets.opening import open_dataset
from gar.datasets.reading import examples
from gar.datasets.settings import DataSettings
from gar.datasets.splits import check_split, in_split
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.tracking.plugins import NO_PLUGINS, Plugins
from gar.training.annotations import input_annotations
from gar.training.inputs import Inputs, scoring_inputs
from gar.training.known_videos import add_contents, keep_split, learned_videos
from gar.training.preparation import (
    cache_filler,
    check_anyone_is_found,
    extract_together,
    plugin_warnings,
)
from gar.training.runtime import Runtime, RuntimeSettings
from gar.training.setup import fitted_to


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

    Example:
        >>> from gar.recognition.store import load_model
        >>> from gar.volleyball.simulator.writing import write_dataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder, (1, 1, 1), 2, [0])
        >>> held_out = read_split(load_model(), folder, "test", ["data.labels=original"])
        >>> len(held_out.clips)
        2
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
    warnings += _warnings(info, extraction)
    warnings += mixed_source_warnings(box_sources)

    data = ClipDataset(extraction.ready, info.actors, info.labels, extraction.cache)
    inputs = scoring_inputs(model, clips, settings.data)
    annotations = input_annotations(info, settings.data, clips)
    readable = {ready.clip.name for ready in extraction.ready}
    unreadable = [clip for clip in clips if clip.name not in readable]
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
    failed = len(extraction.failures)
    if failed:
        share = f"{failed} of {failed + len(extraction.ready)} clips"
        warnings.append(f"{share} could not be read, and count as wrong")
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
