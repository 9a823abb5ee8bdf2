import numpy as np
import pytest

from gar.datasets.volleyball_labels import ACTIONS
from gar.perception.tracks import Tracks
from gar.volleyball.players.filter import MOST_PEOPLE, VIEWS
from gar.volleyball.players.scenes import Camera, scene

SIDE_CAMERA = Camera(bearing=0, distance=20, height=5, field_width=20)


def twelve_players():
    """A clip whose players stand in three rows. One of them spikes."""
    left = np.linspace(0.1, 0.85, 12)
    top = np.tile([0.4, 0.5, 0.6], 4)
    boxes = np.column_stack([left, top, left + 0.04, top + 0.2])
    tracks = Tracks.on_key_frame(boxes, 3)
    tracks.actions[:] = ACTIONS.index("standing")
    tracks.actions[5] = ACTIONS.index("spiking")
    return tracks


def person(along, across):
    return [along, across, 0.0, 1.8, 0.6]


@pytest.fixture(scope="module")
def scenes():
    """Three hundred scenes, stacked by key."""
    rng = np.random.default_rng(0)
    samples = [scene(twelve_players(), 16 / 9, rng) for _ in range(300)]
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def test_a_seed_gives_the_released_scenes(scenes):
    released_sums = {
        "boxes": 11183.056281,
        "odds": 15547.406127,
        "playing": 2745,
        "present": 5621,
        "aspect": 533.333337,
        "view": 138,
    }
    sums = {key: values.sum(dtype=float) for key, values in scenes.items()}
    assert sums == pytest.approx(released_sums, abs=1e-4)


def test_detections_lie_in_the_image_and_padding_is_zero(scenes):
    present = scenes["present"]
    boxes = scenes["boxes"][present]

    assert scenes["boxes"].shape == (300, MOST_PEOPLE, 4)
    assert boxes.min() >= 0
    assert boxes.max() <= 1
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    for key in ("boxes", "odds", "playing"):
        assert not scenes[key][~present].any()


def test_the_highest_scores_come_first(scenes):
    for odds, present in zip(scenes["odds"], scenes["present"], strict=True):
        assert (np.diff(odds[present]) <= 0).all()


def test_only_views_of_the_court_have_players(scenes):
    player_counts = scenes["playing"].sum(axis=1)
    shows_no_play = scenes["view"] == VIEWS.index("other")

    assert player_counts[shows_no_play].max() == 0
    assert player_counts[~shows_no_play].min() > 0
    assert player_counts.max() == 12


def test_a_nearer_person_is_larger_and_lower_in_the_image():
    people = np.array([person(along=0, across=-4), person(along=0, across=4)])

    _, tops, _, bottoms = SIDE_CAMERA.project(people, np.random.default_rng(0)).T

    heights = bottoms - tops
    assert heights[0] > heights[1] > 0
    assert bottoms[0] > bottoms[1]


def test_a_person_behind_the_camera_has_no_box():
    people = np.array([person(along=0, across=-30)])
    boxes = SIDE_CAMERA.project(people, np.random.default_rng(0))
    assert not boxes.any()
