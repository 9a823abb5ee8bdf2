"""``gar adapt``, on a reviewed folder and on datasets."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar.app.adapt import hold_out, judge, read_rallies, split_at_pauses
from gar.app.corrections import EventCorrection
from gar.app.importing import Labelled, with_table
from gar.app.lessons import reviewed_recording
from gar.app.reviewed import ReviewedFolder
from gar.app.teams import ReviewedRally
from gar.core.results import Prediction
from gar.datasets.clips import UNKNOWN_TIME, Clip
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
QUICK += ["reader={sights: 8, steps: 30}"]

EVENTS = [
    (time / 10, "left_set" if time % 5 else "right_spike") for time in (3, 5, 8, 10, 13, 15, 18, 20)
]
RALLIES = [ReviewedRally(start=start / 10, end=(start + 4) / 10) for start in (2, 7, 12, 17)]
"""Each holds two of the events."""


@pytest.fixture(scope="module")
def predicted(tmp_path_factory, box_run):
    """A video with its tracks, and the results folder ``results``, whose ball moves right."""
    root = tmp_path_factory.mktemp("match")
    write_match(root / "match.mp4", root / "match.txt", seed=0, seconds=3)
    prediction = api.load(box_run).predict(
        root / "match.mp4", tracks=root / "match.txt", out=root / "results"
    )
    ball = [(time, time / 4, 0.25) for time in np.arange(0, 3, 0.04).tolist()]
    prediction.model_copy(update={"ball": ball}).save(root / "results/timeline.json")
    return root


@pytest.fixture
def folder(predicted):
    return Path(shutil.copytree(predicted / "results", "results"))


def drop_ball(folder):
    """Without a ball, the classifier of clips is adapted in place of the reader."""
    prediction = Prediction.load(folder / "timeline.json")
    prediction.model_copy(update={"ball": []}).save(folder / "timeline.json")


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
    assert "2 of 4" in capsys.readouterr().err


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
    drop_ball(folder)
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


def test_the_reader_learns_from_the_end_view_and_never_what_is_held_out(folder):
    events = [(time, "near_set" if "left" in label else "far_spike") for time, label in EVENTS]
    correct(folder, events)
    rallies = read_rallies([folder], load_model().info, DataSettings(), for_reader=True)
    held_out = [clip.time for clip in hold_out(rallies, seed=0)[1][0]]
    learned = [time for time, _ in events if time not in held_out]

    recording = reviewed_recording(ReviewedFolder(folder), learned)
    assert recording.view == "end"
    assert [touch.time for touch in recording.touches] == learned
    assert not any(start < time < end for start, end in recording.spans for time in held_out)

    api.adapt(folder, "run", QUICK)
    old, new = load_model(), load_model("run")
    assert not torch.equal(new.reader.answers.weight, old.reader.answers.weight)
    torch.testing.assert_close(new.heads.state_dict(), old.heads.state_dict())


def test_the_break_between_two_reviewed_rallies_is_learned_as_no_play(folder):
    serves = [api.Serve(time=time, side="left") for time in (0.1, 2.4)]
    rallies = [ReviewedRally(start=s.time - 0.1, end=s.time + 0.5, serve=s) for s in serves]
    correct(folder, [(0.5, "right_pass"), (2.8, "right_pass")], rallies)
    times = np.arange(30) / 10

    both = reviewed_recording(ReviewedFolder(folder), [0.5, 2.8]).sight(times, 12)
    assert both["in_play"][[5, 19, 28]].tolist() == [1, 0, 1]
    assert both["skill"][[1, 5, 19]].tolist() == [1, 2, 0]
    first = reviewed_recording(ReviewedFolder(folder), [0.5]).sight(times, 12)
    assert np.isnan(first["in_play"][[19, 28]]).all()
    assert (first["skill"][[19, 28]] < 0).all()


def test_too_few_rallies_are_all_learned_and_not_judged(gar, folder, box_run):
    correct(folder, EVENTS[:4], RALLIES[:2])
    outcome = gar("adapt", folder, "--out", "run", "--model", box_run, *QUICK)
    assert "4 event(s) of 2 rallies" in outcome.out
    assert "not known" in outcome.out


def test_a_model_with_a_backbone_learns_from_the_folder_s_video(folder, box_run):
    drop_ball(folder)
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
    assert re.search(r"test split.*: 4", outcome.err)


def test_a_table_s_misspelt_label_is_refused(gar, predicted):
    Path("labels.csv").write_text(f"video,time,label\n{predicted}/match.mp4,1,left_sett\n")
    assert "'left_set'" in gar("adapt", "labels.csv", "--out", "run").error


def test_without_a_ball_the_events_from_the_end_view_are_left_out(gar, folder, capfd):
    drop_ball(folder)
    correct(folder, [(0.3, "near_pass"), *EVENTS[1:]])
    assert sum(map(len, rallies_of(folder))) == 7
    assert re.search(r"1 event.*end line", capfd.readouterr().err)

    correct(folder, [(0.3, "near_pass")])
    assert "end line" in gar("adapt", folder, "--out", "run").error


def test_a_folder_without_corrections_is_refused(gar, folder):
    assert "gar review results" in gar("adapt", folder, "--out", "run").error
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("./results", "twice"),
        ("model.head.width=8", "'model'"),
        ("train.init=null", "train.init"),
    ],
)
def test_bad_arguments(gar, folder, extra, words):
    assert words in gar("adapt", folder, extra, "--out", "run").error


def test_no_run_and_no_file_of_the_user_s_is_replaced_unasked(gar, folder, box_run):
    correct(folder)
    command = ["adapt", folder, "--out", "run", "--model", box_run, *QUICK]
    Path("run").mkdir()
    Path("run/adaptation.json").write_text("mine")
    assert "adaptation.json" in gar(*command).error

    assert gar(*command, "--overwrite").code == 0
    assert Path("run/earlier-1/adaptation.json").read_text() == "mine"
    assert "finished" in gar(*command).error


def test_a_second_adaptation_holds_out_no_rally_that_the_first_has_learned(folder, box_run):
    correct(folder)
    api.adapt(folder, "first", QUICK, model=box_run)
    moved = folder.rename("moved")

    for seed in (0, 1, 2):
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
    with pytest.raises(api.GarError, match=r"copy.*match\.mp4.*results"):
        api.adapt([folder, shutil.copytree(folder, "copy")], "run", QUICK)


def clip(video, time):
    return Clip(f"{video}@{time}", video, time, "pass")


def names(rallies):
    return [[each.name for each in rally] for rally in rallies]


def test_a_rally_ends_after_80_frames_of_pause_and_with_its_video():
    clips = [clip("b", 7), clip("a", 6.5), clip("a", 0), clip("a", 3.2)]
    assert names(split_at_pauses(clips)) == [["a@0", "a@3.2"], ["a@6.5"], ["b@7"]]


def test_clips_without_times_stay_with_their_video():
    clips = [clip(video, UNKNOWN_TIME) for video in "aba"]
    assert [len(rally) for rally in split_at_pauses(clips)] == [2, 1]


def test_the_seed_chooses_a_quarter_of_the_rallies():
    rallies = [[clip(video, 0), clip(video, 1)] for video in "abcdefghijkl"]
    learned, held_out = hold_out(rallies, seed=0)

    assert len(held_out) == 3
    assert sorted(names(learned + held_out)) == names(rallies)
    assert hold_out(rallies, seed=0) == (learned, held_out)
    assert hold_out(rallies, seed=1) != (learned, held_out)


def test_none_of_three_rallies_is_held_out():
    rallies = [[clip(video, 0)] for video in "abc"]
    assert hold_out(rallies, seed=0) == (rallies, [])


@pytest.mark.parametrize(
    ("events", "before", "after", "better", "words"),
    [
        (40, 30, 28, "old", "2 of 40"),
        (40, 30, 30, "old", "as good"),
        (40, 30, 32, "new", "may be chance"),
        (40, 20, 40, "new", "unlikely to be chance"),
        (19, 10, 19, None, "too few"),
        (19, 10, 9, "old", "1 of 19"),
    ],
)
def test_the_verdict(events, before, after, better, words):
    index = np.arange(events)
    result = judge(index < before, index < after, (index // 2).tolist())

    assert result["better"] == better
    assert words in result["verdict"]
    assert result["before"]["right"] == before
    assert result["after"] == {"right": after, "accuracy": pytest.approx(100 * after / events)}


def test_a_gain_within_one_rally_may_be_chance_however_large_it_is():
    index = np.arange(40)
    assert judge(index < 20, index < 40, (index // 20).tolist())["p"] == 1
