"""``gar adapt``: train on most rallies, and compare the old model with the new one on the rest."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from gar.adaptation.rallies import RallyClips, has_learned, hold_out
from gar.adaptation.sources import read_rallies
from gar.adaptation.verdict import is_right, judge
from gar.core.config import override_tree
from gar.core.devices import keeping_random_state
from gar.core.errors import bad_input
from gar.core.files import write_json
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.datasets.clip_dataset import ClipDataset
from gar.datasets.clips import Dataset
from gar.datasets.extraction import Extraction, ReadyClip
from gar.datasets.settings import DataSettings
from gar.datasets.simulated import is_simulated
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.recognition.store import MODEL_FILE, load_model, model_file
from gar.registry import SPORTS
from gar.training.annotations import training_annotations
from gar.training.checkpointer import Checkpointer
from gar.training.config import TrainConfig, load_train_config
from gar.training.inputs import training_inputs
from gar.training.known_videos import remembered
from gar.training.phases import train_both_phases
from gar.training.preparation import cache_filler, check_anyone_is_found, extract_together
from gar.training.run_folder import run_folder
from gar.training.runtime import Runtime
from gar.training.setup import TrainSetup

PRESET = "adapt"

FORMAT = "gar-adaptation"
VERSION = 1
REPORT_FILE = "adaptation.json"

FIXED_SECTIONS = ("actors", "model")
"""These sections of a config are the old model's own."""


def adapt(
    sources: Sequence[Path], out: Path, overrides: Sequence[str] = (), overwrite: bool = False
) -> dict[str, Any]:
    """Adapt the model ``train.init`` into the run folder ``out``, and return the report.

    The saved model is the one that was measured, so it has not learned the held-out rallies.
    """
    config = _load_config(overrides)
    old_model = load_model(config.train.init)
    config = config.model_copy(update={"data": _data_settings(config.data, old_model.info)})
    runtime = Runtime(config.runtime)

    rallies = read_rallies(sources, old_model.info, config.data)
    setup = _setup(config, old_model, rallies, sources[0])
    clips = setup.dataset.clips

    files = [*sources, model_file(config.train.init)]
    report_folder = OutputFolder(out, Origin(command="adapt"), [REPORT_FILE], files)
    report_folder.check(overwrite)
    identity = hash_of([(clip.name, clip.label, clip.split) for clip in clips])
    inputs = training_inputs(setup, clips)
    holding = run_folder(out, config, identity, inputs, files, runtime, overwrite, resume=False)
    with holding as training, keeping_random_state():
        assert training is not None  # a finished run has been refused
        extraction = _extract(setup, runtime)
        if runtime.is_main:
            training.begin()
        runtime.wait_for_everyone()
        with closing(Checkpointer(runtime, training.work)) as checkpointer:
            new_model = _train(setup, extraction, checkpointer)

        models = {"model": str(out / MODEL_FILE), "old_model": config.train.init}
        report = models | _report(old_model, new_model, rallies, extraction, runtime)
        if runtime.is_main:
            training.finish(new_model)
            with report_folder.replacing() as staging:
                write_json(staging / REPORT_FILE, {"format": FORMAT, "version": VERSION} | report)
    return report


def _load_config(overrides: Sequence[str]) -> TrainConfig:
    for section in override_tree(overrides):
        if section in FIXED_SECTIONS:
            cause = f"the keys under '{section}' are those of the model that is adapted"
            raise bad_input("the overrides", cause, "Change only data, train and runtime.")
    config = load_train_config(PRESET, overrides)
    if not config.train.init:
        raise bad_input("train.init", "it names no model to adapt", "Leave it out.")
    return config


def _data_settings(data: DataSettings, info: ModelInfo) -> DataSettings:
    """Read datasets with the model's sport and its set of labels, unless the user chooses."""
    inherited = {"sport": info.sport, "labels": info.data.get("labels", data.labels)}
    unset = {key: value for key, value in inherited.items() if key not in data.model_fields_set}
    return data.model_copy(update=unset)


def _setup(
    config: TrainConfig, old_model: Recogniser, rallies: Sequence[RallyClips], path: Path
) -> TrainSetup:
    """Make one dataset of the rallies, whose val split is those that are held out."""
    info = old_model.info
    # A simulated dataset only borrows the numbers of real videos.
    names = info.trained_on_by_name if is_simulated(path) == info.simulated else set()
    learned, held_out = hold_out(rallies, config.train.seed, partial(has_learned, info, names))
    dataset = Dataset(path, labels=info.labels, sport=SPORTS[info.sport])
    dataset.clips += [replace(clip, split="train") for clip in chain(*learned)]
    dataset.clips += [replace(clip, split="val") for clip in chain(*held_out)]
    if not config.train.augment.flip:
        info = info.model_copy(update={"mirror": None})
    return TrainSetup(config, dataset, info, old_model)


def _extract(setup: TrainSetup, runtime: Runtime) -> Extraction:
    flips = setup.info.mirror is not None
    filler = cache_filler(setup.new_model(), setup.config.data, runtime, flips=flips)
    extraction = extract_together(filler, setup.dataset.clips, runtime)
    if not _of_split(extraction, "train"):
        cause = f"it has no usable clips to learn from{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "Check that its videos can be read.")
    check_anyone_is_found(extraction, "train", setup.info, setup.dataset.path)
    return extraction


def _train(setup: TrainSetup, extraction: Extraction, checkpointer: Checkpointer) -> Recogniser:
    """Return the new model. It says of itself all that the old one did, and what it has seen."""
    assert setup.start is not None
    learned = _of_split(extraction, "train")
    epochs = setup.config.train.classifier.epochs
    model = train_both_phases(setup, extraction.cache, checkpointer, "final", learned, [], epochs)

    old_info = setup.start.info
    clips = [ready.clip for ready in learned]
    seen = {
        **remembered(old_info, [], clips),
        "annotations": training_annotations(setup.config, old_info, clips, old_info),
    }
    model.info = setup.info.model_copy(update=seen)
    return model


def _report(
    old_model: Recogniser,
    new_model: Recogniser,
    rallies: Sequence[RallyClips],
    extraction: Extraction,
    runtime: Runtime,
) -> dict[str, Any]:
    """Count what was learned and held out, and compare the two models on the latter."""
    rally_of = {clip.name: number for number, rally in enumerate(rallies) for clip in rally}
    learned = _of_split(extraction, "train")
    held_out = _of_split(extraction, "val")
    learned_rallies = [rally_of[ready.clip.name] for ready in learned]
    held_out_rallies = [rally_of[ready.clip.name] for ready in held_out]

    info = old_model.info
    data = ClipDataset(held_out, info.actors, info.labels, extraction.cache)
    before = is_right(old_model, data, runtime)
    after = is_right(new_model, data, runtime)
    return {
        "learned": {"rallies": len(set(learned_rallies)), "events": len(learned)},
        "held_out": {"rallies": len(set(held_out_rallies)), "events": len(held_out)},
        **judge(before, after, held_out_rallies, len(rallies)),
    }


def _of_split(extraction: Extraction, split: str) -> list[ReadyClip]:
    return [ready for ready in extraction.ready if ready.clip.split == split]
