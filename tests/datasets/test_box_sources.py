"""Boxes come from the source that was asked for, and every result says which that was."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import gar as api
from gar.datasets.volleyball import TRACK_FOLDER, TRACK_PICKLE
from gar.datasets.volleyball_labels import ACTIONS
from gar.perception.tracks import NO_ACTION
from tests.datasets.reading import read, write
from tests.support import SMALL_BACKBONE, TINY

LINE = "100.jpg r-pass 0 0 128 72 digging 640 360 128 72 setting"
DIGGER = [0.0, 0.0, 0.1, 0.1]
SETTER = [0.5, 0.5, 0.6, 0.6]
STRANGER = [0.8, 0.8, 0.9, 0.9]


def write_pickle(path, dataset, every=1):
    """Pickle the key frames' boxes of a dataset, with none but in one of ``every`` clips."""
    pickled = {}
    for index, clip in enumerate(read(dataset, boxes="key").clips):
        video, key = map(int, clip.name.split("/"))
        y_first = clip.tracks.boxes[1][:, [1, 0, 3, 2]]
        pickled[video, key] = {key: y_first if index % every == 0 else np.zeros((0, 4))}
    return write(Path(path), pickle.dumps(pickled))


def read_one_clip(root, pickled, **data):
    write(root / "videos/4/annotations.txt", LINE)
    write(root / TRACK_PICKLE, pickle.dumps(pickled))
    return read(root, **data)


@pytest.mark.parametrize(
    "pickled",
    [
        {},
        {(4, 100): {}},
        {(4, 100): {100: np.zeros((0, 4))}},
        {(4, 100): {100: np.zeros((2, 4))}},
        {(4, 100): {500: np.array([DIGGER])}},
    ],
    ids=["no clip", "no frames", "no rows", "rows of zeros", "other frames"],
)
def test_a_clip_with_no_boxes_in_the_pickle_has_nobody_in_it(tmp_path, pickled):
    dataset = read_one_clip(tmp_path, pickled)
    assert not dataset.clips[0].tracks.visible.any()
    assert "the tracks of 1 of 1 clips have nobody in them" in dataset.notes[-1]


def test_a_clip_whose_track_file_has_lost_everyone_has_nobody_in_it(tmp_path):
    write(tmp_path / TRACK_FOLDER / "4/100/100.txt", "0 0 0 128 72 100 1 0 0 moving")
    (clip,) = read_one_clip(tmp_path, {(4, 100): {100: np.array([DIGGER])}}).clips
    assert not clip.tracks.visible.any()


def test_a_pickle_in_pixels_is_refused(tmp_path):
    with pytest.raises(api.GarError, match=r"\.pkl: the boxes of clip 4/100 are not in 0\.\.1"):
        read_one_clip(tmp_path, {(4, 100): {100: np.array([[360, 640, 432, 768]])}})


@pytest.mark.parametrize(
    ("rows", "actions"),
    [
        ([DIGGER, SETTER], ["digging", "setting"]),
        ([SETTER, DIGGER], ["setting", "digging"]),
        ([STRANGER, STRANGER], ["digging", "setting"]),
        ([STRANGER, SETTER, DIGGER], [None, "setting", "digging"]),
        ([SETTER], ["setting"]),
    ],
    ids=["in order", "in another order", "in order but displaced", "one more", "one fewer"],
)
def test_the_pickle_s_rows_take_the_annotated_actions(tmp_path, rows, actions):
    (clip,) = read_one_clip(tmp_path, {(4, 100): {100: np.array(rows)}}).clips
    expected = [ACTIONS.index(action) if action else NO_ACTION for action in actions]
    assert clip.tracks.actions.tolist() == expected


def test_a_pickle_of_the_annotated_boxes_gives_the_annotation_s_action_loss(simulated, tmp_path):
    def action_loss(out, change):
        api.train("volleyball-boxes", simulated, out, [*TINY, change])
        last_epoch = Path(out, "metrics.jsonl").read_text().splitlines()[-1]
        return json.loads(last_epoch)["actions"]

    annotated = action_loss("annotated", "data.boxes=key")
    pickled = action_loss("pickled", f"data.tracks={write_pickle(tmp_path / 'a.pkl', simulated)}")
    assert annotated > 1
    assert pickled == pytest.approx(annotated)


