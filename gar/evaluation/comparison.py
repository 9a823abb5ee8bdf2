"""``gar compare``: whether one model is more accurate than another on the same clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from gar.core.errors import bad_input
from gar.datasets.clips import Clip
from gar.datasets.simulated import is_simulated
from gar.evaluation.held_out import HeldOutSet
from gar.evaluation.resampling import FEWEST_VIDEOS, paired_difference
from gar.evaluation.testing import clip_probabilities
from gar.recognition.model import Recogniser
from gar.recognition.store import MODEL_FILE


@dataclass(frozen=True)
class Answers:
    """Which clips one model gets right.

    Attributes:
        held_out: The clips.
        classes: How many labels the model chooses between.
        is_right: ``[clips]``, in order of name, as two models may fail to read different ones.

    Example:
        >>> from gar.evaluation.held_out import read_split
        >>> from gar.recognition.store import load_model
        >>> from gar.volleyball.simulator.writing import write_dataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder, (1, 1, 1), 2, [0])
        >>> model = load_model()
        >>> held_out = read_split(model, folder, "test", ["data.labels=original"])
        >>> Answers.of(model, held_out).is_right.shape
        (2,)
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
