import pickle

import numpy as np
import pytest
from PIL import Image

from gar import GarError
from gar.datasets.volleyball_labels import ACTIONS
from tests.datasets.reading import read, write

ANNOTATIONS = "videos/4/annotations.txt"
TRACK_FILE = "volleyball_tracking_annotation/4/100/100.txt"
LINES = (
    "200.jpg l_set 128 72 128 144 setting 640 360 64 72 standing \n"
    "100.jpg r-pass 0 0 640 360 digging"
)


def test_the_real_split_has_the_published_counts(real):
    original = read(real / "volleyball", labels="original")
    assert original.counts() == {"train": 2152, "val": 1341, "test": 1337}
    assert sum(not clip.key_frame_only for clip in original.clips) == 305
    assert sum(clip.footage is not None for clip in original.clips) == 7

    corrected = read(real / "volleyball", labels="corrected")
    assert len(corrected.clips) == 4821
    assert corrected.counts()["test"] == 1332

    original_labels = {clip.name: clip.label for clip in original.clips}
    changed = [clip for clip in corrected.clips if clip.label != original_labels[clip.name]]
    assert len(changed) == 497


def test_a_clip_annotated_on_its_key_frame_has_its_other_frames_missing(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)

    first, second = read(tmp_path).clips
    assert (first.name, first.label, first.split) == ("4/100", "right_pass", "test")
    assert second.label == "left_set"
    assert second.tracks.visible.tolist() == [[False, False], [True, True], [False, False]]
    assert [ACTIONS[index] for index in second.tracks.actions] == ["setting", "standing"]
    np.testing.assert_allclose(second.tracks.boxes[1, 0], [0.1, 0.1, 0.2, 0.3])


def test_full_hd_videos_are_known_without_their_frames(tmp_path):
    write(tmp_path / "videos/44/annotations.txt", LINES)

    boxes = read(tmp_path).clips[0].tracks.boxes
    np.testing.assert_allclose(boxes[1, 0], [0, 0, 1 / 3, 1 / 3])


def test_the_size_is_measured_on_a_frame_that_can_be_read(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)
    write(tmp_path / "videos/4/100/100.jpg", "not an image")
    Image.new("RGB", (800, 720)).save(write(tmp_path / "videos/4/200/200.jpg"))

    boxes = read(tmp_path).clips[0].tracks.boxes
    np.testing.assert_allclose(boxes[1, 0], [0, 0, 0.8, 0.5])


def test_missing_corrected_labels_are_named(tmp_path):
    write(tmp_path / ANNOTATIONS, LINES)

    with pytest.raises(GarError, match=r"annotations_corrected\.txt: the corrected labels"):
        read(tmp_path, labels="corrected")


def test_boxes_come_from_the_track_file_then_the_pickle_then_the_key_frame(tmp_path):
    def first_box():
        return read(tmp_path).clips[0].tracks.boxes[1, 0]

    write(tmp_path / ANNOTATIONS, LINES)
    np.testing.assert_allclose(first_box(), [0, 0, 0.5, 0.5])

    pickled = {(4, 100): {100: np.array([[0, 0, 0.25, 0.25]])}}
    write(tmp_path / "tracks_normalized.pkl", pickle.dumps(pickled))
    np.testing.assert_allclose(first_box(), [0, 0, 0.25, 0.25])

    write(tmp_path / TRACK_FILE, "0 0 0 128 72 100 0 0 0 moving")
    np.testing.assert_allclose(first_box(), [0, 0, 0.1, 0.1])
