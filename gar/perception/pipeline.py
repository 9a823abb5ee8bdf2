"""From frames to tracks: detect a few times a second, and move the boxes by flow in between."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from gar.perception.players import Court, PlayerEvidence, keep_players, on_full_scale
from gar.perception.schedule import (
    ScheduledFrame,
    schedule_clip,
    schedule_times,
    schedule_video,
    with_detections,
)
from gar.perception.settings import DetectorSettings
from gar.perception.tracker import IoUTracker, LostTracks, Tracker, box_heights, run_tracker
from gar.perception.tracks import TrackerState, Tracks, Trajectories
from gar.video.frames import Frame, FrameCursor

HOPELESS = -5.0
"""The log-odds of playing below which a person is not worth tracking."""

SAME_TIME = 1e-6
"""Seconds. It only absorbs rounding."""


@dataclass(frozen=True)
class TrackingPipeline:
    """Detects people, weighs who of them plays, and tracks them.

    Attributes:
        settings: how often to detect, and whose players to keep.
        detector: finds the people in a frame.
        tracker: gives each of them an id.
        court: an outline in which everyone is a player.
        classifier: says who plays, in place of the classifier of the settings' sport.
    """

    settings: DetectorSettings
    detector: Detector
    tracker: Tracker = field(default_factory=IoUTracker)
    court: Court | None = None
    classifier: PlayerClassifier | None = None
    _warned: list[bool] = field(default_factory=list, init=False, compare=False)

    @cached_property
    def evidence(self) -> PlayerEvidence:
        classifier = self.classifier or self.settings.players_sport().player_classifier()
        return PlayerEvidence(classifier, self.court, rescales=self.detector_dtype is None)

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

        classifier = getattr(self.evidence.classifier, "identity", None)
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

    def track_video(
        self, frames: Iterable[Frame], resume_from: TrackerState | None = None
    ) -> Iterator[TrackerState]:
        """The state after each detection. To resume, give the frames from that state's time on."""
        start = resume_from.time if resume_from else 0.0
        scheduled = schedule_video(frames, self.settings.rate, start)
        return self._track(scheduled, resume_from)

    def track_at(
        self, cursor: FrameCursor, times: Sequence[float], after: TrackerState | None
    ) -> list[TrackerState]:
        """The states at these rising ``times``, as a new shot with other ids than ``after``."""
        start = TrackerState(-math.inf) if after is None else after.after_cut()
        return list(self._track(schedule_times(cursor, times), start))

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
        players = Trajectories(self.players(states, count), margin=SAME_TIME)
        tracks, _ = players.window(offsets, count)
        tracks.visible[[image is None for image in images]] = False
        return tracks

    def players(self, states: Sequence[TrackerState], count: int) -> list[TrackerState]:
        """Each of a video's or a clip's states with only its ``count`` likeliest players."""
        goes_by_scores = self.evidence.classifier is None or self.court is not None
        if self.evidence.rescales and goes_by_scores:
            states = on_full_scale(states)
        return keep_players(states, count)

    def _track(
        self, scheduled: Iterable[ScheduledFrame], state: TrackerState | None = None
    ) -> Iterator[TrackerState]:
        self._reset_tracker()
        previous_image = None
        displacement = None  # [P, 2], of each track against the background since its detection
        resumed_at = state.time if state else -math.inf
        for frame, detections in with_detections(self.detector, scheduled, after=resumed_at):
            if state is None:
                state = TrackerState(frame.time - 1)
            if displacement is None:
                displacement = np.zeros((len(state.ids), 2))

            image = flow_image(frame.image)
            if previous_image is not None:
                motion = propagate_boxes(previous_image, image, state.boxes)
                own_shift = (motion.boxes - state.boxes)[:, :2] - motion.camera
                displacement += np.where(motion.followed[:, None], own_shift, np.nan)
                state = replace(state, boxes=motion.boxes)
                if motion.cut:
                    self._reset_tracker()
                    state = state.after_cut()
                    displacement = np.zeros((0, 2))
            previous_image = image

            if detections is not None:
                state = self._update(state, frame, detections, displacement)
                displacement = None
                yield state

    def _warn_of_low_scores(self, scores: np.ndarray) -> None:
        is_low = scores < scores.max(initial=0) / 2
        if is_low.sum() > len(scores) / 2 and not self._warned:
            self._warned.append(True)
            notice(
                "Warning: most of the detector's boxes score below half of its best, so they "
                "count for little. If they are people, raise their scores."
            )

    def _reset_tracker(self) -> None:
        if hasattr(self.tracker, "reset"):
            self.tracker.reset()

    def _update(
        self, previous: TrackerState, frame: Frame, detections: Detections, displacement: np.ndarray
    ) -> TrackerState:
        """The state after the ``detections`` of ``frame``."""
        if self.evidence.rescales:
            self._warn_of_low_scores(detections.scores)
        playing, view = self.evidence.of_frame(frame.image, detections)
        candidates = playing > HOPELESS
        detections = detections.select(candidates)
        playing = playing[candidates].astype(float)

        ids = run_tracker(self.tracker, detections, frame, previous)

        speeds = _speeds(previous, frame, displacement)
        movement = self.evidence.of_movement(speeds, previous.playing)
        _, now, before = np.intersect1d(ids, previous.ids, return_indices=True)
        playing[now] += movement[before]

        ages = np.zeros(len(ids))
        found = TrackerState(frame.time, ids, detections.boxes, ages, playing, view)
        return LostTracks().carry_over(previous, found.select(ids >= 0))


def _speeds(previous: TrackerState, frame: Frame, displacement: np.ndarray) -> np.ndarray:
    """Each track's speed ``[P]`` in body heights a second, and NaN where it is unknown."""
    height, width = frame.image.shape[:2]
    distances = np.linalg.norm(displacement * (width / height, 1), axis=1)
    speeds = distances / box_heights(previous.boxes) / (frame.time - previous.time)
    return np.where(previous.visible, speeds, np.nan)


# A user's own detector and tracker, and the pipeline that they make with gar's defaults.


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
                identity = getattr(plugin, "identity", None)
                names[role] = str(identity or type(plugin).__name__)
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


NO_PLUGINS = Plugins()
