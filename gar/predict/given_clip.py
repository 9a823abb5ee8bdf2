"""A clip that a caller hands over in Python, read as it would be in a dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gar.models.backbone import AppearanceExtractor
from gar.models.features import interpolated
from gar.models.poses import with_poses
from gar.models.recogniser import ClipClassifier
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks


def clip_inputs(
    classifier: ClipClassifier, clip: Mapping[str, Any], dtype: torch.dtype
) -> tuple[dict[str, Tensor], bool]:
    """Return the classifier's checked inputs, and whether ``clip`` is a batch of clips.

    ``dtype`` is that of the backbone, which describes the ``images`` of a dataset's item.
    """
    model = classifier.model
    settings = model.info.actors
    given = {name: values for name, values in clip.items() if values is not None}
    if "features" in given or "poses" in given:
        if not settings.precomputed:
            raise ValueError("This model was not trained on ready-made features or poses.")
        given = {"aspect": 16 / 9} | given | _ready_made(given, settings)  # as in an .npz
    elif settings.precomputed and "appearance" not in given:
        raise ValueError("This model needs features or poses, as it was trained on.")

    backbone = model.describer.backbone
    if backbone is not None and "images" in given and "appearance" not in given:
        images = list(_array(given["images"], np.uint8).transpose(0, 2, 3, 1).copy())
        tracks = Tracks(_array(given["boxes"]), _array(given["visible"], bool), np.zeros(0))
        extractor = AppearanceExtractor(backbone, model.device, dtype)
        given |= backbone.by_key(extractor.describe(images, tracks))

    # A dataset's item, which has a label, holds more of the ball's path than most models see.
    if settings.ball is not None and "ball" in given and "label" in given:
        first = max(0, len(given["ball"]) // 2 - settings.ball.frames // 2)
        given["ball"] = given["ball"][first : first + settings.ball.frames]
    return classifier.as_inputs(given), np.ndim(given["visible"]) == 3


def _ready_made(given: Mapping[str, Any], settings: ActorSettings) -> dict[str, np.ndarray]:
    """Return the ``appearance`` and the ``visible`` of a clip's or a batch's features and poses."""
    features = _array(given["features"]) if "features" in given else None
    poses = _array(given["poses"]) if "poses" in given else None
    if features is not None and features.ndim == 2:  # [T, D], of one actor
        features = features[:, None]
    axes = np.ndim(given["poses"]) - 2 if features is None else features.ndim - 1
    appearance = with_poses(features, poses, axes)
    if axes not in (2, 3) or appearance.shape[-2] > settings.count:
        shape = f"[T, N, ...] or [B, T, N, ...] with N up to {settings.count}"
        raise ValueError(f"features and poses must be {shape}, not {list(appearance.shape)}.")
    if appearance.shape[-1] != settings.precomputed:
        sizes = f"{appearance.shape[-1]} numbers for an actor, and not {settings.precomputed}"
        raise ValueError(f"These give {sizes}. Pass the features and joints that it learned from.")

    visible = np.isfinite(appearance).any(-1)
    if "visible" in given:
        if np.shape(given["visible"]) != visible.shape:
            raise ValueError(f"visible must have the shape {list(visible.shape)}.")
        visible &= _array(given["visible"], bool)
    if "boxes" in given and np.shape(given["boxes"])[:-1] == visible.shape:
        visible &= np.isfinite(_array(given["boxes"])).all(-1)

    appearance[~visible] = np.nan
    for index in np.ndindex(visible.shape[:-2]):
        appearance[index] = interpolated(appearance[index], visible[index])
    return {"appearance": appearance, "visible": visible}


def _array(values: Any, dtype: type = np.float32) -> np.ndarray:
    return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values).astype(dtype)
