"""Where training runs: the device, the precision, the loaders and torchrun's other processes."""

import atexit
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, InitProcessGroupKwargs, gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from gar.core.devices import pick_device, pick_dtype, to_device
from gar.core.errors import GarError, bad_input
from gar.core.progress import notice, run_ahead
from gar.training.config import RuntimeSettings

SHARED_MEMORY = Path("/dev/shm")
"""Where loader processes put their batches on Linux. Docker gives it 64 MB by default."""

BATCHES_AHEAD = 2
"""Each loader process works so many batches ahead."""

Batch = dict[str, Tensor]
"""Tensors by name, each ``[B, ...]`` for B samples."""


class Batches(Protocol):
    """A dataset that makes a whole batch at once.

    If a batch needs more than a copy to be ready, it also has ``to_device(batch, device)``.
    """

    def __len__(self) -> int:
        """Return the number of samples."""

    def batch(self, items: np.ndarray) -> Batch:
        """Return the samples at the indices ``items [B]``, on the CPU."""

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """Return the samples' indices in the order of one epoch, drawing only from ``random``."""


class Runtime:
    """This process's device, the ``dtype`` of its backbone, and its place among the processes.

    Without torchrun there is one process, and the methods that involve the others do nothing.
    Only the main process writes files.
    """

    def __init__(self, settings: RuntimeSettings) -> None:
        is_distributed = int(os.environ.get("WORLD_SIZE", 1)) > 1
        own_gpu = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        if is_distributed and settings.device.startswith("cuda:") and settings.device != own_gpu:
            cause = "under torchrun, each process needs a GPU of its own"
            fix = "Set runtime.device=cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
            raise bad_input(f"device '{settings.device}'", cause, fix)

        self.settings = settings
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(self.device, settings.precision)
        self.workers = min(settings.workers, os.cpu_count() or 1)

        handlers = []
        if is_distributed:
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            patience = timedelta(days=1)  # the others can take hours to fill the cache
            handlers.append(InitProcessGroupKwargs(backend=backend, timeout=patience))
            handlers.append(DistributedDataParallelKwargs(find_unused_parameters=True))
        self.accelerator = Accelerator(
            cpu=is_distributed and self.device.type == "cpu",
            device_placement=False,
            mixed_precision="no",  # it would cover the Jacobians too, and not only the backbone
            kwargs_handlers=handlers,
        )
        if is_distributed:  # A process may make many runtimes, but it leaves the group once.
            atexit.unregister(leave_process_group)
            atexit.register(leave_process_group)

        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.is_main = self.rank == 0
        self._warned: set[str] = set()
        self._seconds_waited = 0.0
        self._seconds_timed = 0.0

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
        return module if self.processes == 1 else self.accelerator.prepare_model(module)

    def sync_gradients(self, replica: nn.Module, enabled: bool) -> AbstractContextManager[Any]:
        """Unless ``enabled``, gradients add up in each process until the next exchange."""
        return nullcontext() if enabled else self.accelerator.no_sync(replica)

    def sum_over_processes(self, values: Tensor) -> Tensor:
        return values if self.processes == 1 else self.accelerator.reduce(values, "sum")

    def gather(self, values: list[Any]) -> list[Any]:
        """Wait for every process, and return all their ``values``, joined in order of rank."""
        return list(gather_object(values))

    def wait_for_everyone(self) -> None:
        self.gather([])

    def load(self, data: Batches, batches: Sequence[np.ndarray], parallel: bool) -> Iterator[Batch]:
        """Yield the batches with these indices, in order and on the device.

        With ``parallel``, the workers make them, if the settings have any.
        """
        loaded: Iterator[Batch | GarError]
        if not (parallel and self.workers and len(batches)):
            loaded = map(data.batch, batches)
        elif self._fits_shared_memory(data, batches):
            loader = DataLoader(
                _ErrorsAsValues(data),
                batch_size=None,  # each item of the dataset is already a whole batch
                sampler=batches,
                num_workers=self.workers,
                prefetch_factor=BATCHES_AHEAD,
                multiprocessing_context=self.settings.start_method,
                pin_memory=self.device.type == "cuda",
            )
            loaded = iter(loader)
        else:
            loaded = (future.result() for future in run_ahead(data.batch, batches, self.workers))

        move = getattr(data, "to_device", to_device)
        asked_at = time.monotonic()
        for batch in loaded:
            if isinstance(batch, GarError):
                raise batch
            waited = time.monotonic() - asked_at
            yield move(batch, self.device)
            if parallel:
                self._count_wait(waited, out_of=time.monotonic() - asked_at)
            asked_at = time.monotonic()

    def _fits_shared_memory(self, data: Batches, batches: Sequence[np.ndarray]) -> bool:
        if not SHARED_MEMORY.is_dir():
            return True
        largest = data.batch(max(batches, key=len))
        batch_bytes = sum(tensor.nbytes for tensor in largest.values())
        # The batch that is being trained on and the one before it are in memory too.
        held = min(len(batches), self.workers * BATCHES_AHEAD + 2)
        needed = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) * held * batch_bytes
        free = shutil.disk_usage(SHARED_MEMORY).free
        if needed > free:
            self._warn_once(
                "memory",
                f"the loader processes need {math.ceil(needed / 2**20)} MB of shared memory, and "
                f"{SHARED_MEMORY} has {free // 2**20} MB free. Threads load the images instead, "
                "which may be slower. Enlarge it (in Docker, with --shm-size), "
                "or lower runtime.workers.",
            )
        return needed <= free

    def _count_wait(self, seconds: float, out_of: float) -> None:
        self._seconds_waited += seconds
        self._seconds_timed += out_of
        if self._seconds_timed < 30:  # the first batches are always slow to come
            return
        share = self._seconds_waited / self._seconds_timed
        if share > 0.2:  # less is not worth the user's trouble
            self._warn_once(
                "waiting",
                f"the device waits for data {share:.0%} of the time. "
                "Raise runtime.workers, or keep the dataset on a quicker disk.",
            )

    def _warn_once(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            notice(f"Warning: {warning}")


class _ErrorsAsValues(Dataset[Batch | GarError]):
    """Returns a ``GarError`` as a value, since a loader would bury its message in a traceback."""

    def __init__(self, data: Batches) -> None:
        self.data = data

    def __getitem__(self, items: np.ndarray) -> Batch | GarError:
        try:
            return self.data.batch(items)
        except GarError as error:
            return error


def leave_process_group() -> None:
    """Leave after a pause, in which gloo's threads can free the tensors of the last exchange.

    They need Python's global lock for that. Older versions of torch hold the lock while they wait
    for those threads to end, so a process that left at once could hang for ever.
    """
    if torch.distributed.is_initialized():
        time.sleep(0.2)
        torch.distributed.destroy_process_group()
