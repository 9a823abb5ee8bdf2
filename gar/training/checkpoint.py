"""Saving and logging a run as it trains, and resuming it.

A checkpoint is one safetensors file. Its header holds the ``Position`` under ``position``, and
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
from typing import Any

from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from gar.core.files import cannot_write, write_text
from gar.core.tensors import load_tensors, load_weights, save_tensors
from gar.training.runtime import Runtime

FORMAT = "gar-checkpoint"
VERSION = 1

CHECKPOINT_FILE = "checkpoint.safetensors"
METRICS_FILE = "metrics.jsonl"
TENSORBOARD_FOLDER = "tensorboard"

EVENTS_SUFFIX = ".gar"
"""It tells gar's own files from others in the folder for TensorBoard."""

Record = dict[str, Any]
"""One epoch: its ``stage``, its ``epoch`` from 1, its mean loss terms and any val metrics."""


@dataclass
class Position:
    """How far a run has come. Randomness depends only on this and the seed, so none is stored."""

    stage: str = ""  # the one that was begun last
    step: int = 0  # the updates that it has made
    finished: list[str] = field(default_factory=list)  # stages
    history: list[Record] = field(default_factory=list)  # of all stages
    sums: dict[str, list[float]] = field(default_factory=dict)  # each term's total and count
    scaler: dict[str, Any] = field(default_factory=dict)  # empty unless the loss is scaled

    def count_step(self, terms: Mapping[str, float]) -> None:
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
    """Keeps the progress of a run through all of its stages, in ``folder`` or else in memory.

    Every process makes one. They all pick up the folder's checkpoint, and the main one writes.
    """

    def __init__(self, runtime: Runtime, folder: Path | None = None) -> None:
        self.runtime = runtime
        self.folder = folder
        self.position = Position()
        self._best: dict[str, Tensor] = {}
        self._loaded: dict[str, Tensor] = {}  # the checkpoint's tensors, until their stage begins
        self._saved_at = -math.inf  # the first step saves, so that a run always has a checkpoint
        self._tensorboard: Any = None

        if folder is not None and (folder / CHECKPOINT_FILE).exists():
            self._loaded, header = load_tensors(folder / CHECKPOINT_FILE, FORMAT, VERSION)
            self.position = Position(**header["position"])
        runtime.wait_for_everyone()  # or a new checkpoint could be written before all have read

    def begin_stage(
        self, name: str, module: nn.Module, optimizers: Sequence[Optimizer], scaler: GradScaler
    ) -> Position:
        """Restore the arguments if the checkpoint is of this stage, and say where to go on.

        A stage from before the checkpoint's is left as it is, since the checkpoint's own stage
        restores the weights that both have learned.
        """
        position = self.position
        if self.folder is not None and position.stage == name:
            load_weights(module, self._stored("weights."), self.folder / CHECKPOINT_FILE)
            self._best = self._stored("best.")
            for number, optimizer in enumerate(optimizers):
                state: dict[int, dict[str, Tensor]] = defaultdict(dict)
                for stored_name, tensor in self._stored(f"optimizer{number}.").items():
                    index, key = stored_name.split(".")
                    state[int(index)][key] = tensor
                optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            if position.scaler:
                scaler.load_state_dict(position.scaler)
            self._loaded = {}
        elif name not in position.finished:
            self.position = Position(name, finished=position.finished, history=position.history)
            self._best = {}
        return self.position

    def save_if_due(
        self, module: nn.Module, optimizers: Sequence[Optimizer], scaler: GradScaler
    ) -> None:
        elapsed = time.monotonic() - self._saved_at
        if self.folder is not None and elapsed >= self.runtime.settings.checkpoint_seconds:
            self.position.scaler = scaler.state_dict()
            self._save(module, optimizers)

    def keep_as_best(self, module: nn.Module) -> None:
        """Copy the weights of ``module``, for the stage to end on."""
        self._best = {name: tensor.clone() for name, tensor in module.state_dict().items()}

    def finish_stage(self, module: nn.Module) -> None:
        """Give ``module`` its best weights, if any were kept, and save the stage as finished."""
        if self._best:
            module.load_state_dict(self._best)
            self._best = {}
        self.position.finished.append(self.position.stage)
        self._save(module, optimizers=[])

    def records(self, stage: str) -> list[Record]:
        return [record for record in self.position.history if record["stage"] == stage]

    def log(self, record: Record) -> None:
        """Add an epoch's record to the history, ``metrics.jsonl`` and TensorBoard."""
        self.position.history.append(record)
        if self.folder is None or not self.runtime.is_main:
            return

        # The whole file is written again, so an epoch that a resumed run repeats is in it once.
        lines = [json.dumps(each) + "\n" for each in self.position.history]
        write_text(self.folder / METRICS_FILE, "".join(lines))
        if not self.runtime.settings.tensorboard:
            return

        from torch.utils.tensorboard import SummaryWriter  # slow to import

        curves = self.folder / TENSORBOARD_FOLDER
        try:
            if self._tensorboard is None:
                self._tensorboard = SummaryWriter(str(curves), filename_suffix=EVENTS_SUFFIX)
            for name, value in record.items():
                if name not in ("stage", "epoch"):
                    tag = f"{record['stage']}/{name}"
                    self._tensorboard.add_scalar(tag, value, record["epoch"])
            self._tensorboard.flush()
        except OSError as error:
            raise cannot_write(curves, error) from error

    def close(self) -> None:
        if self._tensorboard is not None:
            self._tensorboard.close()

    def _save(self, module: nn.Module, optimizers: Sequence[Optimizer]) -> None:
        if self.folder is None or not self.runtime.is_main:
            return
        parts = {"weights": module.state_dict(), "best": self._best}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                parts[f"optimizer{number}.{index}"] = state
        tensors = {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}

        header = {"position": asdict(self.position)}
        save_tensors(self.folder / CHECKPOINT_FILE, FORMAT, VERSION, tensors, header)
        self._saved_at = time.monotonic()

    def _stored(self, prefix: str) -> dict[str, Tensor]:
        names = [name for name in self._loaded if name.startswith(prefix)]
        return {name.removeprefix(prefix): self._loaded[name] for name in names}
