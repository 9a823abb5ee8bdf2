"""Helpers for the tests that train whole recognisers."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import pytest

from gar.training.config import load_train_config
from gar.training.losses import ClassifierObjective
from tests.support import BRIEF, TINY

SAVE_EVERY_STEP = "runtime.checkpoint_seconds=0"

STRONG_PENALTIES = [
    "train.jacobian=0.1",
    "model.latent.weights={decoder: 0.1, transition_rows: 0.1, transition_columns: 0.1}",
]


def tiny_config(*overrides, preset="volleyball-boxes"):
    """A preset with very small networks and two epochs of each phase."""
    brief = BRIEF if preset == "adapt" else TINY
    return load_train_config(preset, [*brief, *overrides])


def real_clips_with_frames(real):
    """Link to the real dataset, but list only the clips with frames, which is quicker to read."""
    source = real / "volleyball"
    linked = Path("volleyball").resolve()
    linked.mkdir()
    for folder in source.glob("volleyball_*"):  # the tracks and the ball
        (linked / folder.name).symlink_to(folder)

    for annotations in source.glob("videos/*/annotations.txt"):
        video = linked / "videos" / annotations.parent.name
        for line in annotations.read_text().splitlines():
            frames = annotations.with_name(line.partition(".")[0])
            if frames.is_dir():
                video.mkdir(parents=True, exist_ok=True)
                (video / frames.name).symlink_to(frames)
                with (video / annotations.name).open("a") as file:
                    print(line, file=file)
    return linked


class KilledError(BaseException):
    """Stands for the end of the process, so no ``except Exception`` catches it."""


@contextmanager
def killed_at(owner, method, call):
    """Expect the block to be killed when it calls this method for the ``call``-th time."""
    original = getattr(owner, method)
    calls = itertools.count(1)

    def run_or_die(*arguments):
        if next(calls) == call:
            raise KilledError
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, run_or_die)
        with pytest.raises(KilledError):
            yield


def killed_at_first_classifier_step():
    """Expect a run to be killed when it has finished its first phase."""
    return killed_at(ClassifierObjective, "forward", call=1)
