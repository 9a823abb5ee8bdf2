"""A user's own long videos, with a table of the moments that are labelled in them.

The columns may be in any order. An optional ``split`` column fixes the split::

    video,time,label
    game1.mp4,1:15.5,goal
"""

from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from gar.core.cells import Row
from gar.core.errors import suggest
from gar.core.files import text_encoding
from gar.core.labels import canonical
from gar.core.time_units import split_heading
from gar.datasets.clips import Clip, Dataset
from gar.datasets.own import SPLIT_SPELLINGS, video_steps
from gar.datasets.reading import Reading, examples
from gar.datasets.settings import SPLITS, DataSettings
from gar.datasets.table_sections import Section, read_sections
from gar.datasets.table_videos import TableVideos
from gar.features.settings import ActorSettings
from gar.sport import choose_sport

TABLE_SUFFIXES = (".csv", ".tsv")

SAME_MOMENT = 0.015
"""Seconds. This is less than a frame at 60 frames a second."""


def read_label_table(
    path: Path,
    data: DataSettings,
    actors: ActorSettings,
    known_labels: Collection[str] | None = None,
) -> Dataset:
    """Read a clip for each row. A faulty row is left out, and is added to the dataset's errors.

    If ``known_labels`` are given, a row with any other label is faulty.
    """
    sections, remarks = read_sections(path)
    for section in sections:
        section.time.refuse_fractions_of_a_day(section.rows)
    typed_labels = [label for section in sections for label in section.texts("label")]
    typed_paths = [video for section in sections for video in section.texts("video")]
    videos = TableVideos(path, typed_paths)
    sport = choose_sport(data.sport, typed_labels)
    dataset = Dataset(path, sport=sport, reading=_describe(path, sections, remarks))

    clips: dict[str, Clip] = {}
    repeated_lines = []
    rows = [(section, row) for section in sections for row in section.rows]
    for section, row in rows:
        with dataset.collecting_errors():
            clip = _parse_row(row, section, videos, data, actors)
            clip.label = sport.spell(clip.label)
            if known_labels is not None and clip.label not in known_labels:
                cause = f"the model has no label '{clip.label}'"
                raise row.error(cause, suggest(clip.label, known_labels))
            first = clips.setdefault(clip.name, clip)
            if first is not clip:
                _check_is_repeat(row, clip, first)
                repeated_lines.append(row.line)

    dataset.clips = sorted(clips.values(), key=lambda clip: (clip.video, clip.time))
    dataset.reading.skip("line(s) that repeat an earlier one", repeated_lines)
    _warn_of_guesses(dataset, sections, videos)
    return dataset


def _describe(path: Path, sections: list[Section], remarks: list[Row]) -> Reading:
    used = []
    unused = []
    for section in sections:
        for position, heading in enumerate(section.headings):
            if position in section.positions.values():
                used.append(heading)
            else:
                unused.append(heading or "(unnamed)")

    units = dict.fromkeys(section.time.unit for section in sections)
    reading = Reading(
        layout=f"a table of labels, {path.name}",
        columns=list(dict.fromkeys(used)),
        time_unit=" and ".join(units),
        encoding=text_encoding(path),
    )
    reading.skip("column(s)", list(dict.fromkeys(unused)))
    reading.skip("line(s) of titles or comments", [row.line for row in remarks])
    return reading


def _warn_of_guesses(dataset: Dataset, sections: list[Section], videos: TableVideos) -> None:
    guesses = []
    for typed, video in videos.stand_ins.items():
        guesses.append(f"'{typed}' is not there, so {video.name} beside the table is used")

    for section in sections:
        heading = section.headings[section.time.position]
        _, remark = split_heading(heading)
        if remark and ":" not in remark and section.time.stated_unit is None:
            guesses.append(f"'{heading}' names no unit that gar knows, and is read as seconds")

    for first, second in pairwise(dataset.clips):
        if first.video == second.video and second.time - first.time < SAME_MOMENT:
            both = f"{first.label} at {first.time} s and {second.label} at {second.time} s"
            guesses.append(f"{both} are one moment of {first.video}, and both are used. Keep one")

    encoding = dataset.reading.encoding or ""
    accented = sorted({clip.label for clip in dataset.clips if not clip.label.isascii()})
    if accented and not encoding.startswith("utf"):
        guess = f"it is read as {encoding}, which gives the label(s) {examples(accented)}"
        guesses.append(f"{guess}. If their letters are wrong, save it as UTF-8")
    dataset.reading.warnings += [f"{dataset.path}: {guess}" for guess in guesses]


def _check_is_repeat(row: Row, clip: Clip, first: Clip) -> None:
    """Refuse a second row for one moment, unless it says the same as the first."""
    if first.label != clip.label:
        raise row.error("this moment already has another label", "Delete one of the two lines.")
    if first.split != clip.split:
        raise row.error("this moment already has another split", "Delete one of the two lines.")


def _parse_row(
    row: Row, section: Section, videos: TableVideos, data: DataSettings, actors: ActorSettings
) -> Clip:
    if len(row.cells) > len(section.headings):
        fix = "Put quotation marks round cells that hold a comma."
        raise row.error("the line has more cells than the header", fix)

    video = videos.find(row, section.positions["video"])
    video_name = videos.names[video]
    time = section.time.seconds(row)
    label = row.text(section.positions["label"], "label")
    return Clip(
        name=f"{video_name}@{time:.3f}",
        video=video_name,
        time=time,
        label=canonical(label),
        split=_parse_split(row, section),
        footage=video_steps(video, time, data, actors),
        line=row.line,
    )


def _parse_split(row: Row, section: Section) -> str | None:
    if "split" not in section.positions:
        return None
    typed = row.text(section.positions["split"], "split").lower()
    if typed not in SPLIT_SPELLINGS:
        raise row.error(f"unknown split '{typed}'", suggest(typed, SPLITS))
    return SPLIT_SPELLINGS[typed]
