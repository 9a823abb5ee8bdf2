"""``gar train``: from a config and a dataset to a saved model.

setup.py        reads the dataset, builds the model, and puts each clip's actors in the cache
train_model     runs phase 1 and phase 2, each a ``Stage`` with an objective from losses.py
reading.py      does the same for a reader of whole matches, if the config has one
loop.py         fits a stage
run_folder.py   resumes a run that was stopped, and saves the model
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gar.core.devices import autotuned_convolutions, keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, is_simulated
from gar.datasets.extraction import Extraction, ReadyClip, count_box_sources, mixed_source_warnings
from gar.datasets.loader import ClipDataset, can_decode_on_device
from gar.models.order import LabelOrder
from gar.models.recogniser import Recogniser
from gar.models.store import MODEL_FILE, model_file
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.training.checkpoint import Checkpointer
from gar.training.config import OwnLosses, TrainConfig
from gar.training.known_videos import remembered
from gar.training.loop import Stage, chosen_epoch, fit
from gar.training.losses import Anchor, ClassifierObjective, LatentObjective, check_head, validate
from gar.training.reading import new_reader, train_reader
from gar.training.run_folder import RunFolder, RunRecord, as_run_began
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

FEWEST_VAL_CLIPS = 30
"""Fewer would pick the epoch and the temperature by luck."""

MOST_REFIT_CLIPS = 512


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

    record = RunRecord.of(config.for_sport(setup.info.sport), setup, clips, plugins)
    files = [data, model_file(config.train.init)] if config.train.init else [data]
    run = RunFolder(out, record, files, runtime)
    with run.locked(overwrite, resume) as is_finished, keeping_random_state():
        if is_finished:
            return TrainResult(out / MODEL_FILE, {}, fresh=False)

        extraction = _extract(setup, clips, runtime, plugins)
        cache = extraction.cache
        learned = of_split(extraction, "train")
        val = of_split(extraction, "val")
        protocol = config.train.protocol
        epochs = config.train.classifier.epochs
        chosen: dict[str, Any] = {}

        with run.checkpointing() as checkpointer:
            # One model learns the train split, and chooses the epoch and the temperature on val.
            if _selects(protocol, len(val), data):
                check_anyone_is_found(extraction, "val", setup.info, setup.dataset.path)
                model = train_model("select", setup, learned, val, epochs, cache, checkpointer)
                best = chosen_epoch(checkpointer.records("select/classifier"))
                chosen = {key: best[key] for key in ("epoch", "val_mca", "val_loss", "temperature")}
                epochs = chosen["epoch"]

            # A second one learns both splits, for that many epochs.
            if protocol != "select":
                learned = learned if protocol == "train" else extraction.ready
                model = train_model("final", setup, learned, [], epochs, cache, checkpointer)

            if epochs:
                refit_latent_model(setup, model, learned, cache, runtime, plugins)
            model.set_reader(setup.start_reader)
            if config.reader is not None:
                sport = setup.dataset.sport
                reader = setup.start_reader or deepcopy(sport.reader())
                if config.reader.model is not None:
                    reader = new_reader(config.reader.model, config.train.seed)
                model.set_reader(reader and reader.to(runtime.device))
                sights = sport.reader_sights(data, config, reader)
                train_reader(model, sights, config, checkpointer)

        facts = _besides_weights(setup, [ready.clip for ready in learned], chosen)
        facts["warnings"] = extraction.warnings
        facts["sources"] = record.config.sources(setup.info.model)
        if needs_detector(clips):
            facts["plugins"] = plugins.stored_names
        model.info = model.info.model_copy(update=facts)
        run.finish(model)
    return TrainResult(out / MODEL_FILE, chosen)


def train_model(
    name: str,
    setup: TrainSetup,
    clips: Sequence[ReadyClip],
    val: Sequence[ReadyClip],
    epochs: int,
    cache: Cache,
    checkpointer: Checkpointer,
) -> Recogniser:
    """Take a new model through both phases, which the log calls ``name/latent`` and so on.

    Phase 2 has so many ``epochs``. With any ``val`` clips, it ends on the one that they choose.
    """
    seed = setup.config.train.seed
    model = setup.new_model()
    phase_1 = latent_stage(name, setup, model, clips, cache)
    if phase_1 is not None:
        fit(phase_1, checkpointer, seed)

    phase_2 = classifier_stage(name, setup, model, clips, val, epochs, cache, checkpointer.runtime)
    with autotuned_convolutions():
        fit(phase_2, checkpointer, seed)

    anchor = _anchor(setup, clips)
    if anchor is not None:
        anchor.pull_back(model)
    return model


def latent_stage(
    name: str, setup: TrainSetup, model: Recogniser, clips: Sequence[ReadyClip], cache: Cache
) -> Stage | None:
    """Standardise a new model's features by ``clips``, and return phase 1 if there is one."""
    settings = setup.config.train
    data = ClipDataset(clips, setup.info.actors, setup.info.labels, cache, setup.info.mirror)
    if setup.start is None:
        model.describer.standardise_by(data.spread())
    if model.latent is None or not settings.latent.epochs:
        return None
    seed_cpu(settings.seed)  # for the weights of a user's loss terms
    objective = LatentObjective(model, settings)
    return Stage(f"{name}/latent", objective, data, settings.latent, trained=objective.trained)


