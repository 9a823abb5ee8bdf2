"""``gar train``: one model to choose the epoch on val, and a second on train and val together."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gar.core.devices import keeping_random_state
from gar.core.errors import bad_input
from gar.core.hashing import hash_of
from gar.core.progress import notice
from gar.datasets.box_sources import count_box_sources, mixed_source_warnings
from gar.datasets.clips import Clip
from gar.datasets.extraction import Extraction
from gar.datasets.simulated import is_simulated
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.recognition.order import LabelOrder
from gar.recognition.store import MODEL_FILE, model_file
from gar.tracking.plugins import NO_PLUGINS, Plugins
from gar.training.annotations import has_actions, training_annotations
from gar.training.checkpointer import Checkpointer
from gar.training.config import TrainConfig
from gar.training.inputs import training_inputs
from gar.training.known_videos import remembered
from gar.training.loop import chosen_epoch
from gar.training.objectives import check_head
from gar.training.phases import train_both_phases
from gar.training.preparation import (
    cache_filler,
    check_anyone_is_found,
    extract_together,
    needs_detector,
    plugin_warnings,
)
from gar.training.run_folder import as_run_began, run_folder
from gar.training.runtime import Runtime
from gar.training.setup import TrainSetup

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
