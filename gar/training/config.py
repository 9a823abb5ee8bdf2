"""The config of ``gar train``. ``TrainConfig``, near the end, holds all the other sections.

docs/config.md is generated from the docstrings under the fields. This module imports no torch.
"""

import math
from pathlib import Path
from typing import Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from gar.core import limits
from gar.core.config import (
    Overrides,
    Precision,
    Settings,
    Tree,
    flattened,
    load_config,
    override_tree,
    read_config,
)
from gar.core.errors import bad_input
from gar.core.registry import LOSS_TERMS, OWN_DATASETS
from gar.core.sport import SPORTS
from gar.datasets.settings import BallNoise, BoxNoise, CameraNoise, DataSettings
from gar.models.settings import ActorSettings, ModelSettings, ReaderSettings


class RuntimeSettings(Settings):
    """The settings that may change when a run is resumed."""

    device: str = "auto"
    """``cpu``, ``cuda``, ``mps`` or another of torch's device names. ``auto`` takes CUDA if there
    is any, then MPS, then the CPU. Under torchrun, ``cuda`` gives each process its own GPU."""

    precision: Precision = "auto"
    """The precision of the backbone and the detector, where ``auto`` is the fastest that the
    hardware has. Latent models and Jacobians are always float32."""

    workers: NonNegativeInt = 0
    """The number of loader processes that read images, and of those that follow the ball. With 0,
    the training process does it. If shared memory is too small for loader processes, gar warns and
    uses as many threads. On a GPU, as many clips also have their actors extracted at once."""

    decode: Literal["auto", "host", "device"] = "auto"
    """Where the frames for fine-tuning are decoded, resized and flipped. ``auto`` is the device if
    that is CUDA. The host does it in any case for crops, videos and images other than JPEG."""

    compile: bool = False
    """Compile the backbone with ``torch.compile`` for fine-tuning. To see whether that pays on
    your device, run ``gar speed recipe`` with and without it."""

    start_method: Literal["fork", "spawn", "forkserver"] | None = None
    """How the loader processes are started. By default it is Python's way on this platform."""

    checkpoint_seconds: NonNegativeFloat = 60.0
    """The time between checkpoints. With 0, one is saved at every step."""

    tensorboard: bool = True
    """Whether to write each epoch's metrics for TensorBoard, in the run's folder."""


class Schedule(Settings):
    """The length, the batch size and the optimizer of one stage of training."""

    epochs: NonNegativeInt = 10
    """The number of passes over the training samples."""

    batch: PositiveInt = 64
    """The number of samples in one update, over all processes together."""

    accumulate: PositiveInt = 1
    """The number of micro-batches in which each process takes its share of a batch. More of them
    save memory. They change the result only with ``actors.backbone.train_norms``."""

    optimizer: Literal["adamw", "muon"] = "adamw"
    """With ``muon``, Muon trains the matrices of residual layers and AdamW trains the rest."""

    lr: PositiveFloat = 1e-3
    """The peak learning rate of everything but the backbone."""

    backbone_lr: PositiveFloat = 1e-4
    """The peak learning rate of the backbone, when it is fine-tuned."""

    weight_decay: NonNegativeFloat = 0.0
    """The decoupled weight decay of matrices and convolution kernels. Biases and the gains of
    norms do not decay."""

    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of the steps in which the learning rate rises to its peak. It then falls to zero
    along a cosine."""

    clip: PositiveFloat = 5.0
    """The largest norm of the gradient, over all parameters together. A longer gradient is scaled
    down to it."""

    def rate(self, step: int, steps: int) -> float:
        """Return the learning rate at ``step`` of ``steps``, as a share of its peak."""
        # Taking the middle of the step keeps the first and the last rate above zero.
        done = (step + 0.5) / steps
        if done < self.warmup:
            return done / self.warmup

        angle = math.pi * (done - self.warmup) / (1 - self.warmup)
        return (1 + math.cos(angle)) / 2


class Augmentation(Settings):
    """The random changes made to each training clip, ``train.augment`` in a config."""

    flip: bool = True
    """Mirror half of the clips, and swap their left and right labels."""
    camera: CameraNoise = CameraNoise()
    """Move the boxes as if the camera had stood elsewhere."""
    boxes: BoxNoise = BoxNoise()
    """Disturb the boxes as a detector does."""
    vary_boxes: bool = False
    """Give each clip from none to one and a half times the noise of ``boxes``, so that the model
    works on clean boxes too."""
    hide: float = Field(0.0, ge=0, le=1)
    """Each clip has up to this share of its actors occluded."""
    scene: float = Field(0.0, ge=0, le=1)
    """The chance that a clip's scene is hidden, so that the model cannot lean on it."""
    key_frame_only: float = Field(0.0, ge=0, le=1)
    """The chance that a clip loses every step but its key frame."""
    frames: PositiveInt | None = None
    """Cut each clip into this many equal stretches, and show one random step of each. The actors
    are missing at the other steps, whose frames are not read. Testing sees every step."""
    ball: BallNoise = BallNoise()
    """Simulate, disturb and hide the ball, in a model that has ``actors.ball``."""


