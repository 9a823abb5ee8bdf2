"""``gar test``: scoring a model on held-out clips."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from gar.core.errors import bad_input
from gar.core.noise import Noise
from gar.datasets.simulated import is_simulated
from gar.evaluation.held_out import HeldOutSet
from gar.evaluation.metrics import accuracy, calibration_error
from gar.evaluation.report import write_report
from gar.features.augmentation import BoxNoise, hide_actors, imitate_detector
from gar.features.batch import Batch
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.registry import SPORTS
from gar.training.scoring import map_batches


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
