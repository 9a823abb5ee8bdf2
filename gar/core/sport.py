"""The boundary between generic code and the knowledge of one sport."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from gar.core.errors import bad_input, suggest
from gar.core.registry import Registry

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from gar.core.noise import Noise
    from gar.core.results import Event, Rally, View


SPORTS: Registry[Sport] = Registry(
    "sport", "A sport of your own needs gar.register_sport first, in the same Python process."
)


# One spelling for the many ways in which people type a label.


SIDES = ("left", "right")

END_SIDES = ("near", "far")
"""The sides as a camera behind an end line sees them. A mirror does not swap these."""

# A run of spaces, underscores or dashes between two words.
WORD_BREAK = re.compile(r"(?<=\S)[\s_\-\u2010-\u2015]+(?=\S)")

TYPO_SIMILARITY = 0.87
"""difflib's ratio. One slip in ``left_set`` scores at least 0.875, and ``right_shot`` scores 0.84
against ``right_set``."""

_DIGITS = re.compile(r"[0-9]+")


def canonical(label: str) -> str:
    """Return the label in lower case, with one underscore between words."""
    text = unicodedata.normalize("NFC", label)
    return WORD_BREAK.sub("_", text.strip().lower())


def side_of(label: str, sides: Collection[str] = SIDES) -> str | None:
    """Return the first word of the label that is one of the ``sides``, if there is any."""
    for word in label.split("_"):
        if word in sides:
            return word
    return None


def misspelt_label(label: str, known: Collection[str]) -> str | None:
    """Return the known label that ``label`` is a slip of the finger for, if there is one."""
    if label in known:
        return None
    numbers = _DIGITS.findall(label)
    candidates = [other for other in known if _DIGITS.findall(other) == numbers]
    matches = difflib.get_close_matches(label, candidates, n=1, cutoff=TYPO_SIMILARITY)
    return matches[0] if matches else None


Recognise = Callable[[Sequence[float]], Mapping[str, "np.ndarray"]]
"""Asks the model at N rising times of a video, and gives each label's probabilities ``[N]``."""


