"""What generic code may know of a sport: plain data, a few hooks, and how labels are spelt."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from gar.core.errors import bad_input, suggest
from gar.core.registry import Registry

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from gar.core.noise import Noise
    from gar.core.results import Event, Rally, Side, View


SPORTS: Registry[Sport] = Registry("sport", "register_sport")

SIDES: tuple[Side, Side] = ("left", "right")
END_SIDES: tuple[Side, Side] = ("near", "far")  # from behind an end line; a mirror keeps these
SIDES_OF_VIEW: dict[str, tuple[Side, Side]] = {"side": SIDES, "end": END_SIDES}


@dataclass(frozen=True)
class Sport:
    """What gar knows of a sport. This base class has no rules; a subclass can add them.

    Attributes:
        name: what ``data.sport`` and saved models call the sport.
        labels: its usual activities. A dataset with mostly these labels is taken to be of it.
        mirror_pairs: labels that swap when an image is flipped from left to right.
        merged_classes: the coarser class of each label that merged accuracy joins with another.
        actions: what a single player can be annotated as doing.
        has_rallies: whether activities follow each other in a learnable order and rhythm.

    Example:
        >>> class Futsal(Sport):
        ...     def is_point(self, label):
        ...         return label == "goal"
        >>> futsal = Futsal("futsal", mirror_pairs=(("left_attack", "right_attack"),))
        >>> futsal.spell("Left attack"), futsal.is_point(futsal.spell("GOAL"))
        ('left_attack', True)
    """

    name: str
    labels: tuple[str, ...] = ()
    mirror_pairs: tuple[tuple[str, str], ...] = ()
    merged_classes: Mapping[str, str] = field(default_factory=dict, hash=False)
    actions: tuple[str, ...] = ()
    has_rallies: bool = False

    def spell(self, label: str) -> str:
        """The one spelling of a label, however it was typed."""
        return canonical(label)

    def result_labels(self, labels: Sequence[str]) -> list[str]:
        """Every label that an event can have, in any view, from a model of these ``labels``."""
        return list(labels)

    def view_labels(self, labels: Sequence[str], view: View | None) -> list[str]:
        """What a model's ``labels`` are called in a result of this ``view``."""
        return list(labels)

    def is_point(self, label: str) -> bool:
        """Whether a label says that a rally was won, and so is not a touch of the ball."""
        return False

    def player_classifier(self) -> PlayerClassifier | None:
        """What decides who plays. With None, everyone who is detected does."""
        return None

    def reader(self) -> Any:
        """The network that reads this sport's matches for any model that has none of its own."""
        return None

    def ball_check(self) -> Any:
        """What tells this sport's ball from other moving things. With None, none is followed."""
        return None

    def rally_decoder(self, labels: Sequence[str]) -> RallyDecoder | None:
        """What finds rallies for a model of these ``labels``, if anything."""
        return None

    def find_view(self, players: Any, aspect: float) -> View | None:
        """Where the camera stands, judged from the boxes of known players, if that can be told."""
        return None

    def find_play(
        self,
        states: Sequence[Any],
        aspect: float,
        court_given: bool,
        view: View | None = None,
    ) -> Play | None:
        """When there is play. With None, there is play whenever anyone is visible.

        ``states`` are the players at each detection, and ``aspect`` is the image's width over its
        height. ``court_given`` and ``view`` are what the user has said of the court and the camera.
        """
        return None

    def simulate_ball(
        self, batch: Mapping[str, Tensor], labels: Sequence[str], times: Tensor, noise: Noise
    ) -> Tensor:
        """A likely path ``[B, K, 2]`` of the ball in each training clip, given its label.

        ``batch`` holds each clip's ``label``, an index into ``labels``, and its ``actions``.
        ``times [K]`` are seconds from the key frame. Draw all random numbers from ``noise``.
        """
        cause = f"the sport '{self.name}' cannot simulate a ball"
        raise bad_input("train.augment.ball.simulate", cause, "Set it to false.")

    def reader_sights(self, data: Path, config: Any, reader: Any) -> Any:
        """What a reader learns from: simulated play, and the real play of the dataset ``data``."""
        cause = f"the sport '{self.name}' cannot simulate matches"
        raise bad_input("reader", cause, "Set it to null.")

    def apply_rules(self, events: list[Event], labels: Sequence[str]) -> list[Event]:
        """The ``events`` that the rules of the game allow, from a model of these ``labels``."""
        return events


GENERIC = Sport("generic")
"""The default sport, which has no rules."""