class Anchoring(Settings):
    """What keeps a model near the one that it starts from, ``train.anchor`` in a config."""

    clips: NonNegativeInt = 0
    """How many clips the starting model's answers count for, beside the training clips. Those
    answers are distilled on a second copy of each training clip."""
    augment: Augmentation = Augmentation()
    """The random changes made to that copy. They should be strong, so that it stands for other
    footage. Its ``flip`` and ``frames`` are always those of ``train.augment``."""
    interpolate: float = Field(0.0, ge=0, le=1)
    """After training, move the weights this share of the way back to the starting model's."""


class OwnLosses(Settings):
    """The weights of loss terms that you have registered, by name, ``train.losses`` in a config."""

    latent: dict[str, float] = Field(default_factory=dict)
    """Those that are added in phase 1."""
    classifier: dict[str, float] = Field(default_factory=dict)
    """Those that are added in phase 2."""


class TrainSettings(Settings):
    """How the model is trained, ``train`` in a config."""

    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the first weights, of the order of the clips and of the augmentation."""
    protocol: Literal["select+final", "select", "final", "train"] = "select+final"
    """``select`` trains on the train split, and picks the epoch and the temperature on val.
    ``final`` trains on both splits. ``select+final`` does one after the other. ``train`` trains on
    the train split and never looks at val."""
    init: str | None = None
    """A saved model or a run to start from, or ``bundled``. Its architecture replaces the one in
    a preset, and cannot be overridden."""
    anchor: Anchoring | None = None
    """Keep the model near ``train.init``, so that it does not forget. It has no effect on a model
    that learns other labels."""
    latent: Schedule = Schedule()
    """Phase 1, which trains the latent model without labels."""
    classifier: Schedule = Schedule()
    """Phase 2, which trains the classifier."""
    freeze_encoder: bool = False
    """Keep the encoder as phase 1 left it. Otherwise phase 2 trains it further."""
    joint: NonNegativeFloat = 0.0
    """The weight with which phase 1's loss stays on in phase 2, so that the prior and the decoder
    keep up with the encoder."""
    jacobian: NonNegativeFloat = 1e-3
    """The weight of the L2,1 norm of the classifier's Jacobian, which lets it ignore a latent."""
    jacobian_every: PositiveInt = 1
    """Apply that penalty at every n-th step only, and n times as strongly, which saves time."""
    jacobian_exact: bool = False
    """Compute the whole Jacobian. Otherwise its norm is estimated from one random projection."""
    actions: NonNegativeFloat = 0.0
    """The weight of a second target: each actor's annotated action, if the sport has actions."""
    smoothing: float = Field(0.05, ge=0, lt=1)
    """The label smoothing of the cross-entropy."""
    losses: OwnLosses = OwnLosses()
    """Loss terms of your own."""
    augment: Augmentation = Augmentation()
    """The random changes made to each training clip."""


class ReaderTraining(Settings):
    """How the network that reads whole matches is trained, ``reader`` in a config."""

    model: ReaderSettings | None = ReaderSettings()
    """Its architecture. With null, the reader of ``train.init`` is trained further."""

    sights: PositiveInt = 8000
    """The sights in an epoch. A sight is a stretch of video, and each simulated one is new."""

    steps: int = Field(140, ge=30, le=6000)
    """The length of a sight, in tenths of a second."""

    people: int = Field(20, ge=1, le=limits.ACTORS_PER_FRAME)
    """The slots for people in a sight. A trained reader takes any number."""

    real: float = Field(0.04, ge=0, le=1)
    """The share of the sights that are real. The others are simulated."""

    latent: Schedule = Schedule(epochs=1, batch=16, lr=5e-3)
    """Phase 1, which trains its latent model without labels."""

    classifier: Schedule = Schedule(batch=16, optimizer="muon", lr=3e-3, weight_decay=0.05)
    """Phase 2, which trains the whole reader."""

    joint: NonNegativeFloat = 0.05
    """As ``train.joint``. It keeps the prior, whose noise is read, up with the encoder."""

    jacobian: NonNegativeFloat = 1e-5
    """As ``train.jacobian``. It is applied at every 16th step, and 16 times as strongly."""


