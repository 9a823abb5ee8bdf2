import shutil

import pytest
import torch

from gar import GarError
from gar.core.devices import (
    announce_device,
    keeping_random_state,
    pick_detector_dtype,
    pick_device,
    pick_dtype,
    threads,
)

CPU = torch.device("cpu")
WARNING = "Warning: this machine has a GPU, but gar runs on the CPU."
SLEEP = shutil.which("sleep")

BROKEN_DRIVER = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"


@pytest.fixture
def announce(capfd):
    """Returns what is said on stderr when the CPU was picked for the ``requested`` device."""

    def run(requested="auto"):
        announce_device(requested, CPU, model=torch.float32)
        return capfd.readouterr().err

    return run


def test_auto_is_the_cpu_when_torch_finds_no_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    assert pick_device("auto") == CPU


def test_a_card_that_runs_no_kernel_is_passed_over_or_refused(monkeypatch, capfd):
    class OnOldCard:
        is_meta = False

        def __add__(self, other):
            raise RuntimeError("CUDA error: no kernel image is available for execution")

    ones = torch.ones
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    monkeypatch.setattr(
        "torch.ones", lambda n, device: OnOldCard() if device == "cuda" else ones(n)
    )

    assert pick_device("auto") == CPU
    assert "no kernel image" in capfd.readouterr().err
    with pytest.raises(GarError, match=r"device 'cuda'.*no kernel image"):
        pick_device("cuda")


@pytest.mark.gpu
def test_auto_is_a_gpu_that_works_and_its_name_is_told(capfd):
    device = pick_device("auto")
    announce_device("auto", device, model=torch.float32)

    said = capfd.readouterr().err
    assert said.startswith(f"Device: cuda:0 ({torch.cuda.get_device_name(0)}).")
    assert WARNING not in said


@pytest.mark.parametrize("name", ["tpu9", "cuda:99", ""])
def test_a_device_that_cannot_be_used_is_refused_and_not_replaced(name):
    with pytest.raises(GarError, match=f"device '{name}'"):
        pick_device(name)


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_computes_in_bf16_only_if_it_has_the_hardware(monkeypatch, has_bf16, dtype):
    monkeypatch.setattr("gar.core.devices.cpu_has_bf16", lambda: has_bf16)
    assert pick_dtype(CPU, "auto") == dtype
    assert pick_dtype(CPU, "fp16") == torch.float16


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_an_older_gpu_computes_in_fp16(monkeypatch, has_bf16, dtype):
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda including_emulation: has_bf16)
    assert pick_dtype(torch.device("cuda"), "auto") == dtype
    assert pick_detector_dtype(torch.device("cuda"), "auto") == dtype


def test_the_detector_computes_in_integers_unless_a_precision_is_chosen(monkeypatch):
    monkeypatch.setattr("gar.core.devices.cpu_has_int8", lambda: True)
    assert pick_detector_dtype(CPU, "auto") == torch.int8
    assert pick_detector_dtype(CPU, "fp32") == torch.float32


def test_only_the_networks_that_run_are_named_and_on_stderr(machine, capfd):
    announce_device("auto", CPU, detector=torch.int8, backbone=None, model=torch.float32)

    printed = capfd.readouterr()
    assert printed.err == "Device: cpu. Precision: int8 for the detector, fp32 for the model.\n"
    assert printed.out == ""


def test_a_gpu_that_the_driver_lists_is_warned_of_unless_the_cpu_was_chosen(machine, announce):
    machine.install_nvidia_smi()
    assert WARNING in announce("auto")
    assert WARNING not in announce("cpu")


@pytest.mark.parametrize("script", [None, BROKEN_DRIVER], ids=["absent", "broken"])
def test_a_gpus_device_file_is_enough_without_a_working_nvidia_smi(machine, announce, script):
    if script:
        machine.install_nvidia_smi(script)
    (machine.device_files / "nvidiactl").touch()  # the driver's own file, which is no GPU
    assert WARNING not in announce()

    (machine.device_files / "nvidia3").touch()
    assert WARNING in announce()


def test_a_driver_without_a_gpu_is_not_warned_of(machine, announce):
    machine.install_nvidia_smi("echo 'No devices found.'")
    assert WARNING not in announce()


def test_an_nvidia_smi_that_hangs_is_given_up(machine, announce, monkeypatch):
    machine.install_nvidia_smi(f"exec {SLEEP} 1000")
    monkeypatch.setattr("gar.core.devices.DRIVER_TIMEOUT", 0.1)
    assert WARNING not in announce()


@pytest.mark.parametrize(
    ("cuda_version", "hidden", "advice"),
    [
        (None, True, "This build of torch has no CUDA"),
        ("12.8", True, "CUDA_VISIBLE_DEVICES is set"),
        ("12.8", False, "the driver supports CUDA 12.8"),
    ],
)
def test_the_warning_gives_the_likely_cause(
    machine, announce, monkeypatch, cuda_version, hidden, advice
):
    machine.install_nvidia_smi()
    monkeypatch.setattr("torch.version.cuda", cuda_version)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if hidden:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert advice in announce()


def test_the_thread_count_is_put_back_after_an_error():
    before = torch.get_num_threads()
    with pytest.raises(ZeroDivisionError), threads(before + 1):  # noqa: PT012
        assert torch.get_num_threads() == before + 1
        raise ZeroDivisionError
    assert torch.get_num_threads() == before


def test_draws_in_between_leave_the_callers_generator_alone():
    before = torch.get_rng_state()
    with keeping_random_state():
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "local_rank", "expected"),
    [("cuda:2", None, ["cuda:2"]), ("cuda", "3", ["cuda:3"]), ("cpu", "3", [])],
)
def test_the_picked_gpu_becomes_the_current_one(monkeypatch, name, local_rank, expected):
    made_current = []
    monkeypatch.setattr("torch.cuda.set_device", made_current.append)
    monkeypatch.setattr("gar.core.devices._tried", torch.device)
    if local_rank:
        monkeypatch.setenv("LOCAL_RANK", local_rank)

    pick_device(name)
    assert list(map(str, made_current)) == expected


@pytest.mark.gpu
def test_the_last_real_gpu_becomes_the_current_one():
    last = torch.cuda.device_count() - 1
    with torch.cuda.device(0):
        pick_device(f"cuda:{last}")
        assert torch.cuda.current_device() == last
