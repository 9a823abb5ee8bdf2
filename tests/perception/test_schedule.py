import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from gar.perception.cores import shared_cores
from gar.perception.schedule import (
    MOST_FRAMES_AHEAD,
    schedule_clip,
    schedule_video,
    times_around_touches,
    with_detections,
)
from gar.video.frames import Frame
from tests.perception.people import BatchDetector
from tests.support import BlobDetector


def frames_at(times):
    return [Frame(each, partial(np.zeros, (4, 4, 3), np.uint8)) for each in times]


def detection_times(schedule):
    return [frame.time for frame, detect in schedule if detect]


@pytest.mark.parametrize("fps", [10, 25, 60])
def test_any_frame_rate_is_detected_in_at_the_same_times(fps):
    schedule = schedule_video(frames_at(np.arange(fps) / fps), rate=2.5, start=0.0)
    assert detection_times(schedule) == pytest.approx([0, 0.4, 0.8])


def test_a_clip_is_detected_in_from_its_key_frame_outward_and_at_both_ends():
    schedule = schedule_clip(frames_at(np.arange(-3, 4) / 10), rate=5, step=0.1)
    assert detection_times(schedule) == pytest.approx([-0.3, -0.2, 0, 0.2, 0.3])


def test_close_touches_share_a_detection_and_long_gaps_are_divided():
    times = times_around_touches([1.0, 1.1, 3.05], start=0, end=3.2, longest_gap=1.5)
    assert times == pytest.approx([0, 1.05, 2.05, 3.05])


def test_a_spike_and_its_block_are_detected_while_the_spiker_is_in_the_air():
    _, shared, _ = times_around_touches([1.0, 1.4], start=0, end=2, longest_gap=1.5)
    assert 1.0 <= shared < 1.1


def test_a_repeated_frame_is_detected_in_once():
    schedule = [(frame, True) for frame in frames_at([0, 0])]
    pairs = with_detections(BatchDetector(), schedule)
    assert [found is not None for _, found in pairs] == [True, False]


@pytest.mark.parametrize(
    ("detector", "detect_every", "frames_read"),
    [
        (BlobDetector(), 2, 1),
        (BatchDetector(batch_size=None), 2, 1),
        (BatchDetector(), 2, 7),
        (BatchDetector(), 50, MOST_FRAMES_AHEAD),
    ],
)
def test_only_a_bounded_number_of_frames_is_read_ahead(detector, detect_every, frames_read):
    schedule = ((frame, frame.time % detect_every == 0) for frame in frames_at(range(200)))
    next(with_detections(detector, schedule))
    assert len(list(schedule)) == 200 - frames_read


class CrowdedDetector(BlobDetector):
    """Notes how many calls are under way at once."""

    def __init__(self):
        super().__init__()
        self.under_way = []
        self.crowds = []

    def detect(self, image):
        self.under_way.append(None)
        time.sleep(0.02)
        self.crowds.append(len(self.under_way))
        self.under_way.pop()
        return super().detect(image)


@pytest.mark.parametrize("passages", [1, 3])
def test_one_passage_keeps_the_cores_busy_and_several_share_them(passages):
    detector = CrowdedDetector()

    def track(_):
        schedule = [(frame, frame.time % 4 == 0) for frame in frames_at(range(40))]
        pairs = with_detections(detector, schedule, pool=cores)
        return [(frame.time, found is not None) for frame, found in pairs]

    with shared_cores(2) as cores, ThreadPoolExecutor(passages) as pool:
        tracked = list(pool.map(track, range(passages)))

    assert tracked == [[(index, index % 4 == 0) for index in range(40)]] * passages
    assert max(detector.crowds) == 2
