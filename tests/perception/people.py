"""Tracker states of people who stand in a row, and a detector that takes batches."""

import numpy as np

from gar.perception.tracker import IoUTracker, LostTracks
from gar.perception.tracks import TrackerState
from tests.support import BlobDetector

STEP = 0.2  # seconds from one detection to the next


def update(previous, boxes, playing=None):
    """The state after one more detection. ``playing`` holds each person's log-odds."""
    boxes = np.reshape(boxes, (-1, 4))
    playing = np.ones(len(boxes)) if playing is None else np.array(playing)
    ids = IoUTracker().match(boxes, previous, aspect=16 / 9)
    found = TrackerState(previous.time + STEP, ids, boxes, np.zeros(len(ids)), playing)
    return LostTracks().carry_over(previous, found)


def track(frames, playing=None):
    """The states of frames, each of which lists the left edges of its people."""
    state = TrackerState(-STEP)
    states = []
    for index, lefts in enumerate(frames):
        boxes = [[left, 0.4, left + 0.04, 0.6] for left in lefts]
        state = update(state, boxes, playing[index] if playing else None)
        states.append(state)
    return states


class BatchDetector(BlobDetector):
    def __init__(self, batch_size=4):
        self.batch_size = batch_size
        self.batches = []

    def detect_batch(self, images):
        self.batches.append(len(images))
        return super().detect_batch(images)
