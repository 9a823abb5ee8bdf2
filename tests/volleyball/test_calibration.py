from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gar import GarError
from gar.core.noise import Noise
from gar.datasets.augment import imitate_detector
from gar.datasets.opening import open_dataset
from gar.datasets.settings import BoxNoise, DataSettings
from gar.models.settings import ActorSettings
from gar.perception.detector import Detections
from gar.volleyball.calibration import (
    KEY_FRAMES,
    key_frames,
    measure_noise,
    precision_and_recall,
    read_stills,
)

PLAYER = [0.4, 0.4, 0.5, 0.8]
BYSTANDER = [0.0, 0.0, 0.03, 0.1]


def write_still(root, labels, size=(32, 18)):
    venue = root / "club"
    venue.mkdir()
    Image.new("RGB", size).save(venue / "1.png")
    (venue / "1.txt").write_text(labels)


def test_yolo_rows_become_corners_and_class_zero_is_left_out(tmp_path):
    write_still(tmp_path, "0 0.5 0.5 0.1 0.1\n1 0.3 0.6 0.2 0.4\n")

    (still,) = read_stills(tmp_path)

    assert still.venue == "club"
    np.testing.assert_allclose(still.players, [[0.2, 0.4, 0.4, 0.8]])


def test_an_empty_text_file_means_no_players(tmp_path):
    write_still(tmp_path, "")
    (still,) = read_stills(tmp_path)
    assert still.players.shape == (0, 4)


def test_a_row_that_is_too_short_is_named(tmp_path):
    write_still(tmp_path, "1 0.3 0.6 0.2 0.4\n1 0.3 0.6 0.2\n")
    with pytest.raises(GarError, match=r"1\.txt\D+2\b.*coordinate"):
        read_stills(tmp_path)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((32, 32), (720, 1280)),
        ((40, 30), (30, 40)),
    ],
)
def test_only_a_square_image_is_stretched(tmp_path, size, expected):
    write_still(tmp_path, "", size)
    (still,) = read_stills(tmp_path)
    assert still.image().shape == (*expected, 3)


def test_key_frames_come_from_train_and_val_and_are_thinned_evenly(simulated):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))

    every = [still.path for still in key_frames(dataset, "any")]
    few = [still.path for still in key_frames(dataset, "any", most=5)]

    assert len(every) == 12 + 6
    assert few == every[::4]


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


def test_calibrating_scores_the_detector_and_the_reader(gar, simulated, monkeypatch):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))
    stills = key_frames(dataset, KEY_FRAMES)
    write_yolo(Path("stills/club"), stills[0])
    oracle = Oracle(stills)
    monkeypatch.setattr("gar.volleyball.calibration.HubDetector", lambda *_: oracle)

    options = ["--stills", "stills", "--json"]
    report = gar("calibrate", "--data", simulated, *options).json

    assert list(report["venues"]) == ["club", KEY_FRAMES]
    club = report["venues"]["club"]
    assert club["precision"] == club["recall"] == 1
    assert club["precision_unfiltered"] < 1


def test_calibrating_without_stills_names_their_folder(gar, simulated):
    Path("empty").mkdir()
    outcome = gar("calibrate", "--data", simulated, "--stills", "empty")
    assert "empty: " in outcome.error


def row_of_people(count):
    return np.array([[0.08 * index, 0.4, 0.08 * index + 0.04, 0.6] for index in range(count)])


def test_measuring_imitated_noise_gives_back_its_settings():
    frames = 600
    wanted = BoxNoise(
        jitter=(0.05, 0.02, 0.06, 0.03), bias=(0.02, -0.01, 0.05, -0.04), miss=0.1, bystanders=0.5
    )
    slots = row_of_people(12).astype(np.float32)
    boxes = torch.tensor(slots).expand(frames, 1, 12, 4)
    visible = (torch.arange(12) < 10).expand(frames, 1, 12)
    noisy, found, _ = imitate_detector(
        boxes, visible, torch.ones(frames), wanted, Noise((0,), frames)
    )
    pairs = []
    for frame_boxes, detected in zip(noisy, found, strict=True):
        pairs.append((frame_boxes[detected].numpy(), slots[:10]))

    measured = measure_noise(pairs)

    assert measured.jitter == pytest.approx(wanted.jitter, abs=0.012)
    assert measured.bias == pytest.approx(wanted.bias, abs=0.012)
    assert measured.miss == pytest.approx(wanted.miss, abs=0.012)
    assert measured.bystanders == pytest.approx(wanted.bystanders, abs=0.1)


def test_only_the_extra_losses_of_occluded_players_count_as_merges():
    in_front = [0.1, 0.4, 0.2, 0.8]
    behind = [0.1, 0.3, 0.2, 0.6]
    alone = [0.6, 0.4, 0.7, 0.8]
    players = np.array([in_front, behind, alone])
    # Of the players in the clear, 2 of 8 are missed. Of those behind, 2 of 4 are.
    detected = [[0, 1, 2], [0, 1, 2], [0], [0]]

    measured = measure_noise([(players[rows], players) for rows in detected])

    assert measured.miss == 0.25
    assert measured.merge == 0.333


def test_precision_and_recall_pool_all_the_images():
    people = row_of_people(5)
    two_of_four_players = (people[:2], people[:4])
    a_player_and_two_bystanders = (people[:3], people[:1])
    nobody_found = (people[:0], people[:1])

    scores = precision_and_recall([two_of_four_players, a_player_and_two_bystanders, nobody_found])

    assert scores == {"stills": 3, "players": 6, "precision": 3 / 5, "recall": 3 / 6}
