"""The NBA dataset (Yan et al., ECCV 2020), in its own layout.

Games and clips are numbered::

    train_video_ids, test_video_ids    one line of games, each followed by a comma
    videos/<game>/annotations.txt      lines of ``<clip>.mp4``, a tab and a label
    videos/<game>/<clip>/000000.jpg    the 72 frames of a clip, which lasts six seconds

It has no boxes, so its actors are always detected.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gar.core.errors import GarError, bad_input, suggest
from gar.core.sport import Sport, canonical
from gar.core.tables import Row, read_rows
from gar.datasets.clips import UNKNOWN_TIME, Clip, Dataset, FrameFiles, numbered_videos
from gar.datasets.opening import DatasetReader
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings

# The kind of shot, whether it scores, and if not whether offence or defence takes the rebound.
LABELS = (
    "2p-succ.",
    "2p-fail.-off.",
    "2p-fail.-def.",
    "2p-layup-succ.",
    "2p-layup-fail.-off.",
    "2p-layup-fail.-def.",
    "3p-succ.",
    "3p-fail.-off.",
    "3p-fail.-def.",
)
PUBLISHED_SPELLING = {canonical(label): label for label in LABELS}

FPS = 12.0
CLIP_FRAMES = 72
GAME_LISTS = ("train_video_ids", "test_video_ids")


class NBASport(Sport):
    """Keeps the dataset's own spelling of its labels. It has no rules."""

    def spell(self, label: str) -> str:
        name = canonical(label)
        return PUBLISHED_SPELLING.get(name, name)


NBA = NBASport("nba", LABELS)


def is_nba(root: Path) -> bool:
    """Whether ``root`` has a list of games, or annotations that name videos.

    The Volleyball dataset has the same folders, but its annotations name images.
    """
    if any((root / name).is_file() for name in GAME_LISTS):
        return True
    for folder in numbered_videos(root):
        with suppress(GarError):
            rows = _rows(folder / "annotations.txt")
            if rows:
                return any(row.cells[0].lower().endswith(".mp4") for row in rows)
    return False


def read_nba(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    dataset = Dataset(root, labels=list(LABELS), sport=NBA, label_set="original")
    dataset.reading.layout = "the NBA dataset"
    dataset.reading.columns = ["clip", "label"]
    folders = {int(folder.name): folder for folder in numbered_videos(root)}
    has_own_split = data.split.given() is None
    split_of_game = _official_split(root) if has_own_split else {}

    # The window is in the middle of the clip. Eighteen steps, four frames apart, are frames 2, 6
    # and so on to 70. DFGAR tests on the same.
    from_first = np.round((actors.offset_seconds - actors.offset_seconds[0]) * FPS).astype(int)
    frames = (CLIP_FRAMES - from_first[-1]) // 2 + from_first
    files = [f"{frame:06}.jpg" for frame in frames.tolist()]

    for game, folder in folders.items():
        with dataset.collecting_errors():
            clips = []
            for number, label in sorted(_read_labels(dataset, folder / "annotations.txt").items()):
                clip = Clip(f"{game}/{number}", str(game), UNKNOWN_TIME, label)
                clip.split = split_of_game.get(game)
                clip.footage = _footage(folder / str(number), files)
                clips.append(clip)
            dataset.note_missing_frames(folder, clips)
            dataset.clips += clips

    absent = split_of_game.keys() - folders.keys()
    if absent:
        cause = f"{len(absent)} of the listed games are not here, such as {min(absent)}"
        dataset.errors.append(f"{root}: {cause}. Add them, or choose games with data.split.")
    unlisted = folders.keys() - split_of_game.keys()
    if has_own_split and unlisted:
        fault = f"{len(unlisted)} games are in no list and are left out, such as {min(unlisted)}"
        dataset.notes.append(f"{root}: {fault}")
    return dataset


def _official_split(root: Path) -> dict[int, str]:
    """The split of each game. The dataset has no val, so that is every sixth training game."""
    train, test = (_listed_games(root / name) for name in GAME_LISTS)
    if train & test:
        cause = f"game {min(train & test)} is in both {' and '.join(GAME_LISTS)}"
        raise bad_input(root, cause, "Keep one.")
    val = sorted(train)[5::6]
    return dict.fromkeys(train, "train") | dict.fromkeys(val, "val") | dict.fromkeys(test, "test")


def _listed_games(path: Path) -> set[int]:
    if not path.is_file():
        fix = "Give the folder that holds it and videos/, or choose games with data.split."
        raise bad_input(path, "this list of the NBA dataset's games is missing", fix)
    games = {row.integer(column, "game") for row in _rows(path) for column in range(len(row.cells))}
    if not games:
        raise bad_input(path, "it lists no games", "Write their numbers, with commas between.")
    return games


def _read_labels(dataset: Dataset, annotations: Path) -> dict[int, str]:
    """Each clip's label by its number. A faulty line goes to the dataset's errors."""
    labels: dict[int, str] = {}
    rows = _rows(annotations)
    if not rows:
        dataset.notes.append(f"{annotations}: it lists no clips")
    for row in rows:
        with dataset.collecting_errors():
            number = row.cells[0].lower().removesuffix(".mp4")
            if not number.isdecimal() or len(row.cells) < 2:
                fix = f"Write a line such as '12.mp4', a tab and '{LABELS[0]}'."
                raise row.error("this is not a clip and its label", fix)
            label = NBA.spell(row.cells[1])
            if label not in LABELS:
                raise row.error(f"unknown label '{row.cells[1]}'", suggest(row.cells[1], LABELS))
            if labels.setdefault(int(number), label) != label:
                cause = f"clip {int(number)} is annotated twice, differently"
                raise row.error(cause, "Delete one of the lines.")
    return labels


def _footage(folder: Path, files: list[str]) -> FrameFiles | None:
    """These files, or None if there is not one. Listing all 660,000 frames would be slow."""
    names = tuple(name if (folder / name).is_file() else None for name in files)
    return FrameFiles(folder, names) if any(names) else None


def _rows(path: Path) -> list[Row]:
    return [row for row in read_rows(path, spaced=True) if not row.is_comment]


READER = DatasetReader(recognises=is_nba, read=read_nba)
