"""The slow part of reading a clip, done once: finding its actors and describing their appearance.

A clip has up to two records in the cache. One holds its tracks. The other holds its tracks and its
appearance, so that a new backbone does not repeat the detection.

A record's key holds the precision of the networks that made it, as rounding changes the result.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

from gar.core.devices import threads
from gar.core.errors import GarError, bad_input, first_line
from gar.core.hashing import hash_of
from gar.core.progress import progress, run_ahead
from gar.core.tensors import digest
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, FrameFiles, VideoSteps, has_gaps
from gar.datasets.settings import DataSettings
from gar.models.backbone import AppearanceExtractor, Images
from gar.models.features import sample_of
from gar.models.settings import ActorSettings, BallSettings
from gar.perception.ball import BallCheck, find_candidates
from gar.perception.camera import steady_frames, track_outward, working_size
from gar.perception.passages import ball_at, follow_through_clip
from gar.perception.pipeline import TrackingPipeline
from gar.perception.tracks import Tracks
from gar.video.frames import Frame
from gar.video.images import one_opencv_thread, read_grey

# Following the ball through the clips of a dataset with gar's own tracker, and caching its paths.
#
# This is work for the host alone, and much of it is in Python, so it is shared between processes.


RUN_LENGTH = 16
"""So many consecutive clips go to one process, which decodes the frames that they share once."""

Footage = FrameFiles | VideoSteps
Greys = list[np.ndarray | None]
"""A grey image ``[H, W]`` for each point of the ball's path, or None where there is no frame."""


class GreyReader:
    """Reads clips in grey, and decodes no file that has the bytes of one in the clip before.

    The Volleyball dataset holds a copy of a frame for every clip that shows it.
    """

    def __init__(self) -> None:
        self._decoded: dict[bytes, np.ndarray] = {}

    def read(self, footage: Footage) -> Greys:
        if isinstance(footage, VideoSteps):
            to_grey = partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY)
            return [None if image is None else to_grey(image) for image in footage.read()]

        earlier = self._decoded
        self._decoded = {}
        greys: Greys = []
        for path in footage.paths:
            if path is None:
                greys.append(None)
                continue
            try:
                digest = hashlib.sha256(path.read_bytes()).digest()
            except OSError as error:
                cause = f"cannot read this image ({first_line(error)})"
                raise bad_input(path, cause, "Replace or delete it.") from error
            self._decoded[digest] = earlier[digest] if digest in earlier else read_grey(path)
            greys.append(self._decoded[digest])
        return greys


@dataclass(frozen=True)
class BallFinder:
    """Finds the ball's path in clips.

    Attributes:
        check: Tells the ball from other things that move.
        settings: The times of the path's points.
        workers: The number of processes. With 0, this process does the work.
        start_method: How those are started. With None, it is Python's way on this platform.
    """

    check: BallCheck
    settings: BallSettings
    workers: int = 0
    start_method: str | None = None

    @cached_property
    def _identity(self) -> list[Any]:
        return ["ball", self.check.identity, self.settings.model_dump()]

    def find(self, clips: Sequence[Clip], cache: Cache) -> list[np.ndarray | GarError | None]:
        """Return each clip's path ``[K, 2]``, or why its frames could not be read.

        A clip without ``ball_footage`` keeps the ball that it has, if it has any.
        """
        paths: list[np.ndarray | GarError | None] = [clip.ball for clip in clips]
        keys = {}
        footages = []
        for index, clip in enumerate(clips):
            if clip.ball_footage is None:
                continue
            key = hash_of(clip.ball_footage.identity(), self._identity)
            record = cache.get(key)
            if record is None:
                keys[index] = key
                footages.append(clip.ball_footage)
            else:
                paths[index] = np.array(record["ball"])

        for (index, key), path in zip(keys.items(), self._follow_all(footages), strict=True):
            paths[index] = path
            if not isinstance(path, GarError):
                cache.put(key, {"ball": path})
        return paths

    def follow(self, greys: Greys) -> np.ndarray:
        """Return the ball's centre ``[K, 2]`` in fractions of the image, and NaN where unseen."""
        times = self.settings.offset_seconds
        frames = []
        for time, grey in zip(times.tolist(), greys, strict=True):
            if grey is not None:
                image = partial(cv2.cvtColor, grey, cv2.COLOR_GRAY2RGB)
                frames.append(Frame(time, image, load_grey=partial(np.asarray, grey)))

        height, width = next(grey.shape for grey in greys if grey is not None)
        size = working_size(width, height)
        candidates = find_candidates(steady_frames(frames, size), self.check)
        return ball_at(follow_through_clip(candidates, size), times)

    def _follow_all(self, footages: Sequence[Footage]) -> Iterator[np.ndarray | GarError]:
        if not footages:
            return
        runs = _Runs(self, footages)
        workers = min(self.workers, len(runs)) if len(runs) > 1 else 0
        loader = DataLoader(
            runs,
            batch_size=None,
            collate_fn=list,  # the default would turn the paths into tensors in shared memory
            num_workers=workers,
            multiprocessing_context=self.start_method if workers else None,
        )
        # Forked processes inherit these limits.
        with threads(1), one_opencv_thread(), progress("Following the ball", len(footages)) as show:
            for count, path in enumerate(chain.from_iterable(loader), 1):
                yield path
                show(count)


