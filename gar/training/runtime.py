"""Where training runs: the device, the precision, and the other processes under torchrun."""

import atexit
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, InitProcessGroupKwargs, gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from gar.core.devices import pick_device, pick_dtype, to_device
from gar.core.errors import GarError, bad_input
from gar.core.progress import notice, run_ahead
from gar.training.config import RuntimeSettings, Schedule

# Noticing that the device stands idle because its data comes too slowly.


SETTLING_SECONDS = 30.0
"""Nothing is judged before so much work, because the first batches are always slow to come."""

TOLERATED_SHARE = 0.2
"""Of the time. Less waiting than this is not worth the user's trouble."""

Item = TypeVar("Item")


class WaitMonitor:
    """Times the waits for batches against the work on them, and warns once if they are long.

    Arguments:
        clock: Returns the time in seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.waited = 0.0
        self.worked = 0.0
        self.has_warned = False

    def watch(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Pass the batches on."""
        asked_at = self.clock()
        for batch in batches:
            arrived_at = self.clock()
            self.waited += arrived_at - asked_at
            yield batch
            asked_at = self.clock()
            self.worked += asked_at - arrived_at
            self._judge()

    def _judge(self) -> None:
        total = self.waited + self.worked
        if self.has_warned or total < SETTLING_SECONDS or self.waited <= TOLERATED_SHARE * total:
            return
        self.has_warned = True
        notice(
            f"Warning: the device waits for data {self.waited / total:.0%} of the time. "
            "Raise runtime.workers, or keep the dataset on a quicker disk."
        )


LEAVING_PAUSE = 0.2
"""Seconds in which gloo's threads can free the tensors of the last exchange.

They need Python's global lock for that. Older versions of torch hold the lock while they wait for
those threads to end, so a process that left its group at once could hang for ever.
"""

PROCESS_TIMEOUT = timedelta(days=1)
"""How long a process waits for the others. They can take hours to fill the cache."""

SHARED_MEMORY = Path("/dev/shm")
"""Where loader processes put their batches on Linux. Docker gives it 64 MB by default."""

BATCHES_PER_WORKER = 2
"""Each loader process works so many batches ahead."""

BATCHES_IN_USE = 2
"""Besides those, the batch that is being trained on and the one before it can be in memory."""

MEGABYTE = 2**20

Batch = dict[str, Tensor]
"""Tensors by name, each ``[B, ...]`` for B samples."""


class Batches(Protocol):
    """A dataset that makes a whole batch at once."""

    def __len__(self) -> int:
        """Return the number of samples."""

    def batch(self, items: np.ndarray) -> Batch:
        """Return the samples at the indices ``items [B]``, on the CPU."""

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return the samples' indices in the order of one epoch, drawing only from ``random``."""


@runtime_checkable
class FinishedOnDevice(Protocol):
    """A dataset whose batches need more than a copy to be ready on the device."""

    def to_device(self, batch: Batch, device: torch.device) -> Batch:
        """Return the batch as a model reads it."""


