"""Loading batches, precision, and the checks of a process's device."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gar import GarError
from gar.training.config import RuntimeSettings
from gar.training.runtime import Runtime

INDICES = [np.array([3, 1]), np.array([0]), np.array([2, 4])]


class Witness:
    """Its batches tell which process made them."""

    def batch(self, items):
        return {"items": torch.from_numpy(items), "process": torch.tensor(os.getpid())}


def on_cpu(**settings):
    return Runtime(RuntimeSettings(device="cpu", **settings))


@pytest.mark.parametrize(
    ("workers", "parallel", "made_here"),
    [(0, True, True), (2, False, True), (2, True, False)],
)
def test_batches_come_in_order_and_from_workers_only_when_asked(workers, parallel, made_here):
    batches = list(on_cpu(workers=workers).load(Witness(), INDICES, parallel))
    assert [batch["items"].tolist() for batch in batches] == [[3, 1], [0], [2, 4]]
    for batch in batches:
        assert (batch["process"].item() == os.getpid()) == made_here


@pytest.mark.parametrize(
    ("precision", "enabled", "dtype"),
    [("bf16", True, torch.bfloat16), ("bf16", False, torch.float32), ("fp32", True, torch.float32)],
)
def test_autocast_lowers_the_precision_only_when_enabled(precision, enabled, dtype):
    with on_cpu(precision=precision).autocast(enabled):
        product = torch.eye(2) @ torch.eye(2)
    assert product.dtype == dtype


class Images(Witness):
    """Each sample takes a megabyte."""

    def batch(self, items):
        return super().batch(items) | {"pixels": torch.zeros(len(items), 2**20, dtype=torch.uint8)}


@pytest.fixture
def shared_memory(monkeypatch, tmp_path):
    """Sets the megabytes of shared memory that seem to be free."""

    def leave_free(megabytes):
        usage = SimpleNamespace(free=megabytes * 2**20)
        monkeypatch.setattr("gar.training.runtime.SHARED_MEMORY", tmp_path)
        monkeypatch.setattr("shutil.disk_usage", lambda _: usage)

    return leave_free


@pytest.mark.parametrize(
    ("free", "local_processes", "fits"), [(9, 1, True), (8, 1, False), (16, 2, False)]
)
def test_threads_load_the_batches_if_processes_would_run_out_of_shared_memory(
    shared_memory, monkeypatch, capfd, free, local_processes, fits
):
    runtime = on_cpu(workers=1)
    shared_memory(free)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_processes))

    batches = list(runtime.load(Images(), INDICES * 2, parallel=True))

    assert [batch["items"].tolist() for batch in batches] == [[3, 1], [0], [2, 4]] * 2
    assert (batches[0]["process"].item() != os.getpid()) == fits
    assert ("--shm-size" in capfd.readouterr().err) != fits


def test_the_lack_of_shared_memory_is_told_once_and_with_its_size(shared_memory, capfd):
    runtime = on_cpu(workers=1)
    shared_memory(1)
    for _ in range(2):
        list(runtime.load(Images(), INDICES * 2, parallel=True))

    (warning,) = capfd.readouterr().err.splitlines()
    assert "9 MB" in warning
    assert " 1 MB" in warning


class UnreadableLater(Images):
    def batch(self, items):
        if 4 in items:
            raise GarError("clip.mp4: it is damaged.")
        return super().batch(items)


@pytest.mark.parametrize(
    ("workers", "free"), [(0, 100), (1, 1), (1, 100)], ids=["here", "threads", "processes"]
)
def test_an_error_in_the_data_keeps_its_one_line_message(shared_memory, workers, free):
    shared_memory(free)
    with pytest.raises(GarError) as caught:
        list(on_cpu(workers=workers).load(UnreadableLater(), INDICES, parallel=True))
    assert str(caught.value) == "clip.mp4: it is damaged."


def test_a_process_with_no_batches_of_its_own_loads_nothing():
    assert list(on_cpu(workers=1).load(Witness(), [], parallel=True)) == []


def test_one_gpu_for_every_process_is_refused_under_torchrun(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(GarError, match=r"cuda:0.*CUDA_VISIBLE_DEVICES"):
        Runtime(RuntimeSettings(device="cuda:0"))


@pytest.mark.parametrize(("wait", "batches", "warnings"), [(1, 100, 1), (0.1, 100, 0), (1, 5, 0)])
def test_only_long_and_lasting_waits_are_reported_and_only_once(
    monkeypatch, capfd, wait, batches, warnings
):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("gar.training.runtime.time", SimpleNamespace(monotonic=lambda: clock.now))

    def slow_batch(items):
        clock.now += wait
        return {}

    for _ in on_cpu().load(SimpleNamespace(batch=slow_batch), INDICES[:1] * batches, parallel=True):
        clock.now += 1
    lines = capfd.readouterr().err.splitlines()
    assert len(lines) == warnings
    assert all("50%" in line and "runtime.workers" in line for line in lines)
