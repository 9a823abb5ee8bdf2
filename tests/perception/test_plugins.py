"""``gar.load(detector=..., tracker=...)`` with a user's own objects."""

from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar import Detections, GarError, IoUTracker
from gar.perception.pipeline import Plugins
from gar.video.write import write_video
from tests.support import BLOBS, BlobDetector, blob_picture, moving_blobs

DETECTIONS = 3  # in a second of video, at the bundled model's 2.5 a second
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


BAD_OBJECTS = [
    ({"detector": BlobDetector}, "the detector BlobDetector: this is a class. Pass an instance"),
    ({"tracker": LeftToRight}, "the tracker LeftToRight: this is a class. Pass an instance"),
    ({"detector": LeftToRight()}, "it has no method 'detect'. Give it detect(image)."),
    ({"detector": lambda image: None}, "the detector function: it has no method 'detect'"),
    ({"tracker": "bytetrack"}, "the tracker str: it has no method 'update'"),
    ({"detector": TwoImages()}, "its method 'detect' takes other arguments"),
    ({"tracker": OnlyDetections()}, "arguments. Give it update(detections, frame, previous)."),
    ({"tracker": ResetWithArgument()}, "its method 'reset' takes other arguments"),
    ({"detector": IdentityAsMethod()}, "its 'identity' is a method"),
]

BAD_DETECTIONS = {
    "it returned a NoneType": None,
    "it returned a tuple": ([BOX], [0.9]),
    "its boxes have the shape (4,) and its scores (1,)": Detections(BOX, [0.9]),
    "its boxes have the shape (1, 4) and its scores (2,)": Detections([BOX], [0.9, 0.9]),
    "its boxes have the shape (1, 4) and its scores ()": Detections([BOX], None),
    "its boxes or scores are not arrays of numbers": Detections([BOX, BOX[:3]], [0.9, 0.9]),
    "its boxes hold NaN or infinity": Detections([[0, 0, np.nan, 1]], [0.9]),
    "its boxes look like pixels": Detections([[40, 20, 60, 80]], [0.9]),
    "one of its boxes ends before it begins": Detections([[0.4, 0.2, 0.1, 0.3]], [0.9]),
    "one of its boxes lies far outside the image": Detections([[-40, 0.2, 0.6, 0.8]], [0.9]),
    "its scores are not between 0 and 1": Detections([BOX], [90]),
    "it found 300 people": Detections([BOX] * 300, [0.9] * 300),
}

BAD_IDS = [
    (None, "it returned a NoneType"),
    ({0: 1, 1: 2}, "it returned a dict"),
    ([1], "it gave ids of the shape (1,) for 2 detections"),
    ([[1], [2]], "it gave ids of the shape (2, 1) for 2 detections"),
    ([[1], [2, 3]], "its ids do not form an array"),
    ([1.5, 2], "its ids are not whole numbers"),
    ([np.inf, 2], "its ids are not whole numbers"),
    (["a", "b"], "its ids are not whole numbers"),
    ([None, 2], "its ids are not whole numbers"),
    ([True, False], "its ids are not whole numbers"),
    ([7, 7], "it gave one id to two people at 0.00 s"),
]

TWO_PEOPLE = Fixed(Detections([[0.1, 0.2, 0.2, 0.8], BOX], [0.9, 0.9]))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return moving_blobs(tmp_path_factory.mktemp("plugins") / "v.mp4", seconds=1)


def load(**plugins):
    return api.load(players="everyone", **plugins)


def named_detector(identity):
    detector = BlobDetector()
    detector.identity = identity
    return detector


def ids_at_the_start(predictor, video):
    encoding = predictor.encode(video)
    return sorted(encoding.ids[0, encoding.visible[0]].tolist())


