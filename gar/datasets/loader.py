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
from gar.models.backbone import clip_pixels
from gar.models.features import Sample, collate, interpolated, mirrored, sample_of
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.images import is_plain_jpeg
from gar.video.jpeg import decode_jpegs, has_decoder, read_jpeg


class ClipDataset(Dataset[dict[str, Tensor]]):
    """A map-style dataset, whose items have the keys that ``gar.models.features`` lists.

    Nothing that is read from the cache stays in memory, and the clips are never changed.

    With ``pixels``, an item has the backbone's input in place of the cached appearance; with
    ``encoded`` too, as the bytes of JPEG files, which ``to_device`` decodes. ``shuffled`` flips
    clips if ``mirror`` says what each label becomes, and leaves each only ``shown_steps`` steps.
    With ``both_views``, an item also has the cached features of its mirror image.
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
        both_views: bool = False,
    ) -> None:
        self.clips = clips
        self.settings = settings
        self.cache = cache
        self.mirror = mirror
        self.pixels = pixels
        self.encoded = encoded
        self.shown_steps = shown_steps
        self.both_views = both_views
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
            items += random.integers(1, 2**31, size=len(self)) * 2 * len(self)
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
            paths = np.full((len(items), self.settings.ball.frames, 2), np.nan, np.float32)
            for row, index in enumerate(indices):
                if self.clips[index].clip.ball is not None:
                    paths[row] = self.clips[index].clip.ball
            batch["ball"] = torch.from_numpy(paths)

        targets = self.targets[indices]
        if self.mirror is not None:
            targets = np.where(flipped, np.array(self.mirror)[targets], targets)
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
            pixels[clip] = pixels[clip].flip(-2)  # the columns of [T, H, W, 3]
        return {**to_device(others, device), "pixels": pixels}

    def spread(self, clips: int = 256, batch: int = 32) -> Iterator[dict[str, Tensor]]:
        """Yield clips from all over the set: enough to estimate a feature's mean and variance."""
        picks = np.unique(np.linspace(0, len(self) - 1, clips).astype(int))
        for start in range(0, len(picks), batch):
            yield self.batch(picks[start : start + batch])

    def _sample(self, ready: ReadyClip, flip: bool, draw: int) -> Sample:
        """Return a clip's arrays. ``flip`` turns its images; ``batch`` turns the boxes."""
        clip = ready.clip
        has_backbone = self.settings.backbone is not None
        reads_frames = self.pixels and has_backbone and clip.footage is not None
        if clip.features is not None:
            sample = {"visible": np.isfinite(clip.features).any(-1)}
            if self.settings.reads_boxes:
                assert clip.tracks is not None
                has_both = sample["visible"] & clip.tracks.visible
                sample = sample_of(clip.tracks, clip.aspect) | {"visible": has_both}
            features = interpolated(clip.features, sample["visible"])
            sample["appearance"] = np.where(sample["visible"][..., None], features, 0)
        elif ready.key is None:
            assert clip.tracks is not None
            sample = sample_of(clip.tracks, clip.aspect)
        else:
            record = self.cache.require(ready.key)
            sample = sample_of(stored_tracks(record), float(record["aspect"]))
            if has_backbone and not reads_frames:
                for name in ("appearance", "scene") if self.settings.has_scene else ("appearance",):
                    sample[name] = record[name][int(flip)]
                    if self.both_views:
                        sample[f"flipped_{name}"] = record[name][1]

        steps = np.arange(len(sample["visible"]))
        if draw and self.shown_steps is not None:
            occupied = sample["visible"].any(axis=1)
            shown = draw_steps(occupied, self.shown_steps, np.random.default_rng(draw))
            sample["visible"] = sample["visible"] & np.isin(steps, shown)[:, None]
            steps = shown
        if reads_frames:
            sample |= self._frames(ready, sample, steps, flip)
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


def draw_steps(occupied: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw one step from each of ``count`` equal stretches, an ``occupied [T]`` one if any."""
    stretches = np.array_split(np.arange(len(occupied)), min(count, len(occupied)))
    merit = occupied + random.random(len(occupied))
    return np.array([stretch[merit[stretch].argmax()] for stretch in stretches])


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
