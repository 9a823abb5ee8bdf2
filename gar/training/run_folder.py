"""A run's folder: whether it is new, to be resumed, or somebody's finished work."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple

from gar.core.config import Tree, merged, validate
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import has_format, lock_directory, read_json, write_json
from gar.core.hashing import hash_of
from gar.core.outputs import PRIVATE_FOLDER, Origin, OutputFolder, set_aside
from gar.core.progress import notice
from gar.core.tensors import digest
from gar.datasets.clips import Clip, FrameFiles, VideoSteps
from gar.datasets.extraction import box_source
from gar.datasets.opening import EVERY_SPLIT
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.store import (
    DEFAULT_MODEL,
    DEFAULT_OF_VERSION_1,
    MODEL_FILE,
    PROTOCOL_BEFORE_VERSION_3,
    RUN_FILE,
    RUN_FORMAT,
    SPORT_OF_VERSION_1,
    private_paths,
    save_model,
)
from gar.training.checkpoint import CHECKPOINT_FILE, EVENTS_SUFFIX, METRICS_FILE, TENSORBOARD_FOLDER
from gar.training.config import TrainConfig, load_train_config
from gar.training.runtime import Runtime
from gar.training.setup import TrainSetup
from gar.video.images import list_images

# Hashes of what a run or a score was made from, by which a stale one is noticed.
#
# They depend on contents and never on paths or dates, so a dataset can be copied or moved.


Inputs = dict[str, str]
"""A hash for each kind of input, such as ``labels`` or ``boxes``. The names are stored."""

SAMPLE_BYTES = 4096
"""So much is read from the middle of a video or a frame. All of them would take many minutes."""

SOURCES_THAT_READ_FRAMES = ("detected", "tracked")


def training_inputs(setup: TrainSetup, clips: Sequence[Clip]) -> Inputs:
    """Hash the clips of a run, and the weights that it starts from."""
    backbone = setup.info.actors.backbone
    weights: str | list[str] | None = None
    if setup.start is not None:
        weights = digest(setup.start.state_dict())
    elif backbone is not None and backbone.weights not in ("pretrained", "random"):
        weights = _local_weights(backbone.weights)
    return {**_clip_inputs(clips, setup.info, setup.config.data), "weights": hash_of(weights)}


def scoring_inputs(model: Recogniser, clips: Sequence[Clip], data: DataSettings) -> Inputs:
    """Hash a model, and the clips that it is scored on."""
    model_hash = hash_of(digest(model.state_dict()), model.info.model_dump(mode="json"))
    return {**_clip_inputs(clips, model.info, data), "model": model_hash}


def changed_inputs(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Name the inputs that differ. One that was not stored is not known to differ."""
    return [name for name in current if name in stored and stored[name] != current[name]]


def _clip_inputs(clips: Sequence[Clip], info: ModelInfo, data: DataSettings) -> Inputs:
    sources = [box_source(clip, data) for clip in clips]
    labels = [(clip.name, clip.video, clip.time, clip.label, clip.split) for clip in clips]

    footages = []
    for clip, source in zip(clips, sources, strict=True):
        if info.actors.backbone is not None or source in SOURCES_THAT_READ_FRAMES:
            footages.append(clip.footage)
        if clip.ball_footage is not None:
            footages.append(clip.ball_footage)

    detector = _local_weights(info.actors.detector.name) if "detected" in sources else None
    return {
        "labels": hash_of(labels, info.labels),
        "boxes": hash_of([_boxes(clip) for clip in clips], detector),
        "ball": hash_of([clip.ball for clip in clips]),
        "features": hash_of([clip.features for clip in clips]),
        "frames": hash_of(_frames(footages)),
    }


def _boxes(clip: Clip) -> Any:
    tracks = clip.tracks
    if tracks is None:
        return None
    return [tracks.boxes, tracks.visible, tracks.actions, clip.aspect]


