"""Whatever a file holds, each reader gives a result or a ``GarError``, and never a traceback."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gar import GarError
from gar.datasets.volleyball_files import PickledTracks, read_track_text
from gar.identify.reading import read_series
from gar.perception.mot import stream_mot
from gar.perception.players import Court
from tests.datasets.reading import read, write

NUMBERS = ["1", "2", "0", "-1", "7.5", "1,5", "1e400", "nan", "1:2"]
WORDS = ["1.jpg", "r_set", "moving", "v.mp4", "video", "time", "label"]
ODDITIES = ["", '"', "'", "é", "²", "#"]


def as_table(rows, delimiter):
    lines = [delimiter.join(cells) for cells in rows]
    return "\n".join(lines).encode()


CELLS = st.sampled_from(NUMBERS + WORDS + ODDITIES)
ROWS = st.lists(CELLS, max_size=11)
TABLES = st.builds(as_table, st.lists(ROWS, max_size=5), st.sampled_from(",; \t"))
LABEL_TABLES = TABLES.map(lambda table: b"video,time,label\n" + table)

READERS = {
    "videos/1/annotations.txt": lambda path: read(path.parents[2]),
    "seq01/annotations.txt": lambda path: read(path.parents[1]),
    "labels.csv": read,
    "features.npz": read,
    "tracks.txt": lambda path: read_track_text(path, np.arange(3), (64, 64)),
    "tracks.pkl": lambda path: PickledTracks(path).read(1, 1, np.arange(3)),
    "mot.txt": lambda path: list(stream_mot(path, [0.0, 0.04], 64, 64)[0]),
    "series.csv": read_series,
    "series.h5": read_series,
    "court.txt": lambda path: Court.parse(str(path)),
}


@given(content=TABLES | LABEL_TABLES | st.binary(max_size=60))
@pytest.mark.parametrize("name", READERS)
def test_any_file_gives_a_result_or_our_error(tmp_path, name, content):
    path = write(tmp_path / name, content)
    write(path.parent / "v.mp4")
    Image.new("RGB", (8, 8)).save(path.parent / "frame0001.jpg")

    with suppress(GarError):  # Any other exception fails the test.
        READERS[name](path)