def refit_latent_model(
    setup: TrainSetup,
    model: Recogniser,
    clips: Sequence[ReadyClip],
    cache: Cache,
    runtime: Runtime,
    plugins: Plugins = NO_PLUGINS,
) -> None:
    """Repeat phase 1 for the decoder and the prior alone, since phase 2 has moved the latents.

    It changes no answer of the model. It keeps no checkpoint, so a resumed run begins it again.
    """
    settings = setup.config.train
    schedule = settings.latent
    backbone = setup.info.actors.backbone
    finetunes = backbone is not None and backbone.finetune
    if model.latent is None or not schedule.epochs or (settings.freeze_encoder and not finetunes):
        return

    # A fine-tuned backbone describes clips anew. Some stand for all, which spares the disk.
    if finetunes:
        filler = cache_filler(model, setup.config.data, runtime, plugins, flips=setup.flips)
        filler.cache = cache  # which has their tracks, even if it is a temporary one
        stride = math.ceil(len(clips) / MOST_REFIT_CLIPS)
        clips = extract_together(filler, [each.clip for each in clips[::stride]], runtime).ready
        schedule = schedule.model_copy(update={"epochs": schedule.epochs * stride})

    data = ClipDataset(clips, setup.info.actors, setup.info.labels, cache, setup.info.mirror)
    objective = LatentObjective(model, settings.model_copy(update={"losses": OwnLosses()}))
    trained = [model.latent.decoder] + ([] if model.carries_latents else [model.latent.prior])
    stage = Stage("decoder and prior", objective, data, schedule, trained=trained)
    fit(stage, Checkpointer(runtime), settings.seed)


def classifier_stage(
    name: str,
    setup: TrainSetup,
    model: Recogniser,
    clips: Sequence[ReadyClip],
    val: Sequence[ReadyClip],
    epochs: int,
    cache: Cache,
    runtime: Runtime,
) -> Stage:
    """Return phase 2. It reads the clips' frames if it fine-tunes, and otherwise only the cache."""
    settings = setup.config.train
    info = setup.info
    backbone = model.describer.backbone
    finetunes = backbone is not None and backbone.settings.finetune
    if backbone is not None and finetunes and runtime.settings.compile:
        backbone.network.compile()

    def dataset(part: Sequence[ReadyClip], **changes: Any) -> ClipDataset:
        wants_bytes = finetunes and runtime.decodes_on_device
        encoded = wants_bytes and can_decode_on_device(part, info.actors)
        return ClipDataset(
            part, info.actors, info.labels, cache, pixels=finetunes, encoded=encoded, **changes
        )

    val_data = dataset(val, both_views=setup.flips)

    seed_cpu(settings.seed)  # for the layer that predicts actions
    objective = ClassifierObjective(model, settings, runtime, _anchor(setup, clips))
    return Stage(
        f"{name}/classifier",
        objective,
        dataset(clips, mirror=info.mirror, shown_steps=settings.augment.frames),
        settings.classifier.model_copy(update={"epochs": epochs}),
        validate=partial(validate, model, val_data, runtime) if val else None,
        has_images=finetunes,
        trained=objective.trained,
    )