def _frames(footages: Sequence[FrameFiles | VideoSteps | None]) -> list[str | None]:
    sample_video = cache(_sample_video)  # many clips share one video
    samples: list[str | None] = []
    for footage in footages:
        if footage is None:
            samples.append(None)
        elif isinstance(footage, FrameFiles):
            samples.append(_sample_files([path for path in footage.paths if path is not None]))
        else:
            samples.append(sample_video(footage.path))
    return samples


def _sample_video(path: Path) -> str | None:
    return _sample_files(list_images(path) if path.is_dir() else [path])


def _sample_files(paths: Sequence[Path]) -> str | None:
    """Hash every file's size and a sample of the middle file, or return None if one is gone."""
    if not paths:
        return None
    middle = len(paths) // 2
    try:
        sizes = [path.stat().st_size for path in paths]
        with paths[middle].open("rb") as file:
            file.seek(sizes[middle] // 2)
            sample = file.read(SAMPLE_BYTES)
    except OSError:  # extraction reports the clip
        return None
    return hash_of(sizes, sample.hex())


def _local_weights(name: str) -> list[str] | None:
    """Hash the weights in the folder ``name``. A model on the hub is known by its name alone."""
    folder = Path(name)
    if not folder.is_dir():
        return None
    hashes = []
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes


# ``run.json``: what a run was made from, and whether it has finished.


FORMAT = RUN_FORMAT
VERSION = 3

KEYS_NAMED = 3
"""A message names so many of the settings that differ."""


class RunRecord(NamedTuple):
    """What ``run.json`` holds. A run whose ``first_version`` is 1 began without ``inputs``."""

    config: TrainConfig
    clips: str
    inputs: Inputs
    finished: bool
    first_version: int = VERSION

    def write(self, folder: Path, paths: dict[str, str] | None = None) -> None:
        """Write the file, with the ``paths`` on this machine that the saved model leaves out."""
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "first_version": self.first_version,
            "finished": self.finished,
            "clips": self.clips,
            "inputs": self.inputs,
            "recipe": self.config.model_dump(mode="json"),
            "paths": paths or {},
        }
        write_json(folder / RUN_FILE, stored)


def earlier_run(folder: Path) -> RunRecord | None:
    """Return the run in ``folder``, unless there is none or it has nothing to show yet."""
    path = folder / RUN_FILE
    has_work = (folder / CHECKPOINT_FILE).exists() or (folder / MODEL_FILE).exists()
    if not has_work or not path.exists():
        return None

    if not has_format(path, FORMAT):
        raise bad_input(path, "this file is damaged, or is not gar's", OTHER_OUT)
    stored = read_json(path, FORMAT, VERSION)
    config = stored.get("recipe")
    if stored["version"] == 1 and isinstance(config, dict):
        config = merged(config, {"data": {"sport": SPORT_OF_VERSION_1}})
        if config.get("train", {}).get("init") == DEFAULT_MODEL:
            config = merged(config, {"train": {"init": DEFAULT_OF_VERSION_1}})
    if stored["version"] < 3 and isinstance(config, dict):
        config = merged({"data": PROTOCOL_BEFORE_VERSION_3}, config)
    finished = bool(stored.get("finished"))
    inputs = stored.get("inputs", {})
    if not isinstance(inputs, dict):
        raise bad_input(path, "the file is damaged", "Restore it or delete it.")
    first_version = stored.get("first_version", stored["version"])
    settings = validate(TrainConfig, config, path)
    return RunRecord(settings, stored.get("clips", ""), inputs, finished, first_version)


def difference_between(earlier: RunRecord, run: RunRecord) -> str | None:
    """Say what keeps ``run`` from carrying on with ``earlier``, if anything does."""
    keys = _differing_keys(earlier.config.deciding_keys(), run.config.deciding_keys())
    if keys:
        return f"other settings ({', '.join(keys[:KEYS_NAMED])})"
    if earlier.clips != run.clips:
        return "other clips or labels, or another detector or tracker"
    changed = changed_inputs(earlier.inputs, run.inputs)
    return f"other {' and '.join(changed)}" if changed else None


