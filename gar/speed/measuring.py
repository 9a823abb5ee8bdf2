"""Clocks and memory gauges."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median

import torch

from gar.core.errors import GarError


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of ``job`` after one run to warm up, waiting for any GPU."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        job()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def peak_megabytes(arguments: Sequence[str]) -> float:
    """The peak resident memory of a fresh Python process given ``arguments``."""
    if not hasattr(os, "wait4"):
        raise GarError("Memory benchmarks need Linux or macOS.")
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise GarError("The measured process failed. Its message is above.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
