"""``fit``, the training loop that every model uses.

The order of the samples and all the noise depend only on the seed, the stage's name and the step.
So, but for rounding, the result is the same for any number of processes or micro-batches, and
whether or not the run was stopped and resumed.
"""

import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np
import torch
from torch import nn
from torch.amp import GradScaler
from torch.nn.utils import clip_grad_norm_

from gar.core.errors import GarError
from gar.core.noise import Noise
from gar.core.progress import progress
from gar.training.checkpoint import Checkpointer, Record
from gar.training.config import Schedule
from gar.training.optimizers import build_optimizers
from gar.training.runtime import Batch, Batches, Runtime


@dataclass(frozen=True)
class Step:
    """What an objective is told besides its batch."""

    noise: Noise  # the source of every random number that it needs
    index: int  # the updates that the stage has made so far
    progress: float  # the same as a share of all of them, from 0 to below 1


@dataclass(frozen=True)
class Stage:
    """One stretch of training, with one objective, one dataset and one schedule.

    Attributes:
        name: Tells the stage from the others of its run. It also seeds the stage's randomness.
        objective: A module that holds the model. Called with a batch and a ``Step``, it returns
            scalar terms by name, each a mean over the batch. The term ``loss`` is minimised, and
            all are logged.
        validate: Returns metrics after each epoch, among them ``val_loss``. With it, the stage
            ends on the weights of ``chosen_epoch``, and without it on the last weights.
        has_images: Only with images do loader workers and float16 loss scaling pay off.
        trained: The modules that learn. With None, every parameter that requires a gradient does.
    """

    name: str
    objective: nn.Module
    data: Batches
    schedule: Schedule
    validate: Callable[[], dict[str, float]] | None = None
    has_images: bool = False
    trained: Sequence[nn.Module] | None = field(default=None, kw_only=True)

    @property
    def batch_size(self) -> int:
        return min(self.schedule.batch, len(self.data))

    @property
    def steps_per_epoch(self) -> int:
        """Samples that do not fill a batch sit the epoch out."""
        return len(self.data) // self.batch_size


def fit(stage: Stage, checkpointer: Checkpointer, seed: int) -> None:
    """Train ``stage.objective`` in place, and leave it in evaluation mode.

    Training carries on from the checkpoint, and a stage that it has finished is skipped.
    """
    runtime = checkpointer.runtime
    schedule = stage.schedule
    key = (seed, zlib.crc32(stage.name.encode()))  # unlike hash(), the same in every process
    own_rows = micro_batch_rows(stage, runtime.rank, runtime.processes)
    steps = schedule.epochs * stage.steps_per_epoch

    objective = stage.objective.to(runtime.device).eval()
    parameters = [each for each in objective.parameters() if each.requires_grad]
    if stage.trained is not None:
        learning = set(nn.ModuleList(stage.trained).parameters())
        parameters = [each for each in objective.parameters() if each in learning]
    optimizers = build_optimizers(objective, set(parameters), schedule)
    is_float16 = stage.has_images and runtime.dtype == torch.float16
    scaler = GradScaler(runtime.device.type if is_float16 else "cpu", enabled=is_float16)
    foreach = runtime.device.type != "mps"  # there, torch clips one tensor at a time

    position = checkpointer.begin_stage(stage.name, objective, optimizers, scaler)
    if stage.name in position.finished:
        return

    summary = ""
    bar = progress(f"Training {stage.name}", steps, position.step)
    with _frozen_but(parameters, objective), bar as report:
        replica = runtime.replicate(objective)
        for epoch in range(position.step // stage.steps_per_epoch, schedule.epochs):
            replica.train()
            for micro_batches in _rest_of_epoch(stage, position.step, key, own_rows, runtime):
                # Forward and backward. A micro-batch counts by its share of the batch.
                index = position.step
                means = torch.zeros((), device=runtime.device)
                for rows, batch in zip(own_rows, micro_batches, strict=True):
                    step = Step(Noise((*key, index), stage.batch_size, rows), index, index / steps)
                    share = (rows.stop - rows.start) / stage.batch_size
                    with runtime.sync_gradients(replica, enabled=rows == own_rows[-1]):
                        terms = replica(batch, step)
                        # The processes average their gradients, and we need the sum.
                        scaler.scale(share * runtime.processes * terms["loss"]).backward()
                    means = means + share * torch.stack(list(terms.values())).detach()
                losses = dict(zip(terms, runtime.sum_over_processes(means).tolist(), strict=True))

                # Clip. In float16, the scaler expects the gradient to overflow now and then.
                for optimizer in optimizers:
                    scaler.unscale_(optimizer)
                norm = clip_grad_norm_(parameters, schedule.clip, foreach=foreach).item()
                if not math.isfinite(losses["loss"]) or not (math.isfinite(norm) or is_float16):
                    raise _diverged(stage, index + 1, checkpointer)
                checkpointer.save_if_due(objective, optimizers, scaler)  # known to be sound

                # Step. After an overflow, clipping has spoilt every optimizer's gradients.
                for optimizer in optimizers:
                    for group in optimizer.param_groups:
                        group["lr"] = group["peak"] * schedule.rate(index, steps)
                    if math.isfinite(norm):
                        scaler.step(optimizer)
                    optimizer.zero_grad()
                scaler.update()
                position.count_step(losses)
                report(position.step, summary)

            summary = _end_epoch(stage, epoch + 1, checkpointer)
    checkpointer.finish_stage(objective)


def micro_batch_rows(stage: Stage, rank: int, processes: int) -> list[slice]:
    """Cut a batch into nearly equal parts, deal them to the processes, and return this one's."""
    if stage.batch_size < processes:
        cause = f"A batch of {stage.batch_size} cannot be shared by {processes} processes."
        raise GarError(f"{cause} Raise it or use fewer.")
    per_process = min(stage.schedule.accumulate, stage.batch_size // processes)  # none is empty
    edges = np.linspace(0, stage.batch_size, per_process * processes + 1).round().astype(int)
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())][rank::processes]


