"""The training loop that every model uses.

``fit`` trains one ``Stage``. Each step of each epoch does the same four things:

1. It adds up the gradients of a batch, one micro-batch at a time.
2. It clips them, and ends the run if they or the loss are not finite.
3. It saves a checkpoint, if one is due.
4. It updates the weights.

The order of the samples and all the noise depend only on the seed, the stage's name and the step.
So, but for rounding, the result is the same for any number of processes or micro-batches, and
whether or not the run was stopped and resumed.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from gar.core.errors import GarError
from gar.core.noise import Noise
from gar.core.progress import progress
from gar.training.checkpoint import Checkpointer, Record
from gar.training.config import Schedule
from gar.training.optimizers import Updater
from gar.training.runtime import Batch, Batches, BatchSampler

VAL_TOLERANCE = 0.01
"""Nats. A val set cannot tell apart two losses that are closer than this."""

SHOWN_METRICS = ("loss", "val_loss", "val_mca")
"""The metrics of the last epoch that stand beside the progress bar."""


@dataclass(frozen=True)
class Step:
    """What an objective is told besides its batch.

    Attributes:
        noise: The source of every random number that the objective needs.
        index: The number of updates that the stage has made so far.
        progress: The same as a share of all the stage's updates, from 0 to below 1.
    """

    noise: Noise
    index: int
    progress: float


@dataclass(frozen=True)
class Stage:
    """One stretch of training, with one objective, one dataset and one schedule.

    Attributes:
        name: Tells the stage from the others of its run. It also seeds the stage's randomness.
        objective: A module that holds the model. Called with a batch and a ``Step``, it returns
            scalar terms by name, each a mean over the batch. The term ``loss`` is minimised, and
            all are logged.
        data: The training samples.
        schedule: The epochs, the batch size and the learning rates.
        validate: Returns metrics after each epoch, among them ``val_loss``. With it, the stage
            ends on the weights of ``chosen_epoch``, and without it on the last weights.
        has_images: Whether the batches hold images. Only then do loader workers and float16 loss
            scaling pay off.
        trained: The modules that learn. With None, every parameter that requires a gradient does.
    """

    name: str
    objective: nn.Module
    data: Batches
    schedule: Schedule
    validate: Callable[[], dict[str, float]] | None = None
    has_images: bool = False
    trained: Sequence[nn.Module] | None = field(default=None, kw_only=True)


def fit(stage: Stage, checkpointer: Checkpointer, seed: int) -> None:
    """Train ``stage.objective`` in place, and leave it in evaluation mode.

    If the checkpoint is of this stage, training carries on from it. A stage that the checkpoint
    has finished is skipped.

    Raises:
        GarError: If the loss stops being finite, or a batch is too small for the processes.
    """
    with _train_only(stage.objective, stage.trained):
        _Trainer(stage, checkpointer, seed).run()
    stage.objective.eval()


def chosen_epoch(records: Sequence[Record]) -> Record:
    """Return the last epoch whose ``val_loss`` is within ``VAL_TOLERANCE`` of the lowest."""
    lowest = min(record["val_loss"] for record in records)
    as_good = [record for record in records if record["val_loss"] <= lowest + VAL_TOLERANCE]
    return as_good[-1]


class _Trainer:
    """Takes one stage through its epochs. How far it has come is kept in ``checkpointer.state``."""

    def __init__(self, stage: Stage, checkpointer: Checkpointer, seed: int) -> None:
        self.stage = stage
        self.checkpointer = checkpointer
        self.runtime = checkpointer.runtime

        # Unlike hash(), a CRC is the same in every process.
        self.random_key = (seed, zlib.crc32(stage.name.encode()))

        self.sampler = BatchSampler(
            stage.data, stage.schedule, self.runtime.rank, self.runtime.processes
        )
        self.total_steps = self.sampler.steps_per_epoch * stage.schedule.epochs

        stage.objective.to(self.runtime.device)
        uses_float16 = stage.has_images and self.runtime.dtype == torch.float16
        self.updater = Updater(stage.objective, stage.schedule, self.runtime.device, uses_float16)

    def run(self) -> None:
        """Train from where the checkpoint stopped to the end of the stage."""
        objective = self.stage.objective
        self.checkpointer.begin_stage(self.stage.name, objective, self.updater)
        state = self.checkpointer.state
        if self.stage.name in state.finished:
            return

        replica = self.runtime.replicate(objective)
        first_epoch = state.step // self.sampler.steps_per_epoch
        summary = ""
        with progress(f"Training {self.stage.name}", self.total_steps, state.step) as report:
            for epoch in range(first_epoch, self.stage.schedule.epochs):
                replica.train()
                for micro_batches in self._remaining_batches(epoch):
                    terms = self._train_step(replica, micro_batches, state.step)
                    state.count_step(terms)
                    report(state.step, summary)

                record = self._end_epoch(epoch)
                summary = _summarise(record)

        self.checkpointer.finish_stage(objective)

    def _remaining_batches(self, epoch: int) -> Iterator[Iterable[Batch]]:
        """Yield this process's micro-batches for each step that is left of the epoch.

        They are loaded as they are used, so that a whole batch need not fit on the device.
        """
        random = np.random.default_rng([*self.random_key, epoch])
        steps_done = self.checkpointer.state.step % self.sampler.steps_per_epoch
        indices = self.sampler.micro_batches(random, skip=steps_done)
        loaded = self.runtime.load(self.stage.data, indices, parallel=self.stage.has_images)

        for _ in range(steps_done, self.sampler.steps_per_epoch):
            yield islice(loaded, len(self.sampler.rows))

    def _train_step(
        self, replica: nn.Module, micro_batches: Iterable[Batch], index: int
    ) -> dict[str, float]:
        """Make one update, and return the loss terms from before it."""
        terms = self._accumulate_gradients(replica, micro_batches, index)

        gradients_are_sound = self.updater.clip_gradients()
        if not (math.isfinite(terms["loss"]) and gradients_are_sound):
            raise self._divergence_error(index)

        # Saving comes before the update, so a checkpoint only holds weights with a finite loss.
        if self.checkpointer.is_due():
            self.checkpointer.save(self.stage.objective, self.updater)

        self.updater.step(self.stage.schedule.rate(index, self.total_steps))
        return terms

    def _accumulate_gradients(
        self, replica: nn.Module, micro_batches: Iterable[Batch], index: int
    ) -> dict[str, float]:
        """Add up the gradient of the whole batch's mean loss, and return each term's mean."""
        batch_size = self.sampler.batch_size
        means = torch.zeros((), device=self.runtime.device)
        for rows, batch in zip(self.sampler.rows, micro_batches, strict=True):
            noise = Noise((*self.random_key, index), batch_size, rows)
            step = Step(noise, index, progress=index / self.total_steps)

            # Micro-batches can differ in size, so each counts by its share of the batch. The
            # processes average their gradients, and the second factor makes that a sum.
            share = (rows.stop - rows.start) / batch_size
            weight = share * self.runtime.processes

            is_last = rows == self.sampler.rows[-1]
            with self.runtime.sync_gradients(replica, enabled=is_last):
                terms: dict[str, Tensor] = replica(batch, step)
                self.updater.backward(weight * terms["loss"])

            values = torch.stack([term.detach() for term in terms.values()])
            means = means + share * values

        means = self.runtime.sum_over_processes(means)
        return dict(zip(terms, means.tolist(), strict=True))

    def _end_epoch(self, epoch: int) -> Record:
        """Validate, keep the weights if they are the ones to end on so far, and log the epoch."""
        state = self.checkpointer.state
        record: Record = {"stage": self.stage.name, "epoch": epoch + 1}
        record.update(state.pop_epoch_means())

        if self.stage.validate is not None:
            self.stage.objective.eval()
            record.update(self.stage.validate())
            if not math.isfinite(record["val_loss"]):
                raise self._divergence_error(state.step - 1)

            earlier = self.checkpointer.records(self.stage.name)
            if chosen_epoch([*earlier, record]) is record:
                self.checkpointer.keep_as_best(self.stage.objective)

        self.checkpointer.log(record)
        return record

    def _divergence_error(self, index: int) -> GarError:
        cause = f"the loss stopped being finite at step {index + 1} of stage {self.stage.name}."
        advice = "Lower the stage's lr, or check the data for extreme values."
        folder = self.checkpointer.folder
        if folder is None:
            return GarError(f"{cause} {advice}")
        return GarError(f"{folder}: {cause} The last good checkpoint is kept. {advice}")


def _summarise(record: Record) -> str:
    """Return a text such as ``loss 0.412 val_loss 0.530``."""
    shown = [f"{name} {record[name]:.3f}" for name in SHOWN_METRICS if name in record]
    return " ".join(shown)


@contextmanager
def _train_only(objective: nn.Module, modules: Sequence[nn.Module] | None) -> Iterator[None]:
    """Freeze all of ``objective`` but ``modules``, and put every flag back afterwards."""
    earlier = {parameter: parameter.requires_grad for parameter in objective.parameters()}
    try:
        if modules is not None:
            trained = set(nn.ModuleList(modules).parameters())
            for parameter in earlier:
                parameter.requires_grad_(parameter in trained)
        yield
    finally:
        for parameter, requires_grad in earlier.items():
            parameter.requires_grad_(requires_grad)


# Data that fits in memory, for the training loop.


class ArrayBatches:
    """A dataset of named arrays, each ``[S, ...]`` for S samples. They are not copied."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self.tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def __len__(self) -> int:
        first = next(iter(self.tensors.values()))
        return len(first)

    def batch(self, items: np.ndarray) -> dict[str, Tensor]:
        """Return the rows ``items [B]`` of each array, as tensors ``[B, ...]``."""
        index = torch.from_numpy(items)
        return {name: tensor.index_select(0, index) for name, tensor in self.tensors.items()}

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return every sample's index once, in a random order."""
        return random.permutation(len(self))
