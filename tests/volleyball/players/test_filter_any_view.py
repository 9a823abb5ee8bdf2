"""The bundled filter for any view, on people in set places and on real footage."""

import numpy as np
import pytest
import torch

from gar.core.devices import pick_detector_dtype
from gar.core.errors import GarError
from gar.perception.detector import Detections, match
from gar.perception.hub import HubDetector
from gar.perception.settings import DetectorSettings
from gar.video.frames import nearest
from gar.video.read import open_source
from gar.volleyball.players.calibration import read_stills
from gar.volleyball.players.filter import (
    BUNDLED,
    VIEWS,
    likely_players,
    load_any_view_filter,
    load_filter,
)
from gar.volleyball.players.scenes import Camera

GREY_IMAGE = np.full((90, 160, 3), 128, np.uint8)
# Metres along the court from the net, and across it from its middle.
ATTACKERS = [(-1, 0.8), (-2.5, -3.5), (-2, 3), (-5, -1.8), (-5.5, 2.4), (-7, 0.2)]

DEFENDERS = [(0.6, -2.8), (0.6, -1.2), (2, 2), (5, -3.2), (5.5, 3.3), (7.5, -0.3)]
BYSTANDERS = [(-3, 7.5), (1, 8), (6, 7.5)]
ON_BOTH_SIDELINES = [*BYSTANDERS, (-2, -8), (4, -8)]
PLAYER_SIZES = [(1.85, 0.7), (1.5, 0.85), (1.7, 0.8)]  # heights and widths
BYSTANDER_SIZE = (1.75, 0.55)
CAMERAS = {
    "from the stands": ("side", Camera(0, distance=22, height=8, field_width=22)),
    "from a wall": ("side", Camera(0, distance=13, height=5, field_width=22)),
    "from a balcony": ("end", Camera(np.pi / 2, distance=22, height=6, field_width=20)),
    "from a pole": ("end", Camera(-np.pi / 2, distance=14, height=3.5, field_width=24)),
    "from a tripod": ("end", Camera(np.pi / 2, distance=13, height=1.6, field_width=22)),
}


@pytest.fixture(scope="module")
def player_filter():
    return load_any_view_filter()


def rally_seen_by(camera, bystanders=BYSTANDERS):
    """The twelve players, and then the bystanders who are in the picture."""
    spots = ATTACKERS + DEFENDERS + bystanders
    sizes = PLAYER_SIZES * 4 + [BYSTANDER_SIZE] * len(bystanders)
    people = np.column_stack([spots, np.zeros(len(spots)), sizes])
    boxes = camera.project(people, np.random.default_rng(0)).clip(0, 1)
    in_picture = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert in_picture[:12].all()
    return Detections(boxes, np.full(len(boxes), 0.98)).select(in_picture)


@pytest.mark.parametrize("name", CAMERAS)
def test_the_view_and_the_players_are_found_among_people_who_look_alike(player_filter, name):
    expected, camera = CAMERAS[name]

    odds, view = player_filter.classify(GREY_IMAGE, rally_seen_by(camera))

    assert view[VIEWS.index(expected)] > 0.7
    assert (likely_players(odds) < 12).sum() >= 11


@pytest.mark.parametrize("name", CAMERAS)
def test_people_on_both_sidelines_never_rule_out_the_true_view(player_filter, name):
    """Everyone together then covers a square, so from the side the view is in doubt."""
    expected, camera = CAMERAS[name]

    _, view = player_filter.classify(GREY_IMAGE, rally_seen_by(camera, ON_BOTH_SIDELINES))

    assert view[VIEWS.index(expected)] > {"side": 0.25, "end": 0.9}[expected]


def test_shirts_do_not_change_the_view(player_filter):
    detections = rally_seen_by(CAMERAS["from the stands"][1])
    near_and_far_differ = GREY_IMAGE.copy()
    near_and_far_differ[:30] = (255, 0, 0)

    _, plain_view = player_filter.classify(GREY_IMAGE, detections)
    _, view = player_filter.classify(near_and_far_differ, detections)

    assert view == plain_view