def _differing_keys(first: Tree, second: Tree) -> list[str]:
    keys = []
    for key in first | second:
        ours = first.get(key)
        theirs = second.get(key)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            keys += [f"{key}.{inner}" for inner in _differing_keys(ours, theirs)]
        elif ours != theirs:
            keys.append(key)
    return keys


# Resuming a run with the config that it began with, although gar's presets have changed since.


CHANGED_PRESET = "volleyball"
ITS_RELEASED_FORM = "volleyball-plain"


def with_earlier_defaults(config: TrainConfig, stored: TrainConfig, folder: Path) -> TrainConfig:
    """Keep a run's sport, the model that ``bundled`` meant, and what presets did not yet set."""
    if config.data.sport is None:
        config = _with_data(config, sport=stored.data.sport)
    if config.train.init == DEFAULT_MODEL and stored.train.init == DEFAULT_OF_VERSION_1:
        train = config.train.model_copy(update={"init": DEFAULT_OF_VERSION_1})
        config = config.model_copy(update={"train": train})
    if config.train.anchor is not None and "anchor" not in stored.train.model_fields_set:
        notice(f"{folder} began without train.anchor. Pass --overwrite to start again with it.")
        train = config.train.model_copy(update={"anchor": None})
        config = config.model_copy(update={"train": train})
    return config


def with_defaults_of_version_2(
    config: TrainConfig, stored: TrainConfig, finished: bool
) -> TrainConfig:
    """Keep a run's Collective protocol, and until it has finished, its unnamed loss weights."""
    if stored.data.collective_protocol == "centred":
        config = _with_data(config, collective_protocol="centred")
    latent = config.model.latent
    if finished or latent is None or stored.model.latent is None:
        return config
    if latent.weights.model_fields_set:
        named = latent.weights.model_dump(exclude_unset=True)
        weights = stored.model.latent.weights.model_copy(update=named)
        latent = latent.model_copy(update={"weights": weights})
    return config.model_copy(update={"model": config.model.model_copy(update={"latent": latent})})


def with_released_preset(config: TrainConfig, stored: TrainConfig, folder: Path) -> TrainConfig:
    """Return the stored config if ``config`` differs from it only as the preset has changed.

    That also serves the variants and users' own files that build on the preset.
    """
    asked = config.deciding_keys()
    began_with = stored.deciding_keys()
    new_preset = load_train_config(CHANGED_PRESET).deciding_keys()
    old_preset = load_train_config(ITS_RELEASED_FORM).deciding_keys()
    if asked == began_with or not _is_same_change(began_with, asked, old_preset, new_preset):
        return config

    notice(
        f"{folder} keeps the preset {CHANGED_PRESET} as it was when the run began, which is now "
        f"called {ITS_RELEASED_FORM}. Pass --overwrite to start again with today's."
    )
    free_keys = {"runtime": config.runtime, "published_mca": config.published_mca}
    return _with_data(stored, cache=config.data.cache).model_copy(update=free_keys)


def _is_same_change(before: Any, after: Any, old_preset: Any, new_preset: Any) -> bool:
    """Say whether each key that differs went from the old preset's value to the new one's."""
    if before == after:
        return True
    trees = (before, after, old_preset, new_preset)
    if not all(isinstance(tree, dict) for tree in trees):
        return before == old_preset and after == new_preset
    keys = before.keys() | after.keys()
    return all(_is_same_change(*(tree.get(key) for tree in trees)) for key in keys)


def _with_data(config: TrainConfig, **changes: Any) -> TrainConfig:
    return config.model_copy(update={"data": config.data.model_copy(update=changes)})


NEXT_RUN = Path(PRIVATE_FOLDER, "next-run")
"""Where a run trains that is to replace a finished one."""

SCORES_FORMAT = "gar-test"
SCORES_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
CONFUSION_FILE = "confusion.png"
"""``gar test`` writes these three into a folder that is named after the split."""

