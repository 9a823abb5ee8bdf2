"""A report says which annotations and which clips a score rests on."""

import shutil

import pytest

from gar.volleyball.simulator.match import write_dataset
from tests.support import BRIEF, SMALL_BACKBONE, TINY

DETECTED = ["data.boxes=detected", "actors.detector={name: random, height: 64}", "actors.frames=1"]
WITH_BALL = "actors.ball={frames: 3}"


@pytest.fixture(scope="module")
def with_ball(tmp_path_factory):
    root = tmp_path_factory.mktemp("with_ball")
    write_dataset(root, videos=(1, 0, 1), clips=3, offsets=range(-1, 2), ball=True)
    return root


@pytest.mark.parametrize(
    ("settings", "training", "testing"),
    [
        (["volleyball-boxes"], ["labels", "boxes", "actions"], ["boxes"]),
        (["volleyball-boxes", "train.actions=0"], ["labels", "boxes"], ["boxes"]),
        (
            ["volleyball-ball", WITH_BALL, "train.actions=0", "data.labels=original"],
            ["labels", "boxes", "actions", "ball"],
            ["boxes", "ball"],
        ),
        (["volleyball", "actors.backbone=null", WITH_BALL, *DETECTED], ["labels"], []),
        (["volleyball-boxes", "train.init=bundled"], None, ["boxes", "ball"]),
    ],
)
def test_a_test_lists_the_annotations(with_ball, gar, settings, training, testing):
    brief = BRIEF if "train.init=bundled" in settings else TINY
    gar("train", *settings, *brief, "--data", with_ball, "--out", "run")
    result = gar("test", "--model", "run", "--data", with_ball, "--json").json
    assert result["annotations"] == {"training": training, "testing": testing}


def test_clips_without_frames_are_counted_before_training_and_in_every_test(
    simulated, gar, tmp_path
):
    data = shutil.copytree(simulated, tmp_path / "data")
    shutil.rmtree(data / "videos/1/25")
    problems = gar("inspect", data, "--config", "volleyball", "--json").json["problems"]
    assert "1 of 24 clips have no frames" in problems[0]

    gar("train", "volleyball-crops", *TINY, *SMALL_BACKBONE, "--data", data, "--out", "run")
    warnings = gar("test", "--model", "run", "--data", data, "--json").json["warnings"]
    assert warnings == ["in training, 1 of 18 clips could not be read and are left out"]
