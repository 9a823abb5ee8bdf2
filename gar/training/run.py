"""``gar train``: one model to choose the epoch on val, and a second on train and val together."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from gar.core.devices import autotuned_convolutions, keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.hashing import hash_of
from gar.core.progress import notice
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, is_simulated
from gar.datasets.extraction import Extraction, ReadyClip, count_box_sources, mixed_source_warnings
from gar.datasets.loader import ClipDataset, can_decode_on_device
from gar.models.features import Batch
from gar.models.order import LabelOrder
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.store import MODEL_FILE, model_file
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.training.checkpoint import Checkpointer
from gar.training.config import TrainConfig
from gar.training.known_videos import remembered
from gar.training.loop import Stage, chosen_epoch, fit
from gar.training.losses import (
    Anchor,
    ClassifierObjective,
    LatentObjective,
    check_head,
    map_batches,
    validation_metrics,
)
from gar.training.run_folder import as_run_began, run_folder, training_inputs
from gar.training.runtime import Runtime
from gar.training.setup import (
    TrainSetup,
    cache_filler,
    check_anyone_is_found,
    extract_together,
    has_actions,
    needs_detector,
    plugin_warnings,
    training_annotations,
)

# The two phases that train one model: the latent model first, and then the classifier.


@dataclass(frozen=True)
class Phases:
    """Makes the two stages that train one model.

    Attributes:
        setup: Holds the config.
        cache: Holds the clips' records.
        runtime: Where the stages run.
        name: What the log calls the stages, before ``/latent`` and ``/classifier``.
        model: The model that they train.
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


FEWEST_VAL_CLIPS = 30
"""Fewer would pick the epoch and the temperature by luck."""

CHOSEN_METRICS = ("epoch", "val_mca", "val_loss", "temperature")


@dataclass(frozen=True)
class TrainResult:
    """A finished run. It can be passed wherever the path of a model can.

    Attributes:
        model: The saved model.
        chosen: The ``epoch`` that was chosen on val, with its ``val_mca``, ``val_loss`` and
            ``temperature``. It is empty if none was chosen.
        fresh: False if the run had already finished, so that nothing was trained.

    Example:
        >>> result = TrainResult(Path("run/model.safetensors"), {"epoch": 12})
        >>> Path(result).name
        'model.safetensors'
    """

    model: Path
    chosen: dict[str, Any]
    fresh: bool = True

    def __fspath__(self) -> str:
        return str(self.model)


def train(
    config: TrainConfig,
    data: Path,
    out: Path,
    overwrite: bool = False,
    resume: bool = False,
    plugins: Plugins = NO_PLUGINS,
) -> TrainResult:
    """Train into the folder ``out``. An unfinished run of the same config and data is resumed.

    A finished run is an error, unless ``overwrite`` replaces it or ``resume`` accepts it as it is.
    """
    runtime = Runtime(config.runtime)
    if not overwrite:
        config = as_run_began(config, out)
    setup = TrainSetup.make(config, data)
    if config.data.sport is None:
        notice(f"Sport: {setup.info.sport}, going by the labels. Set data.sport to choose another.")

    clips = [clip for clip in setup.dataset.clips if clip.split in ("train", "val")]
    listing = [(clip.name, clip.label, clip.split) for clip in clips]
    identity = hash_of(listing, *plugins.names.values())
    inputs = training_inputs(setup, clips)
    files = [data, model_file(config.train.init)] if config.train.init else [data]
    holding = run_folder(
        out, setup.resolved_config, identity, inputs, files, runtime, overwrite, resume
    )
    with holding as training:
        if training is None:
            return TrainResult(out / MODEL_FILE, {}, fresh=False)
        with keeping_random_state():
            extraction = _extract(setup, clips, runtime, plugins)
            if runtime.is_main:
                training.begin()
            runtime.wait_for_everyone()
            with closing(Checkpointer(runtime, training.work)) as checkpointer:
                model, chosen = _follow_protocol(setup, extraction, checkpointer)
        model.info = model.info.model_copy(update={"warnings": extraction.warnings})
        if needs_detector(clips):
            model.info = model.info.model_copy(update={"plugins": plugins.stored_names})
        if runtime.is_main:
            training.finish(model)
    return TrainResult(out / MODEL_FILE, chosen)


