"""``gar calibrate``: fit the player filter, and score it on venues that it has not seen."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import median_abs_deviation
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from gar.core.devices import announce_device, cpu_has_bf16, pick_detector_dtype
from gar.core.errors import GarError, bad_input
from gar.core.files import list_folder
from gar.core.noise import Noise
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import progress
from gar.core.tables import data_rows
from gar.datasets.augment import covered
from gar.datasets.clips import Clip, Dataset, FrameFiles
from gar.datasets.opening import open_dataset
from gar.datasets.settings import BoxNoise, DataSettings
from gar.models.features import Batch
from gar.models.geometry import to_stance
from gar.models.settings import ActorSettings
from gar.perception.detector import Detector, match
from gar.perception.hub import HubDetector
from gar.perception.settings import DetectorSettings
from gar.perception.tracks import Tracks
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime
from gar.video.images import list_images, read_image, resize_image
from gar.volleyball.players.any_view_scenes import any_view_scene, vary_scenes
from gar.volleyball.players.filter import (
    FEATURES,
    AnyViewFilter,
    PlayerFilter,
    likely_players,
    load_any_view_filter,
    load_filter,
    playing_odds,
    save_filter,
)
from gar.volleyball.players.scenes import scene

# Single images whose players are boxed, for measuring the detector and the player filter.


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


# Training the player filter's layout network on simulated scenes.


SCHEDULE = Schedule(epochs=3, batch=64, optimizer="muon", lr=8e-3, weight_decay=0.05)
VIEW_LOSS_WEIGHT = 0.1  # telling the view is the network's lesser task
MIN_BOXES = 6  # a clip with fewer does not show how a team stands

SceneMaker = Callable[[Tracks, float, np.random.Generator], dict[str, np.ndarray]]


@dataclass(frozen=True)
class FilterDesign:
    """A kind of filter, and how its network learns.

    Attributes:
        filter_class: The filter to train.
        make_scene: Makes one training sample from an annotated clip.
        view_loss_weight: The weight of telling the view, against that of telling who plays.
        schedule: The epochs, the batch size and the learning rate.
        augment: Changes each batch before the network sees it.
        allows_bf16: Whether to train in bfloat16 on a CPU that is quicker in it.
    """

    filter_class: type[PlayerFilter]
    make_scene: SceneMaker
    view_loss_weight: float
    schedule: Schedule
    augment: Callable[[Batch, Noise], Batch] | None = None
    allows_bf16: bool = False


SIDE_VIEW = FilterDesign(PlayerFilter, scene, VIEW_LOSS_WEIGHT, SCHEDULE)
ANY_VIEW = FilterDesign(
    AnyViewFilter,
    any_view_scene,
    view_loss_weight=0.2,
    schedule=Schedule(epochs=10, batch=128, optimizer="muon", lr=8e-3, weight_decay=0.05),
    augment=vary_scenes,
    allows_bf16=True,
)


class _LayoutObjective(nn.Module):
    """The cross-entropy of who plays, plus that of the camera's view."""

    def __init__(self, player_filter: PlayerFilter, design: FilterDesign) -> None:
        super().__init__()
        self.player_filter = player_filter
        self.design = design
        self.uses_bf16 = design.allows_bf16 and cpu_has_bf16()

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        if self.design.augment is not None:
            batch = self.design.augment(batch, step.noise)

        present = batch["present"]
        inputs = (batch["boxes"], batch["odds"], present, batch["aspect"])
        with torch.autocast("cpu", torch.bfloat16, enabled=self.uses_bf16):
            playing, view = self.player_filter(*inputs)

        people_loss = functional.binary_cross_entropy_with_logits(
            playing.float(), batch["playing"], weight=present.float()
        )
        view_loss = functional.cross_entropy(view.float(), batch["view"])
        loss = people_loss + self.design.view_loss_weight * view_loss
        return {"loss": loss, "people": people_loss, "view": view_loss}


def train_layout(
    clips: Sequence[Clip],
    scenes: int,
    runtime: Runtime,
    seed: int = 0,
    design: FilterDesign = SIDE_VIEW,
) -> PlayerFilter:
    """Train a filter on ``scenes`` random scenes, which are made from the clips' key frames.

    The filter that is returned gives no weight yet to the evidence of the image.
    """
    data = simulate_scenes(clips, scenes, design.make_scene, np.random.default_rng(seed))

    torch.manual_seed(seed)
    player_filter = design.filter_class()
    objective = _LayoutObjective(player_filter, design)
    stage = Stage("players", objective, data, design.schedule)
    fit(stage, Checkpointer(runtime), seed)
    return player_filter.cpu()


def simulate_scenes(
    clips: Sequence[Clip], count: int, make_scene: SceneMaker, rng: np.random.Generator
) -> ArrayBatches:
    """Make ``count`` scenes, each from the key frame of a random clip."""
    annotated = []
    for clip in clips:
        if clip.tracks is not None and clip.tracks.visible.sum() >= MIN_BOXES:
            annotated.append((clip.tracks, clip.aspect))

    samples = []
    for index in rng.integers(len(annotated), size=count):
        tracks, aspect = annotated[index]
        samples.append(make_scene(tracks, aspect, rng))

    arrays = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
    return ArrayBatches(**arrays)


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