def message_of(function, *arguments, **keywords):
    with pytest.raises(GarError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def test_a_users_detector_and_tracker_give_the_tracks(video):
    detector = BlobDetector()

    load(detector=detector, tracker=LeftToRight()).predict(video, out="out")

    assert detector.calls == DETECTIONS
    rows = np.loadtxt("out/tracks.txt", delimiter=",")
    first_frame = rows[rows[:, 0] == 1]
    from_the_left = first_frame[first_frame[:, 2].argsort()]
    assert from_the_left[:, 1].tolist() == list(range(FIRST_ID, FIRST_ID + BLOBS))


def test_a_users_tracker_works_with_gars_own_detector(blobs, video):
    assert ids_at_the_start(load(tracker=LeftToRight()), video)[0] == FIRST_ID


def test_a_tracker_is_reset_before_each_video_and_at_a_cut():
    times = np.arange(40) / 25
    frames = ((time, blob_picture(time, seed=0 if time < 0.6 else 1)) for time in times)
    write_video(Path("cut.mp4"), frames, 25)
    tracker = LeftToRight()
    predictor = load(detector=BlobDetector(), tracker=tracker)

    predictor.predict("cut.mp4")
    predictor.predict("cut.mp4")

    one_video = ["reset", 0.0, 0.4, "reset", 0.8, 1.2]
    assert tracker.log == one_video + one_video


def test_a_tracker_may_change_its_arguments(video):
    plain = load(detector=BlobDetector(), tracker=LeftToRight()).encode(video)
    meddled = load(detector=BlobDetector(), tracker=InPixels()).encode(video)
    np.testing.assert_array_equal(meddled.boxes, plain.boxes)


@pytest.mark.parametrize(
    ("returned", "ids"),
    [([0, 5], [0, 5]), (torch.tensor([3.0, 4.0]), [3, 4]), ([-1, 8], [8]), ([-1, -1], [])],
)
def test_ids_may_be_any_whole_numbers_and_a_negative_one_drops_a_person(video, returned, ids):
    predictor = load(detector=TWO_PEOPLE, tracker=Fixed(returned))
    assert ids_at_the_start(predictor, video) == ids


@pytest.mark.parametrize(
    ("found", "ids"),
    [(Detections([], []), []), (Detections(torch.tensor([BOX]), torch.ones(1)), [1])],
    ids=["empty lists", "tensors"],
)
def test_detections_may_be_lists_or_tensors(video, found, ids):
    assert ids_at_the_start(load(detector=Fixed(found)), video) == ids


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
    assert not Path("out/sightings.jsonl").exists()


@pytest.mark.parametrize(
    ("detector_identity", "tracker_identity", "calls"),
    [("v1", "v1", 0), ("v2", "v1", DETECTIONS), ("v1", "v2", DETECTIONS)],
)
def test_tracks_are_cached_until_an_identity_changes(
    video, detector_identity, tracker_identity, calls
):
    earlier = load(detector=named_detector("v1"), tracker=LeftToRight("v1"))
    expected = earlier.predict(video, out="out")

    detector = named_detector(detector_identity)
    later = load(detector=detector, tracker=LeftToRight(tracker_identity))

    assert later.predict(video, out="out") == expected
    assert detector.calls == calls


def test_an_identity_that_changes_between_two_calls_is_noticed(video):
    detector = named_detector("v1")
    predictor = load(detector=detector)

    predictor.predict(video, out="out")
    detector.identity = "v2"
    predictor.predict(video, out="out")

    assert detector.calls == 2 * DETECTIONS


def test_a_plugin_is_named_by_its_identity_or_else_by_its_class():
    names = Plugins(named_detector("v1"), LeftToRight()).names
    assert names == {"detector": "v1", "tracker": "LeftToRight"}


@pytest.mark.parametrize(("plugins", "message"), BAD_OBJECTS)
def test_an_object_that_cannot_work_is_refused_at_once(plugins, message):
    assert message in message_of(load, **plugins)


@pytest.mark.parametrize("cause", BAD_DETECTIONS)
def test_a_detectors_bad_result_is_named(video, cause):
    predictor = load(detector=Fixed(BAD_DETECTIONS[cause]))
    assert message_of(predictor.predict, video).startswith(f"the detector Fixed: {cause}")


@pytest.mark.parametrize(("ids", "cause"), BAD_IDS)
def test_a_trackers_bad_result_is_named(video, ids, cause):
    predictor = load(detector=TWO_PEOPLE, tracker=Fixed(ids))
    assert message_of(predictor.predict, video).startswith(f"the tracker Fixed: {cause}")


def test_an_error_in_the_users_own_code_reaches_them_as_it_is(video):
    class Broken:
        def detect(self, image):
            raise ValueError("my weights are missing")

    with pytest.raises(ValueError, match="my weights are missing"):
        load(detector=Broken()).predict(video)
