from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.perception.detector import Detections
from gar.volleyball.players.calibration import (
    KEY_FRAMES,
    DetectedStill,
    Still,
    _training_clips,
    fit_weights,
    held_out_report,
    key_frames,
)
from gar.volleyball.players.filter import FEATURES, load_filter

CONFIDENCE = FEATURES.index("confidence")
PLAYER = [0.4, 0.4, 0.5, 0.8]
BYSTANDER = [0.0, 0.0, 0.03, 0.1]


def detected_still(venue, boxes, confidences):
    """A still of one ``PLAYER``, in whose detections every feature but the confidence is zero."""
    features = np.zeros((len(boxes), len(FEATURES)))
    features[:, CONFIDENCE] = confidences
    still = Still(venue, Path("1.jpg"), np.array([PLAYER]))
    return DetectedStill(still, np.array(boxes), features)


def test_of_two_detections_on_one_player_the_sure_one_is_the_player():
    shifted = [0.41, 0.4, 0.51, 0.8]
    still = detected_still("club", [PLAYER, shifted, BYSTANDER], confidences=[0, 4, 4])
    assert still.is_player().tolist() == [False, True, False]


def test_venues_weigh_alike_and_even_evidence_keeps_a_person():
    sure_players = detected_still("large", [PLAYER, BYSTANDER], confidences=[3, -3])
    sure_bystanders = detected_still("small", [PLAYER, BYSTANDER], confidences=[-3, 3])

    weights = fit_weights([sure_players] * 9 + [sure_bystanders])

    assert weights[CONFIDENCE] == pytest.approx(0, abs=1e-3)
    assert weights[-1] == pytest.approx(1, abs=1e-3)


def test_a_venue_is_scored_by_what_the_other_venues_teach():
    usual = detected_still(KEY_FRAMES, [PLAYER, BYSTANDER], confidences=[3, -3])
    also_usual = detected_still("club", [PLAYER, BYSTANDER], confidences=[3, -3])
    contrary = detected_still("odd", [PLAYER, BYSTANDER], confidences=[-1, 1])

    venues = held_out_report([usual, also_usual, contrary])["venues"]

    assert venues["club"]["recall"] == 1
    assert venues["odd"]["recall"] == 0
    assert venues["odd"]["recall_unfiltered"] == 1


class Oracle:
    """Detects exactly the players of each still that it knows, and one doubtful bystander."""

    def __init__(self, stills):
        self.players = {still.image().tobytes(): still.players for still in stills}

    def detect(self, image):
        players = self.players[image.tobytes()]
        scores = np.append(np.full(len(players), 0.99), 0.4)
        return Detections(np.vstack([players, BYSTANDER]), scores)


def write_yolo(folder, still):
    folder.mkdir(parents=True)
    Image.fromarray(still.image()).save(folder / "1.png")
    centres = (still.players[:, :2] + still.players[:, 2:]) / 2
    sizes = still.players[:, 2:] - still.players[:, :2]
    classes = np.ones(len(sizes))
    np.savetxt(folder / "1.txt", np.column_stack([classes, centres, sizes]), fmt="%g")


def test_calibrating_writes_a_filter_that_rejects_the_bystander(gar, simulated, monkeypatch):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))
    stills = key_frames(dataset, KEY_FRAMES)
    write_yolo(Path("stills/club"), stills[0])
    oracle = Oracle(stills)
    monkeypatch.setattr("gar.volleyball.players.calibration.HubDetector", lambda *_: oracle)

    options = ["--stills", "stills", "--out", "players.safetensors", "--scenes", 64, "--json"]
    report = gar("calibrate", "--data", simulated, *options).json

    assert list(report["venues"]) == ["club", KEY_FRAMES]
    club = report["venues"]["club"]
    assert club["precision"] == club["recall"] == 1
    assert club["precision_unfiltered"] < 1

    image = stills[0].image()
    odds, _ = load_filter(Path(report["filter"])).classify(image, oracle.detect(image))
    assert odds[:-1].min() > 0 > odds[-1]


def test_calibrating_without_stills_names_their_folder(gar, simulated):
    Path("empty").mkdir()
    outcome = gar("calibrate", "--data", simulated, "--stills", "empty", "--out", "players")
    assert "empty: it has no images with boxes" in outcome.error


def test_calibrating_refuses_to_replace_a_file_of_the_users(gar, simulated):
    Path("notes").write_text("mine")
    outcome = gar("calibrate", "--data", simulated, "--stills", "stills", "--out", "notes")
    assert "notes: the results would replace this file" in outcome.error


def test_training_sees_no_test_clip_and_a_scored_video_only_if_there_is_no_other(simulated):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))
    stills = key_frames(dataset, KEY_FRAMES)
    allowed = [clip for clip in dataset.clips if clip.split != "test"]
    videos = {clip.video for clip in allowed}

    with_one_scored = {clip.video for clip in _training_clips(dataset, stills[:1])}
    with_all_scored = {clip.video for clip in _training_clips(dataset, stills)}

    assert with_one_scored == videos - {allowed[0].video}
    assert with_all_scored == videos
