"""The reader of the Volleyball dataset: boxes come from the source asked for, which is named."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gar as api
from gar import GarError
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball import TRACK_FOLDER, TRACK_PICKLE
from gar.datasets.volleyball_labels import ACTIONS
from gar.models.settings import ActorSettings
from gar.volleyball.simulator.match import write_dataset
from tests.datasets.reading import read, write
from tests.support import SMALL_BACKBONE, TINY

ANNOTATIONS = "videos/4/annotations.txt"
TRACK_FILE = "volleyball_tracking_annotation/4/100/100.txt"
LINES = (
    "200.jpg l_set 128 72 128 144 setting 640 360 64 72 standing \n"
    "100.jpg r-pass 0 0 640 360 digging"
)

DIGGER = [0.0, 0.0, 0.1, 0.1]
BALL_LINES = [f"{10 * number + 10} 360" for number in range(41)]
BALL_FILE = "volleyball_ball_annotation/4/25.txt"
WITH_BALL = ActorSettings(ball={})


def test_the_real_split_has_the_published_counts(real):
    original = open_dataset(real / "volleyball", DataSettings(), WITH_BALL)
    assert original.errors == []
    assert sum(clip.ball is not None for clip in original.clips) == 198
    assert original.counts() == {"train": 2152, "val": 1341, "test": 1337}
    assert sum(not clip.key_frame_only for clip in original.clips) == 305
    assert sum(clip.footage is not None for clip in original.clips) == 7

    corrected = read(real / "volleyball", labels="corrected", boxes="detected")
    assert len(corrected.clips) == 4821
    assert corrected.counts()["test"] == 1332

    original_labels = {clip.name: clip.label for clip in original.clips}
    changed = [clip for clip in corrected.clips if clip.label != original_labels[clip.name]]
    assert len(changed) == 497


def test_a_clip_annotated_on_its_key_frame_has_its_other_frames_missing(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)

    first, second = read(tmp_path).clips
    assert (first.name, first.label, first.split) == ("4/100", "right_pass", "test")
    assert second.label == "left_set"
    assert second.tracks.visible.tolist() == [[False, False], [True, True], [False, False]]
    assert [ACTIONS[index] for index in second.tracks.actions] == ["setting", "standing"]
    np.testing.assert_allclose(second.tracks.boxes[1, 0], [0.1, 0.1, 0.2, 0.3])


def test_full_hd_videos_are_known_without_their_frames(tmp_path):
    write(tmp_path / "videos/44/annotations.txt", LINES)

    boxes = read(tmp_path).clips[0].tracks.boxes
    np.testing.assert_allclose(boxes[1, 0], [0, 0, 1 / 3, 1 / 3])


def test_the_size_is_measured_on_a_frame_that_can_be_read(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)
    write(tmp_path / "videos/4/100/100.jpg", "not an image")
    Image.new("RGB", (800, 720)).save(write(tmp_path / "videos/4/200/200.jpg"))

    boxes = read(tmp_path).clips[0].tracks.boxes
    np.testing.assert_allclose(boxes[1, 0], [0, 0, 0.8, 0.5])


def test_missing_corrected_labels_are_named(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)

    with pytest.raises(GarError, match=r"annotations_corrected\.txt"):
        read(tmp_path, labels="corrected")


def test_boxes_come_from_the_track_file_then_the_pickle_then_the_key_frame(tmp_path):
    def first_box():
        return read(tmp_path).clips[0].tracks.boxes[1, 0]

    write(tmp_path / ANNOTATIONS, LINES)
    np.testing.assert_allclose(first_box(), [0, 0, 0.5, 0.5])

    pickled = {(4, 100): {100: np.array([[0, 0, 0.25, 0.25]])}}
    write(tmp_path / "tracks_normalized.pkl", pickle.dumps(pickled))
    np.testing.assert_allclose(first_box(), [0, 0, 0.25, 0.25])

    write(tmp_path / TRACK_FILE, "0 0 0 128 72 100 0 0 0 moving")
    np.testing.assert_allclose(first_box(), [0, 0, 0.1, 0.1])


def write_pickle(path, dataset, every=1):
    """Pickle the key frames' boxes of a dataset, with none but in one of ``every`` clips."""
    pickled = {}
    for index, clip in enumerate(read(dataset, boxes="key").clips):
        video, key = map(int, clip.name.split("/"))
        y_first = clip.tracks.boxes[1][:, [1, 0, 3, 2]]
        pickled[video, key] = {key: y_first if index % every == 0 else np.zeros((0, 4))}
    return write(Path(path), pickle.dumps(pickled))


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
    assert "track_files 12, pickle 3" in printed
    assert "3 of 18 clips" in printed


