"""What a user gets who installs gar and has no checkout."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def presets_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*.yaml")}


def test_a_wheel_holds_the_files_that_are_not_python(site):
    files = [file for file in (ROOT / "gar").rglob("*") if file.is_file()]
    others = {file.relative_to(ROOT) for file in files if "__pycache__" not in file.parts}

    assert {Path("gar/py.typed"), Path("gar/app/page/main.js")} <= others
    assert [file for file in others if not (site / file).is_file()] == []


def test_a_wheel_holds_every_preset(site):
    packed = presets_in(site / "gar/configs")
    assert Path("recognition/volleyball.yaml") in packed
    assert packed == presets_in(ROOT / "configs")
