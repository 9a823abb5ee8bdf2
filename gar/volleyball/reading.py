"""Running the reader over a video, and over stills."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit, softmax

from gar.core.results import View
from gar.core.tensors import digest
from gar.models.features import Sample, collate
from gar.models.reader import Reader
from gar.models.sight import STEP, Looks, sight_of, stretched
from gar.models.store import load_model
from gar.perception.camera import CameraPath
from gar.perception.detector import Detections
from gar.perception.passages import Passage
from gar.perception.tracks import NOBODY, TrackerState, Trajectories
from gar.volleyball.sport import BUNDLED_MODEL

SLOTS = 20  # for both teams and the likeliest bystanders
LENIENCE = 1.0  # log-odds in favour of playing, as a lost player misleads more than a bystander
LONGEST_UNSEEN = 8.0  # seconds between two passages; the reader sees no further
NO_BALL = np.zeros((0, 3))


class Stretch(NamedTuple):
    """What the reader says of T steps of one shot. The logits are those of a ``Reading``."""

    times: np.ndarray  # [T]
    shot: int
    has_ball: np.ndarray  # [T]
    has_people: np.ndarray  # [T]
    skill: np.ndarray  # [T, 5], probabilities
    team: np.ndarray  # [T, 2]
    winner: np.ndarray  # [T, 2]
    in_play: np.ndarray  # [T]
    end_view: np.ndarray  # [T]
    toucher: np.ndarray  # [T], the id of the likeliest, or NOBODY if they have no box
    plays: dict[int, float]  # by id, the mean log-odds that a person is a player


@cache
def bundled_reader() -> Reader:
    reader = load_model(BUNDLED_MODEL).reader
    assert reader is not None
    return reader


def read_passages(
    reader: Reader, passages: Iterable[Passage], people: Trajectories, looks: Looks | None = None
) -> list[Stretch]:
    """Read passages together where a rally could go on between them, with its ball unseen."""
    groups: list[list[Passage]] = []
    for passage in passages:
        last = groups[-1][-1] if groups else None
        if last is None or last.shot != passage.shot or passage.start - last.end > LONGEST_UNSEEN:
            groups.append([])
        groups[-1].append(passage)

    stretches = []
    for group in groups:
        width, height = size = group[0].camera.size
        frame_times = np.concatenate([passage.camera.times for passage in group])
        poses = [group[0].camera.poses]
        for passage in group[1:]:  # each has a plane of its own, so it is turned to meet the last
            own = passage.camera.poses
            poses.append(poses[-1][-1] @ np.linalg.inv(own[0]) @ own)
        camera = CameraPath(frame_times, np.concatenate(poses), size)
        ball = np.concatenate([passage.ball_path() for passage in group])
        times = np.arange(group[0].start, group[-1].end + STEP / 2, STEP)
        stretch = read(reader, times, people, ball, width / height, camera, looks)
        stretches.append(stretch._replace(shot=group[0].shot))
    return stretches


def read(
    reader: Reader,
    times: np.ndarray,
    people: Trajectories,
    ball: np.ndarray,
    aspect: float,
    camera: CameraPath | None = None,
    looks: Looks | None = None,
) -> Stretch:
    """Read a minute at a time, with all that the network can see of the time around it."""
    margin = sum(reader.settings.dilations) + 40  # the features look 3.6 s each way
    parts = []
    plays = defaultdict(list)
    for start in range(0, len(times), 600):
        first = max(0, start - margin)
        with_margins = times[first : start + 600 + margin]
        sight = sight_of(with_margins, people, ball, aspect, SLOTS, camera, looks)
        logits = _run(reader, sight)
        ids = sight["ids"]
        for person in np.unique(ids[ids != NOBODY]).tolist():
            plays[person].append(logits["plays"][ids == person].clip(-4, 4).mean())

        steps = {name: logits[name] for name in ("team", "winner", "in_play", "end_view")}
        steps["skill"] = softmax(logits["skill"], axis=1)
        toucher = softmax(logits["toucher"], axis=1)
        likeliest = ids[np.arange(len(ids)), toucher[:, :-1].argmax(1)]
        steps["toucher"] = np.where(toucher[:, -1] < 0.5, likeliest, NOBODY)
        steps["has_ball"] = np.isfinite(sight["ball"][1::3, 0])
        steps["has_people"] = (ids != NOBODY).any(1)
        parts.append({name: values[start - first :][:600] for name, values in steps.items()})

    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    judged = {person: float(np.mean(each)) + LENIENCE for person, each in plays.items()}
    return Stretch(times, shot=0, plays=judged, **joined)


@torch.inference_mode()
def _run(reader: Reader, sight: Sample) -> dict[str, np.ndarray]:
    """Average the logits of a sight and of its mirror image, in which the teams swap sides."""
    device = reader.norm.weight.device
    both = collate([sight, stretched(sight, -1)])
    reading = reader({name: values.to(device) for name, values in both.items()})
    reading.team[1, :, 0] *= -1
    reading.winner[1, :, 0] *= -1
    return {name: logits.mean(0).cpu().numpy() for name, logits in reading._asdict().items()}


def view_of(stretches: Sequence[Stretch]) -> View:
    """Return where one camera stands. Moments of play say most, as the teams are in place.

    Without the ball the reader is often unsure, and the side is then the view that gives a result.
    """
    votes = 0.0
    for each in stretches:
        log_odds = each.end_view - (0 if each.has_ball.any() else 1)
        votes += (expit(each.in_play) * each.has_people * np.tanh(log_odds / 2)).sum()
    return "end" if votes > 0 else "side"


class StillJudge:
    """The reader's judgement of who plays in one image, as a ``PlayerClassifier``."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.identity = digest(reader.state_dict())

    def classify(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Return each person's log-odds of playing. One image says too little of the view."""
        (sure,) = np.nonzero(detections.scores > 0.5)
        boxes = detections.boxes[sure]
        state = TrackerState(0.0, sure, boxes, np.zeros(len(sure)), detections.scores[sure])
        aspect = image.shape[1] / image.shape[0]
        stretch = read(self.reader, np.zeros(1), Trajectories([state], 0), NO_BALL, aspect)
        log_odds = [stretch.plays.get(index, -np.inf) for index in range(len(detections))]

        # The detector is surer of a player than of a spectator, of whom it sees only a part.
        by_score = (logit(detections.scores) - logit(0.95)).clip(-2, 0)
        return log_odds + by_score, ()

    def movement_odds(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        return np.zeros(len(speeds))
