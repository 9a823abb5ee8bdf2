"""The latents of every actor, all through a video or in one clip."""

import math
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gar.core.arrays import nearest_index
from gar.core.progress import progress
from gar.latent.observed import zero_missing
from gar.models.recogniser import ClipClassifier, Recogniser
from gar.perception.tracks import NOBODY
from gar.predict.tracking import TrackedVideo
from gar.predict.windows import WINDOWS_AT_ONCE, Windows


@dataclass(frozen=True)
class Encoding:
    """A video or a clip as T steps of N slots. An actor keeps one slot while its track lasts.

    Attributes:
        latents: ``[T, N, L]``, zero where an actor is missing. A model that has no latent model
            gives the actors' features here.
        visible: ``[T, N]``, false where the slot is empty or its actor is missing.
        boxes: ``[T, N, 4]``, each x1 y1 x2 y2 in fractions of the image. It is None for a
            model that reads only ready-made features.
        times: ``[T]``, the seconds from a video's first frame, or from a clip's key frame.
        ids: ``[T, N]``, the track in each slot, or -1 for none. In a clip, it is the actor's
            index among those that you gave.
        aspect: The image's width over its height.
        appearance: ``[T, N, A]``, the backbone's features, if the model has a backbone.
        ball: ``[T, 2]``, the ball's centre in fractions of the image, and NaN where it is missing.
            It is None, as is ``ball_latents``, unless the model sees the ball.
        ball_latents: ``[T, L]``, zero where the ball is missing.
        scene: ``[T, A]``, the backbone's features of the whole frame. It is None, as is
            ``scene_latents``, unless the model sees the scene.
        scene_latents: ``[T, L]``, zero at a step with nobody in it.
        probabilities: ``[C]``, those of a clip's labels. It is None for a video.
        influence: ``[N]``, each slot's share in the likeliest of them, as in a video's events.

    Example:
        >>> import gar
        >>> from gar.volleyball.simulator.match import write_match
        >>> folder = getfixture("tmp_path")
        >>> events = write_match(folder / "match.mp4", folder / "match.txt", seed=0, seconds=1)
        >>> encoding = gar.load().encode(folder / "match.mp4", tracks=folder / "match.txt")
        >>> is_first_track = encoding.ids == encoding.ids[0, 0]
        >>> encoding.latents[is_first_track & encoding.visible].shape  # one player's steps
        (5, 16)
    """

    latents: np.ndarray
    visible: np.ndarray
    boxes: np.ndarray | None
    times: np.ndarray
    ids: np.ndarray
    aspect: float
    appearance: np.ndarray | None = None
    ball: np.ndarray | None = None
    ball_latents: np.ndarray | None = None
    scene: np.ndarray | None = None
    scene_latents: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    influence: np.ndarray | None = None


@torch.no_grad()
def encode_video(
    model: Recogniser, video: TrackedVideo, dtype: torch.dtype, step: float
) -> Encoding:
    """Encode a video every ``step`` seconds. ``dtype`` is the backbone's.

    Each step holds the key frame of the window around it, which is what the classifier sees there.
    """
    times = video.times_every(step)
    parts = defaultdict(list)
    with (
        closing(Windows(model, video, dtype)) as windows,
        progress("Encoding", len(times)) as report,
    ):
        for start in range(0, len(times), WINDOWS_AT_ONCE):
            batch, ids = windows.batch(times[start : start + WINDOWS_AT_ONCE].tolist())
            parts["ids"].append(ids)
            for name, values in _fields(model, batch).items():
                key_frames = values[:, values.shape[1] // 2]
                parts[name].append(key_frames.cpu().numpy().copy())  # a view would keep the window
            report(start + len(ids))

    arrays = {name: np.concatenate(values) for name, values in parts.items()}
    steps = np.arange(len(times))[:, None]
    order = _steady_order(arrays["ids"])
    for name in arrays.keys() - {"ball", "ball_latents", "scene", "scene_latents"}:
        arrays[name] = arrays[name][steps, order]
    return Encoding(times=times, aspect=video.aspect, **arrays)


@torch.no_grad()
def encode_clip(classifier: ClipClassifier, inputs: dict[str, Tensor]) -> Encoding:
    """Encode the one clip of ``inputs``, in the steps and the slots that the model sees of it."""
    model = classifier.model
    settings = model.info.actors
    batch = classifier.fitted(**inputs)
    fields = _fields(model, batch)
    fields["ids"] = batch["numbers"].long() - 1
    fields["probabilities"] = classifier.classify(batch)
    fields["influence"] = model.influence(batch, fields["probabilities"].argmax(1))

    arrays: dict[str, Any] = {name: values[0].cpu().numpy() for name, values in fields.items()}
    if settings.ball is not None:
        path = arrays.get("ball", np.full((settings.ball.frames, 2), np.nan, np.float32))
        arrays["ball"] = path[nearest_index(settings.ball.offset_seconds, settings.offset_seconds)]
    aspect = float(batch.get("aspect", math.nan))
    arrays.setdefault("boxes", None)
    return Encoding(**arrays, times=settings.offset_seconds, aspect=aspect)


def _fields(model: Recogniser, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the fields of an ``Encoding`` for each window of a batch."""
    players = model.info.actors.count
    actors = model.describer(batch)
    latents = zero_missing(model.encode(actors), actors.visible)
    tensors = {"latents": latents[:, :, :players]}
    if model.info.actors.ball is not None:
        tensors["ball_latents"] = latents[:, :, players]
    if "scene" in batch:
        tensors["scene_latents"] = latents[:, :, -1]
    for name in ("visible", "boxes", "appearance", "ball", "scene"):
        if name in batch:
            tensors[name] = batch[name]
    return tensors


def _steady_order(ids: np.ndarray) -> np.ndarray:
    """Return how to reorder each row of ``ids [T, N]``, so that an id stays in one column."""
    order = np.empty_like(ids)
    slot_of: dict[int, int] = {}
    for step, row in enumerate(ids.tolist()):
        staying = {slot_of[track]: column for column, track in enumerate(row) if track in slot_of}
        others = (column for column, track in enumerate(row) if track not in slot_of)
        for slot in range(len(row)):
            order[step, slot] = staying[slot] if slot in staying else next(others)

        placed = ids[step, order[step]].tolist()
        slot_of = {track: slot for slot, track in enumerate(placed) if track != NOBODY}
    return order
