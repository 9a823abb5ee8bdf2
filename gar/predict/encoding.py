"""The latents of every actor, all through a video."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gar.core.progress import progress
from gar.latent.observed import zero_missing
from gar.models.recogniser import Recogniser
from gar.perception.tracks import NOBODY
from gar.predict.tracking import TrackedVideo
from gar.predict.windows import WINDOWS_AT_ONCE, Windows


@dataclass(frozen=True)
class Encoding:
    """A video as T steps of N slots. An actor keeps one slot for as long as its track lasts.

    Attributes:
        latents: ``[T, N, L]``, zero where an actor is missing. A model that has no latent model
            gives the actors' features here.
        visible: ``[T, N]``, false where the slot is empty or its actor is missing.
        boxes: ``[T, N, 4]``, each x1 y1 x2 y2 in fractions of the image.
        times: ``[T]``, the seconds from the first frame.
        ids: ``[T, N]``, the track in each slot, or -1 for none.
        aspect: The image's width over its height.
        appearance: ``[T, N, A]``, the backbone's features, if the model has a backbone.
        ball: ``[T, 2]``, the ball's centre in fractions of the image, and NaN where it is missing.
            It is None, as is ``ball_latents``, unless the model sees the ball.
        ball_latents: ``[T, L]``, zero where the ball is missing.
        scene: ``[T, A]``, the backbone's features of the whole frame. It is None, as is
            ``scene_latents``, unless the model sees the scene.
        scene_latents: ``[T, L]``, zero at a step with nobody in it.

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
    boxes: np.ndarray
    times: np.ndarray
    ids: np.ndarray
    aspect: float
    appearance: np.ndarray | None = None
    ball: np.ndarray | None = None
    ball_latents: np.ndarray | None = None
    scene: np.ndarray | None = None
    scene_latents: np.ndarray | None = None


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
            for name, values in _key_frames(model, batch).items():
                parts[name].append(values.cpu().numpy().copy())  # a view would keep the window
            report(start + len(ids))

    arrays = {name: np.concatenate(values) for name, values in parts.items()}
    steps = np.arange(len(times))[:, None]
    order = _steady_order(arrays["ids"])
    for name in arrays.keys() - {"ball", "ball_latents", "scene", "scene_latents"}:
        arrays[name] = arrays[name][steps, order]
    return Encoding(times=times, aspect=video.aspect, **arrays)


def _key_frames(model: Recogniser, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the fields of an ``Encoding`` at the middle of each window."""
    players = model.info.actors.count
    actors = model.describer(batch)
    latents = zero_missing(model.encode(actors), actors.visible)
    tensors = {"latents": latents[:, :, :players]}
    if "ball" in batch:
        tensors["ball_latents"] = latents[:, :, players]
    if "scene" in batch:
        tensors["scene_latents"] = latents[:, :, -1]
    for name in ("visible", "boxes", "appearance", "ball", "scene"):
        if name in batch:
            tensors[name] = batch[name]
    return {name: tensor[:, tensor.shape[1] // 2] for name, tensor in tensors.items()}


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
