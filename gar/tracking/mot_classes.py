"""Leaving out the classes of a track file that are not players, such as the ball."""

import re

import numpy as np

from gar.core.cells import is_number
from gar.core.files import read_text
from gar.tracking.mot_table import MotTable

LABELS_FILE = "labels.txt"
"""CVAT exports it beside the tracks. Its lines name the classes from 1 on."""

NOT_A_PLAYER = re.compile(r"(ball|\b(puck|net|court|referee|umpire|coach|spectator))s?$")
"""Matches the end of a class's name, so ``sports ball`` but not ``ball carrier``."""

MOST_CLASSES = 100
"""A column with more values than this holds something else, such as a position."""

LARGEST_BALL = 1 / 3
"""Of a person's height. A ball is an eighth of it, and more only when it is near the camera."""

NARROWEST_BALL = 2 / 3
"""A ball's box is about as wide as it is high, and a person's is under half of that."""


def keep_player_classes(table: MotTable, aspect: float) -> None:
    """Drop what is no player from a table of several classes, and say what was done.

    A class is known by its name. One that has only a number is a ball if it is small and square.
    """
    if not 1 < len(table.classes) <= MOST_CLASSES:
        return
    names = _class_names(table)
    sizes = {index: _usual_size(table, index, aspect) for index in table.classes.values()}
    person_height = max(height for _, height in sizes.values())

    others = []
    for index, name in names.items():
        width, height = sizes[index]
        looks_like_ball = NARROWEST_BALL * height <= width and height < LARGEST_BALL * person_height
        is_named_other = NOT_A_PLAYER.search(name.lower().replace("_", " "))
        if is_named_other or (is_number(name) and looks_like_ball):
            others.append(index)

    is_player = ~np.isin(table.records["class"], others)
    if others and is_player.any():
        listed = ", ".join(names[index] for index in others)
        table.warn(f"left out {(~is_player).sum()} boxes of no player, whose class is {listed}")
        table.records = table.records[is_player]
    else:
        table.warn(f"it has {len(names)} classes, and all of them were taken for players")


def _class_names(table: MotTable) -> dict[int, str]:
    """Return each class's name by its index. A number's name may be in ``LABELS_FILE``."""
    as_written = {index: text for text, index in table.classes.items()}
    labels_file = table.path.with_name(LABELS_FILE)
    texts = {index: text.removesuffix(".0") for index, text in as_written.items()}
    if not labels_file.is_file() or not all(text.isdecimal() for text in texts.values()):
        return as_written

    labels = [line.strip() for line in read_text(labels_file).splitlines() if line.strip()]
    numbers = {index: int(text) for index, text in texts.items()}
    first_number = min(1, *numbers.values())
    if max(numbers.values()) - first_number >= len(labels):
        return as_written  # the labels are another file's
    return {index: labels[number - first_number] for index, number in numbers.items()}


def _usual_size(table: MotTable, index: int, aspect: float) -> tuple[float, float]:
    """Return the median width and height of a class's boxes, in heights of the image."""
    left, top, right, bottom = table.records["box"][table.records["class"] == index].T
    if not len(left):
        return 0.0, 0.0
    return aspect * float(np.median(right - left)), float(np.median(bottom - top))