class PlayerClassifier(Protocol):
    """Tells the players of a sport from referees, coaches and spectators.

    Example:
        This one takes those who stand in the lower half of the image.

        >>> import numpy as np
        >>> from gar import Detections
        >>> class LowerHalf:
        ...     identity = "lower-half-1"
        ...
        ...     def classify(self, image, detections):
        ...         feet = detections.boxes[:, 3]
        ...         return np.where(feet > 0.5, 4.0, -4.0), ()
        ...
        ...     def movement_odds(self, speeds, playing):
        ...         return np.zeros(len(speeds))
        >>> boxes = np.array([[0.4, 0.5, 0.5, 0.9], [0.1, 0.1, 0.2, 0.3]])
        >>> player_and_fan = Detections(boxes, np.ones(2))
        >>> log_odds, view = LowerHalf().classify(np.zeros((90, 160, 3)), player_and_fan)
        >>> log_odds.tolist()
        [4.0, -4.0]
    """

    @property
    def identity(self) -> str:
        """A text that changes whenever the classifier's answers would. It keys cached tracks."""

    def classify(self, image: np.ndarray, detections: Any) -> tuple[np.ndarray, tuple[float, ...]]:
        """Each person's log-odds ``[P]`` of playing, and the probability of each camera view."""

    def movement_odds(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """The log-odds ``[P]`` to add for how fast each person moves.

        ``speeds [P]`` are in body heights a second, and NaN where unknown. ``playing [P]`` are the
        log-odds so far.
        """


@dataclass(frozen=True)
class Play:
    """When a video shows the sport being played. Events are found only then.

    Attributes:
        in_play: ``[S]``, true for each of the video's tracker states that shows play.
        warning: something about the footage that the user should know.
        if_absent: what to tell the user if there is no play at all.
        view: where the camera mostly stands, if that is known.

    Example:
        This sport is played only while at least two people are in sight.

        >>> import numpy as np
        >>> class Tennis(Sport):
        ...     def find_play(self, states, aspect, court_given, view=None):
        ...         in_sight = np.array([state.visible.sum() for state in states])
        ...         return Play(in_sight >= 2, if_absent="two players were never in sight")
        >>> from types import SimpleNamespace
        >>> alone = SimpleNamespace(visible=np.array([True, False]))
        >>> both = SimpleNamespace(visible=np.array([True, True]))
        >>> Tennis("tennis").find_play([alone, both, both], 16 / 9, False).in_play.tolist()
        [False, True, True]
    """

    in_play: np.ndarray
    warning: str | None = None
    if_absent: str = "no play was found"
    view: View | None = None


@dataclass(frozen=True)
class Decoded:
    """What the rules of a sport make of the ball's flights."""

    view: View | None  # that of most rallies
    rallies: list[Rally]
    events: list[Event]  # the touches and the points, without their players
    players: set[int] | None = None  # the ids of those who play, if that was judged
    unread: Sequence[tuple[float, float]] = ()  # from when to when it looks like play, but is none


class Recognise(Protocol):
    def __call__(
        self, times: Sequence[float], players: set[int] | None = None
    ) -> Mapping[str, np.ndarray]:
        """Ask the model at N rising times of a video, and give each label's probabilities ``[N]``.

        With ``players``, it is shown only the people who have those ids.
        """


RallyDecoder = Callable[..., Decoded]
"""Finds rallies, given the passages, the people, a ``Recognise``, and the user's view or None.
If the sport has a reader, the one to use is passed too, as ``reader``, with its ``looks``."""


def register_sport(sport: Sport) -> None:
    """Make a sport known by its name, for ``data.sport`` and for the models trained with it.

    The sport is checked first, and its ``apply_rules`` is tried on a video with no events.

    Example:
        >>> register_sport(Sport("futsal", labels=("Corner kick", "goal")))
        Traceback (most recent call last):
        gar.core.errors.GarError: ... 'Corner kick' is read as 'corner_kick'. Spell it so here too.
        >>> register_sport(Sport("futsal", labels=("corner_kick", "goal")))  # doctest: +SKIP
    """
    if isinstance(sport, type):
        fix = f'Pass an instance, such as {sport.__name__}(name="futsal").'
        raise bad_input(f"the sport {sport.__name__}", "this is a class", fix)
    if not isinstance(sport, Sport):
        fix = 'Pass one, such as gar.Sport(name="futsal").'
        raise bad_input(f"the sport {type(sport).__name__}", "this is not a gar.Sport", fix)
    # actors.detector.players takes a sport's name, or else auto or everyone.
    if not isinstance(sport.name, str) or sport.name in ("", "auto", "everyone"):
        raise bad_input(f"sport {sport.name!r}", "this cannot be its name", "Choose another text.")

    _check_fields(sport)
    allowed_events(sport, [], sport.labels)
    SPORTS.add(sport.name, sport)


def _check_fields(sport: Sport) -> None:
    """Refuse a field of the wrong form, and a label that would match none of a dataset's."""

    def are_texts(values: Any) -> bool:
        return isinstance(values, tuple | list) and all(isinstance(each, str) for each in values)

    def are_pairs(pairs: Any) -> bool:
        is_list = isinstance(pairs, tuple | list)
        return is_list and all(are_texts(pair) and len(pair) == 2 for pair in pairs)

    source = f"sport '{sport.name}'"
    merged = sport.merged_classes
    if not are_texts(sport.labels):
        raise bad_input(source, "its labels are not a list of texts", 'Write ["goal", "corner"].')
    if not are_texts(sport.actions):
        raise bad_input(source, "its actions are not a list of texts", 'Write ["run", "kick"].')
    if not are_pairs(sport.mirror_pairs):
        fix = 'Write [("left_attack", "right_attack")].'
        raise bad_input(source, "its mirror_pairs are not a list of pairs of labels", fix)
    if not isinstance(merged, Mapping) or not are_pairs(list(merged.items())):
        fix = 'Write {"header": "shot", "volley": "shot"}.'
        raise bad_input(source, "its merged_classes are not a dictionary of texts", fix)

    mirrored = [label for pair in sport.mirror_pairs for label in set(pair)]
    for label in [*sport.labels, *mirrored, *merged]:
        if sport.spell(label) != label:
            cause = f"a dataset's label '{label}' is read as {sport.spell(label)!r}"
            raise bad_input(source, cause, "Spell it so here too.")
    for label in mirrored:
        if mirrored.count(label) > 1:
            raise bad_input(source, f"'{label}' is in two of its mirror_pairs", "Keep one.")
        if sport.labels and label not in sport.labels:
            cause = f"its mirror_pairs name '{label}', which is not among its labels"
            raise bad_input(source, cause, suggest(label, sport.labels))


def allowed_events(sport: Sport, events: list[Event], labels: Sequence[str]) -> list[Event]:
    """The result of the sport's ``apply_rules``, or an error if that gave no events back."""
    allowed = sport.apply_rules(events, labels)
    if not isinstance(allowed, Iterable):
        cause = f"its apply_rules returned {type(allowed).__name__}"
        raise bad_input(f"sport '{sport.name}'", cause, "Return the list of the events to keep.")
    return list(allowed)


def choose_sport(name: str | None, labels: Iterable[str]) -> Sport:
    """The sport called ``name``, or else the one that has the most of these ``labels``.

    It must have more than half of them, or the sport is generic. A tie is an error.
    """
    if name is not None:
        return SPORTS[name]
    typed = set(labels)
    shares = {}
    for candidate in SPORTS:
        sport = SPORTS[candidate]
        spelt = {sport.spell(label) for label in typed}
        shares[candidate] = len(spelt & set(sport.labels)) / max(len(spelt), 1)
    largest = max(shares.values())
    if largest <= 1 / 2:
        return GENERIC

    best, *tied = [candidate for candidate, share in shares.items() if share == largest]
    if tied:
        cause = f"the labels fit the sports '{best}' and '{tied[0]}' equally well"
        raise bad_input("data.sport", cause, "Set it to the one that you mean.")
    return SPORTS[best]


def canonical(label: str) -> str:
    """Return the label in lower case, with one underscore for each run of spaces or dashes."""
    text = unicodedata.normalize("NFC", label).strip().lower()
    return re.sub(r"(?<=\S)[\s_\-\u2010-\u2015]+(?=\S)", "_", text)


def side_of(label: str, sides: Collection[str] = SIDES) -> str | None:
    """Return the first word of the label that is one of the ``sides``, if there is any."""
    return next((word for word in label.split("_") if word in sides), None)


def misspelt_label(label: str, known: Collection[str]) -> str | None:
    """Return the known label that ``label`` is a slip of the finger for, if there is one."""
    if label in known:
        return None
    numbers = re.findall("[0-9]+", label)
    candidates = [other for other in known if re.findall("[0-9]+", other) == numbers]
    # One slip in left_set scores at least 0.875, and right_shot scores 0.84 against right_set.
    matches = difflib.get_close_matches(label, candidates, n=1, cutoff=0.87)
    return matches[0] if matches else None