def _rest_of_epoch(
    stage: Stage, step: int, key: tuple[int, int], own_rows: Sequence[slice], runtime: Runtime
) -> Iterator[Iterable[Batch]]:
    """Yield this process's micro-batches for each step from ``step`` to the end of its epoch.

    They are loaded as they are used, so that a whole batch need not fit on the device.
    """
    epoch, done = divmod(step, stage.steps_per_epoch)
    order = stage.data.shuffled(np.random.default_rng([*key, epoch]))
    used = order[: stage.steps_per_epoch * stage.batch_size]
    batches = used.reshape(-1, stage.batch_size)[done:]
    indices = [batch[rows] for batch in batches for rows in own_rows]
    loaded = runtime.load(stage.data, indices, parallel=stage.has_images)
    for _ in batches:
        yield islice(loaded, len(own_rows))


def _end_epoch(stage: Stage, epoch: int, checkpointer: Checkpointer) -> str:
    """Validate, keep the weights if they are the best, log the epoch and return its summary."""
    stage.objective.eval()
    record: Record = {"stage": stage.name, "epoch": epoch}
    record |= checkpointer.position.pop_epoch_means()
    if stage.validate is not None:
        record |= stage.validate()
        if not math.isfinite(record["val_loss"]):
            raise _diverged(stage, checkpointer.position.step, checkpointer)
        if chosen_epoch([*checkpointer.records(stage.name), record]) is record:
            checkpointer.keep_as_best(stage.objective)

    checkpointer.log(record)
    shown = [name for name in ("loss", "val_loss", "val_mca") if name in record]
    return " ".join(f"{name} {record[name]:.3f}" for name in shown)


def chosen_epoch(records: Sequence[Record], tolerance: float = 0.01) -> Record:
    """Return the last epoch whose ``val_loss`` is within ``tolerance`` nats of the lowest.

    A val set cannot tell apart two losses that are closer than that.
    """
    lowest = min(record["val_loss"] for record in records)
    return [record for record in records if record["val_loss"] <= lowest + tolerance][-1]


def _diverged(stage: Stage, step: int, checkpointer: Checkpointer) -> GarError:
    cause = f"the loss stopped being finite at step {step} of stage {stage.name}."
    if checkpointer.folder is not None:
        cause = f"{checkpointer.folder}: {cause} The last good checkpoint is kept."
    return GarError(f"{cause} Lower the stage's lr, or check the data for extreme values.")


@contextmanager
def _frozen_but(trained: Collection[nn.Parameter], module: nn.Module) -> Iterator[None]:
    """Let only these parameters of ``module`` have gradients, and put every flag back after."""
    flags = {parameter: parameter.requires_grad for parameter in module.parameters()}
    module.requires_grad_(False)
    for parameter in trained:
        parameter.requires_grad_(True)
    try:
        yield
    finally:
        for parameter, flag in flags.items():
            parameter.requires_grad_(flag)


class ArrayBatches:
    """A dataset of named arrays in memory, each ``[S, ...]`` for S samples. They are not copied."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self.tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def batch(self, items: np.ndarray) -> Batch:
        index = torch.from_numpy(items)
        return {name: tensor.index_select(0, index) for name, tensor in self.tensors.items()}

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        return random.permutation(len(self))
