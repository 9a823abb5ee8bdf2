"""A table of ``time,label`` as the corrected events of a video, and its serves as rallies."""

from collections.abc import Collection, Sequence
from pathlib import Path

from gar.core.cells import Row
from gar.core.errors import bad_input, suggest
from gar.core.labels import canonical, side_of
from gar.core.progress import notice
from gar.evaluation.labelled_videos import serve_label
from gar.review.corrections import Mark
from gar.review.importing import Labelled
from gar.review.match import ReviewedRally
from gar.timeline.results import TIME_DECIMALS, Prediction, Serve, Side
from gar.volleyball.labels import spell
from gar.volleyball.match.scout_sides import SIDES_OF_VIEW
from gar.volleyball.match.spans import rally_spans
from gar.volleyball.match.table_rows import rows_of_video
from gar.volleyball.rules import is_point

LONGEST_BREAK = 150.0
"""Seconds. A time-out is shorter, and the three minutes between sets are longer. The first serve
of a set does not tell who won the rally before it."""


def read_table(path: Path, prediction: Prediction) -> Labelled:
    """Read the rows about the video of ``prediction``. They give rallies if any is a serve."""
    labels = [*prediction.probabilities, *(event.label for event in prediction.events)]
    labels = list(dict.fromkeys(labels))
    serves = _serves(labels)
    marks = _read_marks(path, prediction, [*labels, *serves])
    if not marks and prediction.events:
        raise bad_input(path, "it has no rows", "Add a row of time,label for each event.")

    events = [(time, label) for time, label in marks if label not in serves]
    if len(events) == len(marks):
        return Labelled(events)
    return Labelled(events, _rallies(marks, serves, prediction.duration))


def _serves(labels: Sequence[str]) -> dict[str, Side]:
    """Return the side of each label for a serve. One that the model itself gives is an event."""
    serves: dict[str, Side] = {}
    for view in _views(labels):
        serves |= {serve_label(side): side for side in SIDES_OF_VIEW[view]}
    return {label: side for label, side in serves.items() if label not in labels}


def _read_marks(path: Path, prediction: Prediction, labels: Sequence[str]) -> list[Mark]:
    spellings = {canonical(label): label for label in labels}
    end = round(prediction.duration, TIME_DECIMALS)
    marks: dict[float, str] = {}
    lines: dict[float, int] = {}
    repeats = 0
    for section, row in rows_of_video(path, prediction):
        time = round(section.time.seconds(row), TIME_DECIMALS)
        label = _known_label(row, section.positions["label"], spellings)
        if time > end:
            cause = f"{time:g} s is after the video's end at {end:g} s"
            raise row.error(cause, "Give seconds from the first frame, or delete the line.")
        if marks.get(time, label) != label:
            cause = f"line {lines[time]} gives this moment the label '{marks[time]}'"
            raise row.error(cause, "Delete one of the two lines.")
        repeats += time in marks
        marks[time] = label
        lines.setdefault(time, row.line)
    if repeats:
        notice(f"{path}: {repeats} line(s) repeat an earlier one, and count once.")
    return sorted(marks.items())


def _known_label(row: Row, column: int, spellings: dict[str, str]) -> str:
    typed = row.text(column, "label")
    if typed in spellings.values():
        return typed
    for spelling in (canonical(typed), spell(typed)):
        if spelling in spellings:
            return spellings[spelling]

    fix = suggest(canonical(typed), spellings.values())
    typed_views = _views([canonical(typed)])
    own_views = _views(spellings)
    if typed_views and own_views and typed_views[0] not in own_views:
        sides = " and ".join(SIDES_OF_VIEW[own_views[0]])
        fix = f"Call the sides {sides}, or predict again with --view {typed_views[0]}."
    raise row.error(f"this result has no label '{typed}'", fix)


def _views(labels: Collection[str]) -> list[str]:
    """Return the views whose sides the labels name."""
    views = []
    for view, sides in SIDES_OF_VIEW.items():
        if any(side_of(label, sides) for label in labels):
            views.append(view)
    return views


def _rallies(marks: list[Mark], serves: dict[str, Side], duration: float) -> list[ReviewedRally]:
    """Begin a rally at each serve, and with any play whose serve the table does not have."""
    groups: list[list[Mark]] = []
    for time, label in marks:
        follows_point = bool(groups) and is_point(groups[-1][-1][1])
        if not groups or label in serves or (follows_point and not is_point(label)):
            groups.append([])
        groups[-1].append((time, label))

    spans = rally_spans([[time for time, _ in group] for group in groups], duration)
    rallies = []
    for index, (start, end) in enumerate(spans):
        _, first_label = groups[index][0]
        serve = Serve(time=start, side=serves[first_label]) if first_label in serves else None
        following = groups[index + 1][0] if index + 1 < len(groups) else None
        winner = _winner(groups[index][-1], following, serves)
        rallies.append(ReviewedRally(start=start, end=end, serve=serve, winner=winner))
    return rallies


def _winner(last: Mark, following: Mark | None, serves: dict[str, Side]) -> Side | None:
    """Return the side whose point ends the rally, or else the side that serves next."""
    last_time, last_label = last
    for side in serves.values():
        if last_label == f"{side}_winpoint":
            return side
    if following is None:
        return None
    next_time, next_label = following
    return serves.get(next_label) if next_time - last_time <= LONGEST_BREAK else None
