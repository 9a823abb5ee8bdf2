"""Volleyball as generic code sees it."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from gar.core.noise import Noise
from gar.detection.ball_check import BallCheck, load_ball_check
from gar.features.batch import Batch
from gar.review.match import MatchRules
from gar.sport import Play, PlayerClassifier, RallyDecoder, Sport
from gar.timeline.results import Event, View
from gar.tracking.state import TrackerState
from gar.tracking.trajectories import Trajectories
from gar.volleyball.labels import (
    ACTIONS,
    LABELS,
    MERGED_CLASSES,
    MIRROR_PAIRS,
    end_view_labels,
    spell,
)
from gar.volleyball.match.rules import VolleyballMatchRules
from gar.volleyball.play import find_play
from gar.volleyball.players.filter import load_any_view_filter, load_filter
from gar.volleyball.rallies.decoder import decode_rallies
from gar.volleyball.rallies.views import view_of_players
from gar.volleyball.rules import drop_breaks, is_point
from gar.volleyball.simulated_ball import simulate_ball

BUNDLED_MODEL = Path(__file__).with_name("bundled") / "volleyball-ball.safetensors"
BUNDLED_BOX_MODEL = BUNDLED_MODEL.with_name("volleyball-boxes.safetensors")
BUNDLED_BALL_CHECK = BUNDLED_MODEL.with_name("ball-check.safetensors")


class Volleyball(Sport):
    """Indoor six-a-side volleyball, seen from the side of the court or from behind an end line.

    Example:
        >>> VOLLEYBALL.spell("r-spike")
        'right_spike'
    """

    def spell(self, label: str) -> str:
        return spell(label)

    def result_labels(self, labels: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*labels, *end_view_labels(labels)]))

    def view_labels(self, labels: Sequence[str], view: View | None) -> list[str]:
        renamed = end_view_labels(labels) if view == "end" else []
        return renamed or list(labels)

    def is_point(self, label: str) -> bool:
        return is_point(label)

    def player_classifier(self) -> PlayerClassifier:
        return load_filter()

    def any_view_classifier(self) -> PlayerClassifier:
        return load_any_view_filter()

    def ball_check(self) -> BallCheck:
        return load_ball_check(BUNDLED_BALL_CHECK)

    def rally_decoder(self, labels: Sequence[str]) -> RallyDecoder | None:
        return decode_rallies if set(labels) == set(LABELS) else None

    def find_view(self, players: Trajectories, aspect: float) -> View | None:
        return view_of_players(players, aspect)

    def find_play(
        self,
        states: Sequence[TrackerState],
        aspect: float,
        court_given: bool,
        view: View | None = None,
    ) -> Play:
        return find_play(states, aspect, court_given, view)

    def simulate_ball(
        self, batch: Batch, labels: Sequence[str], times: Tensor, noise: Noise
    ) -> Tensor:
        return simulate_ball(batch, labels, times, noise)

    def match_rules(self) -> MatchRules:
        return VolleyballMatchRules()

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
