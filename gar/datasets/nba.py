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
from gar.core.files import list_folder
from gar.core.sport import Sport, canonical
from gar.core.tables import Row, read_rows
from gar.datasets.clips import UNKNOWN_TIME, Clip, Dataset, FrameFiles
from gar.datasets.opening import DatasetReader
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings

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
"""The kind of shot, whether it scores, and if not whether offence or defence takes the rebound."""

FPS = 12.0
CLIP_FRAMES = 72

VAL_INTERVAL = 6
"""The dataset has no validation games, so gar takes every sixth training game, by number."""

ANNOTATIONS = "annotations.txt"
CLIP_SUFFIX = ".mp4"
GAME_LISTS = {"train": "train_video_ids", "test": "test_video_ids"}

CLIP, LABEL = range(2)

_PUBLISHED_SPELLING = {canonical(label): label for label in LABELS}


class NBASport(Sport):
    """Keeps the dataset's own spelling of its labels. It has no rules."""

    def spell(self, label: str) -> str:
        name = canonical(label)
        return _PUBLISHED_SPELLING.get(name, name)


NBA = NBASport("nba", LABELS)


def is_nba(root: Path) -> bool:
    """Whether ``root`` has a list of games, or annotations that name videos.

    The Volleyball dataset has the same folders, but its annotations name images.
    """
    if any((root / name).is_file() for name in GAME_LISTS.values()):
        return True
    for folder in _game_folders(root).values():
        with suppress(GarError):
            rows = _rows(folder / ANNOTATIONS)
            if rows:
                return any(row.cells[CLIP].lower().endswith(CLIP_SUFFIX) for row in rows)
    return False


def read_nba(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read a clip for each annotation. Faults are added to the errors and the notes."""
    dataset = Dataset(root, labels=list(LABELS), sport=NBA, label_set="original")
    dataset.reading.layout = "the NBA dataset"
    dataset.reading.columns = ["clip", "label"]
    folders = _game_folders(root)
    has_own_split = data.split.given() is None
    split_of_game = _official_split(root) if has_own_split else {}
    frames = _sampled_frames(actors)

    for game, folder in folders.items():
        with dataset.collecting_errors():
            _add_game(dataset, folder, split_of_game.get(game), frames)

    absent = split_of_game.keys() - folders.keys()
    if absent:
        cause = f"{len(absent)} of the listed games are not here, such as {min(absent)}"
        dataset.errors.append(f"{root}: {cause}. Add them, or choose games with data.split.")
    unlisted = folders.keys() - split_of_game.keys()
    if has_own_split and unlisted:
        fault = f"{len(unlisted)} games are in no list and are left out, such as {min(unlisted)}"
        dataset.notes.append(f"{root}: {fault}")
    return dataset


def _game_folders(root: Path) -> dict[int, Path]:
    """The numbered folders in ``root/videos``, or else in ``root`` itself, by their numbers."""
    base = root / "videos" if (root / "videos").is_dir() else root
    numbered = [path for path in list_folder(base) if path.name.isdecimal()]
    return {int(path.name): path for path in numbered if path.is_dir()}


def _rows(path: Path) -> list[Row]:
    return [row for row in read_rows(path, spaced=True) if not row.is_comment]


def _official_split(root: Path) -> dict[int, str]:
    """The split of each listed game."""
    train = _listed_games(root / GAME_LISTS["train"])
    test = _listed_games(root / GAME_LISTS["test"])
    in_both = train & test
    if in_both:
        cause = f"game {min(in_both)} is in both {' and '.join(GAME_LISTS.values())}"
        raise bad_input(root, cause, "Keep one.")

    val = sorted(train)[VAL_INTERVAL - 1 :: VAL_INTERVAL]
    split_of_game = dict.fromkeys(train, "train")
    split_of_game |= dict.fromkeys(val, "val")
    split_of_game |= dict.fromkeys(test, "test")
    return split_of_game


def _listed_games(path: Path) -> set[int]:
    if not path.is_file():
        fix = "Give the folder that holds it and videos/, or choose games with data.split."
        raise bad_input(path, "this list of the NBA dataset's games is missing", fix)
    games = set()
    for row in _rows(path):
        games |= {row.integer(column, "game") for column in range(len(row.cells))}
    if not games:
        raise bad_input(path, "it lists no games", "Write their numbers, with commas between.")
    return games


def _sampled_frames(actors: ActorSettings) -> list[int]:
    """The number of each step's frame, with the window in the middle of the clip.

    Eighteen steps, four frames apart, are frames 2, 6 and so on to 70. DFGAR tests on the same.
    """
    seconds = actors.offset_seconds - actors.offset_seconds[0]
    from_first = np.round(seconds * FPS).astype(int)
    first = (CLIP_FRAMES - from_first[-1]) // 2
    return (first + from_first).tolist()


def _add_game(dataset: Dataset, folder: Path, split: str | None, frames: list[int]) -> None:
    """Add a game's clips to ``dataset``, with notes on the frames that they lack."""
    game = int(folder.name)
    labels = _read_labels(dataset, folder / ANNOTATIONS)
    without_frames = 0
    for number in sorted(labels):
        clip = Clip(
            name=f"{game}/{number}",
            video=str(game),
            time=UNKNOWN_TIME,
            label=labels[number],
            split=split,
            footage=_footage(folder / str(number), frames),
        )
        dataset.clips.append(clip)
        dataset.note_missing_frames(clip)
        without_frames += clip.footage is None

    if without_frames:
        fault = f"{without_frames} of {len(labels)} clips are missing all their frames"
        dataset.notes.append(f"{folder}: {fault}")


def _read_labels(dataset: Dataset, annotations: Path) -> dict[int, str]:
    """Each clip's label by its number. A faulty line goes to the dataset's errors."""
    labels: dict[int, str] = {}
    rows = _rows(annotations)
    if not rows:
        dataset.notes.append(f"{annotations}: it lists no clips")
    for row in rows:
        with dataset.collecting_errors():
            number, label = _parse_annotation(row)
            if labels.setdefault(number, label) != label:
                cause = f"clip {number} is annotated twice, differently"
                raise row.error(cause, "Delete one of the lines.")
    return labels


def _parse_annotation(row: Row) -> tuple[int, str]:
    number = row.cells[CLIP].lower().removesuffix(CLIP_SUFFIX)
    if not number.isdecimal() or len(row.cells) <= LABEL:
        fix = f"Write a line such as '12{CLIP_SUFFIX}', a tab and '{LABELS[0]}'."
        raise row.error("this is not a clip and its label", fix)
    label = NBA.spell(row.cells[LABEL])
    if label not in LABELS:
        raise row.error(f"unknown label '{row.cells[LABEL]}'", suggest(row.cells[LABEL], LABELS))
    return int(number), label


def _footage(folder: Path, frames: list[int]) -> FrameFiles | None:
    """These frames, or None if there is not one. Listing all 660,000 files would be slow."""
    wanted = [f"{frame:06}.jpg" for frame in frames]
    names = tuple(name if (folder / name).is_file() else None for name in wanted)
    return FrameFiles(folder, names) if any(names) else None


READER = DatasetReader(recognises=is_nba, read=read_nba)
