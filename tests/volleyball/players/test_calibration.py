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
from gar.training.config import RuntimeSettings
from gar.training.runtime import Runtime
from gar.volleyball.players.calibration import (
    KEY_FRAMES,
    DetectedStill,
    Still,
    _training_clips,
    fit_weights,
    held_out_report,
    key_frames,
    measure_noise,
    precision_and_recall,
    read_stills,
    train_layout,
)
from gar.volleyball.players.filter import FEATURES, load_filter
from gar.volleyball.players.scenes import scene

CONFIDENCE = FEATURES.index("confidence")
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
    assert "empty: " in outcome.error


def test_calibrating_refuses_to_replace_a_file_of_the_users(gar, simulated):
    Path("notes").write_text("mine")
    outcome = gar("calibrate", "--data", simulated, "--stills", "stills", "--out", "notes")
    assert "notes: " in outcome.error
    assert Path("notes").read_text() == "mine"


def test_training_sees_no_test_clip_and_a_scored_video_only_if_there_is_no_other(simulated):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))
    stills = key_frames(dataset, KEY_FRAMES)
    allowed = [clip for clip in dataset.clips if clip.split != "test"]
    videos = {clip.video for clip in allowed}

    with_one_scored = {clip.video for clip in _training_clips(dataset, stills[:1])}
    with_all_scored = {clip.video for clip in _training_clips(dataset, stills)}

    assert with_one_scored == videos - {allowed[0].video}
    assert with_all_scored == videos


def test_the_layout_network_learns_who_plays_in_new_scenes(simulated):
    clips = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1)).clips
    rng = np.random.default_rng(1)
    samples = [scene(clip.tracks, clip.aspect, rng) for clip in clips * 4]
    batch = torch.utils.data.default_collate(samples)

    player_filter = train_layout(clips, 640, Runtime(RuntimeSettings(device="cpu")))

    odds, _ = player_filter(batch["boxes"], batch["odds"], batch["present"], batch["aspect"])
    correct = (odds > 0) == batch["playing"].bool()
    assert correct[batch["present"]].float().mean() > 0.75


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
