"""``gar calibrate``: measure the detector, and the reader's judgement of who plays, on stills."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import median_abs_deviation

from gar.core.devices import announce_device, pick_detector_dtype, pick_device
from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.progress import progress
from gar.core.tables import data_rows
from gar.datasets.augment import covered
from gar.datasets.clips import Dataset, FrameFiles
from gar.datasets.opening import open_dataset
from gar.datasets.settings import BoxNoise, DataSettings
from gar.models.geometry import to_stance
from gar.models.settings import ActorSettings
from gar.perception.detector import match
from gar.perception.hub import HubDetector
from gar.perception.settings import DetectorSettings
from gar.video.images import list_images, read_image, resize_image
from gar.volleyball.sport import VOLLEYBALL

# Single images whose players are boxed, for measuring the detector and the reader.


# The columns of a YOLO text file. A box is its centre's x and y, its width and its height.
CLASS_COLUMN = 0
BOX_COLUMNS = (1, 2, 3, 4)
NOT_A_PLAYER = 0  # the class of the ball or the referee

UNSQUEEZED_SIZE = (720, 1280)  # the height and width that a square image is restored to
MAX_KEY_FRAMES = 200  # the detector has to look at each of them


@dataclass(frozen=True)
class Still:
    """An image with its players' boxes.

    Attributes:
        venue: The group of stills that it is scored with.
        path: The image's file.
        players: The boxes, ``[P, 4]``.
    """

    venue: str
    path: Path
    players: np.ndarray

    def image(self) -> np.ndarray:
        """Read the RGB image. A square one is stretched to 16:9, as labelling tools squeeze it."""
        image = read_image(self.path)
        height, width = image.shape[:2]
        if height == width:
            return resize_image(image, *UNSQUEEZED_SIZE)
        return image


def read_stills(root: Path) -> list[Still]:
    """Read a folder that holds a folder of images for each venue.

    Beside each image is a YOLO text file, whose rows are ``class cx cy w h``, in fractions of the
    image.
    """
    venues = [path for path in list_folder(root) if path.is_dir()]
    stills = []
    for venue in venues:
        for path in list_images(venue):
            players = _read_players(path.with_suffix(".txt"))
            stills.append(Still(venue.name, path, players))
    return stills


def _read_players(path: Path) -> np.ndarray:
    """Read the players' boxes ``[P, 4]`` from a YOLO text file."""
    boxes = []
    for row in data_rows(path):
        if row.integer(CLASS_COLUMN, "class") != NOT_A_PLAYER:
            boxes.append([row.number(column, "coordinate") for column in BOX_COLUMNS])

    centres, sizes = np.hsplit(np.reshape(boxes, (-1, 4)), 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def key_frames(dataset: Dataset, venue: str, most: int = MAX_KEY_FRAMES) -> list[Still]:
    """Return up to ``most`` key frames, spread evenly over the clips that are not for testing.

    The dataset must have been opened with a window of one frame.
    """
    stills = []
    for clip in dataset.clips:
        if clip.split == "test" or clip.tracks is None:
            continue
        if isinstance(clip.footage, FrameFiles):
            path = clip.footage.folder / str(clip.footage.names[0])
            players = clip.tracks.boxes[0, clip.tracks.visible[0]]
            stills.append(Still(venue, path, players))

    stride = len(stills) // most + 1
    return stills[::stride]


# Measuring how detected boxes differ from annotated ones.


BoxPair = tuple[np.ndarray, np.ndarray]
"""The detected boxes ``[P, 4]`` and the annotated boxes ``[Q, 4]`` of one image."""

DECIMALS = 3  # the measured noise is rounded, as it is meant to be copied into a config


def precision_and_recall(pairs: Sequence[BoxPair]) -> dict[str, float]:
    """Score the detected boxes of all the images together, and count the images and players."""
    correct = 0
    detections = 0
    players = 0
    for detected, annotated in pairs:
        matched, _ = match(detected, annotated)
        correct += len(matched)
        detections += len(detected)
        players += len(annotated)
    return {
        "stills": len(pairs),
        "players": players,
        "precision": correct / max(detections, 1),
        "recall": correct / max(players, 1),
    }


def measure_noise(pairs: Sequence[BoxPair]) -> BoxNoise:
    """Find the settings with which ``imitate_detector`` makes the errors that ``pairs`` show."""
    errors = []
    missed = []
    occluded = []
    bystanders = 0
    for detected, annotated in pairs:
        detected_index, annotated_index = match(detected, annotated)
        errors.append(_stance_errors(detected[detected_index], annotated[annotated_index]))
        missed.append(~np.isin(np.arange(len(annotated)), annotated_index))
        occluded.append(covered(torch.tensor(annotated)).any(-1).numpy())
        bystanders += len(detected) - len(detected_index)

    # Medians keep the few boxes that were matched with the wrong person from counting much.
    all_errors = np.concatenate(errors)
    miss, merge = _miss_and_merge(np.concatenate(missed), np.concatenate(occluded))
    measured = {
        "jitter": median_abs_deviation(all_errors, scale="normal"),
        "bias": np.median(all_errors, axis=0),
        "miss": miss,
        "merge": merge,
        "bystanders": bystanders / len(pairs),
    }
    rounded = {name: np.array(value, float).round(DECIMALS) for name, value in measured.items()}
    return BoxNoise.model_validate({name: value.tolist() for name, value in rounded.items()})


def _stance_errors(detected: np.ndarray, annotated: np.ndarray) -> np.ndarray:
    """Return the four errors of ``BoxNoise.jitter``, ``[P, 4]``, for P matched boxes."""
    position, size = _position_and_size(detected)
    true_position, true_size = _position_and_size(annotated)
    position_error = (position - true_position) / true_size
    log_size_error = np.log(size / true_size)
    return np.hstack([position_error, log_size_error])


def _position_and_size(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # The image's shape cancels out of every error, so any aspect will do.
    (stance,) = to_stance(torch.tensor(boxes)[None], aspect=torch.ones(1)).numpy()
    return stance[:, :2], stance[:, 2:]


def _miss_and_merge(missed: np.ndarray, occluded: np.ndarray) -> tuple[float, float]:
    """Return the chance that any player is missed, and the further chance for an occluded one."""
    miss = float(missed[~occluded].mean())
    if not occluded.any():
        return miss, 0.0

    # An occluded player is lost with the chance miss + (1 - miss) * merge.
    lost = float(missed[occluded].mean())
    merge = (lost - miss) / (1 - miss)
    return miss, max(0.0, merge)


KEY_FRAMES = "key frames"  # the venue of the stills that come from the dataset


def calibrate(data: Path, stills: Path, settings: DetectorSettings) -> dict[str, Any]:
    """Score the people who are found, and those of them whom the reader takes for players.

    Returns:
        Under ``venues``, each one's precision and recall at an IoU of 0.4, with the reader's
        judgement and without it. Under ``noise``, the ``BoxNoise`` of the key frames of ``data``,
        since it is their annotations that a model learns from.
    """
    dataset = open_dataset(data, DataSettings(boxes="key"), ActorSettings(frames=1))
    dataset.check()
    dataset_stills = key_frames(dataset, KEY_FRAMES)
    venue_stills = read_stills(stills)
    for folder, found in ((data, dataset_stills), (stills, venue_stills)):
        if not found:
            raise bad_input(folder, "it has no images with boxes", "Both need at least one.")

    device = pick_device("auto")
    dtype = pick_detector_dtype(device)
    announce_device("auto", device, detector=dtype, reader=torch.float32)
    detector = HubDetector(settings, device, dtype)
    judge = VOLLEYBALL.player_classifier()

    everyone: dict[str, list[BoxPair]] = defaultdict(list)
    players: dict[str, list[BoxPair]] = defaultdict(list)
    all_stills = [*venue_stills, *dataset_stills]
    with progress("Detecting people in stills", len(all_stills)) as report:
        for done, still in enumerate(all_stills, start=1):
            image = still.image()
            detections = detector.detect(image)
            log_odds, _ = judge.classify(image, detections)
            everyone[still.venue].append((detections.boxes, still.players))
            players[still.venue].append((detections.boxes[log_odds > 0], still.players))
            report(done)

    venues = {}
    for venue, pairs in players.items():
        unfiltered = precision_and_recall(everyone[venue])
        venues[venue] = precision_and_recall(pairs) | {
            "precision_unfiltered": unfiltered["precision"],
            "recall_unfiltered": unfiltered["recall"],
        }
    return {"venues": venues, "noise": measure_noise(players[KEY_FRAMES]).model_dump()}