@dataclass(frozen=True)
class _Runs(Dataset[list[np.ndarray | GarError]]):
    """Each item holds the paths of one run of consecutive clips."""

    finder: BallFinder
    footages: Sequence[Footage]

    def __len__(self) -> int:
        return len(range(0, len(self.footages), RUN_LENGTH))

    def __getitem__(self, run: int) -> list[np.ndarray | GarError]:
        reader = GreyReader()
        start = run * RUN_LENGTH
        paths: list[np.ndarray | GarError] = []
        for footage in self.footages[start : start + RUN_LENGTH]:
            try:
                paths.append(self.finder.follow(reader.read(footage)))
            except GarError as error:
                paths.append(error)
        return paths


READ_AHEAD = 2
"""So many clips are decoded in the background while the networks work on one."""


@dataclass(frozen=True, slots=True)
class ReadyClip:
    """A clip that can be put in a batch.

    Attributes:
        clip: The clip. Without a ``key``, it has ready-made features, or tracks in N slots.
        key: The record in the cache that holds its tracks and its appearance, if it needs one.
    """

    clip: Clip
    key: str | None = None

    @classmethod
    def annotated(cls, clip: Clip, count: int) -> "ReadyClip":
        """Return a copy of a clip that has tracks, with those tracks in ``count`` slots."""
        assert clip.tracks is not None
        return cls(replace(clip, tracks=clip.tracks.with_count(count)))


@dataclass
class Extraction:
    """What became of a list of clips.

    Attributes:
        cache: Where the records of the ready clips are.
        ready: The usable clips, in the order in which they were given.
        done: How many of them were extracted just now.
        failures: A message for each clip that could not be read.
    """

    cache: Cache
    ready: list[ReadyClip] = field(default_factory=list)
    done: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def reused(self) -> int:
        """How many clips needed no work."""
        return len(self.ready) - self.done

    @property
    def first_failure(self) -> str:
        """The first failure in brackets, to follow a message, or nothing if there was none."""
        return f" ({self.failures[0]})" if self.failures else ""

    @property
    def warnings(self) -> list[str]:
        """What a report must say of clips that could not be read, or only in part."""
        failed = len(self.failures)
        if not failed:
            return self.gap_warnings
        total = failed + len(self.ready)
        return [f"{failed} of {total} clips could not be read and are left out", *self.gap_warnings]

    @property
    def gap_warnings(self) -> list[str]:
        """A warning if ready clips lack image files in which their actors or ball were sought."""
        footages = {
            "actors": [ready.clip.footage for ready in self.ready if ready.key is not None],
            "ball": [ready.clip.ball_footage for ready in self.ready],
        }
        warnings = []
        for subject, of_each_clip in footages.items():
            lacking = sum(map(has_gaps, of_each_clip))
            if lacking:
                share = f"{lacking} of {len(self.ready)} clips"
                warnings.append(f"{share} lack some of the frames that should show their {subject}")
        return warnings

    @cached_property
    def empty(self) -> list[Clip]:
        """The ready clips in which nobody is visible at any step."""
        return [ready.clip for ready in self.ready if not self._shows_anyone(ready)]

    def _shows_anyone(self, ready: ReadyClip) -> bool:
        clip = ready.clip
        if clip.features is not None:
            return bool(np.isfinite(clip.features).any())
        if ready.key is None:
            assert clip.tracks is not None
            return bool(clip.tracks.visible.any())
        return bool(self.cache.require(ready.key)["visible"].any())


class _Job(NamedTuple):
    """A clip that is not in the cache yet, and the keys of the records to write for it."""

    clip: Clip
    footage: FrameFiles | VideoSteps
    tracks_key: str
    key: str


def stored_tracks(record: np.ndarray) -> Tracks:
    """Copy the tracks out of a record of the cache."""
    boxes = np.array(record["boxes"])
    visible = np.array(record["visible"])
    actions = np.array(record["actions"])
    return Tracks(boxes, visible, actions)


