import json
from contextlib import closing

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gar import GarError
from gar.training.checkpoint import MetricsLog

HISTORY = [
    {"stage": "latent", "epoch": 1, "loss": 7.5},
    {"stage": "latent", "epoch": 2, "loss": 6.0},
]


def test_each_epoch_is_one_line_and_one_point_of_a_curve(tmp_path):
    with closing(MetricsLog(tmp_path / "metrics.jsonl", tmp_path / "board")) as log:
        log.write(HISTORY[:1])
        log.write(HISTORY)

    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == HISTORY

    events = EventAccumulator(str(tmp_path / "board")).Reload()
    assert events.Tags()["scalars"] == ["latent/loss"]
    curve = [(point.step, point.value) for point in events.Scalars("latent/loss")]
    assert curve == [(1, 7.5), (2, 6.0)]


def test_a_file_in_the_way_of_tensorboard_is_named(tmp_path):
    (tmp_path / "board").touch()
    log = MetricsLog(tmp_path / "metrics.jsonl", tmp_path / "board")
    with pytest.raises(GarError, match="board"):
        log.write(HISTORY)
