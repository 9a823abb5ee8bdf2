"""Reading ``volleyball_ball_annotation``, from one file to the commands that count its clips."""

import numpy as np
import pytest

from gar import GarError, VolleyballDataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball_files import read_ball_text
from gar.models.settings import ActorSettings
from gar.volleyball.simulator.match import Match, write_dataset
from tests.datasets.reading import write

LINES = [f"{10 * number + 10} 360" for number in range(41)]
SIZE = (1000, 720)
BALL_FILE = "volleyball_ball_annotation/4/25.txt"
WITH_BALL = ActorSettings(ball={})


@pytest.fixture
def root(tmp_path):
    """Two simulated test clips, of which only the first has a ball."""
    write_dataset(tmp_path / "data", videos=(0, 0, 1), clips=2, offsets=[], pillars=0, ball=True)
    (tmp_path / "data" / BALL_FILE).with_name("50.txt").unlink()
    return tmp_path / "data"


def test_the_middle_line_is_the_key_frame_and_the_rest_is_out_of_sight(tmp_path):
    path = write(tmp_path / "1.txt", "\n".join([*LINES[:21], "0 0", "0 72", *LINES[23:]]))

    centres = read_ball_text(path, np.array([-21, -20, -0.4, 1, 1.6, 20, 21]), SIZE)

    unseen = [np.nan, np.nan]
    expected = [unseen, [0.01, 0.5], [0.21, 0.5], unseen, [0, 0.1], [0.41, 0.5], unseen]
    np.testing.assert_allclose(centres, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "0 lines and not 41"),
        (LINES[1:], "40 lines and not 41"),
        (["1 2 3", *LINES[1:]], "3 values"),
        ([*LINES[1:], "1 high"], "high"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, lines, message):
    path = write(tmp_path / "1.txt", "\n".join(lines))

    with pytest.raises(GarError, match=message):
        read_ball_text(path, np.zeros(1), SIZE)


def test_only_a_config_that_asks_for_the_ball_reads_it(root):
    write(root / BALL_FILE, "damaged")

    assert open_dataset(root, DataSettings(), ActorSettings()).errors == []
    assert open_dataset(root, DataSettings(ball=False), WITH_BALL).errors == []
    (error,) = open_dataset(root, DataSettings(), WITH_BALL).errors
    assert "25.txt" in error


def test_a_ball_outside_the_picture_is_noted(root):
    write(root / BALL_FILE, "\n".join([*LINES[:20], "6400 100", *LINES[21:]]).replace("360", "9"))

    (note,) = open_dataset(root, DataSettings(), ActorSettings(frames=1, ball={})).notes

    assert "outside the picture in 1 frame" in note


def test_the_dataset_gives_the_ball_only_when_asked(root):
    first, second = VolleyballDataset(root, "test", ball=True)
    expected = Match(seed=4, events=2, pillars=0, ball=True).ball_at(28)

    assert np.allclose(first["ball"][23].numpy() * (640, 360), expected, atol=0.51)
    assert second["ball"].shape == (41, 2)
    assert second["ball"].isnan().all()
    assert "ball" not in VolleyballDataset(root, "test")[0]


def test_the_dataset_names_a_ball_folder_that_is_not_there(simulated):
    with pytest.raises(GarError, match="volleyball_ball_annotation: no such folder"):
        VolleyballDataset(simulated, ball=True)


def test_inspect_and_test_count_the_clips_with_a_ball(gar, root):
    inspected = gar("inspect", root, "actors.ball={}")
    tested = gar("test", "--model", "bundled", "--data", root, "--labels", "original")

    assert "1 of them with the ball" in inspected.out
    assert "2 test clips (simulated), 1 of them with the ball" in tested.out
    assert "ball_clips" not in gar("inspect", root, "--json").json


def test_the_real_annotation_is_read(real):
    dataset = open_dataset(real / "volleyball", DataSettings(boxes="key"), WITH_BALL)

    assert dataset.errors == []
    assert sum(clip.ball is not None for clip in dataset.clips) == 198