class Runtime:
    """This process's device and precision, and its place among the processes of a run.

    Without torchrun there is one process, and the methods that involve the others do nothing.

    Attributes:
        settings: What the user asked for.
        device: Where this process computes.
        dtype: The type that the backbone computes in.
        rank: The number of this process, from 0.
        processes: How many processes run together.
        is_main: Whether this is the one process that writes files.
    """

    def __init__(self, settings: RuntimeSettings) -> None:
        self.settings = settings
        _check_own_gpu(settings.device)
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(self.device, settings.precision)
        self.accelerator = _start_accelerator(self.device)
        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.is_main = self.rank == 0
        self._warned_of_shared_memory = False
        self._wait_monitor = WaitMonitor()

    @property
    def workers(self) -> int:
        """The number of loader processes, which is at most that of the machine's cores."""
        return min(self.settings.workers, os.cpu_count() or 1)

    @property
    def decodes_on_device(self) -> bool:
        """Whether JPEG frames should reach the device as their files' bytes."""
        if self.settings.decode == "auto":
            return self.device.type == "cuda"
        return self.settings.decode == "device"

    def autocast(self, enabled: bool) -> AbstractContextManager[Any]:
        """Return a context that computes in ``dtype``, if ``enabled``."""
        if enabled and self.dtype != torch.float32:
            return torch.autocast(self.device.type, self.dtype)
        # The CPU is named because some devices refuse even an autocast that is switched off.
        return torch.autocast("cpu", enabled=False)

    def replicate(self, module: nn.Module) -> nn.Module:
        """Return ``module``, wrapped so that the processes average its gradients."""
        if self.processes == 1:
            return module
        return self.accelerator.prepare_model(module)

    def sync_gradients(self, replica: nn.Module, enabled: bool) -> AbstractContextManager[Any]:
        """Return a context in which a backward pass exchanges gradients only if ``enabled``.

        Otherwise they add up in each process, and the next exchange includes them.
        """
        if enabled:
            return nullcontext()
        return self.accelerator.no_sync(replica)

    def sum_over_processes(self, values: Tensor) -> Tensor:
        """Return the sum of every process's ``values``, element by element."""
        if self.processes == 1:
            return values
        return self.accelerator.reduce(values, "sum")

    def gather(self, values: list[Any]) -> list[Any]:
        """Wait for every process, and return all their ``values``, joined in order of rank."""
        return list(gather_object(values))

    def wait_for_everyone(self) -> None:
        """Return once every process has come this far."""
        self.gather([])

    def load(self, data: Batches, batches: Sequence[np.ndarray], parallel: bool) -> Iterator[Batch]:
        """Yield batches of ``data`` on the device, in order.

        Arguments:
            data: The dataset.
            batches: The samples' indices for each batch.
            parallel: Whether to make the batches in loader processes, if the settings have any.
        """
        workers = self.workers
        loaded: Iterator[Batch]
        if not (parallel and workers and len(batches)):
            loaded = map(data.batch, batches)
        elif self._fits_shared_memory(data, batches, workers):
            loaded = self._load_in_processes(data, batches, workers)
        else:
            loaded = (future.result() for future in run_ahead(data.batch, batches, workers))
        if parallel:
            loaded = self._wait_monitor.watch(loaded)

        move = data.to_device if isinstance(data, FinishedOnDevice) else to_device
        for batch in loaded:
            yield move(batch, self.device)

    def _fits_shared_memory(
        self, data: Batches, batches: Sequence[np.ndarray], workers: int
    ) -> bool:
        """Say whether the loader processes of this machine have room, and warn once if not."""
        if not SHARED_MEMORY.is_dir():
            return True
        largest = data.batch(max(batches, key=len))
        batch_bytes = sum(tensor.nbytes for tensor in largest.values())
        held = min(len(batches), workers * BATCHES_PER_WORKER + BATCHES_IN_USE)
        loaders = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        needed = loaders * held * batch_bytes
        free = shutil.disk_usage(SHARED_MEMORY).free
        if needed <= free:
            return True

        if not self._warned_of_shared_memory:
            self._warned_of_shared_memory = True
            notice(
                f"Warning: the loader processes need {math.ceil(needed / MEGABYTE)} MB of shared "
                f"memory, and {SHARED_MEMORY} has {free // MEGABYTE} MB free. Threads load the "
                "images instead, which may be slower. Enlarge it (in Docker, with --shm-size), "
                "or lower runtime.workers."
            )
        return False

    def _load_in_processes(
        self, data: Batches, batches: Sequence[np.ndarray], workers: int
    ) -> Iterator[Batch]:
        loader = DataLoader(
            _ErrorsAsValues(data),
            batch_size=None,  # each item of the dataset is already a whole batch
            sampler=batches,
            num_workers=workers,
            prefetch_factor=BATCHES_PER_WORKER,
            multiprocessing_context=self.settings.start_method,
            pin_memory=self.device.type == "cuda",
        )
        for batch in loader:
            if isinstance(batch, GarError):
                raise batch
            yield batch


