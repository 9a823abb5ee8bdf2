"""Importing a library can cost seconds, so a prediction imports none that it does not use."""

import subprocess
import sys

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


def modules_imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}


def modules_of_a_prediction(folder, *options):
    video = encode(folder / "video.mp4", map(numbered, range(5)), rate=25)
    arguments = ["predict", video, "--device=cpu", "--out", folder / "out", *options]
    return modules_imported_by("-m", "gar", *arguments)


def test_a_prediction_from_a_track_file_imports_no_heavy_library(tmp_path):
    tracks = tmp_path / "tracks.txt"
    tracks.write_text("".join(f"{frame},1,10,10,8,20,1\n" for frame in range(1, 6)))

    modules = modules_of_a_prediction(tmp_path, "--tracks", tracks)

    assert "gar.core.results" in modules
    assert not modules & {*HEAVY_LIBRARIES, "huggingface_hub"}


def test_neither_does_one_with_the_default_detector(tmp_path):
    load_published(DetectorSettings().name)  # only the download needs transformers

    modules = modules_of_a_prediction(tmp_path, "--detector-height=64")

    assert any(name.startswith("huggingface_hub") for name in modules)
    assert not modules & HEAVY_LIBRARIES