class PlayerClassifier(Protocol):
    """Tells the players of a sport from referees, coaches and spectators.

    Example:
        >>> import numpy as np
        >>> from gar import Detections
        >>> classifier = SPORTS["volleyball"].player_classifier()
        >>> one_person = Detections(np.array([[0.4, 0.4, 0.45, 0.6]], np.float32), np.ones(1))
        >>> log_odds, view = classifier.classify(np.zeros((90, 160, 3), np.uint8), one_person)
        >>> log_odds.shape
        (1,)
    """

    @property
    def identity(self) -> str:
        """A text that changes whenever the classifier's answers would. It keys cached tracks."""

    def classify(self, image: np.ndarray, detections: Any) -> tuple[np.ndarray, tuple[float, ...]]:
        """Each person's log-odds ``[P]`` of playing, and the probability of each camera view."""

    def movement_odds(self, speeds: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """The log-odds ``[P]`` to add for how fast each person moves.

        Arguments:
            speeds: ``[P]``, in body heights a second, and NaN where unknown.
            playing: ``[P]``, each person's log-odds of playing so far.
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
        >>> import numpy as np
        >>> Play(np.array([False, True, True])).if_absent
        'no play was found'
    """

    in_play: np.ndarray
    warning: str | None = None
    if_absent: str = "no play was found"
    view: View | None = None


@dataclass(frozen=True)
class Decoded:
    """What the rules of a sport make of the ball's flights.

    Attributes:
        view: where the camera stands in most rallies, if that is known.
        rallies: in order of time.
        events: the touches and the points of those rallies, without their ``players``.
    """

    view: View | None
    rallies: list[Rally]
    events: list[Event]


RallyDecoder = Callable[[Sequence[Any], Any, Recognise, "View | None"], Decoded]
"""Finds rallies, given the passages, the players, the model, and the view if the user names it."""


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
        >>> futsal = Sport("futsal", mirror_pairs=(("left_attack", "right_attack"),))
        >>> futsal.spell("Left attack")
        'left_attack'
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

    def any_view_classifier(self) -> PlayerClassifier | None:
        """The same for a model whose events come from the ball, in any view of the court."""
        return self.player_classifier()

    def ball_check(self) -> Any:
        """What tells this sport's ball from other moving things. With None, none is followed."""
        return None

    def rally_decoder(self, labels: Sequence[str]) -> RallyDecoder | None:
        """What finds rallies for a model of these ``labels`` that sees the ball, if anything."""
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

        Arguments:
            states: the players at each detection.
            aspect: the image's width over its height.
            court_given: whether the user has outlined the court.
            view: where the camera stands, if the user has said so.
        """
        return None

    def simulate_ball(
        self, batch: Mapping[str, Tensor], labels: Sequence[str], times: Tensor, noise: Noise
    ) -> Tensor:
        """A likely path ``[B, K, 2]`` of the ball in each training clip, given its label.

        Arguments:
            batch: the clips, with their ``label`` and ``actions``.
            labels: the names that ``label`` counts.
            times: ``[K]``, the seconds from the key frame to each point of a path.
            noise: the source of random numbers.
        """
        cause = f"the sport '{self.name}' cannot simulate a ball"
        raise bad_input("train.augment.ball.simulate", cause, "Set it to false.")

    def apply_rules(self, events: list[Event], labels: Sequence[str]) -> list[Event]:
        """The ``events`` that the rules of the game allow, from a model of these ``labels``."""
        return events


GENERIC = Sport("generic")
"""The default sport, which has no rules."""


RESERVED_NAMES = ("auto", "everyone")
"""``actors.detector.players`` takes a sport's name or one of these."""


def register_sport(sport: Sport) -> None:
    """Make a sport known by its name, for ``data.sport`` and for the models trained with it.

    The sport is checked first, and its ``apply_rules`` is tried on a video with no events.
    """
    if isinstance(sport, type):
        fix = f'Pass an instance, such as {sport.__name__}(name="futsal").'
        raise bad_input(f"the sport {sport.__name__}", "this is a class", fix)
    if not isinstance(sport, Sport):
        fix = 'Pass one, such as gar.Sport(name="futsal").'
        raise bad_input(f"the sport {type(sport).__name__}", "this is not a gar.Sport", fix)
    if not isinstance(sport.name, str) or sport.name in ("", *RESERVED_NAMES):
        raise bad_input(f"sport {sport.name!r}", "this cannot be its name", "Choose another text.")

    _check_fields(sport)
    _check_labels(sport)
    allowed_events(sport, [], sport.labels)
    SPORTS.add(sport.name, sport)


def allowed_events(sport: Sport, events: list[Event], labels: Sequence[str]) -> list[Event]:
    """The result of the sport's ``apply_rules``, or an error if that gave no events back."""
    allowed = sport.apply_rules(events, labels)
    if not isinstance(allowed, Iterable):
        cause = f"its apply_rules returned {type(allowed).__name__}"
        raise bad_input(f"sport '{sport.name}'", cause, "Return the list of the events to keep.")
    return list(allowed)


def _are_texts(values: Any) -> bool:
    return isinstance(values, tuple | list) and all(isinstance(value, str) for value in values)


def _are_pairs(pairs: Any) -> bool:
    if not isinstance(pairs, tuple | list):
        return False
    return all(_are_texts(pair) and len(pair) == 2 for pair in pairs)


def _check_fields(sport: Sport) -> None:
    """Refuse a field of the wrong form. Often the comma of a tuple of one item is left out."""
    source = f"sport '{sport.name}'"
    if not _are_texts(sport.labels):
        raise bad_input(source, "its labels are not a list of texts", 'Write ["goal", "corner"].')
    if not _are_texts(sport.actions):
        raise bad_input(source, "its actions are not a list of texts", 'Write ["run", "kick"].')
    if not _are_pairs(sport.mirror_pairs):
        fix = 'Write [("left_attack", "right_attack")].'
        raise bad_input(source, "its mirror_pairs are not a list of pairs of labels", fix)
    merged = sport.merged_classes
    if not isinstance(merged, Mapping) or not _are_pairs(list(merged.items())):
        fix = 'Write {"header": "shot", "volley": "shot"}.'
        raise bad_input(source, "its merged_classes are not a dictionary of texts", fix)


def _check_labels(sport: Sport) -> None:
    """Refuse a label that would silently match none of a dataset's."""
    source = f"sport '{sport.name}'"
    mirrored = [label for pair in sport.mirror_pairs for label in set(pair)]
    for label in [*sport.labels, *mirrored, *sport.merged_classes]:
        spelling = sport.spell(label)
        if spelling != label:
            cause = f"a dataset's label '{label}' is read as {spelling!r}"
            raise bad_input(source, cause, "Spell it so here too.")

    for label in mirrored:
        if mirrored.count(label) > 1:
            raise bad_input(source, f"'{label}' is in two of its mirror_pairs", "Keep one.")
        if sport.labels and label not in sport.labels:
            cause = f"its mirror_pairs name '{label}', which is not among its labels"
            raise bad_input(source, cause, suggest(label, sport.labels))


def _share_known(sport: Sport, labels: set[str]) -> float:
    spelt = {sport.spell(label) for label in labels}
    known = spelt & set(sport.labels)
    return len(known) / max(len(spelt), 1)


def choose_sport(name: str | None, labels: Iterable[str]) -> Sport:
    """The sport called ``name``, or else the one that has the most of these ``labels``.

    It must have more than half of them, or the sport is generic. A tie is an error.
    """
    if name is not None:
        return SPORTS[name]
    typed = set(labels)
    shares = {candidate: _share_known(SPORTS[candidate], typed) for candidate in SPORTS}
    largest = max(shares.values())
    if largest <= 1 / 2:
        return GENERIC

    best, *tied = [candidate for candidate, share in shares.items() if share == largest]
    if tied:
        cause = f"the labels fit the sports '{best}' and '{tied[0]}' equally well"
        raise bad_input("data.sport", cause, "Set it to the one that you mean.")
    return SPORTS[best]
