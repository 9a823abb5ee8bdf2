"""A user's own detector and tracker, and the pipeline that they make with gar's defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import torch

from gar.core.devices import pick_detector_dtype
from gar.core.errors import bad_input
from gar.core.signatures import accepts
from gar.detection.detector import Detector
from gar.detection.lazy import LazyHubDetector
from gar.detection.settings import DetectorSettings
from gar.tracking.pipeline import TrackingPipeline
from gar.tracking.tracker import IoUTracker, Tracker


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
    """What stands in for gar's own detector and tracker. None keeps gar's own.

    Example:
        >>> plugins = Plugins(tracker=IoUTracker(max_cost=1.5))
        >>> plugins.pipeline(DetectorSettings(), torch.device("cpu")).tracker.max_cost
        1.5
    """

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
