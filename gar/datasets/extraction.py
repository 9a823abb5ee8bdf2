"""The slow part of reading a clip, done once: its actors' tracks and appearance, and its ball.

A clip's actors have up to two records in the cache. One holds their tracks. The other holds their
tracks and their appearance, so that a new backbone does not repeat the detection.

A record's key holds the precision of the networks that made it, as rounding changes the result.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import cv2
import numpy as np
from torch.utils.data import DataLoader

from gar.core.devices import threads
from gar.core.errors import GarError, bad_input, first_line
from gar.core.hashing import hash_of
from gar.core.progress import progress, run_ahead
from gar.core.tensors import digest
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, Footage, FrameFiles, VideoSteps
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

READ_AHEAD = 2  # clips that are decoded in the background while the networks work on one
RUN_LENGTH = 16  # consecutive clips whose ball one process follows, decoding shared frames once


@dataclass(frozen=True, slots=True)
class ReadyClip:
    """A clip that can be put in a batch, and the ``key`` of its record in the cache.

    It needs no record if it has ready-made features, or tracks in N slots.
    """

    clip: Clip
    key: str | None = None

    @classmethod
    def annotated(cls, clip: Clip, slots: int) -> "ReadyClip":
        assert clip.tracks is not None
        return cls(replace(clip, tracks=clip.tracks.with_count(slots)))


@dataclass
class Extraction:
    """What became of a list of clips."""

    cache: Cache
    ready: list[ReadyClip] = field(default_factory=list)  # in the order in which they were given
    done: int = 0  # how many of those needed work
    failures: list[str] = field(default_factory=list)  # a message for each unreadable clip

    @property
    def reused(self) -> int:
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
            lacking = sum(
                isinstance(each, FrameFiles) and each.missing > 0 for each in of_each_clip
            )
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


class CacheFiller:
    """Makes clips ready, and does only the work whose result is not in the cache.

    ``pipeline`` finds the actors of a clip that has no boxes. If it states no identity, its results
    go to a temporary cache, which no later run reads. ``appearance`` describes the actors, and with
    ``flips`` their mirror images too. With several ``threads``, the host's work on one clip
    overlaps the device's on another, so the detector and the tracker must keep no state.
    """

    def __init__(
        self,
        data: DataSettings,
        actors: ActorSettings,
        pipeline: TrackingPipeline,
        appearance: AppearanceExtractor | None = None,
        flips: bool = False,
        ball_finder: "BallFinder | None" = None,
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
        self._backbone_identity = None
        if appearance is not None:
            # The weights' digest covers ``channels``. Keys name the scene only where there is one.
            backbone = appearance.backbone
            settings = backbone.settings.model_dump(
                include={"name", "mode", "size", "stage", "grid"}
            )
            if backbone.settings.scene:
                settings["scene"] = True
            weights = digest(backbone.state_dict())
            self._backbone_identity = [settings, weights, str(appearance.dtype)]

    def run(self, clips: Sequence[Clip]) -> Extraction:
        """Make every clip ready. One that cannot be read is listed, and the rest go on."""
        result = Extraction(self.cache)
        ready: dict[int, ReadyClip] = {}
        to_do: dict[int, str] = {}  # the key of the tracks of each clip that is not in the cache
        for index, clip in enumerate(clips):
            try:
                found = self._look_up(clip)
            except (OSError, GarError) as error:
                result.failures.append(f"{clip.name}: {error}")
                continue
            if isinstance(found, ReadyClip):
                ready[index] = found
            else:
                to_do[index] = found

        if to_do:
            outcomes = self._extract_all([(clips[index], key) for index, key in to_do.items()])
            with progress("Extracting actors", len(to_do)) as report:
                for count, (index, outcome) in enumerate(zip(to_do, outcomes, strict=True), 1):
                    if isinstance(outcome, GarError):
                        result.failures.append(f"{clips[index].name}: {outcome}")
                    else:
                        ready[index] = outcome
                        result.done += 1
                    report(count)

        in_order = [ready[index] for index in sorted(ready)]
        if self.ball_finder is None:
            result.ready = in_order
            return result
        paths = self.ball_finder.find([each.clip for each in in_order], self.cache)
        for each, path in zip(in_order, paths, strict=True):
            if isinstance(path, GarError):
                result.failures.append(f"{each.clip.name}: {path}")
            else:
                result.ready.append(ReadyClip(replace(each.clip, ball=path), each.key))
        return result

    def _look_up(self, clip: Clip) -> ReadyClip | str:
        """Return the clip if it is ready as it is or in the cache, and else its tracks' key."""
        if clip.features is not None:
            return ReadyClip(clip)
        tracks = clip.tracks
        if tracks is not None and self.appearance is None and not self._tracks_outward(clip):
            return ReadyClip.annotated(clip, self.actors.count)
        if clip.footage is None:
            raise GarError("its frames are missing")

        # This is all that decides a clip's tracks. Existing caches depend on its exact form.
        if tracks is None:
            source: list[Any] = [self.pipeline.identity, "slots by company"]
        else:
            source = [tracks.boxes, tracks.visible, tracks.actions, self._tracks_outward(clip)]
        window = self.actors.model_dump(include={"count", "frames", "stride", "fps"})
        tracks_key = hash_of(clip.footage.identity(), window, source)

        for flips in {self.flips, True}:  # a record with flips serves without too
            key = self._record_key(tracks_key, flips)
            if self.cache.get(key) is not None:
                return ReadyClip(clip, key)
        return tracks_key

    def _tracks_outward(self, clip: Clip) -> bool:
        return clip.key_frame_only and self.data.boxes == "tracked"

    def _record_key(self, tracks_key: str, flips: bool) -> str:
        if self.appearance is None:
            return tracks_key
        return hash_of(tracks_key, self._backbone_identity, flips)

    def _extract_all(self, jobs: Sequence[tuple[Clip, str]]) -> Iterator[ReadyClip | GarError]:
        """Extract each clip, under the key of its tracks, while the next ones are decoded."""

        def extract(pair: tuple[tuple[Clip, str], Future[Any]]) -> ReadyClip | GarError:
            (clip, tracks_key), reading = pair
            try:
                images = reading.result()
            except GarError as error:
                return error
            return self._extract(clip, tracks_key, images)

        footages = [clip.footage for clip, _ in jobs if clip.footage is not None]
        readings = run_ahead(lambda each: each.read(), footages, max(READ_AHEAD, self.threads))
        pairs = zip(jobs, readings, strict=True)
        if self.threads == 1:
            yield from map(extract, pairs)
            return
        yield extract(next(pairs))  # alone, because the first clip loads the networks
        for future in run_ahead(extract, pairs, self.threads):
            yield future.result()

    def _extract(self, clip: Clip, tracks_key: str, images: Images) -> ReadyClip:
        height, width = next(image.shape[:2] for image in images if image is not None)
        record = self.cache.get(tracks_key)
        if record is None:
            tracks = self._find_tracks(clip, images).with_count(self.actors.count)
            self.cache.put(tracks_key, sample_of(tracks, width / height))
        else:
            tracks = stored_tracks(record)

        key = self._record_key(tracks_key, self.flips)
        if self.appearance is not None:
            views = self.appearance.describe_views(images, tracks, self.flips)
            sample = sample_of(tracks, width / height) | self.appearance.backbone.by_key(views)
            self.cache.put(key, sample)
        return ReadyClip(clip, key)

    def _find_tracks(self, clip: Clip, images: Images) -> Tracks:
        tracks = clip.tracks
        if tracks is None:
            offsets = self.actors.offset_seconds.tolist()
            return self.pipeline.track_clip(images, offsets, self.actors.count)
        if not self._tracks_outward(clip):
            has_image = np.array([image is not None for image in images])
            return replace(tracks, visible=tracks.visible & has_image[:, None])
        if tracks.visible[len(images) // 2].any():
            return track_outward(tracks, images)

        # The boxes are on the first step: the middle of a longer clip whose start is missing.
        lead = len(images) - 1
        longer = Tracks.on_key_frame(tracks.boxes[0], lead + len(images))
        longer.visible[lead] = tracks.visible[0]
        followed = track_outward(longer, [*[None] * lead, *images])
        return Tracks(followed.boxes[lead:], followed.visible[lead:], tracks.actions)


def stored_tracks(record: np.ndarray) -> Tracks:
    """Copy the tracks out of a record of the cache."""
    return Tracks(*(np.array(record[name]) for name in ("boxes", "visible", "actions")))


@dataclass(frozen=True)
class BallFinder:
    """Follows the ball through clips with gar's own tracker, and caches its paths.

    Much of this is in Python, so ``workers`` processes share it. With 0, this process does it.
    """

    check: BallCheck
    settings: BallSettings
    workers: int = 0
    start_method: str | None = None

    def find(self, clips: Sequence[Clip], cache: Cache) -> list[np.ndarray | GarError | None]:
        """Return each clip's path ``[K, 2]``, or why its frames could not be read.

        A clip without ``ball_footage`` keeps the ball that it has, if it has any.
        """
        identity = ["ball", self.check.identity, self.settings.model_dump()]
        paths: list[np.ndarray | GarError | None] = [clip.ball for clip in clips]
        keys = {}
        footages = []
        for index, clip in enumerate(clips):
            if clip.ball_footage is None:
                continue
            key = hash_of(clip.ball_footage.identity(), identity)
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

    def _follow_all(self, footages: Sequence[Footage]) -> Iterator[np.ndarray | GarError]:
        if not footages:
            return
        runs: Any = [footages[at : at + RUN_LENGTH] for at in range(0, len(footages), RUN_LENGTH)]
        workers = min(self.workers, len(runs)) if len(runs) > 1 else 0
        loader = DataLoader(
            runs,
            batch_size=None,
            collate_fn=self._follow_run,  # which the workers call
            num_workers=workers,
            multiprocessing_context=self.start_method if workers else None,
        )
        # Forked processes inherit these limits.
        with threads(1), one_opencv_thread(), progress("Following the ball", len(footages)) as show:
            for count, path in enumerate(chain.from_iterable(loader), 1):
                yield path
                show(count)

    def _follow_run(self, footages: Sequence[Footage]) -> list[np.ndarray | GarError]:
        decoded: dict[bytes, np.ndarray] = {}
        paths: list[np.ndarray | GarError] = []
        for footage in footages:
            try:
                greys, decoded = _read_greys(footage, decoded)
                paths.append(self._follow(greys))
            except GarError as error:
                paths.append(error)
        return paths

    def _follow(self, greys: Images) -> np.ndarray:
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


def _read_greys(
    footage: Footage, earlier: dict[bytes, np.ndarray]
) -> tuple[Images, dict[bytes, np.ndarray]]:
    """Return a clip's grey images, and the same by the hash of their files.

    The Volleyball dataset holds a copy of a frame for every clip that shows it, so a file that the
    ``earlier`` clip had is not decoded again.
    """
    if isinstance(footage, VideoSteps):
        to_grey = partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY)
        return [None if image is None else to_grey(image) for image in footage.read()], {}

    decoded = {}
    greys: list[np.ndarray | None] = []
    for path in footage.paths:
        if path is None:
            greys.append(None)
            continue
        try:
            content = hashlib.sha256(path.read_bytes()).digest()
        except OSError as error:
            cause = f"cannot read this image ({first_line(error)})"
            raise bad_input(path, cause, "Replace or delete it.") from error
        decoded[content] = earlier[content] if content in earlier else read_grey(path)
        greys.append(decoded[content])
    return greys, decoded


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
    """Count the usable clips by the source of their boxes, which is ``none`` with nobody in one."""
    counts = Counter(box_source(ready.clip, data) for ready in extraction.ready)
    counts -= Counter(box_source(clip, data) for clip in extraction.empty)
    counts += Counter({"none": len(extraction.empty)})
    return dict(counts.most_common())


def describe_box_sources(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{source} {clips}" for source, clips in counts.items())


def mixed_source_warnings(counts: Mapping[str, int]) -> list[str]:
    """Return a warning if there are several sources, so that no score mixes them in silence."""
    sources = {source: clips for source, clips in counts.items() if source != "none"}
    if len(sources) < 2:
        return []
    return [f"the clips' boxes come from several sources: {describe_box_sources(sources)}"]
