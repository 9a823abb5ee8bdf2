"""Every command that runs a network says on which device, and in which precision."""

import shlex
from contextlib import suppress
from pathlib import Path

import pytest
import typer
from PIL import Image

from gar.cli import app
from gar.core import devices
from tests.models.helpers import needs_export
from tests.support import SMALL_BACKBONE, TINY, backdrop, moving_blobs

WARNING = "Warning: this machine has a GPU, but gar runs on the CPU."

ONLY_THE_MODEL = "fp32 for the model"
WITH_DETECTOR = "int8 for the detector, fp32 for the model"
WITH_BACKBONE = "bf16 for the backbone, fp32 for the model"

BACKBONE = shlex.join(SMALL_BACKBONE)

# Each of these leaves the device to gar. {data} stands for a dataset.
PRECISIONS_OF = {
    "predict v.mp4": WITH_DETECTOR,
    "predict v.mp4 --precision fp16": "fp16 for the detector, fp32 for the model",
    "predict v.mp4 --tracks mot.txt": ONLY_THE_MODEL,
    "score events.csv": WITH_DETECTOR,
    f"demo {BACKBONE}": WITH_BACKBONE,
    "train volleyball-boxes --data {data} --out run": ONLY_THE_MODEL,
    "train volleyball-boxes --data {data} --out run data.boxes=detected": WITH_DETECTOR,
    "adapt {data} --out run data.labels=original": ONLY_THE_MODEL,
    "test --data {data} --labels original": ONLY_THE_MODEL,
    "explain --data {data} --labels original": ONLY_THE_MODEL,
    "compare bundled bundled-boxes --data {data} --labels original": ONLY_THE_MODEL,
    f"extract volleyball-crops --data {{data}} {BACKBONE}": WITH_BACKBONE,
    "benchmark volleyball-boxes --data {data}": ONLY_THE_MODEL,
    "identify intermittent train.device=auto process.sequences=10": ONLY_THE_MODEL,
    "calibrate --data {data} --stills stills": ("int8 for the detector, fp32 for the reader"),
    "speed prior": ONLY_THE_MODEL,
    "speed features --random-weights": WITH_BACKBONE,
    "speed video --video v.mp4": WITH_DETECTOR,
}

RUNS_NO_NETWORK = {"stats", "presets", "config", "inspect", "review"}
ALWAYS_ON_THE_CPU = {"export"}


class AnnouncedError(Exception):
    """Ends a command that has said what the test waits for, and would now work for long."""


@pytest.fixture
def unused_gpu(machine, monkeypatch):
    """A GPU that torch cannot use, beside a CPU that has both int8 and bf16."""
    machine.install_nvidia_smi()
    monkeypatch.setattr(devices, "cpu_has_int8", lambda: True)
    monkeypatch.setattr(devices, "cpu_has_bf16", lambda: True)


@pytest.fixture
def inputs(monkeypatch):
    moving_blobs(Path("v.mp4"), seconds=0.2)
    Path("mot.txt").write_text("1,1,20,60,16,40\n")
    Path("events.csv").write_text("video,time,label\nv.mp4,0.1,left_pass\n")
    Path("stills/club").mkdir(parents=True)
    Image.fromarray(backdrop()).save("stills/club/1.png")
    Path("stills/club/1.txt").write_text("1 0.5 0.5 0.1 0.3\n")
    monkeypatch.setattr("gar.cli.demo.VIDEOS_BY_SPLIT", (1, 1, 1))
    monkeypatch.setattr("gar.cli.demo.CLIPS_PER_VIDEO", 2)


@pytest.fixture
def said_by(gar, monkeypatch, capfd):
    """Runs a command until it prints a notice that begins with ``last``, and returns its lines."""
    print_notice = devices.notice

    def run(arguments, last):
        def notice(message):
            print_notice(message)
            if message.startswith(last):
                raise AnnouncedError

        monkeypatch.setattr(devices, "notice", notice)
        with suppress(AnnouncedError):
            outcome = gar(*arguments)
            pytest.fail(f"the command ended after saying only:\n{outcome.err}")
        printed = capfd.readouterr()
        assert printed.out == ""
        return printed.err.splitlines()

    return run


def test_no_command_is_left_out_of_these_tests():
    tested = {command.split()[0] for command in PRECISIONS_OF}
    commands = typer.main.get_command(app).commands.keys()
    assert tested == commands - RUNS_NO_NETWORK - ALWAYS_ON_THE_CPU


@pytest.mark.parametrize("command", PRECISIONS_OF)
def test_a_command_names_its_device_and_warns_of_an_unused_gpu(
    said_by, unused_gpu, inputs, simulated, command
):
    arguments = [word.replace("{data}", str(simulated)) for word in shlex.split(command)]

    *_, device, warning = said_by(arguments, last="Warning")

    assert device == f"Device: cpu. Precision: {PRECISIONS_OF[command]}."
    assert warning.startswith(WARNING)


@needs_export
def test_export_names_its_device(said_by):
    lines = said_by(["export", "bundled", "--out", "model.onnx"], last="Device")
    assert lines[-1] == f"Device: cpu. Precision: {ONLY_THE_MODEL}."


def test_choosing_the_cpu_silences_the_warning(gar, unused_gpu, inputs, simulated):
    predicted = gar("predict", "v.mp4", "--tracks", "mot.txt", "--device", "cpu", "--json")
    trained = gar("train", "volleyball-boxes", "--data", simulated, "--out", "run", *TINY, "--json")

    for outcome in (predicted, trained):
        assert outcome.json
        assert outcome.err.count("Device: cpu.") == 1
        assert WARNING not in outcome.err