def _backbone_identity(appearance: AppearanceExtractor) -> list[Any]:
    # The weights' digest covers ``channels``, and the keys of release 0.1 knew no scene.
    backbone = appearance.backbone.settings
    settings = backbone.model_dump(include={"name", "mode", "size", "stage", "grid"})
    if backbone.scene:
        settings["scene"] = True
    return [settings, digest(appearance.backbone.state_dict()), str(appearance.dtype)]


class CacheFiller:
    """Makes clips ready, and does only the work whose result is not in the cache.

    Arguments:
        data: Says which boxes to use, and where the cache is.
        actors: The window of a clip and its number of slots.
        pipeline: Finds the actors of a clip that has no boxes. If it states no identity, its
            results go to a temporary cache, which no later run reads.
        appearance: Describes the actors. Without it, only tracks are extracted.
        flips: Also describe each clip's mirror image, which flip augmentation needs.
        ball_finder: Follows the ball of each clip that has ``ball_footage``.
        threads: How many clips are extracted at once, so that the host's work on one overlaps the
            device's work on another. The detector and the tracker must then keep no state.
    """

    def __init__(
        self,
        data: DataSettings,
        actors: ActorSettings,
        pipeline: TrackingPipeline,
        appearance: AppearanceExtractor | None = None,
        flips: bool = False,
        ball_finder: BallFinder | None = None,
        threads: int = 1,
    ) -> None:
        self.data = data
        self.actors = actors
        self.pipeline = pipeline
        self.appearance = appearance
        self.flips = flips
        self.ball_finder = ball_finder
        self.threads = threads
        self.cache = Cache.temporary() if pipeline.identity is None else Cache(data.cache)
        self._backbone_identity = _backbone_identity(appearance) if appearance else None

    def run(self, clips: Sequence[Clip]) -> Extraction:
        """Make every clip ready. One that cannot be read is listed, and the rest go on."""
        result = Extraction(self.cache)
        ready: dict[int, ReadyClip] = {}
        jobs: dict[int, _Job] = {}
        for index, clip in enumerate(clips):
            try:
                found = self._look_up(clip)
            except (OSError, GarError) as error:
                result.failures.append(f"{clip.name}: {error}")
                continue
            if isinstance(found, ReadyClip):
                ready[index] = found
            else:
                jobs[index] = found

        failures = self._do_with_progress(list(jobs.values()))
        for (index, job), failure in zip(jobs.items(), failures, strict=True):
            if failure is None:
                ready[index] = ReadyClip(job.clip, job.key)
                result.done += 1
            else:
                result.failures.append(f"{job.clip.name}: {failure}")

        for ready_clip in self._with_balls([ready[index] for index in sorted(ready)]):
            if isinstance(ready_clip, str):
                result.failures.append(ready_clip)
            else:
                result.ready.append(ready_clip)
        return result

    def _with_balls(self, clips: list[ReadyClip]) -> Iterator[ReadyClip | str]:
        """Yield each clip with its tracked ball, or the reason why that could not be followed."""
        if self.ball_finder is None:
            yield from clips
            return
        paths = self.ball_finder.find([ready.clip for ready in clips], self.cache)
        for ready, path in zip(clips, paths, strict=True):
            if isinstance(path, GarError):
                yield f"{ready.clip.name}: {path}"
            else:
                yield replace(ready, clip=replace(ready.clip, ball=path))

    def _do_with_progress(self, jobs: Sequence[_Job]) -> Iterator[GarError | None]:
        if not jobs:
            return
        with progress("Extracting actors", len(jobs)) as report:
            for count, failure in enumerate(self._do_all(jobs), 1):
                yield failure
                report(count)

    def _do_all(self, jobs: Sequence[_Job]) -> Iterator[GarError | None]:
        """Do the jobs, and yield for each why its frames could not be read, or else None."""
        readings = run_ahead(lambda job: job.footage.read(), jobs, max(READ_AHEAD, self.threads))
        pairs = zip(jobs, readings, strict=True)
        if self.threads == 1:
            yield from map(self._do, pairs)
            return
        yield self._do(next(pairs))  # alone, because the first job loads the networks
        for future in run_ahead(self._do, pairs, self.threads):
            yield future.result()

    def _do(self, pair: tuple[_Job, Future[Any]]) -> GarError | None:
        job, reading = pair
        try:
            images = reading.result()
        except GarError as error:
            return error
        self._extract(job, images)
        return None

    def _look_up(self, clip: Clip) -> ReadyClip | _Job:
        """Return the clip if it is ready as it is or in the cache, and otherwise the job to do."""
        if clip.features is not None:
            return ReadyClip(clip)
        needs_images = self.appearance is not None or self._tracks_outward(clip)
        if clip.tracks is not None and not needs_images:
            return ReadyClip.annotated(clip, self.actors.count)
        if clip.footage is None:
            raise GarError("its frames are missing")

        tracks_key = self._tracks_key(clip, clip.footage)
        for flips in {self.flips, True}:  # a record with flips serves without too
            key = self._record_key(tracks_key, flips)
            if self.cache.get(key) is not None:
                return ReadyClip(clip, key)
        return _Job(clip, clip.footage, tracks_key, self._record_key(tracks_key, self.flips))

    def _tracks_outward(self, clip: Clip) -> bool:
        return clip.key_frame_only and self.data.boxes == "tracked"

    def _tracks_key(self, clip: Clip, footage: FrameFiles | VideoSteps) -> str:
        """Hash all that decides a clip's tracks. Existing caches depend on this exact form."""
        tracks = clip.tracks
        if tracks is None:
            source = self.pipeline.identity
        else:
            source = [tracks.boxes, tracks.visible, tracks.actions, self._tracks_outward(clip)]
        window = self.actors.model_dump(include={"count", "frames", "stride", "fps"})
        return hash_of(footage.identity(), window, source)

    def _record_key(self, tracks_key: str, flips: bool) -> str:
        if self.appearance is None:
            return tracks_key
        return hash_of(tracks_key, self._backbone_identity, flips)

    def _extract(self, job: _Job, images: Images) -> None:
        first_image = next(image for image in images if image is not None)
        height, width = first_image.shape[:2]

        record = self.cache.get(job.tracks_key)
        if record is None:
            tracks = self._find_tracks(job.clip, images).with_count(self.actors.count)
            self.cache.put(job.tracks_key, sample_of(tracks, width / height))
        else:
            tracks = stored_tracks(record)
        if self.appearance is None:
            return

        views = self.appearance.describe_views(images, tracks, self.flips)
        sample = sample_of(tracks, width / height) | self.appearance.backbone.by_key(views)
        self.cache.put(job.key, sample)

    def _find_tracks(self, clip: Clip, images: Images) -> Tracks:
        if clip.tracks is None:
            offsets = self.actors.offset_seconds.tolist()
            return self.pipeline.track_clip(images, offsets, self.actors.count)
        if self._tracks_outward(clip):
            return _follow_annotated_boxes(clip.tracks, images)
        has_image = np.array([image is not None for image in images])
        return replace(clip.tracks, visible=clip.tracks.visible & has_image[:, None])


