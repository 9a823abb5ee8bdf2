"""Importing a library can cost seconds, so a command imports none that it does not use."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gar.perception.hub import load_published
from gar.perception.settings import DetectorSettings
from tests.support import encode, numbered

HEAVY_LIBRARIES = {
    "accelerate",
    "h5py",
    "matplotlib",
    "pandas",
    "scipy.stats",
    "sklearn",
    "tensorboard",
    "timm",
    "torch._dynamo",
    "torchvision",
    "transformers",
}
VIDEO_LIBRARIES = {"av", "cv2", "decord", "timm", "transformers"}


def modules_imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}


def test_the_command_line_starts_without_heavy_libraries():
    modules = modules_imported_by("-m", "gar", "--help")
    assert "typer" in modules
    assert not modules & {"torch", "numpy", "pydantic", "rich.console", *VIDEO_LIBRARIES}


@pytest.mark.parametrize(
    "command",
    [
        "presets",
        "config intermittent",
        "inspect labels.csv",
        "inspect features.npz",
        "config custom",
        "config identifiability",
    ],
)
def test_a_quick_command_needs_no_torch(command):
    encode("video.mp4", map(numbered, range(5)))
    Path("labels.csv").write_text("video,time,label\nvideo.mp4,0.1,left_pass\n")
    np.savez("features.npz", features=np.ones((4, 3, 2, 4)), label=["rise", "fall"] * 2)

    modules = modules_imported_by("-m", "gar", *command.split())

    assert "pydantic" in modules
    assert "torch" not in modules


def test_the_latent_models_need_no_video_library():
    modules = modules_imported_by("-c", "from gar import InterLatent; import gar.identify.regimes")
    assert "torch" in modules
    assert not modules & VIDEO_LIBRARIES


def modules_of_a_prediction(folder, *options):
    video = encode(folder / "video.mp4", map(numbered, range(5)), rate=25)
    arguments = ["predict", video, "--device=cpu", "--out", folder / "out", *options]
    return modules_imported_by("-m", "gar", *arguments)


def test_a_prediction_from_a_track_file_imports_no_heavy_library(tmp_path):
    tracks = tmp_path / "tracks.txt"
    tracks.write_text("".join(f"{frame},1,10,10,8,20,1\n" for frame in range(1, 6)))

    modules = modules_of_a_prediction(tmp_path, "--tracks", tracks)

    assert "torch" in modules
    assert not modules & {*HEAVY_LIBRARIES, "huggingface_hub"}


def test_neither_does_one_with_the_default_detector(tmp_path):
    load_published(DetectorSettings().name)  # only the download needs transformers

    modules = modules_of_a_prediction(tmp_path, "--detector-height=64")

    assert any(name.startswith("huggingface_hub") for name in modules)
    assert not modules & HEAVY_LIBRARIES
