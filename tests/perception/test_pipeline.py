from contextlib import closing
from functools import partial

import cv2
import numpy as np
import pytest

from gar.perception.pipeline import TrackingPipeline
from gar.perception.players import keep_players
from gar.perception.settings import DetectorSettings
from gar.perception.tracks import Trajectories
from gar.video.frames import Frame, FrameCursor
from gar.video.read import open_source
from gar.volleyball.players.filter import PlayerFilter
from tests.support import BLOBS, BlobDetector, backdrop, blob_picture, moving_blobs

FPS = 25


def track(draw, frames, players, detector):
    """The states of a video whose frame n is ``draw(n)``."""
    video = (Frame(number / FPS, partial(draw, number)) for number in range(frames))
    pipeline = TrackingPipeline(DetectorSettings(players=players), detector)
    return list(pipeline.track_video(video))


def blobs_with_a_cut(number):
    shot = 0 if number < 23 else 1
    return blob_picture(number / FPS, seed=shot)


def three_walk_and_one_stands(number):
    """The camera pans by a pixel a frame. The one who stands is in the image's lower half."""
    pattern = cv2.resize(backdrop(seed=1)[..., 0], (20, 40))
    shirt = np.stack([np.full_like(pattern, 255), pattern // 2, pattern], axis=2)
    walking = [(30, 40 + number), (90, 80 - number), (150, 40 + number)]
    standing = (210, 130)

    image = backdrop()
    for left, top in [*walking, standing]:
        image[top : top + 40, left : left + 20] = shirt
    return np.roll(image, number, axis=1)


def test_a_cut_resets_the_tracks():
    detector = BlobDetector()

    states = track(blobs_with_a_cut, frames=46, players="everyone", detector=detector)

    assert detector.calls == 10
    assert len(states) == 10
    for state in states[:5]:
        assert state.shot == 0
        assert sorted(state.ids) == [1, 2, 3, 4, 5, 6]
    for state in states[5:]:
        assert state.shot == 1
        assert sorted(state.ids) == [7, 8, 9, 10, 11, 12]


def test_a_window_does_not_reach_across_a_cut():
    states = track(blobs_with_a_cut, frames=46, players="everyone", detector=BlobDetector())

    window, _ = Trajectories(states, margin=0.2).window([0.6, 0.8, 1.0], count=12)

    assert window.visible.sum(1).tolist() == [6, 6, 0]


def test_someone_who_stands_still_under_a_panning_camera_is_less_likely_to_play(monkeypatch):
    def undecided(self, image, detections):
        side_view = (1.0, 0.0, 0.0)
        return np.full(len(detections), 0.5), side_view

    monkeypatch.setattr(PlayerFilter, "classify", undecided)

    states = track(three_walk_and_one_stands, 21, players="volleyball", detector=BlobDetector())

    assert len(states[-1].ids) == 4
    players = keep_players(states, count=12)[-1]
    tops = players.boxes[:, 1]
    assert len(tops) == 3
    assert (tops < 0.5).all()


def test_chosen_times_make_a_new_shot_and_nobody_stays_between_shots(tmp_path):
    source = open_source(moving_blobs(tmp_path / "blobs.mp4", seconds=4))
    pipeline = TrackingPipeline(DetectorSettings(players="everyone"), BlobDetector())
    with closing(FrameCursor(source)) as cursor:
        first = pipeline.track_at(cursor, [0.6, 1.0], after=None)
        second = pipeline.track_at(cursor, [3.0], after=first[-1])

    assert [state.time for state in first + second] == pytest.approx([0.6, 1.0, 3.0])
    assert pipeline.detector.calls == 3
    assert set(first[0].ids) == set(first[1].ids)
    assert second[0].ids.min() > first[1].ids.max()

    players = Trajectories(first + second, margin=0.25)
    counts = [len(players.at(time).ids) for time in (0.8, 1.2, 2.0, 2.8)]
    assert counts == [BLOBS, BLOBS, 0, BLOBS]
