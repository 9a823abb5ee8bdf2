"""A user's own long videos, with a table of the moments that are labelled in them.

The columns may be in any order. An optional ``split`` column fixes the split::

    video,time,label
    game1.mp4,1:15.5,goal
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from gar.core.errors import suggest
from gar.core.files import list_folder, text_encoding
from gar.core.sport import canonical, choose_sport
from gar.core.tables import Record, Table, is_time, read_table, split_heading
from gar.datasets.clips import SPLIT_SPELLINGS, Clip, Dataset, Reading, examples, video_steps
from gar.datasets.settings import SPLITS, DataSettings
from gar.models.settings import ActorSettings
from gar.video.read import COPY_NAMES, VIDEO_SUFFIXES, recording_of

TABLE_SUFFIXES = (".csv", ".tsv")
SAME_MOMENT = 0.015  # seconds, which is less than a frame at 60 frames a second


def read_label_table(
    path: Path,
    data: DataSettings,
    actors: ActorSettings,
    known_labels: Collection[str] | None = None,
) -> Dataset:
    """Read a clip for each row. A faulty row is left out, and is added to the dataset's errors.

    If ``known_labels`` are given, a row with any other label is faulty.
    """
    table = read_moments(path)
    table.refuse_fractions_of_a_day()
    videos, stand_ins = find_videos(path, table.texts("video"))
    names = _distinct_names(set(videos.values()), path.resolve().parent)
    sport = choose_sport(data.sport, table.texts("label"))
    dataset = Dataset(path, sport=sport, reading=_describe(path, table))

    clips: dict[str, Clip] = {}
    repeats = []
    for record in table.records:
        row = record.row
        with dataset.collecting_errors():
            record.check_width()
            video = _video_of(record, videos)
            time = record.seconds()
            clip = Clip(
                name=f"{names[video]}@{time:.3f}",
                video=names[video],
                time=time,
                label=sport.spell(canonical(record.text("label"))),
                split=_split_of(record),
                footage=video_steps(video, time, data, actors),
                line=row.line,
            )
            if known_labels is not None and clip.label not in known_labels:
                cause = f"the model has no label '{clip.label}'"
                raise row.error(cause, suggest(clip.label, known_labels))
            first = clips.setdefault(clip.name, clip)
            if (first.label, first.split) != (clip.label, clip.split):
                what = "label" if first.label != clip.label else "split"
                cause = f"this moment already has another {what}"
                raise row.error(cause, "Delete one of the two lines.")
            if first is not clip:
                repeats.append(row.line)

    dataset.clips = sorted(clips.values(), key=lambda clip: (clip.video, clip.time))
    dataset.reading.skip("line(s) that repeat an earlier one", repeats)
    guesses = _guesses(dataset, table, stand_ins)
    dataset.reading.warnings += [f"{path}: {guess}" for guess in guesses]
    return dataset


def read_moments(path: Path, optional: Collection[str] = ()) -> Table:
    """Read a table of ``video,time,label``, which may lack the ``optional`` ones of those."""
    table = read_table(path, ("video", "time", "label"), (*optional, "split", "original"), _is_data)

    # A results folder's events.csv names the copy of the video that is in that folder. Once the
    # table has left it, its rows are about the original.
    beside: dict[str, str | None] = {}
    for record in table.records:
        copy = record.cell("video")
        if copy not in COPY_NAMES or not record.cell("original"):
            continue
        if copy not in beside:
            name, content = recording_of(path.parent / copy)
            beside[copy] = unicodedata.normalize("NFC", name) if content else None
        if beside[copy] not in (copy, record.text("original")):
            record.row.cells[record.header.columns["video"]] = record.cell("original")
    return table


def _is_data(record: Record) -> bool:
    """Whether a row has a time, and names a video or a folder of frames. A title does not."""
    row = record.row
    video = record.cell("video")
    if "video" not in record.header.columns:
        return is_time(record.cell("time"))
    if record.header.row.line == 0:
        return video.lower().endswith(VIDEO_SUFFIXES)
    if row.is_comment or len(row.cells) < 3 or not any(map(is_time, row.cells)):
        return False
    if any(cell.lower().endswith(VIDEO_SUFFIXES) for cell in row.cells):
        return True
    return bool(video) and video in find_videos(row.path, [video])[0]


def _video_of(record: Record, videos: dict[str, Path]) -> Path:
    typed = record.text("video")
    if typed not in videos:
        fix = "Give its path from this file's folder."
        if not typed.isascii():
            fix += " If its letters are wrong here, save the table as UTF-8."
        raise record.row.error(f"the video '{typed[:200]}' is missing", fix)
    return videos[typed]


def _split_of(record: Record) -> str | None:
    if "split" not in record.header.columns:
        return None
    typed = record.text("split").lower()
    if typed not in SPLIT_SPELLINGS:
        raise record.row.error(f"unknown split '{typed}'", suggest(typed, SPLITS))
    return SPLIT_SPELLINGS[typed]


def find_videos(table: Path, typed_paths: Iterable[str]) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return the file for each path that is typed in a table, and those that are stand-ins.

    A path starts from the table's folder or from one of the two above it. One that leads nowhere,
    as one from another computer does, stands for the file of that name beside the table. Cameras
    give the same names to different videos, so that holds only if no other path leads there.
    """
    folders = [table.parent, *table.resolve().parent.parents[:2]]
    found = {}
    namesakes = {}
    claims = defaultdict(set)
    for typed in dict.fromkeys(typed_paths):
        path = Path(typed.replace("\\", "/"))
        if video := _first_existing([folder / path for folder in folders]):
            found[typed] = video
        elif video := _first_existing([table.parent / path.name]):
            namesakes[typed] = video
            claims[video].add(str(path).casefold())

    uncontested = {video for video in claims if len(claims[video]) == 1} - set(found.values())
    stand_ins = {typed: video for typed, video in namesakes.items() if video in uncontested}
    return found | stand_ins, stand_ins