class _ErrorsAsValues(Dataset[Batch | GarError]):
    """Returns a ``GarError`` as a value, since a loader would bury its message in a traceback."""

    def __init__(self, data: Batches) -> None:
        self.data = data

    def __getitem__(self, items: np.ndarray) -> Batch | GarError:
        try:
            return self.data.batch(items)
        except GarError as error:
            return error


def _is_distributed() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _check_own_gpu(name: str) -> None:
    """Refuse a numbered GPU under torchrun, unless it is the one that Accelerate would use."""
    own_gpu = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    if _is_distributed() and name.startswith("cuda:") and name != own_gpu:
        cause = "under torchrun, each process needs a GPU of its own"
        fix = "Set runtime.device=cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        raise bad_input(f"device '{name}'", cause, fix)


def _start_accelerator(device: torch.device) -> Accelerator:
    """Start Accelerate, and join the other processes if torchrun started any."""
    is_distributed = _is_distributed()

    handlers = []
    if is_distributed:
        backend = "nccl" if device.type == "cuda" else "gloo"
        handlers.append(InitProcessGroupKwargs(backend=backend, timeout=PROCESS_TIMEOUT))
        handlers.append(DistributedDataParallelKwargs(find_unused_parameters=True))

    accelerator = Accelerator(
        cpu=is_distributed and device.type == "cpu",
        device_placement=False,
        # Accelerate's mixed precision would cover the Jacobians too, and not only the backbone.
        mixed_precision="no",
        kwargs_handlers=handlers,
    )
    if is_distributed:
        # A process may make many runtimes, but it leaves the group once.
        atexit.unregister(_leave_process_group)
        atexit.register(_leave_process_group)
    return accelerator


def _leave_process_group() -> None:
    if torch.distributed.is_initialized():
        time.sleep(LEAVING_PAUSE)
        torch.distributed.destroy_process_group()


# Which samples form each batch, and how processes and micro-batches share them.


class BatchSampler:
    """Cuts an epoch into batches, and each batch into the micro-batches of one process.

    The batches are the same for any number of processes. Each is cut into nearly equal
    micro-batches, which are dealt to the processes in turn.

    Arguments:
        data: The training samples.
        schedule: Gives the size of a batch and the number of micro-batches for each process.
        rank: The number of this process, from 0.
        processes: How many processes train together.

    Attributes:
        batch_size: The samples in one update over all processes. It is at most all of ``data``.
        steps_per_epoch: The full batches in ``data``. Samples left over sit the epoch out.
        rows: Where each of this process's micro-batches lies within a batch.
    """

    def __init__(self, data: Batches, schedule: Schedule, rank: int, processes: int) -> None:
        self.data = data
        self.batch_size = min(schedule.batch, len(data))
        if self.batch_size < processes:
            raise GarError(
                f"A batch of {self.batch_size} cannot be shared by {processes} processes. "
                "Raise it or use fewer."
            )
        self.steps_per_epoch = len(data) // self.batch_size

        # No micro-batch may be empty.
        per_process = min(schedule.accumulate, self.batch_size // processes)
        all_rows = _even_slices(self.batch_size, per_process * processes)
        self.rows = all_rows[rank::processes]

    def micro_batches(self, random: np.random.Generator, skip: int = 0) -> list[np.ndarray]:
        """Return the samples' indices for each of this process's micro-batches in one epoch.

        Arguments:
            random: Shuffles the samples. It must be seeded alike in every process.
            skip: The number of batches to leave out at the start, when resuming.
        """
        order = self.data.shuffled(random)
        used = order[: self.steps_per_epoch * self.batch_size]
        batches = used.reshape(self.steps_per_epoch, self.batch_size)

        micro_batches = []
        for batch in batches[skip:]:
            for rows in self.rows:
                micro_batches.append(batch[rows])
        return micro_batches


def _even_slices(length: int, count: int) -> list[slice]:
    """Cut ``range(length)`` into ``count`` slices whose sizes differ by at most one."""
    edges = np.linspace(0, length, count + 1).round().astype(int)
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]