BENCHMARK_FILE = "benchmark-{split}.json"


def as_run_began(config: TrainConfig, folder: Path) -> TrainConfig:
    """Return the config as its presets and defaults were when the run in ``folder`` began."""
    earlier = earlier_run(folder / NEXT_RUN) or earlier_run(folder)
    if earlier is None:
        return config
    config = with_earlier_defaults(config, earlier.config, folder)
    if earlier.first_version < 3:
        config = with_defaults_of_version_2(config, earlier.config, earlier.finished)
    if earlier.first_version == 1:
        config = with_released_preset(config, earlier.config, folder)
    return config


@dataclass(frozen=True)
class Training:
    """The training that is left to do in a run's folder. Only the main process calls its methods.

    Attributes:
        outputs: The run's folder.
        work: Where the checkpoint and the curves go. While the folder holds an earlier model, this
            is a hidden subfolder, so that the earlier run stays whole until the new one is.
        run: What ``run.json`` is to hold.
        is_new: Whether it starts from nothing.
    """

    outputs: OutputFolder
    work: Path
    run: RunRecord
    is_new: bool

    def begin(self) -> None:
        """Clear the place for a new run. Call it once the run is known to be possible."""
        if not self.is_new:
            return
        folder = self.outputs.path
        rmtree(folder / NEXT_RUN, ignore_errors=True)
        if self.work != folder:
            notice(
                f"Training in {self.work}, until the new run can replace the earlier one. "
                "If it is stopped, resume it without --overwrite, which would start it again."
            )
            self.run.write(self.work)
            return

        if has_format(folder / RUN_FILE, FORMAT) and not _is_finished(folder):
            for name in (CHECKPOINT_FILE, METRICS_FILE, *_event_files(folder)):
                (folder / name).unlink(missing_ok=True)
        else:
            set_aside(folder, [RUN_FILE, CHECKPOINT_FILE, METRICS_FILE, *_event_files(folder)])
        self.run.write(folder)

    def finish(self, model: Recogniser) -> None:
        """Save the model, and let the run replace an earlier one."""
        folder = self.outputs.path
        finished = self.run._replace(finished=True)
        if self.work != folder:
            save_model(model, self.work / MODEL_FILE)
            finished.write(self.work, private_paths(model.info))
            _promote_next_run(self.outputs)
            return

        _set_scores_aside(folder)
        with self.outputs.replacing(whole=False) as staging:
            save_model(model, staging / MODEL_FILE)
        finished.write(folder, private_paths(model.info))
        names = [RUN_FILE, METRICS_FILE, *_event_files(folder)]
        self.outputs.take({name: folder / name for name in names})
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def _is_finished(folder: Path) -> bool:
    return bool(read_json(folder / RUN_FILE, FORMAT, VERSION).get("finished"))


def _event_files(folder: Path, suffix: str = EVENTS_SUFFIX) -> list[str]:
    paths = folder.glob(f"{TENSORBOARD_FOLDER}/events.out.tfevents.*{suffix}")
    return [path.relative_to(folder).as_posix() for path in paths]


def _promote_next_run(outputs: OutputFolder) -> None:
    """Move a finished run out of the hidden folder. After a kill, the next call completes that."""
    work = outputs.path / NEXT_RUN
    if not (work / RUN_FILE).exists() or not _is_finished(work):
        return
    if (work / MODEL_FILE).exists():
        _set_scores_aside(outputs.path)
    names = [MODEL_FILE, METRICS_FILE, *_event_files(work), RUN_FILE]
    files = {name: work / name for name in names if (work / name).exists()}
    outputs.take(files, whole=MODEL_FILE in files)
    set_aside(outputs.path, [CHECKPOINT_FILE])  # one that stood beside the earlier model
    rmtree(work)


