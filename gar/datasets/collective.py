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

# What a person votes for, by their action. 1 is no action, 2 is crossing and 5 is walking.
ACTIVITY_OF_ACTION = {1: None, 2: "moving", 3: "waiting", 4: "queueing", 5: "moving", 6: "talking"}

TEST_SEQUENCES = (5, 6, 7, 8, 9, 10, 11, 15, 16, 25, 28, 29)
VAL_SEQUENCES = (4, 14, 20, 24, 32, 38)  # gar's choice, since the dataset names none
FPS = 25.0

Box = tuple[float, float, float, float]
People = dict[int, list[tuple[Box | None, int]]]
"""Each frame's people: ``x1 y1 x2 y2`` in pixels, or None if that has no area, and the action."""


def sequence_folders(root: Path) -> list[Path]:
    """The folders of the sequences. If there are none, ``root`` is not this dataset."""
    named = [path for path in list_folder(root) if re.fullmatch(r"seq[0-9]+", path.name)]
    return [path for path in named if path.is_dir()]


def read_collective(root: Path, data: DataSettings, actors: ActorSettings) -> Dataset:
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
    sequence = int(folder.name.removeprefix("seq"))
    splits = dict.fromkeys(VAL_SEQUENCES, "val") | dict.fromkeys(TEST_SEQUENCES, "test")
    images = numbered_images(folder, prefix="frame")
    if not images:
        raise bad_input(folder, "its frames are missing", "Add frame0001.jpg and the rest.")
    width, height = image_size(folder / next(iter(images.values())))

    annotations = folder / "annotations.txt"
    people = _read_people(annotations)
    if data.collective_protocol == "din":
        labelled = _din_labels(people, last_frame=max(images))
        annotated_step = 0
    else:
        labelled = _centred_labels(people)
        annotated_step = actors.frames // 2
    offsets = actors.offsets - actors.offsets[annotated_step]

    with_flat_boxes = []
    for key, label in labelled:
        clip = Clip(f"{sequence}/{key}", str(sequence), key / FPS, label, aspect=width / height)
        clip.split = splits.get(sequence, "train")
        clip.footage = frame_files(folder, images, key + offsets)
        pixels = [box for box, _ in people[key] if box]
        boxes = np.reshape(pixels, (-1, 4)) / [width, height, width, height]
        if data.boxes != "detected":
            clip.tracks = Tracks.empty(actors.frames, len(boxes))
            clip.tracks.boxes[annotated_step] = boxes
            clip.tracks.visible[annotated_step] = True
            clip.key_frame_only = True
        dataset.clips.append(clip)

        if len(pixels) < len(people[key]):
            with_flat_boxes.append(clip.name)
        if key not in images:
            dataset.notes.append(f"{folder}: clip {clip.name} is missing its key frame")
        dataset.note_outside(annotations, clip.name, boxes)
    if with_flat_boxes:
        skipped = f"boxes without an area, in clip(s) {examples(with_flat_boxes)}"
        dataset.reading.skipped.append(skipped)


def _read_people(annotations: Path) -> People:
    people_by_frame: People = defaultdict(list)
    for row in data_rows(annotations, spaced=True):
        left, top, width, height = (row.number(column, "coordinate") for column in range(1, 5))
        action = row.integer(5, "action")
        if action not in ACTIVITY_OF_ACTION:
            raise row.error(f"unknown action {action}", "Use 1 (none) to 6 (talking).")

        box = (left, top, left + width, top + height)
        people = people_by_frame[row.integer(0, "frame")]
        people.append((box if width > 0 and height > 0 else None, action))
        limits.check_actors(annotations, len(people), row.line)
    return people_by_frame


def _din_labels(people: People, last_frame: int) -> Iterator[tuple[int, str]]:
    """Frames 1, 11, 21 and so on that begin ten frames, each with its most common action.

    Crossing and walking count apart. A tie goes to the action that is listed first.
    """
    for frame in sorted(people):
        if frame % 10 != 1 or frame + 9 > last_frame:
            continue
        votes = Counter(action for _, action in people[frame])
        for action, _ in votes.most_common():  # equal counts stay in their order of appearance
            activity = ACTIVITY_OF_ACTION[action]
            if activity is not None:
                yield frame, activity
                break


def _centred_labels(people: People) -> Iterator[tuple[int, str]]:
    """Every tenth frame from the first, each with its most common activity.

    Crossing and walking count together. A tie goes to the first activity in the alphabet.
    """
    frames = sorted(people)
    for frame in frames:
        if (frame - frames[0]) % 10:
            continue
        activities = [ACTIVITY_OF_ACTION[action] for box, action in people[frame] if box]
        votes = Counter(activity for activity in activities if activity)
        if votes:
            yield frame, max(sorted(votes), key=lambda activity: votes[activity])


READER = DatasetReader(recognises=sequence_folders, read=read_collective)
