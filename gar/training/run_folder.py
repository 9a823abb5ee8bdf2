"""A run's folder: whether it is new, to be resumed, or somebody's finished work.

``run.json`` holds the run's config and hashes of its inputs, by which a stale run is noticed. The
hashes depend on contents and never on paths or dates, so a dataset can be copied or moved.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

from gar.core.config import Tree, merged, validate
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import has_format, lock_directory, read_json, write_json, write_text
from gar.core.hashing import hash_of
from gar.core.outputs import PRIVATE_FOLDER, Origin, OutputFolder, set_aside
from gar.core.progress import notice
from gar.core.registry import MODELS
from gar.core.tensors import digest
from gar.datasets.clips import Clip, FrameFiles, VideoSteps
from gar.datasets.extraction import box_source
from gar.datasets.opening import EVERY_SPLIT
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.card import CARD_FILE, model_card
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
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.training.checkpoint import (
    CHECKPOINT_FILE,
    EVENTS_SUFFIX,
    METRICS_FILE,
    TENSORBOARD_FOLDER,
    Checkpointer,
)
from gar.training.config import TrainConfig
from gar.training.runtime import Runtime
from gar.training.setup import TrainSetup
from gar.video.images import list_images

VERSION = 3

NEXT_RUN = Path(PRIVATE_FOLDER, "next-run")
"""Where a run trains that is to replace a finished one, which stays whole until then."""

SCORES_FORMAT = "gar-test"
SCORES_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
CONFUSION_FILE = "confusion.png"
"""``gar test`` writes these three into a folder that is named after the split."""

BENCHMARK_FILE = "benchmark-{split}.json"

Inputs = dict[str, str]
"""A hash for each kind of input, such as ``labels`` or ``boxes``. The names are stored."""


class RunRecord(NamedTuple):
    """What ``run.json`` holds."""

    config: TrainConfig
    clips: str  # a hash of their names, labels and splits, and of the plugins
    inputs: Inputs  # empty in version 1
    finished: bool = False
    first_version: int = VERSION  # of the format, when the run began

    @classmethod
    def of(
        cls,
        config: TrainConfig,
        setup: TrainSetup,
        clips: Sequence[Clip],
        plugins: Plugins = NO_PLUGINS,
    ) -> "RunRecord":
        backbone = setup.info.actors.backbone
        weights: str | list[str] | None = None
        if setup.start is not None:
            weights = digest(setup.start.state_dict())
        elif backbone is not None and backbone.weights not in ("pretrained", "random"):
            weights = _local_weights(backbone.weights)
        inputs = {**_clip_inputs(clips, setup.info, config.data), "weights": hash_of(weights)}
        inputs |= config.sources(setup.info.model)
        listing = [(clip.name, clip.label, clip.split) for clip in clips]
        return cls(config, hash_of(listing, *plugins.names.values()), inputs)

    @classmethod
    def read(cls, folder: Path) -> "RunRecord | None":
        """Return the run in ``folder``, unless there is none or it has nothing to show yet."""
        path = folder / RUN_FILE
        has_work = (folder / CHECKPOINT_FILE).exists() or (folder / MODEL_FILE).exists()
        if not has_work or not path.exists():
            return None
        if not has_format(path, RUN_FORMAT):
            raise bad_input(path, "this file is damaged, or is not gar's", OTHER_OUT)

        stored = read_json(path, RUN_FORMAT, VERSION)
        inputs = stored.get("inputs", {})
        if not isinstance(inputs, dict):
            raise bad_input(path, "the file is damaged", "Restore it or delete it.")
        config = validate(TrainConfig, stored.get("recipe"), path)
        config = _as_meant_in(stored["version"], config)
        if stored["version"] < 3 and MODELS.is_builtin(config.train.init or ""):
            inputs.pop("weights", None)  # the bundled models' decoders were refitted since
        finished = bool(stored.get("finished"))
        first_version = stored.get("first_version", stored["version"])
        return cls(config, stored.get("clips", ""), inputs, finished, first_version)

    @classmethod
    def latest(cls, folder: Path) -> "RunRecord | None":
        """Return the run that is to replace the one in ``folder``, or else that one."""
        return cls.read(folder / NEXT_RUN) or cls.read(folder)

    def write(self, folder: Path, paths: dict[str, str] | None = None) -> None:
        """Write the file, with the ``paths`` on this machine that the saved model leaves out."""
        stored = {
            "format": RUN_FORMAT,
            "version": VERSION,
            "first_version": self.first_version,
            "finished": self.finished,
            "clips": self.clips,
            "inputs": self.inputs,
            "recipe": self.config.model_dump(mode="json"),
            "paths": paths or {},
        }
        write_json(folder / RUN_FILE, stored)

    def difference_from(self, earlier: "RunRecord") -> str | None:
        """Say what keeps this run from carrying on with ``earlier``, if anything does."""
        keys = _differing_keys(earlier.config.deciding_keys(), self.config.deciding_keys())
        if keys:
            return f"other settings ({', '.join(keys[:3])})"
        if earlier.clips != self.clips:
            return "other clips or labels, or another detector or tracker"
        # An input that was not stored is not known to differ.
        changed = [key for key, new in self.inputs.items() if earlier.inputs.get(key, new) != new]
        if edited := earlier.edited_code():
            return f"an earlier version of the {' and the '.join(edited)}"
        return f"other {' and '.join(changed)}" if changed else None

    def difference_but_seed(self, other: "RunRecord") -> str | None:
        """Say why two runs are not seeds of one experiment, if they are not."""
        keys = _differing_keys(self.config.deciding_keys(), other.config.deciding_keys())
        keys = [key for key in keys if key != "train.seed"]
        if keys:
            return f"other settings ({', '.join(keys[:3])})"
        changed = [key for key, own in self.inputs.items() if other.inputs.get(key, own) != own]
        return "other data or code" if changed or self.clips != other.clips else None

    def edited_code(self) -> list[str]:
        """Name the pieces of a user's own code that are no longer as this run used them."""
        now = self.config.sources(self.config.model)
        return [part for part, source in now.items() if self.inputs.get(part, source) != source]


