"""Which sport, labels, players and first weights a model gets, and what it says it rests on."""

import shutil
from pathlib import Path

import pytest
import torch

from gar import GarError
from gar.datasets.volleyball_labels import LABELS
from gar.models.store import load_model, save_model
from gar.training.config import load_train_config
from gar.training.setup import TrainSetup
from gar.volleyball.simulator.match import write_dataset
from tests.datasets.reading import write
from tests.support import BRIEF, SMALL_BACKBONE, TINY

VOLLEYBALL_LABELS = ["l-pass", "Right spike"]
OTHER_LABELS = ["left_pass", "right_shot", "winpoint", "goal"]


@pytest.fixture
def setup_for(tmp_path):
    """Sets up training on a table with these labels. No frame is read, so the video is empty."""

    def make(labels, preset, *overrides):
        write(tmp_path / "match.mp4")
        rows = [f"match.mp4,{time},{label}" for time, label in enumerate(labels)]
        table = write(tmp_path / "labels.csv", "\n".join(["video,time,label", *rows]))
        return TrainSetup.make(load_train_config(preset, overrides), table)

    return make


def test_the_bundled_model_stays_volleyball_for_volleyball_s_labels(setup_for):
    setup = setup_for(VOLLEYBALL_LABELS, "adapt")
    bundled = load_model()

    assert setup.info.sport == "volleyball"
    assert setup.info.labels == list(LABELS)
    assert setup.info.mirror == bundled.info.mirror
    assert setup.info.actors == bundled.info.actors
    model = setup.new_model()
    model.set_reader(setup.start_reader)
    torch.testing.assert_close(model.state_dict(), bundled.state_dict())


@pytest.mark.parametrize("detector", [[], ["actors.detector.rate=1"]], ids=["its own", "another"])
def test_the_bundled_model_drops_volleyball_for_other_labels(setup_for, detector):
    info = setup_for(OTHER_LABELS, "adapt", *detector).info
    assert info.sport == "generic"
    assert info.labels == sorted(OTHER_LABELS)
    assert info.actors.detector.players == "everyone"


def test_eight_other_labels_get_a_new_last_layer_and_keep_the_rest(setup_for):
    weights = setup_for(list("abcdefgh"), "adapt").new_model().state_dict()
    bundled = load_model().state_dict()

    new = {name for name in weights if not torch.equal(weights[name], bundled[name])}
    assert new
    assert new == {name for name in weights if ".classify." in name}


def test_a_start_that_knows_every_label_passes_its_sport_on(setup_for):
    start = load_model()
    start.info = start.info.model_copy(update={"sport": "generic"})
    save_model(start, Path("generic.safetensors"))

    info = setup_for(["left_pass", "right_set"], "adapt", "train.init=generic.safetensors").info
    assert info.sport == "generic"


@pytest.mark.parametrize(
    ("preset", "labels", "players"),
    [
        ("volleyball-boxes", VOLLEYBALL_LABELS, "volleyball"),
        ("volleyball-boxes", OTHER_LABELS, "everyone"),
        ("custom", VOLLEYBALL_LABELS, "everyone"),
    ],
)
def test_the_players_follow_the_sport_unless_the_config_says(setup_for, preset, labels, players):
    assert setup_for(labels, preset).info.actors.detector.players == players


@pytest.mark.parametrize("preset", ["volleyball", "volleyball-six", "tdrl"])
def test_a_weakly_supervised_recipe_never_gets_the_player_filter(simulated, preset):
    setup = TrainSetup.make(load_train_config(preset), simulated)
    assert setup.info.sport == "volleyball"
    assert setup.info.actors.detector.players == "everyone"
    assert setup.config.for_sport(setup.info.sport).actors.detector.players == "everyone"


@pytest.mark.parametrize("detector", [[], ["actors.detector.rate=1"]], ids=["its own", "another"])
def test_a_model_without_the_player_filter_is_adapted_without_it(setup_for, box_run, detector):
    info = setup_for(VOLLEYBALL_LABELS, "adapt", f"train.init={box_run}", *detector).info
    assert info.sport == "volleyball"
    assert info.actors.detector.players == "everyone"


@pytest.mark.parametrize("typo", ["left_sett", "lfet_set", "left_st"])
def test_a_misspelt_label_does_not_reset_the_last_layer(setup_for, typo):
    with pytest.raises(GarError, match=rf"line 4.*'{typo}'.*'left_set'"):
        setup_for([*VOLLEYBALL_LABELS, typo], "adapt")


def test_a_new_label_that_resembles_a_known_one_can_be_declared(setup_for, capsys):
    labels = [*VOLLEYBALL_LABELS, "left_net"]
    assert "left_net" in setup_for(labels, "adapt", "data.merge={left_net: left_net}").info.labels
    assert "left_net" in capsys.readouterr().err


def test_a_single_label_is_refused(setup_for):
    with pytest.raises(GarError, match=r"labels\.csv.*'goal'"):
        setup_for(["goal", "goal"], "custom")


def test_a_model_that_is_adapted_to_a_table_is_still_tested_on_its_own_labels(tmp_path):
    (tmp_path / "match.mp4").touch()
    table = tmp_path / "labels.csv"
    table.write_text("video,time,label\nmatch.mp4,1,left_set\nmatch.mp4,2,left_spike\n")
    assert TrainSetup.make(load_train_config("adapt"), table).info.data["labels"] == "corrected"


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
    assert "1 of 24" in problems[0]

    gar("train", "volleyball-crops", *TINY, *SMALL_BACKBONE, "--data", data, "--out", "run")
    (warning,) = gar("test", "--model", "run", "--data", data, "--json").json["warnings"]
    assert "training" in warning
    assert "1 of 18" in warning


def test_a_videos_ball_needs_ten_points_a_second(setup_for):
    assert setup_for(VOLLEYBALL_LABELS, "custom", "actors.ball={fps: 10}").info.actors.ball
    with pytest.raises(GarError, match=r"actors\.ball\.fps=5"):
        setup_for(VOLLEYBALL_LABELS, "custom", "actors.ball={fps: 5}")
