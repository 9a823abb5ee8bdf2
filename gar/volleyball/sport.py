"""Volleyball as generic code sees it.

Each hook imports what it needs, so that reading labels loads no torch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gar.core.results import Event, View
from gar.core.sport import Play, PlayerClassifier, RallyDecoder, Sport
from gar.datasets.volleyball_labels import (
    ACTIONS,
    LABELS,
    MERGED_CLASSES,
    MIRROR_PAIRS,
    end_view_labels,
    spell,
)
from gar.perception.tracks import TrackerState, Trajectories

if TYPE_CHECKING:
    from torch import Tensor

    from gar.core.noise import Noise
    from gar.models.reader import Reader
    from gar.perception.ball import BallCheck
    from gar.training.config import TrainConfig
    from gar.volleyball.sights import Sights

BUNDLED_MODEL = Path(__file__).with_name("bundled") / "volleyball-ball.safetensors"
BUNDLED_BOX_MODEL = BUNDLED_MODEL.with_name("volleyball-boxes.safetensors")
BUNDLED_BALL_CHECK = BUNDLED_MODEL.with_name("ball-check.safetensors")

LONGEST_TOUCH = 5.0  # seconds; nobody passes, sets or spikes for longer, so that is a break
POINT_FOLLOWS_WITHIN = 5.0  # seconds from a rally's last touch in which its point is celebrated


class Volleyball(Sport):
    """Volleyball of two, four or six a side, seen from anywhere around the court."""

    def spell(self, label: str) -> str:
        return spell(label)

    def result_labels(self, labels: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*labels, *end_view_labels(labels)]))

    def view_labels(self, labels: Sequence[str], view: View | None) -> list[str]:
        renamed = end_view_labels(labels) if view == "end" else []
        return renamed or list(labels)

    def is_point(self, label: str) -> bool:
        return is_point(label)

    def reader(self) -> Reader:
        from gar.volleyball.reading import bundled_reader

        return bundled_reader()

    def player_classifier(self) -> PlayerClassifier:
        from gar.volleyball.reading import StillJudge

        return StillJudge(self.reader())

    def ball_check(self) -> BallCheck:
        from gar.perception.ball import load_ball_check

        return load_ball_check(BUNDLED_BALL_CHECK)

    def rally_decoder(self, labels: Sequence[str]) -> RallyDecoder | None:
        from gar.volleyball.match import read_match

        return read_match if set(labels) == set(LABELS) else None

    def find_view(self, players: Trajectories, aspect: float) -> View | None:
        from gar.volleyball.play import read_players
        from gar.volleyball.reading import view_of

        return view_of([read_players(players, aspect)]) if players.times else None

    def find_play(
        self,
        states: Sequence[TrackerState],
        aspect: float,
        court_given: bool,
        view: View | None = None,
    ) -> Play:
        from gar.volleyball.play import find_play

        return find_play(states, aspect, view)

    def simulate_ball(
        self, batch: Mapping[str, Tensor], labels: Sequence[str], times: Tensor, noise: Noise
    ) -> Tensor:
        from gar.volleyball.simulator.clip_ball import simulate_ball

        return simulate_ball(batch, labels, times, noise)

    def reader_sights(self, data: Path, config: TrainConfig, reader: Reader) -> Sights:
        from gar.volleyball.sights import Sights, dataset_recordings

        assert config.reader is not None
        return Sights(config.reader, dataset_recordings(data, config.data, reader))

    def apply_rules(self, events: list[Event], labels: Sequence[str]) -> list[Event]:
        knows_points = any(is_point(label) for label in labels)
        return drop_breaks(events) if knows_points else events


VOLLEYBALL = Volleyball(
    name="volleyball",
    labels=LABELS,
    mirror_pairs=MIRROR_PAIRS,
    merged_classes=MERGED_CLASSES,
    actions=ACTIONS,
    has_rallies=True,
)


def is_point(label: str) -> bool:
    return label.endswith("_winpoint")


def drop_breaks(events: list[Event]) -> list[Event]:
    """Drop what a classifier makes of a break: endless touches, and points that end no rally."""
    kept: list[Event] = []
    for event in events:
        if not is_point(event.label):
            allowed = event.end - event.start <= LONGEST_TOUCH
        elif kept:
            pause = event.start - kept[-1].end
            allowed = not is_point(kept[-1].label) and pause < POINT_FOLLOWS_WITHIN
        else:
            allowed = event.start < POINT_FOLLOWS_WITHIN  # the rally may be just before the video
        if allowed:
            kept.append(event)
    return kept
