import numpy as np
import pytest

from gar.core.noise import Noise
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.training.config import RuntimeSettings
from gar.training.runtime import Runtime
from gar.volleyball.players.any_view_scenes import (
    detect,
    end_camera,
    film,
    side_camera,
    vary_scenes,
)
from gar.volleyball.players.calibration import ANY_VIEW, simulate_scenes, train_layout
from gar.volleyball.players.filter import VIEWS, load_any_view_filter, mirrored, save_filter
from gar.volleyball.players.scenes import Camera

INPUTS = ("boxes", "odds", "present", "aspect")


@pytest.fixture(scope="module")
def clips(simulated):
    return open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1)).clips


@pytest.fixture(scope="module")
def scenes(clips):
    return simulate_scenes(clips, 400, ANY_VIEW.make_scene, np.random.default_rng(1)).tensors


def test_detections_lie_in_the_image_and_only_views_of_the_court_have_players(scenes):
    boxes = scenes["boxes"][scenes["present"]]
    player_counts = scenes["playing"].sum(1)
    shows_no_play = scenes["view"] == VIEWS.index("other")

    assert 0 <= boxes.min() < boxes.max() <= 1
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert player_counts[shows_no_play].max() == 0
    assert player_counts[~shows_no_play].median() >= 8


def test_cameras_stand_outside_the_court_on_their_own_side_of_it():
    rng = np.random.default_rng(0)
    for _ in range(200):
        along, across, _ = np.abs(side_camera(rng).line_of_sight())
        assert across > max(along, 4.5)
        along, across, _ = np.abs(end_camera(rng).line_of_sight())
        assert along > across
        assert np.hypot(along, across) > 9


def test_a_low_camera_shows_near_players_large_and_nobody_behind_it():
    camera = Camera(bearing=np.pi / 2, distance=13, height=1.5, field_width=22)
    people = np.array([[along, 0, 0, 1.8, 0.6] for along in (-7, 7, -20)])

    near, far, behind = film(people, camera, np.random.default_rng(0)).boxes

    assert near[3] - near[1] > 2.5 * (far[3] - far[1]) > 0
    assert not behind.any()


def test_the_simulated_detector_doubts_and_misses_small_people():
    boxes = np.array([[0.1, 0.3, 0.2, 0.7], [0.6, 0.3, 0.61, 0.34]])
    people = np.tile([0, 0, 0, 1.8, 0.6], (2, 1))
    rng = np.random.default_rng(0)

    large = []
    small = []
    for _ in range(200):
        found = detect(boxes, people, np.ones(2, bool), rng)
        is_left = found.boxes[:, 0] < 0.5
        large.extend(found.log_odds[found.playing & is_left])
        small.extend(found.log_odds[found.playing & ~is_left])

    assert len(small) < 0.9 * len(large)
    assert np.mean(small) < np.mean(large) - 2


def test_varied_scenes_are_mirrored_as_a_whole_and_gain_nobody(scenes):
    varied = vary_scenes(scenes, Noise((0, 0)))

    def is_close_to(boxes):
        return (varied["boxes"] - boxes).abs().amax((1, 2)) < 0.1

    is_mirrored = is_close_to(mirrored(scenes["boxes"]))
    assert (is_mirrored | is_close_to(scenes["boxes"])).all()
    assert 0.4 < is_mirrored.float().mean() < 0.6
    assert not (varied["present"] & ~scenes["present"]).any()


def test_the_bundled_network_is_about_as_sure_of_the_view_as_it_is_right(scenes):
    _, logits = load_any_view_filter()(*[scenes[name] for name in INPUTS])

    confidence, view = logits.detach().softmax(1).max(1)
    accuracy = (view == scenes["view"]).float().mean().item()
    assert accuracy > 0.85
    assert confidence.mean().item() == pytest.approx(accuracy, abs=0.05)


def test_a_trained_filter_is_saved_and_knows_who_plays_in_new_scenes(clips, scenes, tmp_path):
    runtime = Runtime(RuntimeSettings(device="cpu"))
    save_filter(train_layout(clips, 384, runtime, design=ANY_VIEW), tmp_path / "filter")

    odds, _ = load_any_view_filter(tmp_path / "filter")(*[scenes[name] for name in INPUTS])

    is_right = (odds > 0) == scenes["playing"].bool()
    nobody_plays = scenes["playing"] == 0
    present = scenes["present"]
    assert is_right[present].float().mean() > nobody_plays[present].float().mean() + 0.08
