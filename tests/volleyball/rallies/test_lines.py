from dataclasses import replace

import cv2
import numpy as np
import pytest

from gar import VolleyballDataset
from gar.perception.passages import Edges, Passage, find_edges
from gar.volleyball.rallies.lines import find_court
from gar.volleyball.rallies.touches import PLAYER_HEIGHT, Measures, place_on_court
from gar.volleyball.simulator.filming import SIDE_OUT, SIZE, Camera, film_rally
from tests.volleyball.rallies.scripts import random_camera


def painted(passage, rng, with_court=True):
    """The passage with the edges of a picture, which has other sports' lines too."""
    floor = np.full(SIZE[::-1], 120, np.uint8)
    lines = list(rng.uniform((0, 200), SIZE, (6, 2, 2)))
    if with_court:
        lines += list(passage.edges.ends)
    cv2.polylines(floor, np.round(lines).astype(np.int32), False, 230, 2, cv2.LINE_AA)
    return replace(passage, edges=Edges(passage.edges.time, find_edges(floor)))


@pytest.mark.parametrize("seed", range(3))
def test_the_lines_give_the_net_from_the_side(seed):
    rng = np.random.default_rng(seed)
    passage, players = film_rally(camera=Camera("side", rng.uniform(15, 28), 6), with_lines=True)
    lines = Measures.of(painted(passage, rng), players).lines
    assert list(lines) == ["side"]
    assert lines["side"].net_x() == pytest.approx(SIZE[0] / 2, abs=4)


@pytest.mark.parametrize("seed", range(3))
def test_the_lines_give_the_scale_and_the_distance_from_the_end(seed):
    rng = np.random.default_rng(seed)
    camera = Camera("end", rng.uniform(17, 28), 4, rng.uniform(35, 45))
    passage, players = film_rally(camera=camera, with_lines=True)
    lines = Measures.of(painted(passage, rng), players).lines
    assert list(lines) == ["end"]
    assert lines["end"].scale_at(0) == pytest.approx(camera.scale, rel=0.03)
    assert lines["end"].distance_from_end() == pytest.approx(camera.distance, rel=0.1)


@pytest.mark.parametrize("view", ["side", "end"])
def test_other_lines_make_no_court(view):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        passage, players = film_rally(camera=random_camera(view, rng), with_lines=True)
        assert Measures.of(painted(passage, rng, with_court=False), players).lines == {}


def test_the_lines_put_the_touches_at_their_true_distance_from_the_net():
    rally = film_rally(camera=Camera("end", distance=24), with_lines=True)
    court = place_on_court(Measures.of(*rally), "end")
    along = court.along[court.log_prior.argmax()]
    assert along[1:4] == pytest.approx([bend.along for bend in SIDE_OUT[1:4]], abs=0.7)


def test_edges_are_stored_with_their_passage():
    passage, _ = film_rally(with_lines=True)
    stored = Passage.from_json(passage.to_json())
    assert stored.edges.time == passage.edges.time
    assert np.array_equal(stored.edges.ends, passage.edges.ends)


@pytest.fixture(scope="module")
def clips(real):
    return VolleyballDataset(real / "volleyball", "all", frames=1)


@pytest.mark.parametrize(("key", "net_x"), [("18360", 363), ("29885", 527), ("19515", 500)])
def test_the_net_of_a_real_key_frame_is_found(real, clips, key, net_x):
    """The net's columns are model-labelled, from pictures of these frames."""
    (path,) = (real / "volleyball").glob(f"videos/*/{key}/{key}.jpg")
    clip = clips[clips.names.index(f"{path.parts[-3]}/{key}")]
    left, top, right, bottom = (clip["boxes"][clip["visible"]].numpy() * np.tile(SIZE, 2)).T
    grey = cv2.resize(cv2.imread(str(path), 0), SIZE, interpolation=cv2.INTER_AREA)
    feet = np.column_stack([(left + right) / 2, bottom])
    scene = (find_edges(grey), np.array([(0, 0), SIZE]), feet, (bottom - top) / PLAYER_HEIGHT)

    assert find_court(*scene, "side").net_x() == pytest.approx(net_x, abs=12)
    assert find_court(*scene, "end") is None
