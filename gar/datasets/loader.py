"""Clips as tensors, one at a time for a ``DataLoader`` or a batch at a time for gar's own loop."""

import operator
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from gar.core.devices import to_device
from gar.datasets.cache import Cache
from gar.datasets.clips import FrameFiles
from gar.datasets.extraction import ReadyClip, stored_tracks
from gar.models.backbone import COLUMN_AXIS, clip_pixels
from gar.models.features import Sample, collate, mirrored, sample_of
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.images import is_plain_jpeg
from gar.video.jpeg import decode_jpegs, has_decoder, read_jpeg

SPREAD_CLIPS = 256
"""So many clips are enough to estimate the mean and the variance of a feature."""

SPREAD_BATCH = 32
"""They are read so many at a time, which bounds the memory."""

DRAWS = 2**31
"""The number of seeds from which an item's choice of steps is drawn."""


def draw_steps(occupied: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw one step from each of ``count`` equal stretches, an ``occupied [T]`` one if any."""
    stretches = np.array_split(np.arange(len(occupied)), min(count, len(occupied)))
    merit = occupied + random.random(len(occupied))
    return np.array([stretch[merit[stretch].argmax()] for stretch in stretches])


def interpolated(features: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Fill the holes in ``features [T, N, D]`` of visible actors from their own other steps.

    A feature that an actor never has stays NaN, for which the model takes its mean in training.
    """
    is_known = np.isfinite(features)
    if is_known[visible].all():
        return features

    count = len(features)
    steps = np.arange(count)[:, None, None]
    before = np.maximum.accumulate(np.where(is_known, steps, -1))
    after = np.minimum.accumulate(np.where(is_known, steps, count)[::-1])[::-1]
    before = np.where(before < 0, after, before).clip(max=count - 1)
    after = np.where(after == count, before, after)

    known = np.where(is_known, features, np.nan)
    start = np.take_along_axis(known, before, axis=0)
    end = np.take_along_axis(known, after, axis=0)
    share = (steps - before) / (after - before).clip(min=1)
    return (start + share * (end - start)).astype(features.dtype)


def can_decode_on_device(clips: Sequence[ReadyClip], settings: ActorSettings) -> bool:
    """Say whether the backbone sees whole frames, and every clip's are plain JPEG files."""
    if settings.backbone is None or settings.backbone.mode != "roi" or not has_decoder():
        return False
    for ready in clips:
        footage = ready.clip.footage
        if not isinstance(footage, FrameFiles):
            return False
        first_frame = next(path for path in footage.paths if path is not None)
        if not is_plain_jpeg(first_frame):
            return False
    return True


class ClipDataset(Dataset[dict[str, Tensor]]):
    """A map-style dataset, whose items have the keys that ``gar.models.features`` lists.

    Nothing that is read from the cache stays in memory, and the clips are never changed.

    Arguments:
        clips: The clips, from ``CacheFiller.run``.
        settings: The model's window and its number of slots.
        labels: The activities. An item's ``label`` is an index into them.
        cache: Where the clips' records are.
        mirror: What each label becomes in a flipped image. With it, ``shuffled`` flips clips.
        pixels: Give the backbone's input in place of the cached appearance.
        encoded: Give those pixels as the bytes of their JPEG files, which ``to_device`` decodes.
        shown_steps: With it, ``shuffled`` leaves each clip only so many steps, drawn at random.
    """

    def __init__(
        self,
        clips: Sequence[ReadyClip],
        settings: ActorSettings,
        labels: Sequence[str],
        cache: Cache,
        mirror: Sequence[int] | None = None,
        pixels: bool = False,
        encoded: bool = False,
        shown_steps: int | None = None,
    ) -> None:
        self.clips = clips
        self.settings = settings
        self.cache = cache
        self.mirror = mirror
        self.pixels = pixels
        self.encoded = encoded
        self.shown_steps = shown_steps
        self.targets = np.array([labels.index(ready.clip.label) for ready in clips], np.int64)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        """Return one clip, not flipped. A negative index counts from the end, as in a list."""
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no clip {index} in a dataset of {len(self)} clips.")
        batch = self.to_device(self.batch(np.array([index % len(self)])), torch.device("cpu"))
        return {name: values[0] for name, values in batch.items()}

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return the items of one epoch: every clip once, and about half of them flipped."""
        items = random.permutation(len(self))
        if self.mirror is not None:
            items += random.integers(2, size=len(self)) * len(self)
        if self.shown_steps is not None:
            items += random.integers(1, DRAWS, size=len(self)) * 2 * len(self)
        return items

    def batch(self, items: np.ndarray) -> dict[str, Tensor]:
        """Return a batch, on the CPU.

        Item ``i`` is clip i, and item ``i + len(self)`` is its mirror image. Adding
        ``draw * 2 * len(self)`` to either shows only the steps that the seed ``draw`` picks.
        """
        versions, indices = np.divmod(items, len(self))
        draws, flips = np.divmod(versions, 2)
        flipped = flips.astype(bool)
        samples = []
        for index, flip, draw in zip(indices, flipped.tolist(), draws.tolist(), strict=True):
            samples.append(self._sample(self.clips[index], flip, draw))

        files = [sample.pop("jpeg") for sample in samples if "jpeg" in sample]
        batch = collate(samples)
        if files:
            batch["jpeg"] = torch.from_numpy(np.concatenate(files))
            batch["flipped"] = torch.from_numpy(flipped)
        if self.settings.ball is not None:
            batch["ball"] = self._ball_paths(indices, self.settings.ball.frames)

        targets = self.targets[indices]
        if self.mirror is not None:
            mirrored_targets = np.array(self.mirror)[targets]
            targets = np.where(flipped, mirrored_targets, targets)
            is_flipped = torch.from_numpy(flipped)
            for name, values in mirrored(batch).items():
                batch[name][is_flipped] = values[is_flipped]
        batch["label"] = torch.from_numpy(targets)
        return batch

    def to_device(self, batch: dict[str, Tensor], device: torch.device) -> dict[str, Tensor]:
        """Move a batch to ``device``. Its JPEG files are decoded, resized and flipped there."""
        if "jpeg" not in batch:
            return to_device(batch, device)
        assert self.settings.backbone is not None
        others = dict(batch)
        lengths = others.pop("jpeg_lengths")
        files = others.pop("jpeg").split(lengths.flatten().tolist())
        flipped_clips = others.pop("flipped").nonzero().flatten()

        pixels = decode_jpegs(files, self.settings.backbone.size, device)
        pixels = pixels.unflatten(0, lengths.shape)
        for clip in flipped_clips.tolist():
            pixels[clip] = pixels[clip].flip(COLUMN_AXIS)
        return {**to_device(others, device), "pixels": pixels}

    def spread(self) -> Iterator[dict[str, Tensor]]:
        """Yield small batches of clips that are taken evenly from the whole set."""
        evenly_spaced = np.linspace(0, len(self) - 1, SPREAD_CLIPS).astype(int)
        picks = np.unique(evenly_spaced)
        for start in range(0, len(picks), SPREAD_BATCH):
            yield self.batch(picks[start : start + SPREAD_BATCH])

    def _ball_paths(self, indices: np.ndarray, points: int) -> Tensor:
        """Return the ball ``[B, K, 2]`` of these clips, which is NaN in a clip that has none."""
        paths = np.full((len(indices), points, 2), np.nan, np.float32)
        for row, index in enumerate(indices):
            ball = self.clips[index].clip.ball
            if ball is not None:
                paths[row] = ball
        return torch.from_numpy(paths)

    def _sample(self, ready: ReadyClip, flip: bool, draw: int) -> Sample:
        """Return a clip's arrays. ``flip`` turns its images; ``batch`` turns the boxes."""
        sample = self._stored_sample(ready, flip)
        steps = np.arange(len(sample["visible"]))
        if draw and self.shown_steps is not None:
            occupied = np.count_nonzero(sample["visible"], axis=1) > 0
            shown = draw_steps(occupied, self.shown_steps, np.random.default_rng(draw))
            sample["visible"] = sample["visible"] & np.isin(steps, shown)[:, None]
            steps = shown
        if self._reads_frames(ready):
            sample |= self._frames(ready, sample, steps, flip)
        return sample

    def _reads_frames(self, ready: ReadyClip) -> bool:
        has_backbone = self.settings.backbone is not None
        return self.pixels and has_backbone and ready.clip.footage is not None

    def _stored_sample(self, ready: ReadyClip, flip: bool) -> Sample:
        """Return what the clip itself or the cache holds."""
        clip = ready.clip
        if clip.features is not None:
            visible = np.isfinite(clip.features).any(-1)
            features = interpolated(clip.features, visible)
            return {"visible": visible, "appearance": np.where(visible[..., None], features, 0)}
        if ready.key is None:
            assert clip.tracks is not None
            return sample_of(clip.tracks, clip.aspect)

        record = self.cache.require(ready.key)
        sample = sample_of(stored_tracks(record), float(record["aspect"]))
        if self.settings.backbone is not None and not self._reads_frames(ready):
            sample["appearance"] = record["appearance"][int(flip)]
            if self.settings.has_scene:
                sample["scene"] = record["scene"][int(flip)]
        return sample

    def _frames(self, ready: ReadyClip, sample: Sample, steps: np.ndarray, flip: bool) -> Sample:
        """Return the pixels of these ``steps [S]``, or the bytes of their files end to end."""
        footage = ready.clip.footage
        backbone = self.settings.backbone
        assert footage is not None
        assert backbone is not None
        frames = {"steps": steps} if len(steps) < len(sample["visible"]) else {}

        if self.encoded:
            assert isinstance(footage, FrameFiles)
            paths = footage.paths
            files = [read_jpeg(paths[step]) for step in steps]
            lengths = np.array([len(file) for file in files])
            return {**frames, "jpeg": np.concatenate(files), "jpeg_lengths": lengths}

        shown = Tracks(sample["boxes"][steps], sample["visible"][steps], sample["actions"])
        images = footage.read_steps(steps.tolist())
        return {**frames, "pixels": clip_pixels(backbone, images, shown, flip)}
