"""Following the ball through a dataset's clips with gar's own tracker."""

import numpy as np
import pytest

from gar import GarError
from gar.core.sport import SPORTS
from gar.datasets import extraction as ball_paths
from gar.datasets.cache import Cache
from gar.datasets.extraction import BallFinder, GreyReader
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.volleyball.simulator.match import write_dataset

ACTORS = ActorSettings(ball={})
TRACKED = DataSettings(ball_source="tracked")

NEAR = 0.015
"""Of the image's width, which is about the ball's size."""


def finder(workers=0):
    return BallFinder(SPORTS["volleyball"].ball_check(), ACTORS.ball, workers)


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    root = tmp_path_factory.mktemp("match")
    write_dataset(root, (1, 0, 0), 2, range(-15, 16), pillars=0, ball=True)
    return root


def recall_and_precision(root):
    annotated = {clip.name: clip for clip in open_dataset(root, DataSettings(), ACTORS).clips}
    clips = []
    for clip in open_dataset(root, TRACKED, ACTORS).clips:
        has_every_frame = clip.ball_footage and not clip.ball_footage.missing
        if has_every_frame and annotated[clip.name].shows_ball:
            assert clip.ball is None
            clips.append(clip)

    found = np.concatenate(finder().find(clips, Cache.temporary()))
    truth = np.concatenate([annotated[clip.name].ball for clip in clips])
    is_right = np.linalg.norm((found - truth) * (1, 9 / 16), axis=1) < NEAR
    is_annotated = np.isfinite(truth).all(1)
    is_found = np.isfinite(found).all(1)
    return is_right[is_annotated].mean(), is_right[is_annotated & is_found].mean()


def test_the_ball_of_real_clips_is_mostly_found_and_rightly(real):
    recall, precision = recall_and_precision(real / "volleyball")
    print(f"recall {recall:.2f}, precision {precision:.2f}")
    assert recall > 0.6
    assert precision > 0.95


def test_workers_find_the_same_paths_and_the_cache_keeps_them(match, monkeypatch):
    monkeypatch.setattr(ball_paths, "RUN_LENGTH", 1)
    clips = open_dataset(match, TRACKED, ACTORS).clips
    cache = Cache.temporary()
    alone = finder().find(clips, Cache.temporary())
    shared = finder(workers=2).find(clips, cache)

    monkeypatch.delattr(BallFinder, "follow")
    assert np.isfinite(alone).any()
    np.testing.assert_array_equal(shared, alone)
    np.testing.assert_array_equal(finder().find(clips, cache), alone)


def test_a_frame_that_two_clips_share_is_decoded_once(match):
    first, second = open_dataset(match, TRACKED, ACTORS).clips
    reader = GreyReader()
    earlier = reader.read(first.ball_footage)
    later = reader.read(second.ball_footage)
    clip_distance = 25
    assert later[0] is earlier[clip_distance]
    assert later[-1] is not earlier[-1]


def test_a_damaged_frame_fails_its_own_clip_alone(tmp_path):
    write_dataset(tmp_path, (1, 0, 0), 2, [-1, 1])
    clips = open_dataset(tmp_path, TRACKED, ACTORS).clips
    (tmp_path / "videos/1/25/24.jpg").write_bytes(b"not an image")

    failure, path = finder().find(clips, Cache.temporary())

    assert isinstance(failure, GarError)
    assert "24.jpg" in str(failure)
    assert path.shape == (31, 2)
