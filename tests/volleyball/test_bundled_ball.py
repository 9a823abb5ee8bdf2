"""The bundled model on the real clips that have an annotated ball.

They are among its training clips, so these tests show that it reads the ball, and not how well.
"""

import numpy as np
import pytest
import torch

from gar.datasets.volleyball_labels import LABELS
from gar.models.store import load_model
from gar.training.evaluate import read_split

BALL_VIDEOS = ["data.split.test=['7', '10']", "data.boxes=key"]
TOUCH_CLIPS = 186


@pytest.fixture
def touches(real):
    """One batch of the passes, sets and spikes of the two videos."""
    held_out = read_split(load_model("bundled"), real / "volleyball", "test", BALL_VIDEOS)
    is_touch = [not clip.label.endswith("winpoint") for clip in held_out.clips]
    return held_out.data.batch(np.flatnonzero(is_touch))


@torch.no_grad()
def test_the_ball_puts_right_what_half_of_the_players_leave_open(touches):
    model = load_model("bundled")
    assert model.info.labels == list(LABELS)
    assert len(touches["label"]) == TOUCH_CLIPS
    touches["visible"][:, :, ::2] = False

    def share_right(ball):
        predicted = model.logits({**touches, "ball": ball}).argmax(1)
        return (predicted == touches["label"]).float().mean()

    with_own_ball = share_right(touches["ball"])
    with_no_ball = share_right(torch.full_like(touches["ball"], torch.nan))
    with_another_ball = share_right(touches["ball"].roll(1, dims=0))

    assert with_own_ball > 0.8
    assert with_own_ball > with_no_ball + 0.1
    assert with_another_ball < with_no_ball - 0.1
