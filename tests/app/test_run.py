"""``gar adapt``, on a reviewed folder and on datasets."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar.app.adapt import hold_out, read_rallies
from gar.app.corrections import EventCorrection
from gar.app.importing import Labelled, with_table
from gar.app.match import ReviewedRally
from gar.app.reviewed import ReviewedFolder
from gar.core.results import Prediction
from gar.datasets.settings import DataSettings
from gar.models.recogniser import Recogniser
from gar.models.store import load_model, save_model
from gar.predict.tracking import TrackedVideo
from gar.predict.windows import Windows
from gar.training.config import load_train_config
from gar.video.read import open_source
from gar.volleyball.simulator.match import write_match
from tests.support import SMALL_BACKBONE, TINY, weight_gap

QUICK = ["train.classifier.epochs=1", "runtime={tensorboard: false, workers: 0, device: cpu}"]

EVENTS = [
    (time / 10, "left_set" if time % 5 else "right_spike") for time in (3, 5, 8, 10, 13, 15, 18, 20)
]
RALLIES = [ReviewedRally(start=start / 10, end=(start + 4) / 10) for start in (2, 7, 12, 17)]
"""Each holds two of the events."""


@pytest.fixture(scope="module")
def predicted(tmp_path_factory, box_run):
    """A video with its tracks, and the results folder ``results``, whose ball moves right."""
    root = tmp_path_factory.mktemp("match")
    write_match(root / "match.mp4", root / "match.txt", seed=0, events=3)
    prediction = api.load(box_run).predict(
        root / "match.mp4", tracks=root / "match.txt", out=root / "results"
    )
    ball = [(time, time / 4, 0.25) for time in np.arange(0, 3, 0.04).tolist()]
    prediction.model_copy(update={"ball": ball}).save(root / "results/timeline.json")
    return root


@pytest.fixture
def folder(predicted):
    return Path(shutil.copytree(predicted / "results", "results"))


def correct(folder, events=EVENTS, rallies=RALLIES):
    table = Labelled(events, rallies)
    ReviewedFolder(folder).correct(lambda review: with_table(review.corrections, table))


def rallies_of(folder):
    return read_rallies([folder], load_model().info, DataSettings())


def test_a_folder_s_clips_are_what_the_model_sees_in_prediction(folder, predicted):
    correct(folder)
    clip = rallies_of(folder)[1][1]
    model = load_model()
    source = open_source(predicted / "match.mp4")
    video = TrackedVideo.from_file(source, predicted / "match.txt", court=None)
    (boxes,) = Windows(model, video, torch.float32).batch([1.0])[0]["boxes"]

    assert (clip.time, clip.label) == (1.0, "right_spike")
    assert clip.tracks.visible.any()
    np.testing.assert_allclose(clip.tracks.boxes, boxes, atol=0.01)
    times = 1.0 + model.info.actors.ball.offset_seconds
    np.testing.assert_allclose(clip.ball[:, 0], times / 4, atol=1e-5)


def test_only_the_rallies_that_were_dealt_with_are_used(folder, capsys):
    own = [api.Event.rounded(time, time, time, label, 1.0) for time, label in EVENTS]
    rallies = [api.Rally(start=rally.start, end=rally.end) for rally in RALLIES]
    prediction = Prediction.load(folder / "timeline.json")
    prediction.model_copy(update={"events": own, "rallies": rallies}).save(folder / "timeline.json")
    changes = {
        "m0": EventCorrection(was=EVENTS[0], now=(0.3, "left_pass")),
        "m7": EventCorrection(was=EVENTS[7], now=None),
    }
    ReviewedFolder(folder).correct(lambda review: review.corrections.with_changes(events=changes))

    marks = [[(clip.time, clip.label) for clip in rally] for rally in rallies_of(folder)]
    assert marks == [[(0.3, "left_pass"), EVENTS[1]], [EVENTS[6]]]
    assert "2 of 4 rallies are left out" in capsys.readouterr().err


def test_a_reviewed_folder_gives_a_run_and_a_report(gar, folder):
    correct(folder)
    report = gar("adapt", folder, "--out", "run", *QUICK, "--json").json

    assert report["learned"] == {"rallies": 3, "events": 6}
    assert report["held_out"] == {"rallies": 1, "events": 2}
    assert report.items() <= json.loads(Path("run/adaptation.json").read_text()).items()
    assert weight_gap("run", "bundled") > 0

    old = load_model().info
    new = load_model("run").info
    assert set(new.trained_on) == {*old.trained_on, "match.mp4"}
    assert new.data == old.data
    assert (new.temperature, new.order) == (old.temperature, old.order)


def test_the_held_out_rallies_are_scored_and_never_learned(folder, box_run):
    correct(folder)
    _, (held_out,) = hold_out(rallies_of(folder), seed=0)
    times = [clip.time for clip in held_out]
    eager = [*QUICK, "train.anchor=null", "train.classifier={epochs: 20, lr: 0.05}"]
    eager.append("train.augment.flip=false")

    reports = {}
    for name in ("left_set", "right_pass"):
        correct(folder, [(time, name if time in times else "left_set") for time, _ in EVENTS])
        reports[name] = api.adapt(folder, name, eager, model=box_run)

    assert weight_gap("left_set", "right_pass") == 0
    assert reports["left_set"]["after"] == {"right": 2, "accuracy": 100}
    assert reports["left_set"]["before"]["right"] < 2
    assert reports["right_pass"]["after"] == {"right": 0, "accuracy": 0}
    assert reports["right_pass"]["better"] == "old"


def test_too_few_rallies_are_all_learned_and_not_judged(gar, folder, box_run):
    correct(folder, EVENTS[:4], RALLIES[:2])
    outcome = gar("adapt", folder, "--out", "run", "--model", box_run, *QUICK)
    assert "Learned from: 4 event(s) of 2 rallies" in outcome.out
    assert "it is not known which model is better" in outcome.out


def test_a_model_with_a_backbone_learns_from_the_folder_s_video(folder, box_run):
    config = load_train_config("volleyball-boxes", [*TINY, *SMALL_BACKBONE])
    info = load_model(box_run).info.model_copy(update={"actors": config.actors})
    save_model(Recogniser(info), Path("old.safetensors"))
    correct(folder)

    report = api.adapt(folder, "run", QUICK, model="old.safetensors")
    assert report["learned"]["events"] == 6
    assert weight_gap("run", "old.safetensors") > 0


def test_a_dataset_s_test_split_is_not_learned(gar, simulated, box_run):
    outcome = gar("adapt", simulated, "--out", "run", "--model", box_run, *QUICK, "--json")
    assert outcome.json["learned"]["events"] + outcome.json["held_out"]["events"] == 18
    assert "its test split is left out: 4" in outcome.err


def test_a_table_s_misspelt_label_is_refused(gar, predicted):
    Path("labels.csv").write_text(f"video,time,label\n{predicted}/match.mp4,1,left_sett\n")
    assert "Did you mean 'left_set'?" in gar("adapt", "labels.csv", "--out", "run").error


def test_events_from_the_end_view_are_left_out(gar, folder, capfd):
    correct(folder, [(0.3, "near_pass"), *EVENTS[1:]])
    assert sum(map(len, rallies_of(folder))) == 7
    assert "left out 1 event(s) seen from behind the end line" in capfd.readouterr().err

    correct(folder, [(0.3, "near_pass")])
    assert "where gar does not use the model" in gar("adapt", folder, "--out", "run").error


def test_a_folder_without_corrections_is_refused(gar, folder):
    assert "gar review results" in gar("adapt", folder, "--out", "run").error
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("./results", "given twice"),
        ("model.head.width=8", "those of the model that is adapted"),
        ("train.init=null", "no model to adapt"),
    ],
)
def test_bad_arguments(gar, folder, extra, words):
    assert words in gar("adapt", folder, extra, "--out", "run").error


def test_no_run_and_no_file_of_the_user_s_is_replaced_unasked(gar, folder, box_run):
    correct(folder)
    command = ["adapt", folder, "--out", "run", "--model", box_run, *QUICK]
    Path("run").mkdir()
    Path("run/adaptation.json").write_text("mine")
    assert "which gar did not write" in gar(*command).error

    assert gar(*command, "--overwrite").code == 0
    assert Path("run/earlier-1/adaptation.json").read_text() == "mine"
    assert "it holds a finished run" in gar(*command).error


def test_a_second_adaptation_holds_out_no_rally_that_the_first_has_learned(folder, box_run):
    correct(folder)
    api.adapt(folder, "first", QUICK, model=box_run)
    moved = folder.rename("moved")

    for seed in range(4):
        report = api.adapt(moved, f"again{seed}", [*QUICK, f"train.seed={seed}"], model="first")
        (video,) = load_model(f"again{seed}").info.videos.values()
        assert (report["held_out"]["events"], len(video.learned)) == (2, len(EVENTS) - 2)


def test_nothing_is_held_out_of_a_video_that_an_earlier_release_names(folder, box_run):
    correct(folder)
    model = load_model(box_run)
    model.info = model.info.model_copy(update={"trained_on": ["match.mp4"], "simulated": False})
    save_model(model, Path("old.safetensors"))

    report = api.adapt(folder, "run", QUICK, model="old.safetensors")

    assert (report["held_out"]["events"], report["better"]) == (0, None)


def test_a_copy_of_a_folder_is_not_a_second_video(folder):
    correct(folder)
    with pytest.raises(api.GarError, match="also in"):
        api.adapt([folder, shutil.copytree(folder, "copy")], "run", QUICK)
