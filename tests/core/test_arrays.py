import numpy as np
import pytest

from gar import GarError
from gar.core import limits
from gar.core.arrays import read_npz, write_npz


@pytest.fixture
def path(tmp_path):
    return tmp_path / "arrays.npz"


def test_arrays_come_back_under_their_names(path):
    write_npz(path, x=np.eye(2), names=np.array(["mouse"]))

    arrays = read_npz(path)

    assert arrays["x"].tolist() == [[1, 0], [0, 1]]
    assert arrays["names"].tolist() == ["mouse"]


def test_pickled_objects_are_refused(path):
    np.savez(path, x=np.array([{"frame": 1}], dtype=object))
    with pytest.raises(GarError, match=r"arrays\.npz.*savez"):
        read_npz(path)


def test_a_truncated_file_is_named(path):
    write_npz(path, x=np.eye(20))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(GarError, match=r"arrays\.npz"):
        read_npz(path)


def test_the_limit_applies_to_the_unpacked_size(path, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", limits.MIB)
    np.savez_compressed(path, x=np.zeros(2 * limits.MIB, np.uint8))
    with pytest.raises(GarError, match="2 MiB"):
        read_npz(path)