class RunFolder:
    """The folder of the run ``record``, which reads ``inputs``: a dataset, and perhaps a model.

    Every process calls the three public methods in turn, and only the main one writes.
    """

    def __init__(
        self, path: Path, record: RunRecord, inputs: Sequence[Path], runtime: Runtime
    ) -> None:
        self.path = path
        self.record = record
        self.inputs = inputs
        self.runtime = runtime
        self._work = path  # where the checkpoint and the curves go
        self._is_new = True

    @contextmanager
    def locked(self, overwrite: bool, resume: bool) -> Iterator[bool]:
        """Hold the folder, and yield whether its run has finished, which needs ``resume``.

        The main process decides and tells the others, so that all of them go on or all stop.
        """
        with ExitStack() as stack:
            outcome: list[Path | GarError | None] = []
            if self.runtime.is_main:
                try:
                    stack.enter_context(lock_directory(self.path))
                    outcome.append(self._choose_place(overwrite, resume))
                except GarError as error:
                    outcome.append(error)
            (work,) = self.runtime.gather(outcome)
            if isinstance(work, GarError):
                raise work
            self._work = work or self.path
            yield work is None
        self.runtime.wait_for_everyone()  # nobody goes on before the model is there

    def checkpointing(self) -> closing[Checkpointer]:
        """Clear the place for a new run. Call it once the run is known to be possible."""
        folder = self.path
        if self.runtime.is_main and self._is_new:
            rmtree(folder / NEXT_RUN, ignore_errors=True)
            leftovers = [CHECKPOINT_FILE, METRICS_FILE, *_event_files(folder)]
            if self._work != folder:
                notice(
                    f"Training in {self._work}, until the new run can replace the earlier one. "
                    "If it is stopped, the same command will resume it without --overwrite."
                )
            elif has_format(folder / RUN_FILE, RUN_FORMAT) and not _is_finished(folder):
                for name in leftovers:
                    (folder / name).unlink(missing_ok=True)
            else:
                set_aside(folder, [RUN_FILE, *leftovers])
            self.record.write(self._work)
        self.runtime.wait_for_everyone()
        return closing(Checkpointer(self.runtime, self._work))

    def finish(self, model: Recogniser) -> None:
        """Save the model, and let the run replace an earlier one."""
        if not self.runtime.is_main:
            return
        folder = self.path
        finished = self.record._replace(finished=True)
        if self._work != folder:
            save_model(model, self._work / MODEL_FILE)
            finished.write(self._work, private_paths(model.info))
            self._promote_next_run()
        else:
            _set_scores_aside(folder)
            with self._outputs.replacing(whole=False) as staging:
                save_model(model, staging / MODEL_FILE)
            finished.write(folder, private_paths(model.info))
            names = [RUN_FILE, METRICS_FILE, *_event_files(folder)]
            self._outputs.take({name: folder / name for name in names})
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)

        # A README of the user's own stays.
        if not (folder / CARD_FILE).exists() or self._outputs.origin_of(CARD_FILE):
            with self._outputs.replacing(whole=False) as staging:
                write_text(staging / CARD_FILE, model_card(model))

    def _choose_place(self, overwrite: bool, resume: bool) -> Path | None:
        """Return where to train, or None if the run has finished. It deletes nothing."""
        folder = self.path
        names = [RUN_FILE, MODEL_FILE, CHECKPOINT_FILE, METRICS_FILE]
        unrecorded = []
        if has_format(folder / RUN_FILE, RUN_FORMAT):
            suffix = "" if (folder / MODEL_FILE).exists() else EVENTS_SUFFIX
            unrecorded = [*names, *_event_files(folder, suffix)]
        origin = Origin(command="train", input=str(self.inputs[0].resolve()))
        self._outputs = OutputFolder(folder, origin, names, self.inputs, unrecorded)
        self._promote_next_run()

        has_model = (folder / MODEL_FILE).exists()
        if overwrite:
            self._outputs.check(overwrite=True)
            return folder / NEXT_RUN if has_model else folder

        work = folder / NEXT_RUN
        earlier = RunRecord.read(work)
        if earlier is None or self.record.difference_from(earlier):
            work = folder
            earlier = RunRecord.read(work)
        if earlier is None:
            if has_model:
                raise bad_input(folder, "it holds a model", OTHER_OUT)
            self._outputs.check(overwrite=False)
            return folder

        difference = self.record.difference_from(earlier)
        if difference is not None:
            raise bad_input(folder, f"it holds a run with {difference}", OTHER_OUT)
        if earlier.finished and not resume:
            raise bad_input(folder, "it holds a finished run", OTHER_OUT)
        notice(f"Reusing {folder}" if earlier.finished else f"Resuming {folder}")
        self._is_new = False
        self.record = self.record._replace(first_version=earlier.first_version)
        if not earlier.inputs:
            notice(
                "Warning: an earlier gar began this run, and recorded only its clips' names and "
                "labels. Pass --overwrite if their boxes, features or frames have changed since."
            )
            if not earlier.finished:
                self.record.write(work)
        return None if earlier.finished else work

    def _promote_next_run(self) -> None:
        """Move a finished run out of ``NEXT_RUN``. After a kill, the next call completes that."""
        work = self.path / NEXT_RUN
        if not (work / RUN_FILE).exists() or not _is_finished(work):
            return
        if (work / MODEL_FILE).exists():
            _set_scores_aside(self.path)
        names = [MODEL_FILE, METRICS_FILE, *_event_files(work), RUN_FILE]
        files = {name: work / name for name in names if (work / name).exists()}
        self._outputs.take(files, whole=MODEL_FILE in files)
        set_aside(self.path, [CHECKPOINT_FILE])  # one that stood beside the earlier model
        rmtree(work)


