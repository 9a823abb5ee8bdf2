"""Who touches the ball in six real videos."""

import csv
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

import gar


def names(event, box):
    """Whether the event's player is the one who overlaps ``box`` most, and by 0.3 or more."""
    boxes = torch.tensor([player.box for player in event.players])
    overlap, best = box_iou(torch.tensor([box]), boxes)[0].max(0)
    return overlap >= 0.3 and event.players[best].id == event.player


def test_the_player_who_touches_the_ball_is_named(real):
    with (real / "footage" / "events.csv").open() as file:
        rows = list(csv.DictReader(file))
    touches = [row for row in rows if row["label"].endswith(("pass", "set", "spike"))]
    boxes = np.loadtxt(Path(__file__).with_name("touchers.csv"), delimiter=",").tolist()
    predictor = gar.load(device="cpu")
    videos = {row["video"] for row in touches}
    events = {video: predictor.predict(real / "footage" / video).events for video in videos}

    right = 0
    for row, box in zip(touches, boxes, strict=True):
        near = [each for each in events[row["video"]] if abs(each.time - float(row["time"])) <= 0.3]
        right += any(names(each, box) for each in near if each.label == row["label"])
    print(f"The player is right in {right} of {len(touches)} touches.")
    assert right >= 26
