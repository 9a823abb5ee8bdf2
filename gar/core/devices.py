"""Which device to compute on, and in which precision."""

import os
import platform
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch
from torch import Tensor

from gar.core.errors import bad_input, first_line, suggest
from gar.core.progress import notice

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

DEVICE_FILES = Path("/dev")  # has a file such as nvidia0 for each GPU, even if the driver is broken
DRIVER_TIMEOUT = 10  # seconds; a broken driver can make nvidia-smi hang


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device, or for ``auto`` the best that works.

    Under torchrun, each process gets a GPU of its own. The GPU becomes CUDA's current one, on which
    torch pins memory, probes the hardware and exchanges objects between processes.
    """
    if name == "auto":
        name = best_device_type()
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = _tried(name)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = f"cannot use it ({first_line(error)})"
        raise bad_input(f"device '{name}'", cause, "Try cpu or auto.") from error

    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def best_device_type() -> str:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    for name in [name for name in found if found[name]]:
        if "LOCAL_RANK" in os.environ:  # all of torchrun's processes need one kind, or an error
            return name
        try:
            return _tried(name).type
        except RuntimeError as error:
            fix = "Install a torch that supports this GPU."
            notice(f"Warning: {name} cannot compute ({first_line(error)}). {fix}")
    return "cpu"


def _tried(name: str) -> torch.device:
    """Run a kernel, since a card that is too old for this torch still lends its memory."""
    ones = torch.ones(2, device=name)
    if not ones.is_meta:
        (ones + ones).sum().item()
    return ones.device


def to_device(batch: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """Copy every tensor of a batch to ``device``, without waiting for a GPU."""
    non_blocking = device.type == "cuda"
    return {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in batch.items()}


def cpu_has_bf16() -> bool:
    """Say whether the CPU has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    # These probes are private, so a version of torch may lack either.
    probes = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return any(getattr(torch.cpu, probe)() for probe in probes if hasattr(torch.cpu, probe))


def cpu_has_int8() -> bool:
    """Say whether this is an x86 CPU with AVX2 or later, and torch has 8-bit convolutions."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    has_avx2 = torch.backends.cpu.get_cpu_capability() != "DEFAULT"
    has_onednn = torch.backends.mkldnn.is_available()
    return is_x86 and has_avx2 and has_onednn and hasattr(torch.ops.onednn, "qconv2d_pointwise")


def pick_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Return the type that image networks compute in. ``auto`` is the hardware's fastest."""
    if precision in DTYPES:
        return DTYPES[precision]
    if precision != "auto":
        fix = suggest(precision, DTYPES)
        raise bad_input(f"precision '{precision}'", "there is no such precision", fix)

    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float16
    if device.type == "cpu" and cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def pick_detector_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Return the same for the detector, which on a CPU is fastest in 8-bit integers."""
    if precision == "auto" and device.type == "cpu" and cpu_has_int8():
        return torch.int8
    return pick_dtype(device, precision)


def announce_device(requested: str, device: torch.device, **networks: torch.dtype | None) -> None:
    """Tell the user where the work runs, and warn if ``auto`` had to pass over a GPU.

    ``networks`` gives the type that each computes in, or None for one that does not run.
    """
    place = str(device)
    if device.type == "cuda":
        place += f" ({torch.cuda.get_device_name(device)})"
    names = {dtype: name for name, dtype in DTYPES.items()} | {torch.int8: "int8"}
    precisions = [f"{names[dtype]} for the {name}" for name, dtype in networks.items() if dtype]
    notice(f"Device: {place}. Precision: {', '.join(precisions)}.")

    if requested == "auto" and device.type == "cpu" and _machine_has_nvidia_gpu():
        cuda = torch.version.cuda
        if torch.cuda.is_available():  # but cannot compute, as has been said
            return
        if cuda is None:
            advice = "This build of torch has no CUDA. Install one that has."
        elif "CUDA_VISIBLE_DEVICES" in os.environ:
            advice = "CUDA_VISIBLE_DEVICES is set, and may hide it."
        else:
            advice = f"Check that nvidia-smi works, and that the driver supports CUDA {cuda}."
        notice(f"Warning: this machine has a GPU, but gar runs on the CPU. {advice}")


def _machine_has_nvidia_gpu() -> bool:
    """Ask the system and then the driver, which know of a GPU even when torch cannot use it."""
    if any(DEVICE_FILES.glob("nvidia[0-9]*")):
        return True
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=DRIVER_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.returncode == 0 and b"GPU " in listing.stdout


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Compute on ``count`` CPU threads for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def autotuned_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms and keep the quickest, which pays if the shapes stay fixed."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = not torch.backends.cudnn.deterministic
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def keeping_random_state() -> AbstractContextManager[None]:
    """Put torch's global generator back afterwards, so that the caller's seed still holds."""
    return torch.random.fork_rng(devices=[])


def seed_cpu(seed: int) -> None:
    """Seed the generator from which new weights are drawn, and leave those of the GPUs alone."""
    torch.default_generator.manual_seed(seed)
