import csv

import numpy as np
import pytest

from gar.core.errors import GarError
from gar.perception.ball import find_blobs
from gar.perception.camera import steady_frames, working_size
from gar.video.read import open_source
from gar.volleyball.ball_check import train_ball_check
from gar.volleyball.sport import VOLLEYBALL


@pytest.fixture(scope="module")
def real_blobs(real):
    """The patches of some frames of a broadcast, and which of them show its ball."""
    source = open_source(real / "footage" / "side_rally.mp4")
    size = working_size(source.width, source.height)
    frames = list(steady_frames(source.frames(start=8.0), size))
    with (real / "footage" / "side_rally_ball.csv").open() as lines:
        balls = {
            int(row["frame"]): (float(row["x"]), float(row["y"])) for row in csv.DictReader(lines)
        }

    found = []
    for before, frame, after in zip(frames[::3], frames[2::3], frames[4::3], strict=False):
        ball = balls.get(round(frame.time * source.fps))
        if ball is not None:
            blobs = find_blobs(before.seen_from(frame), frame.grey, after.seen_from(frame))
            is_ball = np.linalg.norm(blobs.points * source.width / size[0] - ball, axis=1) < 12
            found.append((blobs.patches, is_ball))
    return [(patches, is_ball) for patches, is_ball in found if is_ball.any()]


def share_in_top_six(score, real_blobs):
    return np.mean(
        [is_ball[np.argsort(-score(patches))[:6]].any() for patches, is_ball in real_blobs]
    )


def test_the_bundled_check_finds_a_real_ball_better_than_a_blobs_strength(real_blobs):
    check = VOLLEYBALL.ball_check()
    checked = share_in_top_six(lambda patches: check.score(patches)[0], real_blobs)
    by_strength = share_in_top_six(lambda patches: -np.arange(len(patches)), real_blobs)
    assert checked > max(0.85, by_strength + 0.1)


def test_a_short_training_on_painted_balls_carries_over_to_a_real_one(real, real_blobs):
    check = train_ball_check(real / "volleyball", scenes=80)
    share = share_in_top_six(lambda patches: check.score(patches)[0], real_blobs)
    assert share > 0.7  # six of 64 blobs at random would give about 0.15


def test_training_needs_frames(simulated, tmp_path):
    (tmp_path / "videos" / "1").mkdir(parents=True)
    annotations = next(simulated.glob("videos/*/annotations.txt")).read_text()
    (tmp_path / "videos" / "1" / "annotations.txt").write_text(annotations)
    with pytest.raises(GarError, match="frames"):
        train_ball_check(tmp_path, scenes=1)
