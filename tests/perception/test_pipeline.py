from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import gar as api
from gar import Detections, GarError, IoUTracker
from gar.perception.pipeline import Plugins, TrackingPipeline
from gar.perception.players import keep_players
from gar.perception.settings import DetectorSettings
from gar.perception.tracks import Trajectories
from gar.video.frames import Frame, FrameCursor
from gar.video.read import open_source
from gar.volleyball.reading import StillJudge
from tests.perception.people import BatchDetector
from tests.support import BLOBS, BlobDetector, backdrop, blob_picture, moving_blobs

FPS = 25
DETECTIONS = 2  # in the video, at the bundled model's 2.5 a second
FIRST_ID = 100
BOX = [0.4, 0.2, 0.6, 0.8]


class LeftToRight:
    """A tracker that numbers people from the left, and notes how it is called."""

    def __init__(self, identity=None):
        self.identity = identity
        self.log = []

    def reset(self):
        self.log.append("reset")

    def update(self, detections, frame, previous):
        self.log.append(round(frame.time, 2))
        return FIRST_ID + detections.boxes[:, 0].argsort().argsort()


class Fixed:
    """A detector or a tracker that always returns the same."""

    def __init__(self, result):
        self.result = result

    def detect(self, image):
        return self.result

    def update(self, detections, frame, previous):
        return self.result


class OnlyDetections:
    def update(self, detections):
        return []


class TwoImages:
    def detect(self, image, previous_image):
        return None


class IdentityAsMethod(BlobDetector):
    def identity(self):
        return "blobs"


class ResetWithArgument(LeftToRight):
    def reset(self, video):
        pass


class InPixels(LeftToRight):
    """Changes its arguments in place, as a wrapper around another library might."""

    def update(self, detections, frame, previous):
        detections.boxes[:] *= 320
        previous.boxes[:] *= 320
        return super().update(detections, frame, previous)


class Stricter(IoUTracker):
    def match(self, boxes, previous, aspect):
        return super().match(boxes, previous, 2 * aspect)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return moving_blobs(tmp_path_factory.mktemp("pipeline") / "v.mp4", seconds=0.48)


@pytest.fixture(scope="module")
def states():
    """Three detections before a cut, and two after it."""
    return track(BlobDetector())


def blobs_with_a_cut(number):
    return blob_picture(number / FPS, seed=int(number >= 13))


def track(
    detector, tracker=None, frames=range(21), draw=blobs_with_a_cut, players="everyone", **start
):
    pipeline = Plugins(detector, tracker).pipeline(DetectorSettings(players=players), None)
    video = (Frame(number / FPS, partial(draw, number)) for number in frames)
    return list(pipeline.track_video(video, **start))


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


def load(**plugins):
    return api.load(players="everyone", **plugins)


def named_detector(identity):
    detector = BlobDetector()
    detector.identity = identity
    return detector


def test_a_cut_resets_the_tracks(states):
    before = (0, [1, 2, 3, 4, 5, 6])
    after = (1, [7, 8, 9, 10, 11, 12])
    assert [(state.shot, sorted(state.ids)) for state in states] == 3 * [before] + 2 * [after]


def test_a_window_does_not_reach_across_a_cut(states):
    window, _ = Trajectories(states, margin=0.2).window([0.2, 0.4, 0.6], count=12)
    assert window.visible.sum(1).tolist() == [6, 6, 0]


def test_batches_give_the_same_tracks_as_single_images(states):
    detector = BatchDetector(batch_size=3)
    np.testing.assert_equal(list(map(asdict, track(detector))), list(map(asdict, states)))
    assert detector.batches == [3, 2]


def test_the_frame_that_tracking_resumes_from_is_not_detected_in_again(states):
    detector = BatchDetector()

    resumed = track(detector, frames=range(10, 21), resume_from=states[2])

    assert [state.time for state in resumed] == [state.time for state in states[3:]]
    assert detector.calls == len(resumed)


def test_someone_who_stands_still_under_a_panning_camera_is_less_likely_to_play(monkeypatch):
    def undecided(self, image, detections):
        side_view = (1.0, 0.0)
        return np.full(len(detections), 0.5), side_view

    def by_speed(self, speeds, playing):
        return np.where(speeds > 0.1, 1.0, -2.0)

    monkeypatch.setattr(StillJudge, "classify", undecided)
    monkeypatch.setattr(StillJudge, "movement_odds", by_speed)

    states = track(BlobDetector(), draw=three_walk_and_one_stands, players="volleyball")

    assert len(states[-1].ids) == 4
    players = keep_players(states, count=12)[-1]
    tops = players.boxes[:, 1]
    assert len(tops) == 3
    assert (tops < 0.5).all()


def test_chosen_times_make_a_new_shot_and_nobody_stays_between_shots(tmp_path):
    source = open_source(moving_blobs(tmp_path / "blobs.mp4", seconds=4))
    pipeline = TrackingPipeline(DetectorSettings(players="everyone"), BlobDetector())
    with closing(FrameCursor(source)) as cursor:
        first = list(pipeline.track_at(cursor, [0.6, 1.0], after=None))
        second = list(pipeline.track_at(cursor, [3.0], after=first[-1]))

    assert [state.time for state in first + second] == pytest.approx([0.6, 1.0, 3.0])
    assert pipeline.detector.calls == 3
    assert set(first[0].ids) == set(first[1].ids)
    assert second[0].ids.min() > first[1].ids.max()

    players = Trajectories(first + second, margin=0.25)
    counts = [len(players.at(time).ids) for time in (0.8, 1.2, 2.0, 2.8)]
    assert counts == [BLOBS, BLOBS, 0, BLOBS]