def test_training_names_mixed_sources_and_clips_without_actions(simulated, tmp_path, capsys):
    data = shutil.copytree(simulated, tmp_path / "data")
    shutil.rmtree(data / TRACK_FOLDER / "1")
    write_pickle(data / TRACK_PICKLE, simulated, every=2)
    api.train("volleyball-boxes", data, "run", TINY)

    printed = capsys.readouterr().err
    assert "several sources: track_files 12, pickle 3" in printed
    assert "3 of 18 clips have no annotated actions" in printed


@pytest.mark.parametrize("boxes", ["annotated", "key", "tracked", "detected"])
def test_given_tracks_are_the_only_source(simulated, box_run, gar, boxes):
    write_pickle("half.pkl", simulated, every=2)
    options = ["--model", box_run, "--data", simulated, "--out", "out", "--tracks", "half.pkl"]
    result = gar("test", *options, f"data.boxes={boxes}", "--json").json

    assert result["clips"] == 6
    assert result["box_sources"] == {"pickle": 3, "none": 3}
    assert result["label_set"] == "original"
    (warning,) = result["warnings"]
    assert warning.startswith("3 of 6 clips have nobody in them, because the tracks have no boxes")


def test_a_given_folder_of_track_files_is_the_only_source(simulated, box_run, gar):
    shutil.copytree(simulated / TRACK_FOLDER, "mine")
    shutil.rmtree("mine/4/50")
    outcome = gar("test", "--model", box_run, "--data", simulated, "--out", "o", "--tracks", "mine")
    assert "track_files 5, none 1" in outcome.out


def test_a_score_on_mixed_sources_says_so(simulated, box_run, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    shutil.rmtree(data / TRACK_FOLDER / "4/50")
    result = api.evaluate(box_run, data)

    assert result["box_sources"] == {"track_files": 5, "key_frame": 1}
    assert "several sources: track_files 5, key_frame 1" in result["warnings"][0]


def test_a_model_with_a_backbone_is_tested_on_its_tracks_until_others_are_asked_for(
    simulated, tmp_path
):
    tracks = write_pickle(tmp_path / "half.pkl", simulated, every=2)
    overrides = [*TINY, *SMALL_BACKBONE, f"data.tracks={tracks}"]
    run = api.train("volleyball-tracks", simulated, "run", overrides)

    assert api.evaluate(run, simulated)["box_sources"] == {"pickle": 3, "none": 3}
    assert api.evaluate(run, simulated, ["data.boxes=key"])["box_sources"] == {"key_frame": 6}


def test_tracks_that_cannot_be_used_are_refused(simulated, box_run):
    with pytest.raises(api.GarError, match=r"absent\.pkl: no such tracks"):
        api.evaluate(box_run, simulated, tracks="absent.pkl")

    np.savez("features.npz", features=np.ones((4, 3, 2)), label=["rise", "fall"] * 2)
    with pytest.raises(api.GarError, match=r"mine\.pkl: only the Volleyball dataset takes"):
        read(Path("features.npz"), tracks="mine.pkl")


def test_a_detector_that_finds_nobody_in_half_the_real_clips_scores_below_60(real):
    tracks = write_pickle("half.pkl", real / "volleyball", every=2)
    result = api.evaluate("bundled-boxes", real / "volleyball", tracks=tracks)

    assert result["clips"] == 1332
    assert result["box_sources"]["none"] == pytest.approx(666, abs=5)
    assert 45 < result["mca"] < 60


def test_a_pickle_with_x_and_y_swapped_is_refused(simulated, box_run):
    y_first = pickle.loads(write_pickle("right.pkl", simulated).read_bytes())
    x_first = {
        clip: {frame: rows[:, [1, 0, 3, 2]] for frame, rows in frames.items()}
        for clip, frames in y_first.items()
    }
    write(Path("swapped.pkl"), pickle.dumps(x_first))

    assert api.evaluate(box_run, simulated, tracks="right.pkl")["box_sources"] == {"pickle": 6}
    with pytest.raises(api.GarError, match=r"swapped\.pkl: .* with x and y swapped.* y1 x1 y2 x2"):
        api.evaluate(box_run, simulated, tracks="swapped.pkl")


def test_tracks_that_have_none_of_the_clips_are_named_as_the_cause(simulated, box_run):
    write(Path("names.pkl"), pickle.dumps({("4", "50"): {50: np.array([DIGGER])}}))
    with pytest.raises(api.GarError, match="Check that the tracks have these clips"):
        api.evaluate(box_run, simulated, tracks="names.pkl")