def of_split(extraction: Extraction, split: str) -> list[ReadyClip]:
    return [ready for ready in extraction.ready if ready.clip.split == split]


def _anchor(setup: TrainSetup, clips: Sequence[ReadyClip]) -> Anchor | None:
    """Return what holds the model to its start. More new clips move the model further."""
    settings = setup.config.train.anchor
    if setup.start is None or settings is None or setup.start.info.labels != setup.info.labels:
        return None
    return Anchor(setup.start, settings, weight=settings.clips / len(clips))


def _extract(
    setup: TrainSetup, clips: Sequence[Clip], runtime: Runtime, plugins: Plugins
) -> Extraction:
    """Put the clips' actors in the cache. The detector's memory is free again once this returns."""
    config = setup.config
    model = setup.new_model()
    check_head(model, config.train, runtime.device)
    plugin_warnings(plugins, clips, setup.start.info if setup.start else setup.info)

    filler = cache_filler(model, config.data, runtime, plugins, flips=setup.flips)
    extraction = extract_together(filler, clips, runtime)
    if not of_split(extraction, "train"):
        cause = f"it has no usable training clips{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "gar inspect lists its problems.")
    check_anyone_is_found(extraction, "train", setup.info, setup.dataset.path)

    box_sources = count_box_sources(extraction, config.data)
    for warning in [*extraction.gap_warnings, *mixed_source_warnings(box_sources)]:
        notice(f"Warning: {warning}")
    if filler.ball_finder is not None:
        found = sum(ready.clip.shows_ball for ready in extraction.ready)
        notice(f"The ball was found in {found} of {len(extraction.ready)} clips.")
    without_actions = sum(not has_actions(clip) for clip in clips)
    if without_actions and config.train.actions and setup.dataset.sport.actions:
        notice(
            f"Warning: {without_actions} of {len(clips)} clips have no annotated actions, "
            "so train.actions learns nothing from them."
        )
    return extraction


def _selects(protocol: str, val_clips: int, data: Path) -> bool:
    """Say whether to choose the epoch and the temperature on val."""
    if protocol == "select" and not val_clips:
        fix = "Set data.split, or train.protocol=final."
        raise bad_input(data, "it has no usable val clips", fix)
    if protocol == "select+final" and val_clips < FEWEST_VAL_CLIPS:
        notice(
            f"{val_clips} val clips are too few to choose by, "
            "so the config's epochs are used as they are."
        )
        return False
    return protocol in ("select", "select+final")


def _besides_weights(
    setup: TrainSetup, clips: Sequence[Clip], chosen: dict[str, Any]
) -> dict[str, Any]:
    """Return the fields of the model's ``ModelInfo`` that training on ``clips`` has settled."""
    info = setup.info
    start = setup.start.info if setup.start else None
    before = start or info

    order = before.order or before.context_order
    if not order or before.labels != info.labels:
        timed = [clip for clip in clips if math.isfinite(clip.time)]
        moments = [(clip.video, clip.time) for clip in timed]
        labels = [info.labels.index(clip.label) for clip in timed]
        counted = LabelOrder.learn(moments, labels, len(info.labels), info.mirror)
        order = counted if counted.known else None

    return {
        "temperature": chosen.get("temperature", before.temperature),
        "simulated": is_simulated(setup.dataset.path),
        **remembered(before, setup.dataset.clips, clips),
        "annotations": training_annotations(setup.config, info, clips, start),
        "plugins": before.plugins,
        "order" if setup.dataset.sport.has_rallies else "context_order": order,
    }
