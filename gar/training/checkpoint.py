"""Saving a run as it trains, and resuming it.

A checkpoint is one safetensors file. Its header holds the ``TrainerState`` under ``position``, and
its tensors have these names:

    weights.NAME            the objective's state dict
    best.NAME               the same at the epoch that the stage would end on, if it is validated
    optimizerN.INDEX.KEY    the state that optimizer N keeps for its parameter number INDEX
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.optim import Optimizer

from gar.core.files import cannot_write, write_text
from gar.core.tensors import load_tensors, load_weights, save_tensors
from gar.training.optimizers import Updater
from gar.training.runtime import Runtime

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


# Writing each epoch's metrics where a person can follow them.


EVENTS_SUFFIX = ".gar"
"""It tells gar's own files from others in a folder for TensorBoard."""

Record = dict[str, Any]
"""One epoch: its ``stage``, its ``epoch`` from 1, its mean loss terms and any val metrics."""


class MetricsLog:
    """Writes the epochs of a run as JSON lines, and as curves for TensorBoard.

    Arguments:
        path: The file that gets one line for each epoch.
        tensorboard: The folder for TensorBoard's events, or None to write none.
    """

    def __init__(self, path: Path, tensorboard: Path | None = None) -> None:
        self.path = path
        self.tensorboard = tensorboard
        self._writer: SummaryWriter | None = None

    def write(self, history: Sequence[Record]) -> None:
        """Log the last record of ``history``.

        The whole file is written again, so an epoch that a resumed run repeats is in it once.
        """
        lines = [json.dumps(record) + "\n" for record in history]
        write_text(self.path, "".join(lines))

        if self.tensorboard is not None:
            try:
                self._add_to_curves(history[-1])
            except OSError as error:
                raise cannot_write(self.tensorboard, error) from error

    def _add_to_curves(self, record: Record) -> None:
        # TensorBoard is slow to import, and many runs do without it.
        from torch.utils.tensorboard import SummaryWriter

        if self._writer is None:
            self._writer = SummaryWriter(str(self.tensorboard), filename_suffix=EVENTS_SUFFIX)

        metrics = dict(record)
        stage = metrics.pop("stage")
        epoch = metrics.pop("epoch")
        for name, value in metrics.items():
            self._writer.add_scalar(f"{stage}/{name}", value, epoch)
        self._writer.flush()

    def close(self) -> None:
        """Close TensorBoard's file, if one was opened."""
        if self._writer is not None:
            self._writer.close()


FORMAT = "gar-checkpoint"
VERSION = 1

CHECKPOINT_FILE = "checkpoint.safetensors"
METRICS_FILE = "metrics.jsonl"
TENSORBOARD_FOLDER = "tensorboard"


@dataclass
class TrainerState:
    """How far a run has come. The names of the fields are stored keys.

    Randomness depends only on the seed, the stage and the step, so there is none to store.

    Attributes:
        stage: The name of the stage that was begun last.
        step: The number of updates that this stage has made.
        finished: The names of the stages that are complete.
        history: The record of every epoch of every stage so far.
        sums: The total and the count of each loss term in the current epoch.
        scaler: The state of the float16 loss scaler, or nothing if the loss is not scaled.
    """

    stage: str = ""
    step: int = 0
    finished: list[str] = field(default_factory=list)
    history: list[Record] = field(default_factory=list)
    sums: dict[str, list[float]] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)

    def count_step(self, terms: Mapping[str, float]) -> None:
        """Count one update, and add its loss terms to the sums of the epoch."""
        self.step += 1
        for name, value in terms.items():
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = [total + value, count + 1]

    def pop_epoch_means(self) -> dict[str, float]:
        """Return each term's mean over the steps that had it, and begin the next epoch's sums."""
        means = {name: total / count for name, (total, count) in self.sums.items()}
        self.sums = {}
        return means


