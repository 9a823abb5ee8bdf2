"""A run's folder: whether it is new, to be resumed, or somebody's finished work."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from gar.core.contents import has_format
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import lock_directory, read_json
from gar.core.outputs import PRIVATE_FOLDER, Origin, OutputFolder, set_aside
from gar.core.progress import notice
from gar.datasets.settings import SPLITS
from gar.datasets.splits import EVERY_SPLIT
from gar.recognition.model import Recogniser
from gar.recognition.store import (
    MODEL_FILE,
    private_paths,
    save_model,
)
from gar.training.checkpointer import CHECKPOINT_FILE, METRICS_FILE, TENSORBOARD_FOLDER
from gar.training.config import TrainConfig
from gar.training.earlier_configs import (
    with_defaults_of_version_2,
    with_earlier_defaults,
    with_released_preset,
)
from gar.training.inputs import Inputs
from gar.training.metrics_log import EVENTS_SUFFIX
from gar.training.run_record import (
    FORMAT,
    RUN_FILE,
    VERSION,
    RunRecord,
    difference_between,
    earlier_run,
)
from gar.training.runtime import Runtime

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

    Example:
        >>> outputs = OutputFolder(getfixture("tmp_path"), Origin(command="train"), [])
        >>> Training(outputs, outputs.path, RunRecord(TrainConfig(), "", {}, False), True).begin()
        >>> (outputs.path / RUN_FILE).exists()
        True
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
