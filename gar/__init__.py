"""Group activity recognition in video, with InterLatent.

``gar.load().predict("rally.mp4")`` gives a timeline, and ``gar.InterLatent`` is the method itself
as a torch module. The public API is what ``__all__`` names.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gar.api import (
    adapt,
    apply_corrections,
    benchmark,
    compare,
    evaluate,
    explain,
    export,
    load,
    score,
    stats,
    train,
)
from gar.core.errors import GarError
from gar.core.registry import DATASET_READERS, HEADS, MODELS
from gar.core.sport import SPORTS, Play, PlayerClassifier, Sport, register_sport

if TYPE_CHECKING:
    from gar.core.results import Event, Player, Prediction, Rally, Serve
    from gar.datasets.own import register_dataset
    from gar.datasets.volleyball import VolleyballDataset
    from gar.latent.interlatent import InterLatent, Loss
    from gar.latent.priors import Prior, PriorSpec, register_prior
    from gar.latent.settings import LossWeights
    from gar.models.heads import HeadSpec, register_head
    from gar.perception.detector import Detections, Detector
    from gar.perception.tracker import IoUTracker, Tracker
    from gar.perception.tracks import TrackerState
    from gar.predict.encoding import Encoding
    from gar.predictor import Predictor
    from gar.training.run import TrainResult
    from gar.training.terms import LossInputs, register_loss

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
    "LossInputs",
    "LossWeights",
    "Play",
    "Player",
    "PlayerClassifier",
    "Prediction",
    "Predictor",
    "Prior",
    "PriorSpec",
    "Rally",
    "Serve",
    "Sport",
    "Tracker",
    "TrackerState",
    "TrainResult",
    "VolleyballDataset",
    "adapt",
    "apply_corrections",
    "benchmark",
    "compare",
    "evaluate",
    "explain",
    "export",
    "load",
    "register_dataset",
    "register_head",
    "register_loss",
    "register_prior",
    "register_sport",
    "score",
    "stats",
    "train",
]

SPORTS.add_builtin("generic", "gar.core.sport:GENERIC")
SPORTS.add_builtin("volleyball", "gar.volleyball.sport:VOLLEYBALL")
SPORTS.add_builtin("nba", "gar.datasets.nba:NBA")
# NBA is tried first, since its folders would also pass for those of the Volleyball dataset.
DATASET_READERS.add_builtin("nba", "gar.datasets.nba:READER")
DATASET_READERS.add_builtin("volleyball", "gar.datasets.volleyball:READER")
DATASET_READERS.add_builtin("collective", "gar.datasets.collective:READER")
HEADS.add_builtin("attention", "gar.models.heads:AttentionHead")
HEADS.add_builtin("mlp", "gar.models.heads:MLPHead")
MODELS.add_builtin("bundled", "gar.volleyball.sport:BUNDLED_MODEL")
MODELS.add_builtin("bundled-boxes", "gar.volleyball.sport:BUNDLED_BOX_MODEL")

# Each of these is imported on first use, so that using one does not load the libraries of the rest.
_LAZY = {
    "gar.core.results": ["Event", "Player", "Prediction", "Rally", "Serve"],
    "gar.datasets.own": ["register_dataset"],
    "gar.datasets.volleyball": ["VolleyballDataset"],
    "gar.latent.interlatent": ["InterLatent", "Loss"],
    "gar.latent.priors": ["Prior", "PriorSpec", "register_prior"],
    "gar.latent.settings": ["LossWeights"],
    "gar.models.heads": ["HeadSpec", "register_head"],
    "gar.perception.detector": ["Detections", "Detector"],
    "gar.perception.tracker": ["IoUTracker", "Tracker"],
    "gar.perception.tracks": ["TrackerState"],
    "gar.predict.encoding": ["Encoding"],
    "gar.predictor": ["Predictor"],
    "gar.training.run": ["TrainResult"],
    "gar.training.terms": ["LossInputs", "register_loss"],
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'gar' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
