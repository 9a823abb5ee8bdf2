"""From frames to tracks: detect a few times a second, and move the boxes by flow in between."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import torch

from gar.core.devices import pick_detector_dtype
from gar.core.errors import accepts, bad_input
from gar.core.progress import notice
from gar.core.sport import PlayerClassifier
from gar.perception.camera import flow_image, propagate_boxes
from gar.perception.detector import Detections, Detector
from gar.perception.hub import LazyHubDetector
from gar.perception.players import SURE_DETECTION, Court, keep_players, on_full_scale
from gar.perception.schedule import (
    Schedule,
    schedule_clip,
    schedule_times,
    schedule_video,
    with_detections,
)
from gar.perception.settings import DetectorSettings
from gar.perception.tracker import IoUTracker, LostTracks, Tracker, box_heights, run_tracker
from gar.perception.tracks import TrackerState, Tracks, Trajectories
from gar.video.frames import Frame, FrameCursor

HOPELESS = -5.0  # the log-odds of playing below which a person is not worth tracking
MOST_DETECTORS = 8  # that work at once, since each needs memory of its own


@dataclass(frozen=True)
class TrackingPipeline:
    """Detects people, weighs who of them plays, and tracks them.

    A ``court`` that the user has outlined decides who plays. Otherwise the ``classifier`` does, or
    that of the settings' sport, and without one everybody plays whose score is above one half. A
    user's detector may score on any scale, so its scores count as shares of its best one.
    """

    settings: DetectorSettings
    detector: Detector
    tracker: Tracker = field(default_factory=IoUTracker)
    court: Court | None = None
    classifier: PlayerClassifier | None = None
    pool: Executor | None = None  # in which to detect, several frames at a time
    _warned: list[bool] = field(default_factory=list, init=False, compare=False)

    @cached_property
    def _classifier(self) -> PlayerClassifier | None:
        return self.classifier or self.settings.players_sport().player_classifier()

    @cached_property
    def identity(self) -> list[Any] | None:
        """All that decides who is found, or None if the detector or the tracker does not say.

        It keys cached tracks, so the entries for gar's own detector and tracker never change.
        """
        tracker = getattr(self.tracker, "identity", None)
        weights = getattr(self.detector, "identity", None)
        dtype = None
        if isinstance(self.detector, LazyHubDetector):
            weights = self.detector.local_files()
            dtype = str(self.detector.dtype)
        elif weights is not None:
            weights = [str(weights), "rescaled"]
        if weights is None or tracker is None:
            return None

        classifier = getattr(self._classifier, "identity", None)
        corners = self.court.corners if self.court else None
        identity = [self.settings.model_dump(), weights, classifier, dtype, corners]
        if self.tracker != IoUTracker():
            identity.append(str(tracker))
        return identity

    @property
    def detector_dtype(self) -> torch.dtype | None:
        """What gar's own detector computes in, or None if the detector is the user's."""
        return self.detector.dtype if isinstance(self.detector, LazyHubDetector) else None

    @property
    def can_resume(self) -> bool:
        """Whether a ``TrackerState`` is enough to carry on from. Other trackers may keep more."""
        return type(self.tracker) is IoUTracker

    @property
    def cores(self) -> int:
        """How many frames are best detected in side by side. A user's detector may not allow it."""
        if isinstance(self.detector, LazyHubDetector) and self.detector.device.type == "cpu":
            return min(torch.get_num_threads(), MOST_DETECTORS)
        return 1

    def track_video(
        self, frames: Iterable[Frame], resume_from: TrackerState | None = None
    ) -> Iterator[TrackerState]:
        """The state after each detection. To resume, give the frames from that state's time on."""
        start = resume_from.time if resume_from else 0.0
        return self._track(schedule_video(frames, self.settings.rate, start), resume_from)

    def track_at(
        self, cursor: FrameCursor, times: Sequence[float], after: TrackerState | None
    ) -> Iterator[TrackerState]:
        """The states at these rising ``times``, as a new shot with other ids than ``after``."""
        start = TrackerState(-math.inf) if after is None else after.after_cut()
        return self._track(schedule_times(cursor, times), start)

    def track_clip(
        self, images: Sequence[np.ndarray | None], offsets: Sequence[float], count: int
    ) -> Tracks:
        """The tracks of ``count`` actors in images that are ``offsets`` seconds from a key frame.

        Every actor is missing at a step whose image is None.
        """
        frames = []
        for image, offset in zip(images, offsets, strict=True):
            if image is not None:
                frames.append(Frame(offset, partial(np.asarray, image)))
        step = offsets[1] - offsets[0] if len(offsets) > 1 else 1.0

        states = list(self._track(schedule_clip(frames, self.settings.rate, step)))
        players = Trajectories(self.players(states, count), margin=1e-6)  # for rounding
        tracks, _ = players.window(offsets, count)
        tracks.visible[[image is None for image in images]] = False
        return tracks

    def players(self, states: Sequence[TrackerState], count: int) -> list[TrackerState]:
        """Each of a video's or a clip's states with only its ``count`` likeliest players."""
        goes_by_scores = self._classifier is None or self.court is not None
        if self.detector_dtype is None and goes_by_scores:
            states = on_full_scale(states)
        return keep_players(states, count)

    def _track(
        self, schedule: Schedule, state: TrackerState | None = None
    ) -> Iterator[TrackerState]:
        reset_tracker = getattr(self.tracker, "reset", lambda: None)
        reset_tracker()
        previous_image = None
        displacement = None  # [P, 2], of each track against the background since its detection
        resumed_at = state.time if state else -math.inf
        schedule = ((frame if is_due else _for_flow(frame), is_due) for frame, is_due in schedule)
        for frame, detections in with_detections(self.detector, schedule, resumed_at, self.pool):
            if state is None:
                state = TrackerState(frame.time - 1)
            if displacement is None:
                displacement = np.zeros((len(state.ids), 2))

            image = flow_image(frame.brightness())
            if previous_image is not None:
                motion = propagate_boxes(previous_image, image, state.boxes)
                own_shift = (motion.boxes - state.boxes)[:, :2] - motion.camera
                displacement += np.where(motion.followed[:, None], own_shift, np.nan)
                state = replace(state, boxes=motion.boxes)
                if motion.cut:
                    reset_tracker()
                    state = state.after_cut()
                    displacement = np.zeros((0, 2))
            previous_image = image

            if detections is not None:
                state = self._update(state, frame, detections, displacement)
                displacement = None
                yield state

    def _update(
        self, previous: TrackerState, frame: Frame, detections: Detections, displacement: np.ndarray
    ) -> TrackerState:
        """The state after the ``detections`` of ``frame``."""
        playing, view = self._who_plays(frame.image, detections)
        detections = detections.select(playing > HOPELESS)
        playing = playing[playing > HOPELESS].astype(float)
        ids = run_tracker(self.tracker, detections, frame, previous)

        if self._classifier is not None and self.court is None:
            # Speeds are in body heights a second, and NaN where they are unknown.
            height, width = frame.image.shape[:2]
            distances = np.linalg.norm(displacement * (width / height, 1), axis=1)
            speeds = distances / box_heights(previous.boxes) / (frame.time - previous.time)
            speeds = np.where(previous.visible, speeds, np.nan)
            _, now, before = np.intersect1d(ids, previous.ids, return_indices=True)
            playing[now] += self._classifier.movement_odds(speeds, previous.playing)[before]

        found = TrackerState(frame.time, ids, detections.boxes, np.zeros(len(ids)), playing, view)
        return LostTracks().carry_over(previous, found.select(ids >= 0))

    def _who_plays(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Each person's log-odds ``[P]`` of playing, and the probability of each camera view."""
        scores = detections.scores
        best = scores.max(initial=0)
        if self.detector_dtype is None and best > 0:
            # A classifier weighs scores as those of gar's own detector, whose best are near 1.
            detections = Detections(detections.boxes, scores / best)
            if (scores < best / 2).mean() > 1 / 2 and not self._warned:
                self._warned.append(True)
                notice(
                    "Warning: most of the detector's boxes score below half of its best, so they "
                    "count for little. If they are people, raise their scores."
                )

        by_score = 2 * SURE_DETECTION * scores - SURE_DETECTION
        playing = by_score
        view: tuple[float, ...] = ()
        if self._classifier is not None:
            playing, view = self._classifier.classify(image, detections)
        if self.court is not None:
            height, width = image.shape[:2]
            playing = np.where(self.court.holds(detections.boxes, width, height), by_score, -np.inf)
        return playing, view


def _for_flow(frame: Frame) -> Frame:
    """Keep only the small grey image, since many such frames wait while the detector works."""
    load = flow_image(frame.brightness()).copy
    return Frame(frame.time, load, load_grey=load)


@dataclass(frozen=True)
class Plugins:
    """What stands in for gar's own detector and tracker. None keeps gar's own."""

    detector: Detector | None = None
    tracker: Tracker | None = None

    def __post_init__(self) -> None:
        if self.detector is not None:
            _check_plugin("detector", self.detector, "detect", ["image"])
        if self.tracker is not None:
            _check_plugin("tracker", self.tracker, "update", ["detections", "frame", "previous"])
        if hasattr(self.tracker, "reset"):
            _check_plugin("tracker", self.tracker, "reset", [])

    @property
    def names(self) -> dict[str, str]:
        """What identifies each plugin that was given, by role: its ``identity``, or its class."""
        names = {}
        for role, plugin in (("detector", self.detector), ("tracker", self.tracker)):
            if plugin is not None:
                names[role] = str(getattr(plugin, "identity", None) or type(plugin).__name__)
        return names

    @property
    def stored_names(self) -> dict[str, str]:
        """The same for a saved model. An identity is often the path of the weights."""
        paths = {role: PureWindowsPath(name) for role, name in self.names.items()}
        return self.names | {role: path.name for role, path in paths.items() if path.anchor}

    def missing_warnings(self, trained_with: Mapping[str, str]) -> list[str]:
        """A warning for each role that gar's own fills, though a plugin filled it in training."""
        warnings = []
        for role, name in trained_with.items():
            if role not in self.names:
                cause = f"the model was trained with the {role} '{name}', but gar's own is used"
                warnings.append(f"{cause}; in Python, pass yours as {role}=")
        return warnings

    def unused_warnings(self, reason: str) -> list[str]:
        """A warning for each plugin, for a job in which nothing is detected for this ``reason``."""
        return [f"the {role} '{name}' is not used, {reason}" for role, name in self.names.items()]

    def pipeline(
        self, settings: DetectorSettings, device: torch.device, precision: str = "auto"
    ) -> TrackingPipeline:
        """Return the pipeline. ``device`` and ``precision`` are for gar's own detector."""
        detector = self.detector
        if detector is None:
            detector = LazyHubDetector(settings, device, pick_detector_dtype(device, precision))
        tracker = IoUTracker() if self.tracker is None else self.tracker
        return TrackingPipeline(settings, detector, tracker)


def _check_plugin(role: str, plugin: object, method: str, arguments: Sequence[str]) -> None:
    """Refuse a plugin that would only fail later, in the middle of a video."""
    if isinstance(plugin, type):
        fix = f"Pass an instance, such as {plugin.__name__}()."
        raise bad_input(f"the {role} {plugin.__name__}", "this is a class", fix)

    source = f"the {role} {type(plugin).__name__}"
    fix = f"Give it {method}({', '.join(arguments)})."
    function = getattr(plugin, method, None)
    if not callable(function):
        raise bad_input(source, f"it has no method '{method}'", fix)
    if not accepts(function, arguments):
        raise bad_input(source, f"its method '{method}' takes other arguments", fix)
    if callable(getattr(plugin, "identity", None)):
        fix = "Make it an attribute or a property that holds a text."
        raise bad_input(source, "its 'identity' is a method", fix)


NO_PLUGINS = Plugins()