def as_run_began(config: TrainConfig, folder: Path) -> TrainConfig:
    """Return ``config``, unless an earlier version of the format began the run in ``folder``.

    Presets and defaults may have changed since, so an unfinished one goes on with its stored
    config, and says so. A finished one is refused later unless it matches ``config`` as that
    version read it. Only its Collective protocol may differ, which was once the preset's own.
    """
    earlier = RunRecord.latest(folder)
    if earlier is None or earlier.first_version == VERSION:
        return config
    config = _as_meant_in(earlier.first_version, config)
    stored = earlier.config
    sport = config.data.sport or stored.data.sport
    asked = config.for_sport(sport) if sport else config
    keys = _differing_keys(stored.deciding_keys(), asked.deciding_keys())
    if not keys or (earlier.finished and keys != ["data.collective_protocol"]):
        return config

    notice(
        f"Warning: an earlier gar began {folder}, so it keeps the config in its {RUN_FILE}, "
        f"which differs from this one in {', '.join(keys)}. Pass --overwrite to start again."
    )
    todays = {
        "runtime": config.runtime,
        "data": stored.data.model_copy(update={"cache": config.data.cache}),
    }
    if stored.train.init and config.keeps_detector_of_init:
        todays["actors"] = config.actors  # a stored config names a detector even if none was chosen
    return stored.model_copy(update=todays)


