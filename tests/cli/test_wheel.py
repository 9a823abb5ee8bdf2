"""What a user gets who installs gar and has no checkout."""

import json
import subprocess
import sys
from pathlib import Path

import gar as api

ROOT = Path(__file__).parents[2]

PREDICT = """
import json, sys
import gar
from gar.core.config import presets
from gar.volleyball.players.filter import load_filter

clip, tracks, out = sys.argv[1:]
load_filter()
label = gar.load().predict(clip, tracks=tracks, out=out).label
preset = presets("recognition")["volleyball"]
print(json.dumps({"package": gar.__file__, "preset": str(preset), "label": label}))
"""


def presets_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*.yaml")}


def test_a_wheel_holds_the_files_that_are_not_python(site):
    page = {file.name for file in (ROOT / "gar/app/page").iterdir()}

    assert "main.js" in page
    assert {file.name for file in (site / "gar/app/page").iterdir()} == page
    assert (site / "gar/py.typed").is_file()


def test_a_wheel_holds_every_preset(site):
    packed = presets_in(site / "gar/configs")
    assert Path("recognition/volleyball.yaml") in packed
    assert packed == presets_in(ROOT / "configs")


def test_a_wheel_predicts_with_its_own_models_and_presets(site, simulated, tmp_path):
    tracks = tmp_path / "mot.txt"
    tracks.write_text("".join(f"6,{track},{50 * track},100,30,80\n" for track in range(10)))
    command = [sys.executable, "-c", PREDICT, simulated / "videos/1/25", tracks, tmp_path / "out"]

    done = subprocess.run(command, cwd=site, capture_output=True, text=True, check=True)

    result = json.loads(done.stdout)
    assert Path(result["package"]).is_relative_to(site)
    assert Path(result["preset"]).is_relative_to(site)
    assert result["label"] in api.load().labels
    assert (tmp_path / "out/report.html").exists()
