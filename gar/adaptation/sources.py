"""From reviewed folders, tables and datasets to the rallies that a model can learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from gar.adaptation.folders import reviewed_rallies
from gar.adaptation.rallies import RallyClips, split_at_pauses
from gar.core.errors import bad_input
from gar.core.labels import misspelt_label
from gar.core.progress import notice
from gar.datasets.clips import Clip
from gar.datasets.opening import open_dataset
from gar.datasets.reading import examples
from gar.datasets.settings import DataSettings
from gar.recognition.info import ModelInfo
from gar.registry import SPORTS
from gar.review.corrections import CORRECTIONS_FILE
from gar.review.names import TIMELINE
from gar.training.known_videos import add_contents, keep_split
from gar.training.setup import fitted_to

LEARNED_SPLITS = ("train", "val")
"""A dataset's test split stays unseen, as in ``gar train``."""

END_VIEW = "seen from behind the end line, where gar does not use the model"
NOBODY = "at which no player was tracked"


def read_rallies(paths: Sequence[Path], info: ModelInfo, data: DataSettings) -> list[RallyClips]:
    """Return the rallies of all ``paths``, with the clips that the model of ``info`` can learn."""
    _refuse_repeats(paths)
    rallies = []
    source_of: dict[str, Path] = {}
    for path in paths:
        if _is_results_folder(path):
            found = reviewed_rallies(path, info.actors, data)
        else:
            found = _dataset_rallies(path, info, data)
        for clip in chain(*found):
            if clip.content and source_of.setdefault(clip.content, path) != path:
                cause = f"its video {clip.video} is also in {source_of[clip.content]}"
                raise bad_input(path, cause, "Give each video once.")
        rallies += _usable(found, info, path)
    return rallies


def _refuse_repeats(paths: Sequence[Path]) -> None:
    """A rally that is there twice could be learned and held out at once."""
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise bad_input(path, "it is given twice", "Give it once.")


def _is_results_folder(path: Path) -> bool:
    return (path / TIMELINE).exists() or (path / CORRECTIONS_FILE).exists()


def _dataset_rallies(path: Path, info: ModelInfo, data: DataSettings) -> list[RallyClips]:
    dataset = open_dataset(path, data, info.actors)
    dataset.check()
    add_contents(dataset)
    keep_split(dataset, info, trains=True)
    dataset.announce()
    if fitted_to(info.actors, dataset).precomputed != info.actors.precomputed:
        cause = "its features are not of the kind that the model was trained on"
        raise bad_input(path, cause, "Give another --model.")

    test_videos = sorted({clip.video for clip in dataset.clips if clip.split == "test"})
    if test_videos:
        unseen = f"its test split is left out: {examples(test_videos)}"
        notice(f"{path}: {unseen}. Set data.split to choose the videos.")
    return split_at_pauses(clip for clip in dataset.clips if clip.split in LEARNED_SPLITS)


def _usable(rallies: Sequence[RallyClips], info: ModelInfo, path: Path) -> list[RallyClips]:
    """Leave out the clips that the model has no use for, and say how many and why.

    The others are named after ``path``, since two sources can have videos of one name.
    """
    usable = []
    reasons: Counter[str] = Counter()
    for rally in rallies:
        kept = []
        for clip in rally:
            reason = _reason_to_leave_out(clip, info, path)
            if reason is None:
                kept.append(replace(clip, name=f"{path}: {clip.name}"))
            else:
                reasons[reason] += 1
        if kept:
            usable.append(kept)

    left_out = [f"{count} event(s) {reason}" for reason, count in reasons.items()]
    if not usable:
        cause = "; ".join(["it has nothing to learn from", *left_out])
        fix = "Give events that are seen from the side, and have the model's labels."
        if NOBODY in reasons:
            fix = "Check that its tracks show the players, or run gar predict again."
        raise bad_input(path, cause, fix)
    for phrase in left_out:
        notice(f"{path}: left out {phrase}.")
    return usable


def _reason_to_leave_out(clip: Clip, info: ModelInfo, path: Path) -> str | None:
    if clip.label in info.labels:
        shows_nobody = clip.tracks is not None and not clip.tracks.visible.any()
        return NOBODY if shows_nobody else None
    if clip.label in SPORTS[info.sport].view_labels(info.labels, "end"):
        return END_VIEW

    meant = misspelt_label(clip.label, info.labels)
    if meant is not None:
        cause = f"the model has no label '{clip.label}'"
        raise bad_input(path, cause, f"Did you mean '{meant}'?", clip.line)
    return f"labelled '{clip.label}', which the model does not know"
