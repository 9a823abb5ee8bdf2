"""Group activity recognition in video, with InterLatent.

``gar.load().predict("rally.mp4")`` gives a timeline, and ``gar.InterLatent`` is the method itself
as a torch module. The public API is what ``__all__`` names.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gar.api import adapt, apply_corrections, compare, evaluate, export, load, score, train
from gar.core.errors import GarError
from gar.registry import DATASET_READERS, HEADS, MODELS, SPORTS

if TYPE_CHECKING:
    from gar.detection.detector import Detections, Detector
    from gar.latent.interlatent import InterLatent
    from gar.latent.loss import Loss, LossWeights
    from gar.latent.prior import Prior
    from gar.predictor import Predictor
    from gar.recognition.heads import HeadSpec, register_head
    from gar.sport import Play, PlayerClassifier, Sport, register_sport
    from gar.timeline.encoding import Encoding
    from gar.timeline.results import Event, Player, Prediction, Rally, Serve
    from gar.tracking.state import TrackerState
    from gar.tracking.tracker import IoUTracker, Tracker
    from gar.training.run import TrainResult
    from gar.volleyball.dataset import VolleyballDataset

__version__ = "0.3.0"
__all__ = [
    "Detections",
    "Detector",
    "Encoding",
    "Event",
    "GarError",
    "HeadSpec",
    "InterLatent",
    "IoUTracker",
    "Loss",
    "LossWeights",
    "Play",
    "Player",
    "PlayerClassifier",
    "Prediction",
    "Predictor",
    "Prior",
    "Rally",
    "Serve",
    "Sport",
    "Tracker",
    "TrackerState",
    "TrainResult",
    "VolleyballDataset",
    "adapt",
    "apply_corrections",
    "compare",
    "evaluate",
    "export",
    "load",
    "register_head",
    "register_sport",
    "score",
    "train",
]

SPORTS.add_builtin("generic", "gar.sport:GENERIC")
SPORTS.add_builtin("volleyball", "gar.volleyball.sport:VOLLEYBALL")
SPORTS.add_builtin("nba", "gar.datasets.nba:NBA")
# NBA is tried first, since its folders would also pass for those of the Volleyball dataset.
DATASET_READERS.add_builtin("nba", "gar.datasets.nba:READER")
DATASET_READERS.add_builtin("volleyball", "gar.volleyball.reader:READER")
DATASET_READERS.add_builtin("collective", "gar.datasets.collective:READER")
HEADS.add_builtin("attention", "gar.recognition.attention_head:AttentionHead")
HEADS.add_builtin("mlp", "gar.recognition.mlp_head:MLPHead")
MODELS.add_builtin("bundled", "gar.volleyball.sport:BUNDLED_MODEL")
MODELS.add_builtin("bundled-boxes", "gar.volleyball.sport:BUNDLED_BOX_MODEL")

# Each of these is imported on first use, so that using one does not load the libraries of the rest.
_MODULE_OF = {
    "Detections": "gar.detection.detector",
    "Detector": "gar.detection.detector",
    "Encoding": "gar.timeline.encoding",
    "Event": "gar.timeline.results",
    "HeadSpec": "gar.recognition.heads",
    "InterLatent": "gar.latent.interlatent",
    "IoUTracker": "gar.tracking.tracker",
    "Loss": "gar.latent.loss",
    "LossWeights": "gar.latent.loss",
    "Play": "gar.sport",
    "Player": "gar.timeline.results",
    "PlayerClassifier": "gar.sport",
    "Prediction": "gar.timeline.results",
    "Predictor": "gar.predictor",
    "Prior": "gar.latent.prior",
    "Rally": "gar.timeline.results",
    "Serve": "gar.timeline.results",
    "Sport": "gar.sport",
    "Tracker": "gar.tracking.tracker",
    "TrackerState": "gar.tracking.state",
    "TrainResult": "gar.training.run",
    "VolleyballDataset": "gar.volleyball.dataset",
    "register_head": "gar.recognition.heads",
    "register_sport": "gar.sport",
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gar' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
