"""The examples, and the manual's code, which runs offline from a wheel outside the checkout."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gar.volleyball.simulator.match import write_match

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

# The manual leaves `my_network` to the reader, and the default detector would need a download.
STAND_INS = """
import runpy
import gar.perception.hub

colours = runpy.run_path({example!r})["ColourDetector"]()
gar.perception.hub.HubDetector = lambda *arguments: colours
gar.perception.hub.GPU_BATCH_SIZE = 1

def my_network(image):
    found = colours.detect(image)
    height, width = image.shape[:2]
    return found.boxes * [width, height, width, height], found.scores
"""

FUTSAL_EVENTS = """\
video,time,label
match.mp4,0.5,left_attack
match.mp4,1.0,right_attack
match.mp4,1.5,corner
"""


FROM_THE_WHEEL = """
from gar.core.config import presets

gar.load().predict("match.mp4", tracks="match.txt", out="results")
print("package:", gar.__file__)
print("preset:", presets("recognition")["volleyball"])
"""


@pytest.fixture
def example(monkeypatch, capsys, empty_registries):
    """Runs an example as a script, and returns what it printed."""

    def run(name):
        monkeypatch.setattr("sys.argv", [name])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(pattern, output):
    """The numbers that stand in the output where ``pattern`` has ``{}``."""
    expression = re.escape(pattern).replace(re.escape("{}"), r"([0-9.]+)")
    found = re.search(expression, output)
    assert found, output
    return [float(number) for number in found.groups()]


def test_own_features_learns_latents_and_labels(example):
    output = example("own_features.py")

    assert "simulated" in output
    (accuracy,) = numbers("Accuracy: {}% of 45 test clips", output)
    assert accuracy > 85  # chance is 33
    first, last = numbers("Reconstruction error: {} at first, {} at the end", output)
    assert last < first / 4
    assert "Latents: [300, 6, 5, 4]" in output


def test_own_detector_finds_the_players(example):
    output = example("own_detector.py")

    assert "simulated" in output
    assert "event(s) in 1.0 s" in output
    (players,) = numbers("with {} players", output)
    assert 9 <= players <= 12  # of 12, but it takes overlapping teammates for one


def test_plot_latents_draws_the_latents_and_their_gaps(example, tmp_path):
    output = example("plot_latents.py")

    assert "simulated" in output
    (visible,) = numbers("Latents: [75, 12, 16], {}% visible", output)
    assert 80 < visible < 100

    with Image.open(tmp_path / "latents.png") as image:
        pixels = np.asarray(image.convert("RGB"))
    is_coloured = np.ptp(pixels, axis=-1) > 30
    is_missing_grey = (pixels == 128).all(axis=-1)
    assert is_coloured.mean() > 0.05
    assert is_missing_grey.mean() > 0.01


def test_the_code_in_the_manual_runs(site, simulated, tmp_path):
    shutil.copytree(simulated, tmp_path / "data/volleyball")
    write_match(tmp_path / "match.mp4", tmp_path / "match.txt", seed=1, seconds=2)
    (tmp_path / "futsal.csv").write_text(FUTSAL_EVENTS)

    blocks = [STAND_INS.format(example=str(ROOT / "examples/own_detector.py"))]
    for page in ("README.md", "docs/python.md"):
        blocks += PYTHON_BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    quick_blocks = [block for block in blocks if "onnxruntime" not in block]  # an export is slow
    script = tmp_path / "manual.py"
    script.write_text("\n".join([*quick_blocks, FROM_THE_WHEEL]), encoding="utf-8")

    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    output = done.stdout
    assert f"package: {site}" in output
    assert f"preset: {site}" in output
    assert (tmp_path / "results/report.html").is_file()
    assert "z: [2, 10, 12, 8]" in output
    assert "rebuilt: [2, 10, 12, 64]" in output
    assert "boxes: [2, 10, 12, 4]" in output
    assert "latents: [10, 12, 16]" in output
    assert "% of 4 clips are right" in output
    assert "ids: [0, 1, 2, 3, 4, 5, 6, 7" in output
    assert "futsal: ['corner', 'left_attack', 'right_attack']" in output
    assert (tmp_path / "runs/mean/model.safetensors").is_file()
