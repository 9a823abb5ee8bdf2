import pytest

from gar.core.hashing import BLOCKS, UNREADABLE, content_hash
from gar.core.limits import MIB

LARGE = 2 * BLOCKS * MIB


@pytest.mark.parametrize("place", [0, LARGE - 1, LARGE], ids=["start", "end", "size"])
def test_a_large_file_is_known_by_its_size_and_both_its_ends(tmp_path, place):
    path = tmp_path / "video"
    with path.open("wb", buffering=0) as file:
        file.truncate(LARGE)
        before = content_hash(path)
        file.seek(place)
        file.write(b"x")
    assert content_hash(path) != before


def test_a_folder_and_a_lost_file_have_no_hash(tmp_path):
    assert content_hash(tmp_path) == content_hash(tmp_path / "lost") == UNREADABLE
