"""``gar calibrate``: fit the player filter, and score it on venues that it has not seen."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from gar.core.devices import announce_device, pick_detector_dtype
from gar.core.errors import GarError, bad_input
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import progress
from gar.datasets.clips import Clip, Dataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.detection.boxes import match
from gar.detection.detector import Detector
from gar.detection.hub import HubDetector
from gar.detection.settings import DetectorSettings
from gar.features.settings import ActorSettings
from gar.training.runtime import Runtime, RuntimeSettings
from gar.volleyball.players.detector_errors import measure_noise, precision_and_recall
from gar.volleyball.players.evidence import FEATURES
from gar.volleyball.players.filter import (
    PlayerFilter,
    likely_players,
    load_any_view_filter,
    load_filter,
    playing_odds,
    save_filter,
)
from gar.volleyball.players.stills import Still, key_frames, read_stills
from gar.volleyball.players.training import SIDE_VIEW, FilterDesign, train_layout

KEY_FRAMES = "key frames"  # the venue of the stills that come from the dataset

# Log-odds in favour of keeping someone, as a lost player misleads more than a bystander does.
LENIENCE = 1.0

SURE_CONFIDENCE = 1  # log-odds; a detection above them has the first claim on a player
STILLS_PER_VENUE = 10  # every venue weighs as much as this many stills, however many it has
MAX_ITERATIONS = 1000  # of the logistic regression's solver


@dataclass(frozen=True)
class DetectedStill:
    """A still with the people that were detected in it.

    Attributes:
        still: The image and its annotated players.
        boxes: The detected people, ``[P, 4]``.
        features: Each one's ``FEATURES``, ``[P, 7]``.

    Example:
        >>> boxes = np.array([[0.1, 0.2, 0.2, 0.6], [0.7, 0.2, 0.8, 0.6]])
        >>> still = Still("club", Path("club/1.jpg"), players=boxes[1:])
        >>> DetectedStill(still, boxes, np.zeros((2, 7))).is_player().tolist()
        [False, True]
    """

    still: Still
    boxes: np.ndarray
    features: np.ndarray

    @property
    def venue(self) -> str:
        return self.still.venue

    @property
    def players(self) -> np.ndarray:
        return self.still.players

    def is_player(self) -> np.ndarray:
        """Tell which detections ``[P]`` show an annotated player. Sure ones are matched first."""
        confidence = self.features[:, FEATURES.index("confidence")]
        is_player = np.zeros(len(self.boxes), bool)

        sure = np.flatnonzero(confidence > SURE_CONFIDENCE)
        matched, taken = match(self.boxes[sure], self.players)
        is_player[sure[matched]] = True

        others = np.flatnonzero(~is_player)
        players_left = np.delete(self.players, taken, axis=0)
        matched, _ = match(self.boxes[others], players_left)
        is_player[others[matched]] = True
        return is_player

    def kept(self, weights: np.ndarray) -> np.ndarray:
        """Return the boxes that a filter with these regression weights takes for players."""
        odds = playing_odds(self.features, weights)
        return self.boxes[likely_players(odds)]


def calibrate(
    data: Path,
    stills: Path,
    out: Path,
    settings: DetectorSettings,
    scenes: int,
    design: FilterDesign = SIDE_VIEW,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit a player filter and write it to ``out``.

    Arguments:
        data: A dataset with annotated key frames, from which the layout network learns.
        stills: A folder for ``read_stills``. The regression is fitted on these and the key frames.
        out: The file to write.
        settings: The detector to calibrate for.
        scenes: The number of simulated scenes to train on.
        design: The kind of filter to fit.
        overwrite: Write ``out`` even if it is a file of the user's, which is then set aside.

    Returns:
        The path of the filter, and the entries of ``held_out_report``.
    """
    origin = Origin(command="calibrate", input=str(data.resolve()))
    unrecorded = [out.name] if _is_filter(out) else []
    outputs = OutputFolder(out.parent, origin, [out.name], [data, stills], unrecorded)
    outputs.check(overwrite)

    runtime = Runtime(RuntimeSettings())
    dataset = open_dataset(data, DataSettings(boxes="key"), ActorSettings(frames=1))
    dataset.check()
    dataset_stills = key_frames(dataset, KEY_FRAMES)
    venue_stills = read_stills(stills)
    for folder, found in ((data, dataset_stills), (stills, venue_stills)):
        if not found:
            raise bad_input(folder, "it has no images with boxes", "Both need at least one.")

    detector_dtype = pick_detector_dtype(runtime.device)
    announce_device("auto", runtime.device, detector=detector_dtype, filter=torch.float32)
    clips = _training_clips(dataset, dataset_stills)
    player_filter = train_layout(clips, scenes, runtime, design=design)

    detector = HubDetector(settings, runtime.device, detector_dtype)
    detected = detect_stills([*venue_stills, *dataset_stills], detector, player_filter)
    player_filter.cue_weights.copy_(torch.tensor(fit_weights(detected)))
    with outputs.replacing(whole=False) as staging:
        save_filter(player_filter, staging / out.name)
    return {"filter": str(out), **held_out_report(detected)}


