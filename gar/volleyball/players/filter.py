"""Telling volleyball players from bystanders, and the side view from other views."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from gar.core.tensors import digest, load_tensors, load_weights, save_tensors
from gar.detection.detector import Detections
from gar.recognition.attention import EXCLUDED, AttentionLayer
from gar.volleyball.players.any_view.augmentation import mirrored
from gar.volleyball.players.any_view.perspective import INPUT_SIZE, any_view_features
from gar.volleyball.players.evidence import (
    FEATURES,
    PLAYERS_ON_COURT,
    image_features,
    log_odds,
    movement_odds,
)
from gar.volleyball.players.layout import LAYOUT_SIZE, layout_features
from gar.volleyball.players.view import SURELY_OTHER, VIEWS, checked_view

FORMAT = "gar-players"
VERSION = 1
BUNDLED = Path(__file__).resolve().parents[1] / "bundled" / "players.safetensors"

ANY_VIEW_FORMAT = "gar-any-view-players"
BUNDLED_ANY_VIEW = BUNDLED.with_name("players-any-view.safetensors")

VIEW_DOUBT = 0.03
"""The share of probability that is spread evenly over ``VIEWS``, since real footage can be unlike
any simulated scene. One image then gives odds of at most about 100 to 1."""

LAYOUT_LENIENCE = 1.0  # log-odds for keeping someone; a lost player misleads more than a bystander

SURE_SCORE = 0.99  # what the detector gives a player in plain sight

MOST_PEOPLE = 32  # the network sees the surest detections; any beyond these are taken for crowd

# The size of the transformer.
WIDTH = 48
DEPTH = 3
HEADS = 3


class PlayerFilter(nn.Module):
    """Decides who plays volleyball, in two steps. It is the sport's ``PlayerClassifier``.

    First the layout network, a small transformer over everyone detected, scores each person by
    where they stand among the others. Then a logistic regression weighs that score against the
    evidence of the image, such as the colours of the person's shirt and of the floor.

    Attributes:
        cue_weights: The regression's weight for each of ``FEATURES``, and then its intercept.

    Example:
        >>> player_filter = load_filter()
        >>> image = np.zeros((90, 160, 3), np.uint8)
        >>> boxes = np.array([[0.3, 0.4, 0.35, 0.6], [0.6, 0.4, 0.65, 0.6]])
        >>> odds, view = player_filter.classify(image, Detections(boxes, np.array([0.99, 0.9])))
        >>> odds.shape, len(view)
        ((2,), 3)
    """

    cue_weights: Tensor

    file_format = FORMAT
    input_size = LAYOUT_SIZE
    describe = staticmethod(layout_features)

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(self.input_size, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, WIDTH),
        )
        self.layers = nn.ModuleList(AttentionLayer(WIDTH, HEADS) for _ in range(DEPTH))
        self.output = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1 + len(VIEWS)))

        # Until the regression is fitted, only the layout counts.
        weights = torch.zeros(len(FEATURES) + 1)
        weights[FEATURES.index("layout")] = 1
        self.register_buffer("cue_weights", weights)

    @property
    def identity(self) -> str:
        """A checksum of the weights. It keys cached tracks."""
        return digest(self.state_dict())

    def forward(
        self, boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the layout network. The arguments are those of ``layout_features``.

        Returns:
            Each person's log-odds of playing ``[B, P]``, and the logits of ``VIEWS``, ``[B, 3]``.
        """
        tokens = self.embed(self.describe(boxes, odds, present, aspect))
        mask = present[..., None].to(tokens.dtype)
        attention_bias = (1 - mask[:, None]) * EXCLUDED
        for layer in self.layers:
            tokens = layer(tokens, attention_bias)
        outputs = self.output(tokens)

        playing = outputs[..., 0]
        view_votes = outputs[..., 1:] * mask
        view_logits = view_votes.sum(1) / mask.sum(1).clamp(min=1)
        return playing, view_logits

    def classify(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Classify the P people in an RGB image ``[H, W, 3]``.

        Returns:
            Each person's log-odds of playing ``[P]``, and the probability of each of ``VIEWS``.
        """
        features, view = self.features(image, detections)
        odds = playing_odds(features, self.cue_weights.numpy())
        players = detections.boxes[likely_players(odds)]
        return odds, checked_view(image, players, view)

    def features(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Return each person's ``FEATURES``, ``[P, 7]``, and the network's view probabilities."""
        height, width = image.shape[:2]
        layout_odds, view = self._score_layout(detections, aspect=width / height)
        return image_features(image, detections, layout_odds), view

    def movement_odds(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Return the log-odds ``[P]`` of playing that each person's speed adds."""
        return movement_odds(speeds, playing)

    @torch.no_grad()
    def _score_layout(
        self, detections: Detections, aspect: float
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        layout_odds = np.full(len(detections.scores), -np.inf)
        if len(layout_odds) == 0:
            return layout_odds, SURELY_OTHER

        surest = np.argsort(-detections.scores, kind="stable")[:MOST_PEOPLE]
        boxes = torch.tensor(detections.boxes[surest]).float()
        odds = torch.tensor(log_odds(detections.scores)[surest]).float()
        present = torch.ones(len(surest), dtype=torch.bool)
        playing, view_logits = self(boxes[None], odds[None], present[None], torch.tensor([aspect]))

        layout_odds[surest] = playing[0].numpy()
        view = view_logits[0].softmax(0)
        return layout_odds, tuple(view.tolist())


class AnyViewFilter(PlayerFilter):
    """A player filter for footage from the side or from behind the end line.

    Its network also knows where people are in the image, and how their size changes with depth.
    The view comes from the boxes alone, since both teams may wear the same shirts.

    Example:
        >>> image = np.zeros((90, 160, 3), np.uint8)
        >>> close_up = Detections(np.array([[0.3, 0.1, 0.7, 1.0]]), np.array([0.99]))
        >>> _, view = load_any_view_filter().classify(image, close_up)
        >>> VIEWS[np.argmax(view)]
        'other'
    """

    file_format = ANY_VIEW_FORMAT
    input_size = INPUT_SIZE
    describe = staticmethod(any_view_features)

    def forward(
        self, boxes: Tensor, odds: Tensor, present: Tensor, aspect: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the layout network. Once trained, it averages over the image and its mirror image."""
        playing, view_logits = super().forward(boxes, odds, present, aspect)
        if self.training:
            return playing, view_logits

        mirror_playing, mirror_logits = super().forward(mirrored(boxes), odds, present, aspect)
        return (playing + mirror_playing) / 2, (view_logits + mirror_logits) / 2

    def classify(
        self, image: np.ndarray, detections: Detections
    ) -> tuple[np.ndarray, tuple[float, ...]]:
        """Classify the P people in an RGB image ``[H, W, 3]``.

        Returns:
            Each person's log-odds of playing ``[P]``, and the probability of each of ``VIEWS``.
            No probability is zero, so their logarithms can be added up.
        """
        features, view = self.features(image, detections)

        # The regression was fitted on side views. From the end it would hold the far team's low
        # scores against them, so there the layout decides alone.
        from_the_side = playing_odds(features, self.cue_weights.numpy())
        by_layout = features[:, FEATURES.index("layout")] + LAYOUT_LENIENCE
        side = view[VIEWS.index("side")]
        odds = side * from_the_side + (1 - side) * by_layout

        doubted_view = (1 - VIEW_DOUBT) * np.array(view) + VIEW_DOUBT / len(VIEWS)
        return odds, tuple(doubted_view.tolist())

    def view_of(self, boxes: np.ndarray, aspect: float) -> tuple[float, ...]:
        """Return the probabilities of ``VIEWS`` from the ``boxes [P, 4]`` of known players."""
        detections = Detections(boxes, np.full(len(boxes), SURE_SCORE))
        return self._score_layout(detections, aspect)[1]


Filter = TypeVar("Filter", bound=PlayerFilter)


def playing_odds(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn ``features [P, F]`` into log-odds ``[P]``, with F weights and then an intercept."""
    return features @ weights[:-1] + weights[-1]


def likely_players(odds: np.ndarray) -> np.ndarray:
    """Return the indices of those who more likely play than not, best first, up to two teams.

    Example:
        >>> likely_players(np.array([1.0, -2.0, 3.0])).tolist()
        [2, 0]
    """
    likeliest = np.argsort(-odds, kind="stable")[:PLAYERS_ON_COURT]
    return likeliest[odds[likeliest] > 0]


def save_filter(player_filter: PlayerFilter, path: Path) -> None:
    """Write a filter's weights, with the names of the features that they are for."""
    weights = player_filter.state_dict()
    save_tensors(path, player_filter.file_format, VERSION, weights, {"cues": FEATURES})


def load_filter(path: Path = BUNDLED) -> PlayerFilter:
    """Read a filter, by default the one that comes with gar. Torch's random state is kept."""
    return _load(PlayerFilter, path)


def load_any_view_filter(path: Path = BUNDLED_ANY_VIEW) -> AnyViewFilter:
    """Read the filter for footage from the side or from behind the end line."""
    return _load(AnyViewFilter, path)


def _load(filter_class: type[Filter], path: Path) -> Filter:
    with torch.random.fork_rng([]):
        player_filter = filter_class()
    weights, _ = load_tensors(path, filter_class.file_format, VERSION)
    load_weights(player_filter, weights, path)
    return player_filter.eval()
