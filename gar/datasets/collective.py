"""The Collective Activity dataset (Choi et al., 2009), in its own layout.

Each sequence is a folder such as ``seq01``. It holds the images ``frame0001.jpg`` and so on, and
``annotations.txt``, whose lines are ``frame x y w h action`` in pixels from the top left.

Every tenth frame gives a clip, whose label is the vote of the people in that frame. There are two
protocols for the details. ``din`` is that of DIN (Yuan et al., ICCV 2021), which published results
follow. ``centred`` is gar's own, on which older models and runs depend.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gar.core import limits
from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.tables import data_rows
from gar.datasets.clips import Clip, Dataset, examples, frame_files, numbered_images
from gar.datasets.opening import DatasetReader
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.perception.tracks import Tracks
from gar.video.images import image_size

LABELS = ("moving", "waiting", "queueing", "talking")

ACTIVITY_OF_ACTION = {
    1: None,  # no action
    2: "moving",  # crossing
    3: "waiting",
    4: "queueing",
    5: "moving",  # walking
    6: "talking",
}
"""The group activity that a person votes for, by the number of their action."""

TEST_SEQUENCES = (5, 6, 7, 8, 9, 10, 11, 15, 16, 25, 28, 29)

VAL_SEQUENCES = (4, 14, 20, 24, 32, 38)
"""These are gar's choice. The dataset names no validation sequences."""

FPS = 25.0

KEY_FRAME_INTERVAL = 10
"""Frames from one clip to the next."""

DIN_CLIP_FRAMES = 10
"""DIN drops a clip unless its sequence has this many frames from the annotated one on."""

FRAME, LEFT, TOP, WIDTH, HEIGHT, ACTION = range(6)

SEQUENCE_NAME = re.compile(r"seq[0-9]+")


class _Person(NamedTuple):
    box: tuple[float, float, float, float]  # x1 y1 x2 y2 in pixels
    action: int

    @property
    def has_area(self) -> bool:
        left, top, right, bottom = self.box
        return right > left and bottom > top


_People = dict[int, list[_Person]]
"""The people of each annotated frame, in the order of their lines."""


def sequence_folders(root: Path) -> list[Path]:
    """The folders of the sequences. If there are none, ``root`` is not this dataset."""
    named = [path for path in list_folder(root) if SEQUENCE_NAME.fullmatch(path.name)]
    return [path for path in named if path.is_dir()]


def read_collective(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
    """Read a clip for every tenth frame, by the protocol that ``data`` names."""
    dataset = Dataset(root, labels=list(LABELS), label_set="original")
    protocol = data.collective_protocol
    dataset.reading.layout = f"the Collective Activity dataset, by the protocol '{protocol}'"
    dataset.reading.columns = ["frame", "x", "y", "w", "h", "action"]
    for folder in sequence_folders(root):
        with dataset.collecting_errors():
            _add_sequence(dataset, folder, data, actors)
    return dataset


def _add_sequence(
    dataset: Dataset, folder: Path, data: DataSettings, actors: ActorSettings
) -> None:
    """Add a sequence's clips to ``dataset``, with notes on what is amiss in them."""
    sequence = int(folder.name.removeprefix("seq"))
    images = numbered_images(folder, prefix="frame")
    if not images:
        raise bad_input(folder, "its frames are missing", "Add frame0001.jpg and the rest.")
    first_image = next(iter(images.values()))
    width, height = image_size(folder / first_image)

    annotations = folder / "annotations.txt"
    people = _read_people(annotations)
    if data.collective_protocol == "din":
        labelled = _din_labels(people, last_frame=max(images))
        annotated_step = 0
    else:
        labelled = _centred_labels(people)
        annotated_step = actors.frames // 2
    offsets = actors.offsets - actors.offsets[annotated_step]

    flat_boxes = []
    for key, label in labelled:
        clip = Clip(
            name=f"{sequence}/{key}",
            video=str(sequence),
            time=key / FPS,
            label=label,
            split=_split_of(sequence),
            footage=frame_files(folder, images, key + offsets),
            aspect=width / height,
        )
        pixels = [person.box for person in people[key] if person.has_area]
        if len(pixels) < len(people[key]):
            flat_boxes.append(clip.name)
        boxes = np.reshape(pixels, (-1, 4)) / [width, height, width, height]
        if data.boxes != "detected":
            clip.tracks = _tracks_on_step(boxes, annotated_step, actors.frames)
            clip.key_frame_only = True

        if key not in images:
            dataset.notes.append(f"{folder}: clip {clip.name} is missing its key frame")
        dataset.note_outside(annotations, clip.name, boxes)
        dataset.clips.append(clip)
    if flat_boxes:
        dataset.reading.skipped.append(f"boxes without an area, in clip(s) {examples(flat_boxes)}")


def _split_of(sequence: int) -> str:
    if sequence in TEST_SEQUENCES:
        return "test"
    if sequence in VAL_SEQUENCES:
        return "val"
    return "train"


def _tracks_on_step(boxes: np.ndarray, step: int, steps: int) -> Tracks:
    """A clip that has ``boxes [N, 4]`` at one step, and whose actors are missing at the others."""
    tracks = Tracks.empty(steps, len(boxes))
    tracks.boxes[step] = boxes
    tracks.visible[step] = True
    return tracks


def _read_people(annotations: Path) -> _People:
    people_by_frame: _People = defaultdict(list)
    for row in data_rows(annotations, spaced=True):
        left = row.number(LEFT, "coordinate")
        top = row.number(TOP, "coordinate")
        width = row.number(WIDTH, "coordinate")
        height = row.number(HEIGHT, "coordinate")
        action = row.integer(ACTION, "action")
        if action not in ACTIVITY_OF_ACTION:
            raise row.error(f"unknown action {action}", "Use 1 (none) to 6 (talking).")

        people = people_by_frame[row.integer(FRAME, "frame")]
        people.append(_Person((left, top, left + width, top + height), action))
        limits.check_actors(annotations, len(people), row.line)
    return people_by_frame


def _din_labels(people: _People, last_frame: int) -> Iterator[tuple[int, str]]:
    """Frames 1, 11, 21 and so on, each with the activity of its most common action.

    Crossing and walking count apart. A tie goes to the action that is listed first.
    """
    for frame in sorted(people):
        fits = frame + DIN_CLIP_FRAMES - 1 <= last_frame
        if frame % KEY_FRAME_INTERVAL != 1 or not fits:
            continue
        votes = Counter(person.action for person in people[frame])
        for action, _ in votes.most_common():  # equal counts stay in their order of appearance
            activity = ACTIVITY_OF_ACTION[action]
            if activity is not None:
                yield frame, activity
                break


def _centred_labels(people: _People) -> Iterator[tuple[int, str]]:
    """Every tenth frame from the first, each with its most common activity.

    Crossing and walking count together. A tie goes to the first activity in the alphabet.
    """
    frames = sorted(people)
    for frame in frames:
        if (frame - frames[0]) % KEY_FRAME_INTERVAL:
            continue
        voters = [person for person in people[frame] if person.has_area]
        activities = [ACTIVITY_OF_ACTION[person.action] for person in voters]
        votes = Counter(activity for activity in activities if activity)
        if votes:
            yield frame, max(sorted(votes), key=lambda activity: votes[activity])


READER = DatasetReader(recognises=sequence_folders, read=read_collective)