class TrainConfig(Settings):
    """The whole config of ``gar train``."""

    data: DataSettings = DataSettings()
    """How the dataset is read."""
    actors: ActorSettings = ActorSettings()
    """What the model sees of a clip."""
    model: ModelSettings = ModelSettings()
    """The networks between the actors and the activity."""
    train: TrainSettings = TrainSettings()
    """How they are trained."""
    reader: ReaderTraining | None = None
    """Also train a reader, after the classifier of clips. Write ``{}`` for the defaults."""

    runtime: RuntimeSettings = RuntimeSettings()
    """Where they are trained. These keys may change when a run is resumed."""
    published_mca: float | None = None
    """A paper's Volleyball accuracy for this method. Benchmarks show it, marked as published."""

    @property
    def keeps_detector_of_init(self) -> bool:
        """Whether training starts from a model, and the config chooses no detector of its own."""
        return bool(self.train.init) and "detector" not in self.actors.model_fields_set

    def for_sport(self, sport: str) -> "TrainConfig":
        """Return the config as a run stores it, with the sport and its players settled."""
        data = self.data.model_copy(update={"sport": sport})
        detector = self.actors.detector.for_sport(SPORTS[sport])
        actors = self.actors.model_copy(update={"detector": detector})
        return self.model_copy(update={"data": data, "actors": actors})

    def sources(self, model: ModelSettings) -> dict[str, str]:
        """Return a hash of each piece of a user's own code that goes into training ``model``."""
        phases = (self.train.losses.latent, self.train.losses.classifier)
        terms = LOSS_TERMS.sources(*(name for each in phases for name in each if each[name]))
        data = OWN_DATASETS.sources(self.data.layout) | SPORTS.sources(self.data.sport)
        return model.sources() | terms | data

    def deciding_keys(self) -> Tree:
        """Return the keys that decide the weights. The others may change when a run is resumed."""
        keys = self.model_dump(exclude={"runtime": True, "published_mca": True, "data": {"cache"}})
        keys["data"]["collective_protocol"] = self.data.collective_protocol
        if self.train.init:
            keys |= {"model": None, "actors": {"detector": keys["actors"]["detector"]}}
        return keys

    @model_validator(mode="after")
    def _check_epochs(self) -> "TrainConfig":
        if not self.train.classifier.epochs and not (self.reader and self.train.init):
            raise ValueError("train.classifier.epochs must be at least 1")
        return self


def load_train_config(name: str | Path, overrides: Overrides = ()) -> TrainConfig:
    """Load a preset or a YAML file, and apply the ``key.path=value`` overrides."""
    config = load_config(TrainConfig, "recognition", name, overrides)
    config.model.check_registered(name)
    for phase, weights in config.train.losses:
        for term in weights:
            LOSS_TERMS.check(term, name, f"train.losses.{phase}")
    if config.data.sport is not None:
        SPORTS.check(config.data.sport, name, "data.sport")
    if config.train.init:
        _refuse_other_architecture(config, name, overrides)
    return config


def _refuse_other_architecture(config: TrainConfig, name: str | Path, overrides: Overrides) -> None:
    """Refuse a key that ``train.init`` would overrule, unless it only comes with a preset."""
    asked = flattened(override_tree(overrides))
    in_file = flattened(read_config(name, "recognition"))
    if in_file.get("train.init"):
        defaults = flattened(TrainConfig().model_dump(mode="json"))
        asked |= {key: value for key, value in in_file.items() if value != defaults.get(key, {})}
    fixed = [key for key in asked if key.startswith(("model.", "actors."))]
    fixed = [key for key in fixed if not key.startswith("actors.detector.")]
    if not fixed:
        return

    from gar.models.store import load_model  # Any other config needs no torch.

    wanted = flattened(config.model_dump(mode="json"))
    own = flattened(load_model(config.train.init).info.model_dump(mode="json"))
    for key in fixed:
        if wanted.get(key, {}) != own.get(key, {}):
            cause = f"'{key}' cannot be changed in {config.train.init}, which training starts from"
            raise bad_input(name, cause, "Leave that key out, or set train.init=null.")