def test_a_mirror_image_gets_the_same_answer(player_filter):
    detections = rally_seen_by(CAMERAS["from a pole"][1])
    left, top, right, bottom = detections.boxes.T
    mirrored = Detections(np.column_stack([1 - right, top, 1 - left, bottom]), detections.scores)

    odds, view = player_filter.classify(GREY_IMAGE, detections)
    mirror_odds, mirror_view = player_filter.classify(GREY_IMAGE, mirrored)

    assert mirror_odds == pytest.approx(odds, abs=1e-3)
    assert mirror_view == pytest.approx(view, abs=1e-4)


@pytest.mark.parametrize(
    "boxes",
    [
        np.zeros((0, 4)),
        np.zeros((3, 4)),
        np.array([[0.0, 0.0, 1.0, 1.0]]),
        np.tile([0.4, 0.4, 0.5, 0.7], (40, 1)),
    ],
    ids=["nobody", "empty boxes", "a close-up", "too many on one spot"],
)
def test_odd_detections_give_finite_odds_and_logarithms(player_filter, boxes):
    odds, view = player_filter.classify(GREY_IMAGE, Detections(boxes, np.ones(len(boxes))))

    assert odds.shape == (len(boxes),)
    assert np.isfinite(odds).all()
    assert sum(view) == pytest.approx(1)
    assert min(view) >= 0.01 - 1e-9


def test_empty_slots_change_nothing(player_filter):
    boxes = torch.tensor(rally_seen_by(CAMERAS["from a pole"][1]).boxes).float()[None]
    odds = torch.linspace(2, 5, boxes.shape[1])[None]
    present = torch.arange(boxes.shape[1])[None] < 8
    aspect = torch.tensor([16 / 9])

    padded, padded_view = player_filter(boxes, odds, present, aspect)
    exact, exact_view = player_filter(boxes[:, :8], odds[:, :8], present[:, :8], aspect)

    torch.testing.assert_close(padded[:, :8], exact, atol=1e-4, rtol=0)
    torch.testing.assert_close(padded_view, exact_view, atol=1e-4, rtol=0)


def test_the_two_filters_are_not_taken_for_each_other(player_filter):
    assert player_filter.identity != load_filter().identity
    with pytest.raises(GarError, match=r"players\.safetensors.*gar-any-view-players"):
        load_any_view_filter(BUNDLED)


@pytest.fixture(scope="module")
def detector(real):
    cpu = torch.device("cpu")
    return HubDetector(DetectorSettings(), cpu, pick_detector_dtype(cpu))


@pytest.mark.parametrize(
    ("video", "expected"),
    [
        ("side_club.mp4", "side"),
        ("side_broadcast.mp4", "side"),
        ("end_line.mp4", "end"),
        ("end_line_gym_1.mp4", "end"),
        ("not_volleyball.mp4", "other"),
    ],
)
def test_three_frames_tell_the_view_of_real_footage(real, detector, player_filter, video, expected):
    source = open_source(real / "footage" / video)
    times = source.duration * np.array([0.25, 0.5, 0.75])

    evidence = np.zeros(len(VIEWS))
    for _, frame in nearest(source.frames(), times):
        _, view = player_filter.classify(frame.image, detector.detect(frame.image))
        evidence += np.log(view)

    assert VIEWS[evidence.argmax()] == expected


def test_both_filters_keep_the_players_of_a_real_still(real, detector, player_filter):
    still = next(still for still in read_stills(real / "players") if still.venue == "broadcast")
    image = still.image()
    detections = detector.detect(image)

    for classifier in (player_filter, load_filter()):
        odds, view = classifier.classify(image, detections)
        kept = detections.boxes[odds > 0]
        correct, _ = match(kept, still.players)
        assert len(correct) >= 0.8 * max(len(still.players), len(kept))
        assert len(detections) > 1.4 * len(correct), "the still has bystanders to reject"
        assert view[0] > 0.5
