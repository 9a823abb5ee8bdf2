"""Where training runs: the device, the precision, and the other processes under torchrun."""

import atexit
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, InitProcessGroupKwargs, gather_object
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from gar.core.config import Settings
from gar.core.devices import Precision, pick_device, pick_dtype, to_device
from gar.core.errors import GarError, bad_input
from gar.core.pools import run_ahead
from gar.core.progress import notice
from gar.training.waiting import WaitMonitor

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


class RuntimeSettings(Settings):
    """The settings that may change when a run is resumed.

    Example:
        >>> RuntimeSettings(device="cpu", workers=4).checkpoint_seconds
        60.0
    """

    device: str = "auto"
    """``cpu``, ``cuda``, ``mps`` or another of torch's device names. ``auto`` takes CUDA if there
    is any, then MPS, then the CPU. Under torchrun, ``cuda`` gives each process its own GPU."""

    precision: Precision = "auto"
    """The precision of the backbone and the detector, where ``auto`` is the fastest that the
    hardware has. Latent models and Jacobians are always float32."""

    workers: NonNegativeInt = 0
    """The number of loader processes that read images, and of those that follow the ball. With 0,
    the training process does it. If shared memory is too small for loader processes, gar warns and
    uses as many threads. On a GPU, as many clips also have their actors extracted at once."""

    decode: Literal["auto", "host", "device"] = "auto"
    """Where the frames for fine-tuning are decoded, resized and flipped. ``auto`` is the device if
    that is CUDA. The host does it in any case for crops, videos and images other than JPEG."""

    compile: bool = False
    """Compile the backbone with ``torch.compile`` for fine-tuning. To see whether that pays on
    your device, run ``gar speed recipe`` with and without it."""

    start_method: Literal["fork", "spawn", "forkserver"] | None = None
    """How the loader processes are started. By default it is Python's way on this platform."""

    checkpoint_seconds: NonNegativeFloat = 60.0
    """The time between checkpoints. With 0, one is saved at every step."""

    tensorboard: bool = True
    """Whether to write each epoch's metrics for TensorBoard, in the run's folder."""


class Batches(Protocol):
    """A dataset that makes a whole batch at once.

    Example:
        >>> from gar.training.arrays import ArrayBatches
        >>> data: Batches = ArrayBatches(x=np.arange(10) * 10)
        >>> data.batch(np.array([3, 5]))
        {'x': tensor([30, 50])}
    """

    def __len__(self) -> int:
        """Return the number of samples."""

    def batch(self, items: np.ndarray) -> Batch:
        """Return the samples at the indices ``items [B]``, on the CPU."""

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return the samples' indices in the order of one epoch, drawing only from ``random``."""


@runtime_checkable
class FinishedOnDevice(Protocol):
    """A dataset whose batches need more than a copy to be ready on the device.

    Example:
        >>> from gar.training.arrays import ArrayBatches
        >>> isinstance(ArrayBatches(x=np.arange(10)), FinishedOnDevice)
        False
    """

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

    Example:
        >>> runtime = Runtime(RuntimeSettings(device="cpu", precision="bf16"))
        >>> runtime.rank, runtime.processes
        (0, 1)
        >>> with runtime.autocast(True):
        ...     (torch.eye(2) @ torch.eye(2)).dtype
        torch.bfloat16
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
