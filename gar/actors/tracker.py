"""Keeping identities from one detection to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gar.actors.boxes import areas, assign, intersections, iou

PATIENCE = 0.9  # seconds for which a person who has simply vanished keeps an identity
OCCLUDED_PATIENCE = 3.0  # and one whose box lies behind somebody else's, like a blocker at the net
COST_LIMIT = 1.9
VIEWS = ("side", "end", "other")


@dataclass(slots=True)
class Sighting:
    """Everyone being tracked at one time. It is the tracker's whole state, so tracking can resume from any one.

    Attributes:
        ids, boxes: ``[P]`` and ``[P, 4]``. The box of someone unseen is where flow has carried it.
        unseen: ``[P]`` seconds since each was detected, so 0 for the visible.
        playing: ``[P]`` log-odds, from the last detection, that each is a player.
        view: the probability of each of ``VIEWS``.
        shot: goes up at each cut.
    """

    time: float
    ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    unseen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    playing: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    view: tuple[float, ...] = (1.0, 0.0, 0.0)
    shot: int = 0
    next_id: int = 1

    @property
    def visible(self) -> np.ndarray:
        return self.unseen == 0

    def keeping(self, kept: np.ndarray) -> "Sighting":
        people = (self.ids[kept], self.boxes[kept], self.unseen[kept], self.playing[kept])
        return Sighting(self.time, *people, self.view, self.shot, self.next_id)

    def to_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__slots__}
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Sighting":
        empty = cls(0.0)
        arrays = {name: getattr(empty, name) for name in ("ids", "boxes", "unseen", "playing")}
        read = {n: np.array(values[n], a.dtype).reshape(len(values["ids"]), *a.shape[1:]) for n, a in arrays.items()}
        return cls(**{**values, **read, "view": tuple(values["view"])})


def _cost(tracked: np.ndarray, found: np.ndarray, aspect: float) -> np.ndarray:
    """Poor overlap, distance in heights and change of height. Overlap alone loses a fast player between detections."""
    old, new = ((boxes[:, 3] - boxes[:, 1]).clip(min=1e-4) for boxes in (tracked, found))
    apart = ((tracked[:, None, :2] + tracked[:, None, 2:]) - (found[:, :2] + found[:, 2:])) / 2 * [aspect, 1]
    distance = np.linalg.norm(apart, axis=2) / np.maximum(old[:, None], new)
    return 1 - iou(tracked, found) + distance + np.abs(np.log(old[:, None] / new)) / 2


def advance(
    last: Sighting, time: float, boxes: np.ndarray, playing: np.ndarray, aspect: float, moved: np.ndarray | None = None
) -> Sighting:
    """Match detected ``boxes`` to the people of ``last``, whose boxes have been carried to ``time``.

    ``moved`` is the evidence on each of those from the way here. It is added to ``playing``.
    """
    rows, columns = assign(_cost(last.boxes, boxes, aspect) + 0.1 * np.minimum(last.unseen, 1)[:, None], COST_LIMIT)
    ids = np.zeros(len(boxes), np.int64)
    ids[columns] = last.ids[rows]
    if moved is not None:
        playing = playing + np.bincount(columns, moved[rows], len(boxes))
    new = ids == 0
    ids[new] = last.next_id + np.arange(new.sum())
    unseen = last.unseen + np.float32(max(time - last.time, 1e-6))
    behind = (intersections(last.boxes, boxes) > 0.3 * areas(last.boxes)[:, None]).any(1)
    lost = ~np.isin(last.ids, ids) & (unseen <= np.where(behind, OCCLUDED_PATIENCE, PATIENCE))
    return Sighting(
        time,
        np.concatenate([ids, last.ids[lost]]),
        np.concatenate([boxes, last.boxes[lost]]).astype(np.float32),
        np.concatenate([np.zeros(len(ids), np.float32), unseen[lost]]),
        np.concatenate([playing, last.playing[lost]]).astype(np.float32),
        shot=last.shot,
        next_id=last.next_id + int(new.sum()),
    )
