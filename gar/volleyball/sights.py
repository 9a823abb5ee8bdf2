"""What the reader learns from: simulated play that is new each time, mixed with real play."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor

from gar.core.results import View
from gar.core.sport import SIDES
from gar.datasets.clips import Clip
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball_files import BALL_REACH
from gar.datasets.volleyball_labels import ACTION_OF, ACTIONS
from gar.models.features import Sample, collate
from gar.models.reader import Reader
from gar.models.settings import ActorSettings, BallSettings
from gar.models.sight import STEP, sight_of, stretched
from gar.perception.tracks import NO_ACTION, TrackerState, Trajectories
from gar.training.config import ReaderTraining
from gar.volleyball.answers import UNKNOWN_PLAYER, answers_at
from gar.volleyball.simulator.court import Point, Touch
from gar.volleyball.simulator.tracking import training_sight

# For the left and right teams, or the near and far ones: the targets of the reader's two logits.
SIDES_IN_VIEW = {
    "side": np.array([[0, np.nan], [1, np.nan]]),
    "end": np.array([[np.nan, 0], [np.nan, 1]]),
}
CLIP_ACTORS = ActorSettings(frames=7, stride=3, ball=BallSettings(frames=2 * BALL_REACH + 1))


@dataclass(frozen=True)
class Recording:
    """Real tracks and a real ball, with labels in the ``spans`` of time that somebody has checked.

    Team 0 is on the left or near, as the ``view`` has it.
    """

    players: Trajectories
    ball: np.ndarray  # [P, 3], the time, x and y of each sighting, in fractions of the image
    aspect: float
    view: View
    touches: list[Touch]
    points: list[Point]
    spans: list[tuple[float, float]]
    appearance: dict[float, dict[int, np.ndarray]] = field(default_factory=dict)  # by time and id

    def looks(self, state: TrackerState) -> dict[int, np.ndarray]:
        return self.appearance.get(state.time, {})

    def sight(self, times: np.ndarray, slots: int) -> Sample:
        sight = sight_of(times, self.players, self.ball, self.aspect, slots, looks=self.looks)
        sides = SIDES_IN_VIEW[self.view]
        answers = answers_at(times, self.touches, self.points, sides, sight["ids"])
        answers["end_view"][:] = self.view == "end"

        starts, ends = np.array(self.spans).T
        unchecked = ~((times[:, None] >= starts) & (times[:, None] <= ends)).any(1)
        for values in answers.values():
            values[unchecked] = NO_ACTION if values.dtype == int else np.nan
        return sight | answers


class Sights:
    """A dataset without end, whose item is the seed of a sight. Items below 1000 are for val."""

    def __init__(self, settings: ReaderTraining, recordings: Sequence[Recording] = ()) -> None:
        self.settings = settings
        self.spans = [(each, span) for each in recordings for span in each.spans]

        # A span counts by its length, and far more if it shows the ball.
        odds = np.array([end - start for _, (start, end) in self.spans])
        odds *= [
            1 + 30 * (np.ptp(each.ball[:, 0].searchsorted(span)) > 0) for each, span in self.spans
        ]
        self.odds = odds / odds.sum()

    def __len__(self) -> int:
        return self.settings.sights

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        return random.integers(1000, 2**62, len(self))

    def batch(self, items: np.ndarray) -> dict[str, Tensor]:
        sights = [self._sight(item) for item in items.tolist()]
        if seen := [sight["appearance"] for sight in sights if "appearance" in sight]:
            sights = [{"appearance": np.zeros_like(seen[0])} | sight for sight in sights]
        return collate(sights)

    def _sight(self, seed: int) -> Sample:
        random = np.random.default_rng(seed)
        settings = self.settings
        if random.random() >= settings.real or seed < 1000 or not self.spans:
            return training_sight(random, settings.steps, settings.people)

        recording, span = self.spans[random.choice(len(self.spans), p=self.odds)]
        steps = np.arange(settings.steps) - random.uniform(0.2, 0.8) * settings.steps
        sight = recording.sight(random.uniform(*span) + STEP * steps, settings.people)

        # It is seen a little wider or narrower, and half of the time in a mirror.
        stretch = random.choice([-1, 1]) * random.uniform(0.9, 1.1)
        sight = stretched(sight, stretch)
        for name in ("team", "winner") if stretch < 0 else ():
            sight[name][:, 0] = 1 - sight[name][:, 0]
        return sight


def dataset_recordings(path: Path, data: DataSettings, reader: Reader) -> list[Recording]:
    """Lay the clips of each video along its clock, where those of a rally follow each other."""
    videos = defaultdict(list)
    for clip in open_dataset(path, data, CLIP_ACTORS).clips:
        if clip.split == "train" and clip.tracks is not None:
            videos[clip.video].append(clip)
    return [_recording(clips, reader) for clips in videos.values()]


def _recording(clips: list[Clip], reader: Reader) -> Recording:
    assert CLIP_ACTORS.ball is not None
    states = {}
    appearance = {}
    sightings = [np.zeros((0, 3))]
    touches = []
    points = []
    for number, clip in enumerate(clips):
        assert clip.tracks is not None
        step_times = (clip.time + CLIP_ACTORS.offset_seconds).tolist()
        images = clip.footage.read() if reader.backbone and clip.footage else []
        looks = reader.looks_in(dict(zip(step_times, images, strict=False)).get)
        for step, time in enumerate(step_times):
            (seen,) = clip.tracks.visible[step].nonzero()
            ids = 1000 * number + seen
            if len(seen):
                boxes = clip.tracks.boxes[step, seen]
                states[time] = TrackerState(time, ids, boxes, 0.0 * seen, np.ones(len(seen)))
                appearance[time] = looks(states[time]) if looks else {}
        if clip.ball is not None:
            times = (clip.time + CLIP_ACTORS.ball.offset_seconds).round(3)
            sightings.append(np.column_stack([times, clip.ball]))

        side, activity = clip.label.split("_")
        if activity == "winpoint":
            points.append(Point(clip.time - 1, clip.time - 1, SIDES.index(side)))
        else:
            (acting,) = np.nonzero(clip.tracks.actions == ACTIONS.index(ACTION_OF[activity]))
            player = 1000 * number + acting[0] if len(acting) == 1 else UNKNOWN_PLAYER
            touches.append(Touch(clip.time, activity, SIDES.index(side), player))
            points.append(Point(clip.time - 1, clip.time + 1, None))

    ball = np.concatenate(sightings)
    ball = ball[np.isfinite(ball).all(1)]
    ball = ball[np.unique(ball[:, 0], return_index=True)[1]]
    players = Trajectories([states[time] for time in sorted(states)], margin=STEP)
    spans = [(clip.time - 0.2, clip.time + 0.2) for clip in clips]
    return Recording(players, ball, clips[0].aspect, "side", touches, points, spans, appearance)
