from dataclasses import asdict
from functools import partial

import numpy as np
import pytest

from gar import GarError
from gar.perception.detector import Detections
from gar.perception.pipeline import TrackingPipeline
from gar.perception.schedule import MOST_FRAMES_AHEAD, ScheduledFrame, with_detections
from gar.perception.settings import DetectorSettings
from gar.video.frames import Frame
from tests.support import BlobDetector, blob_picture

FPS = 25


class BatchDetector(BlobDetector):
    batch_size = 4

    def __init__(self):
        super().__init__()
        self.batches = []

    def detect_batch(self, images):
        self.batches.append(len(images))
        return [self.detect(image) for image in images]


def frame_of(number):
    """There is a cut at frame 23."""
    time = number / FPS
    return Frame(time, partial(blob_picture, time, seed=int(number >= 23)))


def schedule(frames, detect_every):
    for number in range(frames):
        yield ScheduledFrame(frame_of(number), number % detect_every == 0)


def track(detector, first_frame=0, resume_from=None):
    pipeline = TrackingPipeline(DetectorSettings(players="everyone"), detector)
    return list(pipeline.track_video(map(frame_of, range(first_frame, 46)), resume_from))


def test_batches_give_the_same_tracks_as_single_images():
    detector = BatchDetector()

    np.testing.assert_equal(
        [asdict(state) for state in track(detector)],
        [asdict(state) for state in track(BlobDetector())],
    )
    assert detector.batches == [4, 4, 2]


def test_the_frame_that_tracking_resumes_from_is_not_detected_in_again():
    states = track(BlobDetector())
    detector = BatchDetector()

    resumed = track(detector, first_frame=10, resume_from=states[2])

    assert [state.time for state in resumed] == [state.time for state in states[3:]]
    assert detector.calls == len(resumed)


def test_a_repeated_frame_is_detected_in_once():
    scheduled = [ScheduledFrame(frame_of(0), True)] * 2
    pairs = with_detections(BatchDetector(), scheduled)
    assert [found is not None for _, found in pairs] == [True, False]


@pytest.mark.parametrize(
    ("detector", "detect_every", "frames_read"),
    [(BlobDetector, 2, 1), (BatchDetector, 2, 7), (BatchDetector, 50, MOST_FRAMES_AHEAD)],
)
def test_only_a_bounded_number_of_frames_is_read_ahead(detector, detect_every, frames_read):
    scheduled = schedule(200, detect_every)
    next(with_detections(detector(), scheduled))
    assert len(list(scheduled)) == 200 - frames_read


def test_a_detector_without_a_batch_size_is_given_single_images():
    detector = BatchDetector()
    detector.batch_size = None
    track(detector)
    assert detector.batches == []


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "did not return a list of 4 results"),
        ([], "did not return a list of 4 results"),
        ([Detections(np.array([[0, 0, 50, 90]]), np.ones(1))] * 4, "look like pixels"),
    ],
)
def test_a_faulty_batch_is_refused(result, message):
    detector = BatchDetector()
    detector.detect_batch = lambda images: result
    with pytest.raises(GarError, match=f"BatchDetector.*{message}"):
        track(detector)
