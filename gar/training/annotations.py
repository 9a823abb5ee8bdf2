"""Which of a dataset's annotations a result rests on. A weakly supervised one has only labels."""

from collections.abc import Iterable, Sequence

from gar.datasets.clips import Clip
from gar.datasets.settings import DataSettings
from gar.recognition.info import ModelInfo
from gar.tracking.tracks import NO_ACTION
from gar.training.config import TrainConfig
from gar.training.preparation import needs_detector

KINDS = ("labels", "boxes", "actions", "ball", "player_filter", "unknown")
"""They are JSON values. The filter counts because it has learned from annotated boxes. What went
into ready-made features is unknown."""


def input_annotations(info: ModelInfo, data: DataSettings, clips: Sequence[Clip]) -> list[str]:
    """Return the kinds of annotation that reach the model together with these clips."""
    used = []
    if any(clip.tracks is not None for clip in clips):
        used.append("boxes")
    if not data.tracks_ball and any(clip.shows_ball for clip in clips):
        used.append("ball")
    has_filter = info.actors.detector.players_sport().player_classifier() is not None
    if has_filter and needs_detector(clips):
        used.append("player_filter")
    if info.actors.precomputed:
        used.append("unknown")
    return used


def training_annotations(
    config: TrainConfig, info: ModelInfo, clips: Sequence[Clip], start: ModelInfo | None
) -> list[str] | None:
    """Return those that the weights learn from, or None if ``start`` does not say its own."""
    inherited = start.annotations if start else []
    if inherited is None:
        return None

    used = {"labels", *inherited, *input_annotations(info, config.data, clips)}
    simulates_ball = info.actors.ball is not None and config.train.augment.ball.simulate
    if (config.train.actions or simulates_ball) and any(map(has_actions, clips)):
        used.add("actions")
    return [kind for kind in KINDS if kind in used]


def has_actions(clip: Clip) -> bool:
    return clip.tracks is not None and bool((clip.tracks.actions != NO_ACTION).any())


def describe_annotations(training: Iterable[str] | None, testing: Iterable[str]) -> str:
    """Return both lists as text.

    Example:
        >>> describe_annotations(["labels", "boxes"], [])
        'labels, boxes in training; none as input in testing'
    """
    in_training = "not recorded" if training is None else ", ".join(training)
    in_testing = ", ".join(testing) or "none"
    return f"{in_training} in training; {in_testing} as input in testing"