def test_a_users_detector_and_tracker_give_the_tracks(video):
    detector = BlobDetector()

    load(detector=detector, tracker=LeftToRight()).predict(video, out="out")

    assert detector.calls == DETECTIONS
    rows = np.loadtxt("out/tracks.txt", delimiter=",")
    first_frame = rows[rows[:, 0] == 1]
    from_the_left = first_frame[first_frame[:, 2].argsort()]
    assert from_the_left[:, 1].tolist() == list(range(FIRST_ID, FIRST_ID + BLOBS))


def test_a_users_tracker_works_with_gars_own_detector(blobs, video):
    encoding = load(tracker=LeftToRight()).encode(video)
    assert encoding.ids[0, encoding.visible[0]].min() == FIRST_ID


def test_a_tracker_is_reset_before_each_video_and_at_a_cut():
    tracker = LeftToRight()
    track(BlobDetector(), tracker)
    track(BlobDetector(), tracker, frames=[0])
    assert tracker.log == ["reset", 0.0, 0.2, 0.4, "reset", 0.6, 0.8, "reset", 0.0]


def test_a_tracker_may_change_its_arguments():
    plain = track(BlobDetector(), LeftToRight(), frames=range(6))
    meddled = track(BlobDetector(), InPixels(), frames=range(6))
    np.testing.assert_equal(list(map(asdict, meddled)), list(map(asdict, plain)))


@pytest.mark.parametrize(("returned", "ids"), [([0, 5], [0, 5]), ([-1, 8], [8]), ([-1, -1], [])])
def test_ids_may_be_any_whole_numbers_and_a_negative_one_drops_a_person(returned, ids):
    two_people = Detections([[0.1, 0.2, 0.2, 0.8], BOX], [0.9, 0.9])
    (state,) = track(Fixed(two_people), Fixed(returned), frames=[0])
    assert state.ids.tolist() == ids


@pytest.mark.parametrize(
    ("found", "ids"),
    [(Detections([], []), []), (Detections(torch.tensor([BOX]), torch.ones(1)), [1])],
    ids=["empty lists", "tensors"],
)
def test_detections_may_be_lists_or_tensors(found, ids):
    (state,) = track(Fixed(found), frames=[0])
    assert state.ids.tolist() == ids


@pytest.mark.parametrize(
    ("detector_identity", "tracker"),
    [(None, None), (None, LeftToRight("v1")), ("v1", LeftToRight()), ("v1", Stricter())],
    ids=["detector", "only the detector", "only the tracker", "a subclass of gar's tracker"],
)
def test_without_an_identity_nothing_is_cached(video, detector_identity, tracker):
    detector = named_detector(detector_identity)
    predictor = load(detector=detector, tracker=tracker)

    predictor.predict(video, out="out")
    predictor.predict(video, out="out")

    assert detector.calls == 2 * DETECTIONS
    assert not list(Path("out").rglob("*/*.jsonl"))


def test_tracks_are_cached_until_an_identity_changes(video):
    detector = named_detector("v1")
    tracker = LeftToRight("v1")
    predictor = load(detector=detector, tracker=tracker)
    expected = predictor.predict(video, out="out")

    def detections_made(predictor):
        detector.calls = 0
        assert predictor.predict(video, out="out") == expected
        return detector.calls

    assert detections_made(load(detector=detector, tracker=LeftToRight("v1"))) == 0
    detector.identity = "v2"
    assert detections_made(predictor) == DETECTIONS
    tracker.identity = "v2"
    assert detections_made(predictor) == DETECTIONS


def test_a_plugin_is_named_by_its_identity_or_else_by_its_class():
    names = Plugins(named_detector("v1"), LeftToRight()).names
    assert names == {"detector": "v1", "tracker": "LeftToRight"}


@pytest.mark.parametrize(
    ("plugins", "facts"),
    [
        ({"detector": BlobDetector}, r"BlobDetector\(\)"),
        ({"tracker": LeftToRight}, r"LeftToRight\(\)"),
        ({"detector": LeftToRight()}, r"LeftToRight.*detect\(image\)"),
        ({"detector": lambda image: None}, "function.*'detect'"),
        ({"tracker": "bytetrack"}, "str.*'update'"),
        ({"detector": TwoImages()}, "TwoImages.*'detect'"),
        ({"tracker": OnlyDetections()}, r"OnlyDetections.*update\(detections, frame, previous\)"),
        ({"tracker": ResetWithArgument()}, "ResetWithArgument.*'reset'"),
        ({"detector": IdentityAsMethod()}, "IdentityAsMethod.*'identity'"),
    ],
)
def test_an_object_that_cannot_work_is_refused_at_once(plugins, facts):
    with pytest.raises(GarError, match=facts):
        load(**plugins)


def test_an_error_in_the_users_own_code_reaches_them_as_it_is(video):
    class Broken:
        def detect(self, image):
            raise ValueError("my weights are missing")

    with pytest.raises(ValueError, match="my weights are missing"):
        load(detector=Broken()).predict(video)