def _is_filter(path: Path) -> bool:
    for load in (load_filter, load_any_view_filter):
        with suppress(GarError):
            load(path)
            return True
    return False


def _training_clips(dataset: Dataset, scored: Sequence[Still]) -> list[Clip]:
    """Leave out the test clips and, if any others remain, the videos of the ``scored`` stills."""
    scored_videos = {still.path.parents[1].name for still in scored}  # <video>/<clip>/<frame>.jpg
    clips = [clip for clip in dataset.clips if clip.split != "test"]
    unscored = [clip for clip in clips if clip.video not in scored_videos]
    return unscored or clips


def detect_stills(
    stills: Sequence[Still], detector: Detector, player_filter: PlayerFilter
) -> list[DetectedStill]:
    """Detect the people in each still, and compute their features."""
    detected = []
    with progress("Detecting people in stills", len(stills)) as report:
        for still in stills:
            image = still.image()
            detections = detector.detect(image)
            features, _ = player_filter.features(image, detections)
            detected.append(DetectedStill(still, detections.boxes, features))
            report(len(detected))
    return detected


def fit_weights(stills: Sequence[DetectedStill]) -> np.ndarray:
    """Fit the logistic regression. Return its weight for each feature, and then its intercept."""
    venue_sizes = Counter(still.venue for still in stills)
    still_weights = [STILLS_PER_VENUE / venue_sizes[still.venue] for still in stills]
    people_per_still = [len(still.boxes) for still in stills]
    sample_weight = np.repeat(still_weights, people_per_still)

    features = np.concatenate([still.features for still in stills])
    is_player = np.concatenate([still.is_player() for still in stills])
    regression = LogisticRegression(max_iter=MAX_ITERATIONS)
    regression.fit(features, is_player, sample_weight)
    return np.append(regression.coef_[0], regression.intercept_ + LENIENCE)


def held_out_report(stills: Sequence[DetectedStill]) -> dict[str, Any]:
    """Score each venue with a regression that is fitted on the other venues alone.

    Returns:
        Under ``venues``, each one's precision and recall at an IoU of 0.4, with the filter and
        without it. Under ``noise``, the ``BoxNoise`` of the dataset's key frames, since it is
        their annotations that the recogniser learns from.
    """
    by_venue: dict[str, list[DetectedStill]] = {}
    for still in stills:
        by_venue.setdefault(still.venue, []).append(still)

    filtered = {}
    scores = {}
    for venue, held_out in by_venue.items():
        weights = fit_weights([still for still in stills if still.venue != venue])
        filtered[venue] = [(still.kept(weights), still.players) for still in held_out]
        unfiltered = precision_and_recall([(still.boxes, still.players) for still in held_out])
        scores[venue] = {
            **precision_and_recall(filtered[venue]),
            "precision_unfiltered": unfiltered["precision"],
            "recall_unfiltered": unfiltered["recall"],
        }

    noise = measure_noise(filtered[KEY_FRAMES])
    return {"venues": scores, "noise": noise.model_dump()}
