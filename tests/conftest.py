"""The fixtures that tests in any folder can use."""

import gc
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from gar.cli import main
from gar.core.registry import HEADS, LOSS_TERMS, OWN_DATASETS, PRIORS
from gar.core.sport import SPORTS
from gar.models.store import load_model, save_model
from gar.training.config import load_train_config
from gar.training.run import train
from gar.volleyball.simulator.match import write_dataset
from tests.support import TINY, BlobDetector

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # or the collector walks through all that was imported, again and again


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts in an empty folder, with the same seed and away from the user's cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real():
    """The folder of real footage. A test that needs it is skipped without it."""
    if not os.environ.get("GAR_REAL_DATA"):
        pytest.skip("GAR_REAL_DATA is not set")
    return Path(os.environ["GAR_REAL_DATA"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Twelve train, six val and six test clips in the Volleyball layout. Tests only read it."""
    root = tmp_path_factory.mktemp("simulated")
    write_dataset(root, videos=(2, 1, 1), clips=6, offsets=range(-5, 6), pillars=2)
    return root


@pytest.fixture(scope="session")
def box_run(simulated, tmp_path_factory):
    """A finished run of a tiny box model that takes everyone detected for an actor."""
    folder = tmp_path_factory.mktemp("run")
    config = load_train_config("volleyball-boxes", [*TINY, "actors.detector.players=everyone"])
    train(config, simulated, folder)
    return folder


@pytest.fixture(scope="session")
def unfiltered_model(tmp_path_factory):
    """A file with the box model's weights, which takes everyone detected for a player."""
    model = load_model("bundled-boxes")
    detector = model.info.actors.detector.model_copy(update={"players": "everyone"})
    actors = model.info.actors.model_copy(update={"detector": detector})
    model.info = model.info.model_copy(update={"actors": actors})

    path = tmp_path_factory.mktemp("model") / "everyone.safetensors"
    save_model(model, path)
    return path


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder outside the checkout, into which a new wheel is unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def empty_registries(monkeypatch):
    """Forgets all that a test registers. Calling it forgets them at once."""

    def forget():
        for registry in (HEADS, PRIORS, LOSS_TERMS, OWN_DATASETS, SPORTS):
            monkeypatch.setattr(registry, "_added", {})

    forget()
    return forget


@pytest.fixture
def blobs(monkeypatch):
    """Replaces gar's own detector by one that finds the red rectangles of ``moving_blobs``."""
    detector = BlobDetector()
    monkeypatch.setattr("gar.perception.hub.HubDetector", lambda *_: detector)
    return detector


@dataclass
class Outcome:
    """A command's exit code, its stdout and its stderr."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        """The value that a successful command printed."""
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one message of a command that refused its input."""
        assert self.code == 2, self.err
        assert self.out == ""
        (message,) = (line for line in self.err.splitlines() if line.startswith("error: "))
        return message


@pytest.fixture
def gar(capfd):
    """Runs a command in this process, as in ``gar("predict", video, "--json")``."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capfd.readouterr()
        return Outcome(stop.value.code, printed.out, printed.err)

    return run


class Machine:
    """A computer on which torch finds no GPU. A test gives it what the system says of one."""

    def __init__(self, folder):
        self.programs = folder / "bin"
        self.device_files = folder / "dev"
        self.programs.mkdir()
        self.device_files.mkdir()

    def install_nvidia_smi(self, script="echo 'GPU 0: NVIDIA H100 (UUID: GPU-1)'"):
        program = self.programs / "nvidia-smi"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    """A ``Machine`` in place of this one, whose own GPU and nvidia-smi are then out of sight."""
    if os.name != "posix":
        pytest.skip("the stand-in for nvidia-smi is a shell script")
    machine = Machine(tmp_path_factory.mktemp("machine"))
    monkeypatch.setenv("PATH", str(machine.programs))
    monkeypatch.setattr("gar.core.devices.DEVICE_FILES", machine.device_files)
    # torch's own probes are left alone, since its compiler keeps hold of them when it is imported.
    monkeypatch.setattr("gar.core.devices.best_device_type", lambda: "cpu")
    return machine