def _extract(
    setup: TrainSetup, clips: Sequence[Clip], runtime: Runtime, plugins: Plugins
) -> Extraction:
    """Make the clips ready. The detector's memory is free again once this returns."""
    model = setup.new_model()
    check_head(model, setup.config.train, runtime.device)
    plugin_warnings(plugins, clips, setup.start.info if setup.start else setup.info)

    flips = setup.info.mirror is not None
    filler = cache_filler(model, setup.config.data, runtime, plugins, flips)
    extraction = extract_together(filler, clips, runtime)
    if not any(ready.clip.split == "train" for ready in extraction.ready):
        cause = f"it has no usable training clips{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "gar inspect lists its problems.")
    check_anyone_is_found(extraction, "train", setup.info, setup.dataset.path)

    box_sources = count_box_sources(extraction, setup.config.data)
    for warning in [*extraction.gap_warnings, *mixed_source_warnings(box_sources)]:
        notice(f"Warning: {warning}")
    if filler.ball_finder is not None:
        found = sum(ready.clip.shows_ball for ready in extraction.ready)
        notice(f"The ball was found in {found} of {len(extraction.ready)} clips.")
    if setup.config.train.actions and setup.dataset.sport.actions:
        _notice_missing_actions(clips)
    return extraction


def _notice_missing_actions(clips: Sequence[Clip]) -> None:
    annotated = sum(map(has_actions, clips))
    if annotated < len(clips):
        notice(
            f"Warning: {len(clips) - annotated} of {len(clips)} clips have no annotated actions, "
            "so train.actions learns nothing from them."
        )


def _selects(setup: TrainSetup, val_clips: int) -> bool:
    """Say whether to choose the epoch and the temperature on val."""
    protocol = setup.config.train.protocol
    if protocol == "select" and not val_clips:
        fix = "Set data.split, or train.protocol=final."
        raise bad_input(setup.dataset.path, "it has no usable val clips", fix)
    if protocol == "select+final" and val_clips < FEWEST_VAL_CLIPS:
        notice(
            f"{val_clips} val clips are too few to choose by, "
            "so the config's epochs are used as they are."
        )
        return False
    return protocol in ("select", "select+final")


def _follow_protocol(
    setup: TrainSetup, extraction: Extraction, checkpointer: Checkpointer
) -> tuple[Recogniser, dict[str, Any]]:
    """Return the model to save, and what was chosen on val."""
    settings = setup.config.train
    cache = extraction.cache
    training = [ready for ready in extraction.ready if ready.clip.split == "train"]
    held_out = [ready for ready in extraction.ready if ready.clip.split == "val"]
    epochs = settings.classifier.epochs
    chosen = {}

    if _selects(setup, len(held_out)):
        check_anyone_is_found(extraction, "val", setup.info, setup.dataset.path)
        model = train_both_phases(setup, cache, checkpointer, "select", training, held_out, epochs)
        best = chosen_epoch(checkpointer.records("select/classifier"))
        chosen = {name: best[name] for name in CHOSEN_METRICS}
        epochs = chosen["epoch"]
    if settings.protocol != "select":
        training = training if settings.protocol == "train" else extraction.ready
        model = train_both_phases(setup, cache, checkpointer, "final", training, [], epochs)

    model.info = _trained_info(setup, [ready.clip for ready in training], chosen)
    return model, chosen


def _trained_info(setup: TrainSetup, clips: Sequence[Clip], chosen: dict[str, Any]) -> ModelInfo:
    """Return the model's info with what training on ``clips`` has taught besides the weights."""
    start = setup.start.info if setup.start else None
    before = start or setup.info
    order_field = "order" if setup.dataset.sport.has_rallies else "context_order"
    learned = {
        "temperature": chosen.get("temperature", before.temperature),
        "simulated": is_simulated(setup.dataset.path),
        **remembered(before, setup.dataset.clips, clips),
        "annotations": training_annotations(setup.config, setup.info, clips, start),
        "plugins": before.plugins,
        order_field: _label_order(setup.info, before, clips),
    }
    return setup.info.model_copy(update=learned)


def _label_order(info: ModelInfo, before: ModelInfo, clips: Sequence[Clip]) -> LabelOrder | None:
    """Return the order of the model that training began from, or else the one the clips show."""
    inherited = before.order or before.context_order
    if inherited and before.labels == info.labels:
        return inherited

    timed = [clip for clip in clips if math.isfinite(clip.time)]
    moments = [(clip.video, clip.time) for clip in timed]
    labels = [info.labels.index(clip.label) for clip in timed]
    order = LabelOrder.learn(moments, labels, len(info.labels), info.mirror)
    return order if order.known else None