def _follow_annotated_boxes(tracks: Tracks, images: Images) -> Tracks:
    """Follow by optical flow the boxes of a clip's one annotated step: its middle or its first."""
    steps = len(images)
    if tracks.visible[steps // 2].any():
        return track_outward(tracks, images)

    # The first step is the middle of a longer clip, whose earlier frames are missing.
    lead = steps - 1
    longer = Tracks.on_key_frame(tracks.boxes[0], lead + steps)
    longer.visible[lead] = tracks.visible[0]
    followed = track_outward(longer, [*[None] * lead, *images])
    return Tracks(followed.boxes[lead:], followed.visible[lead:], tracks.actions)


# Where the boxes of clips come from, so that no score mixes sources without saying so.


NOBODY = "none"
"""A clip with nobody in it is counted under this name, whatever was asked for its boxes."""


def box_source(clip: Clip, data: DataSettings) -> str:
    """Name the source of a clip's boxes. The names are JSON keys."""
    if clip.features is not None:
        return "features"
    if clip.tracks is None:
        return "detected"
    if clip.key_frame_only:
        return "tracked" if data.boxes == "tracked" else "key_frame"
    return clip.track_source or "annotated"


def count_box_sources(extraction: Extraction, data: DataSettings) -> dict[str, int]:
    """Count the usable clips by the source of their boxes, with the most common source first."""
    counts = Counter(box_source(ready.clip, data) for ready in extraction.ready)
    counts -= Counter(box_source(clip, data) for clip in extraction.empty)
    counts += Counter({NOBODY: len(extraction.empty)})
    return dict(counts.most_common())


def describe_box_sources(counts: Mapping[str, int]) -> str:
    """Return the counts as text."""
    return ", ".join(f"{source} {clips}" for source, clips in counts.items())


def mixed_source_warnings(counts: Mapping[str, int]) -> list[str]:
    """Return a warning if the boxes come from more than one source."""
    sources = {source: clips for source, clips in counts.items() if source != NOBODY}
    if len(sources) < 2:
        return []
    return [f"the clips' boxes come from several sources: {describe_box_sources(sources)}"]