def _set_scores_aside(folder: Path) -> None:
    """Take away the scores that a run's folder holds, since its model is about to be replaced."""
    names = []
    for split in (*SPLITS, EVERY_SPLIT):
        names.append(BENCHMARK_FILE.format(split=split))
        if has_format(folder / split / SCORES_FILE, SCORES_FORMAT):
            names += [f"{split}/{name}" for name in (SCORES_FILE, PREDICTIONS_FILE, CONFUSION_FILE)]
    set_aside(folder, names)


def _outputs(folder: Path, inputs: Sequence[Path]) -> OutputFolder:
    names = [RUN_FILE, MODEL_FILE, CHECKPOINT_FILE, METRICS_FILE]
    unrecorded = []
    if has_format(folder / RUN_FILE, FORMAT):
        has_old_model = (folder / MODEL_FILE).exists()
        unrecorded = [*names, *_event_files(folder, "" if has_old_model else EVENTS_SUFFIX)]
    origin = Origin(command="train", input=str(inputs[0].resolve()))
    return OutputFolder(folder, origin, names, inputs, unrecorded)


def _plan(outputs: OutputFolder, run: RunRecord, overwrite: bool, resume: bool) -> Training | None:
    """Return the training that is left to do, if any. It deletes nothing."""
    folder = outputs.path
    _promote_next_run(outputs)
    has_model = (folder / MODEL_FILE).exists()
    if overwrite:
        outputs.check(overwrite=True)
        return Training(outputs, folder / NEXT_RUN if has_model else folder, run, is_new=True)

    replacement = earlier_run(folder / NEXT_RUN)
    if replacement is not None and difference_between(replacement, run) is None:
        notice(f"Resuming {folder}")
        return Training(outputs, folder / NEXT_RUN, run, is_new=False)

    earlier = earlier_run(folder)
    if earlier is None:
        if has_model:
            raise bad_input(folder, "it holds a model", OTHER_OUT)
        outputs.check(overwrite=False)
        return Training(outputs, folder, run, is_new=True)

    difference = difference_between(earlier, run)
    if difference is not None:
        raise bad_input(folder, f"it holds a run with {difference}", OTHER_OUT)
    if earlier.finished and not resume:
        raise bad_input(folder, "it holds a finished run", OTHER_OUT)
    notice(f"Reusing {folder}" if earlier.finished else f"Resuming {folder}")
    run = run._replace(first_version=earlier.first_version)
    if not earlier.inputs:
        notice(
            "Warning: an earlier gar began this run, and recorded only its clips' names and "
            "labels. Pass --overwrite if their boxes, features or frames have changed since."
        )
        if not earlier.finished:
            run.write(folder)
    return None if earlier.finished else Training(outputs, folder, run, is_new=False)


@contextmanager
def run_folder(
    folder: Path,
    config: TrainConfig,
    clips: str,
    inputs: Inputs,
    input_files: Sequence[Path],
    runtime: Runtime,
    overwrite: bool,
    resume: bool,
) -> Iterator[Training | None]:
    """Hold ``folder`` for a run, and yield the training that is left to do, if any.

    The main process decides and tells the others, so that all of them go on or all of them stop.

    Arguments:
        folder: The run's folder.
        config: The run's config, with its sport settled.
        clips: A hash of the clips' names, labels and splits.
        inputs: Hashes of all else that the run is made from.
        input_files: The dataset, and any model that the run starts from.
        runtime: The processes of the run.
        overwrite: Start again, whatever the folder holds.
        resume: Accept a run that has already finished.
    """
    run = RunRecord(config, clips, inputs, finished=False)
    with ExitStack() as stack:
        outcome: list[Training | GarError | None] = []
        if runtime.is_main:
            try:
                stack.enter_context(lock_directory(folder))
                outcome.append(_plan(_outputs(folder, input_files), run, overwrite, resume))
            except GarError as error:
                outcome.append(error)
        (training,) = runtime.gather(outcome)
        if isinstance(training, GarError):
            raise training
        yield training
    runtime.wait_for_everyone()  # nobody goes on before the model is there