def _as_meant_in(version: int, config: TrainConfig) -> TrainConfig:
    """Spell out what went without saying in that version: the sport, the protocol, ``bundled``."""
    if version == VERSION:
        return config
    tree = merged({"data": PROTOCOL_BEFORE_VERSION_3}, config.model_dump(exclude_unset=True))
    if version == 1 and config.data.sport is None:
        tree = merged(tree, {"data": {"sport": SPORT_OF_VERSION_1}})
    if version == 1 and config.train.init == DEFAULT_MODEL:
        tree = merged(tree, {"train": {"init": DEFAULT_OF_VERSION_1}})
    return TrainConfig.model_validate(tree)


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


def _is_finished(folder: Path) -> bool:
    return bool(read_json(folder / RUN_FILE, RUN_FORMAT, VERSION).get("finished"))


def _event_files(folder: Path, suffix: str = EVENTS_SUFFIX) -> list[str]:
    paths = folder.glob(f"{TENSORBOARD_FOLDER}/events.out.tfevents.*{suffix}")
    return [path.relative_to(folder).as_posix() for path in paths]


def _set_scores_aside(folder: Path) -> None:
    """Take away the scores that a run's folder holds, since its model is about to be replaced."""
    names = []
    for split in (*SPLITS, EVERY_SPLIT):
        names.append(BENCHMARK_FILE.format(split=split))
        if has_format(folder / split / SCORES_FILE, SCORES_FORMAT):
            names += [f"{split}/{name}" for name in (SCORES_FILE, PREDICTIONS_FILE, CONFUSION_FILE)]
    set_aside(folder, names)


def scoring_inputs(model: Recogniser, clips: Sequence[Clip], data: DataSettings) -> Inputs:
    """Hash a model, and the clips that it is scored on."""
    model_hash = hash_of(digest(model.state_dict()), model.info.model_dump(mode="json"))
    return (
        _clip_inputs(clips, model.info, data) | model.info.model.sources() | {"model": model_hash}
    )


def _clip_inputs(clips: Sequence[Clip], info: ModelInfo, data: DataSettings) -> Inputs:
    """Hash as much of the clips as this model reads."""
    sample_video = cache(_sample_video)  # many clips share one video

    def sample(footage: FrameFiles | VideoSteps | None) -> str | None:
        if isinstance(footage, FrameFiles):
            return _sample_files([path for path in footage.paths if path is not None])
        return None if footage is None else sample_video(footage.path)

    sources = [box_source(clip, data) for clip in clips]
    boxes = []
    frames = []
    for clip, source in zip(clips, sources, strict=True):
        own = clip.tracks
        boxes.append(None if own is None else [own.boxes, own.visible, own.actions, clip.aspect])
        if info.actors.backbone is not None or source in ("detected", "tracked"):
            frames.append(sample(clip.footage))
        if clip.ball_footage is not None:
            frames.append(sample(clip.ball_footage))

    labels = [(clip.name, clip.video, clip.time, clip.label, clip.split) for clip in clips]
    detector = _local_weights(info.actors.detector.name) if "detected" in sources else None
    return {
        "labels": hash_of(labels, info.labels),
        "boxes": hash_of(boxes, detector),
        "ball": hash_of([clip.ball for clip in clips]),
        "features": hash_of([clip.features for clip in clips]),
        "frames": hash_of(frames),
    }


def _sample_video(path: Path) -> str | None:
    return _sample_files(list_images(path) if path.is_dir() else [path])


def _sample_files(paths: Sequence[Path]) -> str | None:
    """Hash every file's size and a little of the middle one, as all would take many minutes."""
    if not paths:
        return None
    middle = len(paths) // 2
    try:
        sizes = [path.stat().st_size for path in paths]
        with paths[middle].open("rb") as file:
            file.seek(sizes[middle] // 2)
            return hash_of(sizes, file.read(4096).hex())
    except OSError:  # extraction reports the clip
        return None


def _local_weights(name: str) -> list[str] | None:
    """Hash the weights in the folder ``name``. A model on the hub is known by its name alone."""
    if not Path(name).is_dir():
        return None
    hashes = []
    for path in sorted(Path(name).glob("*.safetensors")):
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes
