"""A model, an unfinished run and a timeline of version 3. Never regenerate them."""

import shutil
from pathlib import Path

import gar as api
from tests.support import REFITTED, weight_gap

STORED = Path(__file__).with_name("v3")
RELEASE = Path(__file__).with_name("v2-release")


def test_a_model_knows_the_video_that_it_held_out():
    result = api.evaluate(STORED, RELEASE / "features.npz", out="scores")
    assert (result["clips"], result["warnings"]) == (2, [])
    assert "game5/" in Path("scores/predictions.csv").read_text()


def test_an_unfinished_run_resumes_to_the_model_it_would_have_made(gar):
    shutil.copytree(STORED / "run", "run")
    data = RELEASE / "features.npz"
    assert "Resuming" in gar("train", RELEASE / "config.yaml", "--data", data, "--out", "run").err
    assert weight_gap("run", STORED, but=REFITTED) < 1e-3


def test_a_timeline():
    prediction = api.Prediction.load(STORED / "timeline.json")
    assert (prediction.input, prediction.original.name) == ("video.mp4", "final.mp4")
    assert [event.label for event in prediction.events] == ["right_pass"]
