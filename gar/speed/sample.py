"""A few clips to time a recipe on: some of the user's own, or generated ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from gar.core.errors import bad_input
from gar.datasets.clips import Clip
from gar.datasets.simulated import is_simulated
from gar.detection.published import RANDOM
from gar.training.config import TrainConfig, load_train_config
from gar.training.setup import TrainSetup
from gar.volleyball.simulator.writing import write_dataset

VOLLEYBALL_CLIPS = {"train": 2152, "val": 1341, "test": 1337}
"""The real dataset's size, which generated clips stand for."""

FRAME_SIZE = (1280, 720)
"""The width and the height of most of its frames."""

GRAIN = 6
"""Grey levels. With so much noise and this quality, a file is about as large as a real one."""
JPEG_QUALITY = 92

FEWEST_CLIPS = 2
"""The first clip only warms the networks up."""


class Recipe(NamedTuple):
    """What the user wants timed. Without ``data``, the weights are random in any case.

    Example:
        >>> Recipe("volleyball", ["train.seed=3"]).load().actors.detector.name
        'random'
    """

    config: str
    overrides: Sequence[str] = ()
    data: Path | None = None
    random_weights: bool = False

    def load(self) -> TrainConfig:
        config = load_train_config(self.config, self.overrides)
        if self.data is not None and not self.random_weights:
            return config

        overrides = [*self.overrides, f"actors.detector.name={RANDOM}"]
        if config.actors.backbone is not None:
            overrides.append("actors.backbone.weights=random")
        return load_train_config(self.config, overrides)


class Sample(NamedTuple):
    """Some consecutive clips, and how many each split of the whole dataset has.

    Example:
        >>> with sample_of(Recipe("volleyball-boxes"), count=2) as sample:
        ...     len(sample.clips), sample.counts["test"], sample.simulated
        (2, 1337, True)
    """

    setup: TrainSetup
    clips: list[Clip]
    counts: dict[str, int]
    simulated: bool


@contextmanager
def sample_of(recipe: Recipe, count: int) -> Iterator[Sample]:
    """Yield up to ``count`` clips. Their cache is empty, and is deleted afterwards."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        config = recipe.load()
        own_cache = config.data.model_copy(update={"cache": str(folder / "cache")})
        config = config.model_copy(update={"data": own_cache})
        data = recipe.data or _generate(folder / "data", config, count)

        setup = TrainSetup.make(config, data)
        clips = _most_complete(setup.dataset.clips)[:count]
        if len(clips) < FEWEST_CLIPS:
            raise bad_input(data, "it has too few clips to time", "Leave out --data.")
        counts = setup.dataset.counts() if recipe.data else VOLLEYBALL_CLIPS
        yield Sample(setup, clips, counts, is_simulated(data))


def _most_complete(clips: list[Clip]) -> list[Clip]:
    """Return the clips that have frames, if any have."""
    return [clip for clip in clips if clip.footage is not None] or clips


def _generate(folder: Path, config: TrainConfig, count: int) -> Path:
    """Write one simulated match, with the frames that ``config`` reads."""
    actors = config.actors
    offsets = set(actors.offsets.tolist())
    if actors.ball is not None and config.data.tracks_ball:
        ball_offsets = np.round(actors.ball.offset_seconds * actors.fps).astype(int)
        offsets.update(ball_offsets.tolist())
    write_dataset(folder, (1, 0, 0), count, sorted(offsets), ball=True)

    width, height = FRAME_SIZE
    grain = np.random.default_rng(0).normal(0, GRAIN, (height, width, 1)).astype(np.int16)
    for path in folder.rglob("*.jpg"):
        with Image.open(path) as small:
            enlarged = np.asarray(small.resize(FRAME_SIZE, Image.Resampling.NEAREST))
        grainy = (enlarged + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(grainy).save(path, quality=JPEG_QUALITY)
    return folder
