"""Which events each highlight reel holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gar.core.errors import bad_input, suggest
from gar.sport import Sport
from gar.timeline.results import Event

LONGEST_NAME = 50
"""Characters of a reel's name that reach its file's name."""


class Reel(NamedTuple):
    """A highlight reel of the events that have any of these labels.

    Example:
        >>> Reel("spike", ["left_spike", "right_spike"]).file_name
        'highlights-spike.mp4'
    """

    name: str
    labels: list[str]

    @property
    def file_name(self) -> str:
        safe_name = re.sub(r"\W+", "_", self.name)
        return f"highlights-{safe_name[:LONGEST_NAME]}.mp4"

    def select(self, events: Sequence[Event]) -> list[Event]:
        return [event for event in events if event.label in self.labels]


def choose_reels(names: Sequence[str], labels: Sequence[str], sport: Sport) -> list[Reel]:
    """Return a reel for each name, which is a label or one word of some labels, such as spike.

    The reels are chosen before the view is known, so the model's ``labels`` count in every view.
    """
    if isinstance(names, str):
        names = [names]
    spelt_names = dict.fromkeys(sport.spell(name) for name in names)
    possible = sport.result_labels(labels)
    return [Reel(name, _labels_called(name, possible)) for name in spelt_names]


def possible_reels(labels: Sequence[str]) -> list[Reel]:
    """Return every reel that can be asked for."""
    words = [word for label in labels for word in label.split("_") if word]
    return [Reel(name, _labels_called(name, labels)) for name in dict.fromkeys([*labels, *words])]


def _labels_called(name: str, labels: Sequence[str]) -> list[str]:
    if name in labels:
        return [name]
    with_word = [label for label in labels if name in label.split("_")]
    if not with_word:
        words = [word for label in labels for word in label.split("_")]
        known = dict.fromkeys([*labels, *words])
        raise bad_input(f"--clips {name}", "the model has no such label", suggest(name, known))
    return with_word