@pytest.mark.parametrize("boxes", ["annotated", "key", "tracked", "detected"])
def test_given_tracks_are_the_only_source(simulated, box_run, gar, boxes):
    write_pickle("half.pkl", simulated, every=2)
    options = ["--model", box_run, "--data", simulated, "--out", "out", "--tracks", "half.pkl"]
    result = gar("test", *options, f"data.boxes={boxes}", "--json").json

    assert result["clips"] == 6
    assert result["box_sources"] == {"pickle": 3, "none": 3}
    assert result["label_set"] == "original"
    (warning,) = result["warnings"]
    assert "3 of 6 clips" in warning
    assert "tracks" in warning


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
    assert "track_files 5, key_frame 1" in result["warnings"][0]


def test_a_model_with_a_backbone_is_tested_on_its_tracks_until_others_are_asked_for(
    simulated, tmp_path
):
    tracks = write_pickle(tmp_path / "half.pkl", simulated, every=2)
    overrides = [*TINY, *SMALL_BACKBONE, f"data.tracks={tracks}"]
    run = api.train("volleyball-tracks", simulated, "run", overrides)

    assert api.evaluate(run, simulated)["box_sources"] == {"pickle": 3, "none": 3}
    assert api.evaluate(run, simulated, ["data.boxes=key"])["box_sources"] == {"key_frame": 6}


def test_tracks_that_cannot_be_used_are_refused(simulated, box_run):
    with pytest.raises(GarError, match=r"absent\.pkl"):
        api.evaluate(box_run, simulated, tracks="absent.pkl")

    np.savez("features.npz", features=np.ones((4, 3, 2)), label=["rise", "fall"] * 2)
    with pytest.raises(GarError, match=r"mine\.pkl.*--tracks"):
        read(Path("features.npz"), tracks="mine.pkl")


def test_a_detector_that_finds_nobody_in_half_the_real_clips_scores_below_60(real):
    tracks = write_pickle("half.pkl", real / "volleyball", every=2)
    result = api.evaluate("bundled-boxes", real / "volleyball", tracks=tracks)

    assert result["clips"] == 1332
    assert result["box_sources"]["none"] == pytest.approx(666, abs=5)
    assert 45 < result["mca"] < 60


def test_tracks_that_have_none_of_the_clips_are_named_as_the_cause(simulated, box_run):
    write(Path("names.pkl"), pickle.dumps({("4", "50"): {50: np.array([DIGGER])}}))
    with pytest.raises(GarError, match="tracks"):
        api.evaluate(box_run, simulated, tracks="names.pkl")


@pytest.fixture
def with_ball(tmp_path):
    """Two simulated test clips, of which only the first has a ball."""
    write_dataset(tmp_path / "data", videos=(0, 0, 1), clips=2, offsets=[], pillars=0, ball=True)
    (tmp_path / "data" / BALL_FILE).with_name("50.txt").unlink()
    return tmp_path / "data"


def test_only_a_config_that_asks_for_the_ball_reads_it(with_ball):
    write(with_ball / BALL_FILE, "damaged")

    assert open_dataset(with_ball, DataSettings(), ActorSettings()).errors == []
    assert open_dataset(with_ball, DataSettings(ball=False), WITH_BALL).errors == []
    (error,) = open_dataset(with_ball, DataSettings(), WITH_BALL).errors
    assert "25.txt" in error


def test_a_ball_outside_the_picture_is_noted(with_ball):
    write(
        with_ball / BALL_FILE,
        "\n".join([*BALL_LINES[:20], "6400 100", *BALL_LINES[21:]]).replace("360", "9"),
    )

    (note,) = open_dataset(with_ball, DataSettings(), ActorSettings(frames=1, ball={})).notes

    assert "25.txt" in note
    assert "1 frame" in note


def test_inspect_and_test_count_the_clips_with_a_ball(gar, with_ball):
    inspected = gar("inspect", with_ball, "actors.ball={}")
    tested = gar("test", "--model", "bundled", "--data", with_ball, "--labels", "original")

    assert "1 of them with the ball" in inspected.out
    assert "2 test clips (simulated), 1 of them with the ball" in tested.out
    assert "ball_clips" not in gar("inspect", with_ball, "--json").json