class Checkpointer:
    """Keeps the progress of a run, through all of its stages.

    Every process of a run makes one. They all read the checkpoint, and only the main one writes.

    Arguments:
        runtime: Where the run trains, and how often it saves.
        folder: The run's folder. A checkpoint in it is picked up. With None, the history is kept
            in memory and nothing is written.

    Attributes:
        state: How far the run has come.
    """

    def __init__(self, runtime: Runtime, folder: Path | None = None) -> None:
        self.runtime = runtime
        self.folder = folder
        self.state = TrainerState()
        self._best_weights: dict[str, Tensor] = {}
        self._loaded: dict[str, Tensor] = {}  # the checkpoint's tensors, until their stage begins
        self._saved_at = -math.inf  # the first step saves, so that a run always has a checkpoint

        self._log = None
        if folder is not None and runtime.is_main:
            tensorboard = folder / TENSORBOARD_FOLDER if runtime.settings.tensorboard else None
            self._log = MetricsLog(folder / METRICS_FILE, tensorboard)

        if folder is not None and (folder / CHECKPOINT_FILE).exists():
            self._loaded, header = load_tensors(folder / CHECKPOINT_FILE, FORMAT, VERSION)
            self.state = TrainerState(**header["position"])

        # No process writes a new checkpoint until all have read this one.
        runtime.wait_for_everyone()

    def begin_stage(self, name: str, module: nn.Module, updater: Updater) -> None:
        """Restore ``module`` and ``updater`` if the checkpoint is of this stage.

        A new stage starts at step 0. A stage from before the checkpoint's is left as it is, since
        the checkpoint's own stage restores the weights that both have learned.
        """
        if self.folder is not None and self.state.stage == name:
            self._restore(module, updater, self.folder / CHECKPOINT_FILE)
        elif name not in self.state.finished:
            self.state = TrainerState(
                name, finished=self.state.finished, history=self.state.history
            )
            self._best_weights = {}

    def keep_as_best(self, module: nn.Module) -> None:
        """Copy the weights of ``module``, for the stage to end on."""
        weights = module.state_dict()
        self._best_weights = {name: tensor.clone() for name, tensor in weights.items()}

    def finish_stage(self, module: nn.Module) -> None:
        """Give ``module`` its best weights, if any were kept, and save the stage as finished."""
        if self._best_weights:
            module.load_state_dict(self._best_weights)
            self._best_weights = {}
        self.state.finished.append(self.state.stage)
        self.save(module)

    def is_due(self) -> bool:
        """Return whether ``runtime.checkpoint_seconds`` have passed since the last checkpoint."""
        if self.folder is None:
            return False
        elapsed = time.monotonic() - self._saved_at
        return elapsed >= self.runtime.settings.checkpoint_seconds

    def save(self, module: nn.Module, updater: Updater | None = None) -> None:
        """Replace the checkpoint. A finished stage has no need of its ``updater``."""
        if self.folder is None or not self.runtime.is_main:
            return

        tensors = _add_prefix("weights.", module.state_dict())
        tensors |= _add_prefix("best.", self._best_weights)
        if updater is not None:
            self.state.scaler = updater.scaler.state_dict()
            for number, optimizer in enumerate(updater.optimizers):
                tensors |= _add_prefix(f"optimizer{number}.", _optimizer_state(optimizer))

        header = {"position": asdict(self.state)}
        save_tensors(self.folder / CHECKPOINT_FILE, FORMAT, VERSION, tensors, header)
        self._saved_at = time.monotonic()

    def _restore(self, module: nn.Module, updater: Updater, source: Path) -> None:
        load_weights(module, _under_prefix("weights.", self._loaded), source)
        self._best_weights = _under_prefix("best.", self._loaded)

        for number, optimizer in enumerate(updater.optimizers):
            _load_optimizer_state(optimizer, _under_prefix(f"optimizer{number}.", self._loaded))
        if self.state.scaler:
            updater.scaler.load_state_dict(self.state.scaler)

        self._loaded = {}

    def log(self, record: Record) -> None:
        """Add an epoch's record to the history, ``metrics.jsonl`` and TensorBoard."""
        self.state.history.append(record)
        if self._log is not None:
            self._log.write(self.state.history)

    def records(self, stage: str) -> list[Record]:
        """Return the record of each epoch that ``stage`` has completed."""
        return [record for record in self.state.history if record["stage"] == stage]

    def close(self) -> None:
        """Close TensorBoard's file."""
        if self._log is not None:
            self._log.close()


def _add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names start with ``prefix``, named by what follows it."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def _optimizer_state(optimizer: Optimizer) -> dict[str, Tensor]:
    """Return the optimizer's tensors, with names such as ``3.exp_avg``."""
    tensors: dict[str, Tensor] = {}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= _add_prefix(f"{index}.", state)
    return tensors


def _load_optimizer_state(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    """Undo ``_optimizer_state``. The rates are not stored, as the schedule gives them."""
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        index, key = name.split(".")
        states[int(index)][key] = tensor

    state_dict = optimizer.state_dict()
    state_dict["state"] = states
    optimizer.load_state_dict(state_dict)
