import numpy as np
import pytest
from PIL import Image

from gar import GarError
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.volleyball.players.calibration import key_frames, read_stills


def write_still(root, labels, size=(32, 18)):
    venue = root / "club"
    venue.mkdir()
    Image.new("RGB", size).save(venue / "1.png")
    (venue / "1.txt").write_text(labels)


def test_yolo_rows_become_corners_and_class_zero_is_left_out(tmp_path):
    write_still(tmp_path, "0 0.5 0.5 0.1 0.1\n1 0.3 0.6 0.2 0.4\n")

    (still,) = read_stills(tmp_path)

    assert still.venue == "club"
    np.testing.assert_allclose(still.players, [[0.2, 0.4, 0.4, 0.8]])


def test_an_empty_text_file_means_no_players(tmp_path):
    write_still(tmp_path, "")
    (still,) = read_stills(tmp_path)
    assert still.players.shape == (0, 4)


def test_a_row_that_is_too_short_is_named(tmp_path):
    write_still(tmp_path, "1 0.3 0.6 0.2 0.4\n1 0.3 0.6 0.2\n")
    with pytest.raises(GarError, match=r"1\.txt\D+2\b.*coordinate"):
        read_stills(tmp_path)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((32, 32), (720, 1280)),
        ((40, 30), (30, 40)),
    ],
)
def test_only_a_square_image_is_stretched(tmp_path, size, expected):
    write_still(tmp_path, "", size)
    (still,) = read_stills(tmp_path)
    assert still.image().shape == (*expected, 3)


def test_key_frames_come_from_train_and_val_and_are_thinned_evenly(simulated):
    dataset = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1))

    every = [still.path for still in key_frames(dataset, "any")]
    few = [still.path for still in key_frames(dataset, "any", most=5)]

    assert len(every) == 12 + 6
    assert few == every[::4]
