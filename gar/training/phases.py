"""The two phases that train one model: the latent model first, and then the classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from gar.core.devices import autotuned_convolutions, seed_cpu
from gar.datasets.cache import Cache
from gar.datasets.clip_dataset import ClipDataset, can_decode_on_device
from gar.datasets.extraction import ReadyClip
from gar.features.batch import Batch
from gar.recognition.model import Recogniser
from gar.training.anchoring import Anchor
from gar.training.checkpointer import Checkpointer
from gar.training.loop import Stage, fit
from gar.training.objectives import ClassifierObjective, LatentObjective
from gar.training.runtime import Runtime
from gar.training.scoring import map_batches, validation_metrics
from gar.training.setup import TrainSetup


@dataclass(frozen=True)
class Phases:
    """Makes the two stages that train one model.

    Attributes:
        setup: Holds the config.
        cache: Holds the clips' records.
        runtime: Where the stages run.
        name: What the log calls the stages, before ``/latent`` and ``/classifier``.
        model: The model that they train.

    Example:
        >>> from gar.training.config import load_train_config
        >>> from gar.volleyball.simulator.writing import write_dataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder, (1, 1, 1), 2, [0])
        >>> setup = TrainSetup.make(load_train_config("volleyball-boxes"), folder)
        >>> phases = Phases(setup, Cache(), Runtime(setup.config.runtime), "a", setup.new_model())
        >>> phases.classifier_stage([], [], epochs=3).name
        'a/classifier'
    """

    setup: TrainSetup
    cache: Cache
    runtime: Runtime
    name: str
    model: Recogniser

    @property
    def finetunes(self) -> bool:
        backbone = self.setup.info.actors.backbone
        return backbone is not None and backbone.finetune

    def anchor(self, clips: Sequence[ReadyClip]) -> Anchor | None:
        """Return what holds the model to the one it starts from, if both have the same labels."""
        start = self.setup.start
        settings = self.setup.config.train.anchor
        if start is None or settings is None or start.info.labels != self.setup.info.labels:
            return None
        return Anchor(start, settings, len(clips))

    def latent_stage(self, clips: Sequence[ReadyClip]) -> Stage | None:
        """Standardise a new model's features by ``clips``, and return phase 1 if there is one."""
        settings = self.setup.config.train
        info = self.setup.info
        data = ClipDataset(clips, info.actors, info.labels, self.cache, info.mirror)
        if self.setup.start is None:
            self.model.describer.standardise_by(data.spread())
        if self.model.latent is None or not settings.latent.epochs:
            return None

        objective = LatentObjective(self.model, settings)
        name = f"{self.name}/latent"
        return Stage(name, objective, data, settings.latent, trained=objective.trained)

    def classifier_stage(
        self, clips: Sequence[ReadyClip], held_out: Sequence[ReadyClip], epochs: int
    ) -> Stage:
        """Return phase 2, which validates on the ``held_out`` clips if there are any."""
        settings = self.setup.config.train
        validate = None
        if held_out:
            validate = partial(self._validate, self.classifier_data(held_out, augmented=False))

        backbone = self.model.describer.backbone
        if backbone is not None and self.finetunes and self.runtime.settings.compile:
            backbone.network.compile()

        seed_cpu(settings.seed)  # for the layer that predicts actions
        objective = ClassifierObjective(self.model, settings, self.runtime, self.anchor(clips))
        return Stage(
            f"{self.name}/classifier",
            objective,
            self.classifier_data(clips, augmented=True),
            settings.classifier.model_copy(update={"epochs": epochs}),
            validate,
            has_images=self.finetunes,
            trained=objective.trained,
        )

    def classifier_data(self, clips: Sequence[ReadyClip], *, augmented: bool) -> ClipDataset:
        """Return the clips as phase 2 reads them, for training or else for validation."""
        info = self.setup.info
        wants_bytes = self.finetunes and self.runtime.decodes_on_device
        return ClipDataset(
            clips,
            info.actors,
            info.labels,
            self.cache,
            mirror=info.mirror if augmented else None,
            pixels=self.finetunes,
            encoded=wants_bytes and can_decode_on_device(clips, info.actors),
            shown_steps=self.setup.config.train.augment.frames if augmented else None,
        )

    def _validate(self, data: ClipDataset) -> dict[str, float]:
        logits = map_batches(self._logits, data, self.runtime)
        return validation_metrics(logits, data.targets)

    def _logits(self, batch: Batch, first_clip: int) -> Tensor:
        with self.runtime.autocast("pixels" in batch):
            batch = self.model.describer.embed_pixels(batch)
        return self.model.logits(batch)


def train_both_phases(
    setup: TrainSetup,
    cache: Cache,
    checkpointer: Checkpointer,
    name: str,
    clips: Sequence[ReadyClip],
    held_out: Sequence[ReadyClip],
    epochs: int,
) -> Recogniser:
    """Train a new model.

    Arguments:
        setup: Builds the model.
        cache: Holds the clips' records.
        checkpointer: Logs each epoch, and carries on from where an earlier run stopped.
        name: What the log calls this model's stages, before ``/latent`` and ``/classifier``.
        clips: The clips to train on.
        held_out: The clips to validate on. With any, the model ends on its chosen epoch.
        epochs: The epochs of the classifier.
    """
    seed = setup.config.train.seed
    phases = Phases(setup, cache, checkpointer.runtime, name, setup.new_model())
    latent_stage = phases.latent_stage(clips)
    if latent_stage is not None:
        fit(latent_stage, checkpointer, seed)
    with autotuned_convolutions():
        fit(phases.classifier_stage(clips, held_out, epochs), checkpointer, seed)
    anchor = phases.anchor(clips)
    if anchor is not None:
        anchor.pull_back(phases.model)
    return phases.model