def _first_existing(paths: list[Path]) -> Path | None:
    """Return the first that exists, whatever the case of its name and the form of its accents."""
    with suppress(OSError):  # The system cannot have such a path. It may be too long, for example.
        for path in paths:
            if path.exists():
                return path.resolve()
            for sibling in list_folder(path.parent) if path.parent.is_dir() else []:
                if unicodedata.normalize("NFC", sibling.name).casefold() == path.name.casefold():
                    return sibling.resolve()
    return None


def _distinct_names(videos: set[Path], folder: Path) -> dict[Path, str]:
    """Return each video's path from ``folder``, or else as much of its end as tells it apart."""
    inside = {video for video in videos if video.is_relative_to(folder)}
    names = {video: video.relative_to(folder).as_posix() for video in inside}
    unsettled = videos - inside
    parts = 2
    while unsettled:
        names |= {video: "/".join(video.parts[-parts:]) for video in unsettled}
        uses = Counter(names.values())
        unsettled = {video for video in unsettled if uses[names[video]] > 1}
        parts += 1
    return names


def _describe(path: Path, table: Table) -> Reading:
    used = []
    unused = []
    for header in table.headers:
        for position, heading in enumerate(header.row.cells):
            if position in header.columns.values():
                used.append(heading)
            else:
                unused.append(heading or "(unnamed)")

    units = dict.fromkeys(header.unit or "seconds" for header in table.headers)
    reading = Reading(
        layout=f"a table of labels, {path.name}",
        columns=list(dict.fromkeys(used)),
        time_unit=" and ".join(units),
        encoding=text_encoding(path),
    )
    reading.skip("column(s)", list(dict.fromkeys(unused)))
    reading.skip("line(s) of titles or comments", [row.line for row in table.remarks])
    return reading


def _guesses(dataset: Dataset, table: Table, stand_ins: dict[str, Path]) -> Iterator[str]:
    for typed, video in stand_ins.items():
        yield f"'{typed}' is not there, so {video.name} beside the table is used"

    for header in table.headers:
        heading = header.row.cells[header.columns["time"]]
        _, remark = split_heading(heading)
        if remark and ":" not in remark and header.unit is None:
            yield f"'{heading}' names no unit that gar knows, and is read as seconds"

    for first, second in pairwise(dataset.clips):
        if first.video == second.video and second.time - first.time < SAME_MOMENT:
            both = f"{first.label} at {first.time} s and {second.label} at {second.time} s"
            yield f"{both} are one moment of {first.video}, and both are used. Keep one"

    encoding = dataset.reading.encoding or ""
    accented = sorted({clip.label for clip in dataset.clips if not clip.label.isascii()})
    if accented and not encoding.startswith("utf"):
        guess = f"it is read as {encoding}, which gives the label(s) {examples(accented)}"
        yield f"{guess}. If their letters are wrong, save it as UTF-8"
