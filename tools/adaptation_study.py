"""Measure what gar adapt gains on one video, and what it costs on others.

The model is adapted to each test video of the Volleyball dataset in turn, none of which it has
seen. It is then scored on that video's held-out rallies, and on all the other test videos.

    python tools/adaptation_study.py data/volleyball runs/adaptation [key.path=value ...]
"""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

import gar
from gar.app.adapt import is_right
from gar.core.tables import markdown_table
from gar.models.store import load_model
from gar.training.evaluate import read_split

HEADINGS = [
    "video",
    "clips learned",
    "held out",
    "right before",
    "right after",
    "change in MCA on the other videos",
]


class Outcome(NamedTuple):
    """One video's counts of clips, and the change in points on the other videos."""

    learned: int
    held_out: int
    before: int
    after: int
    change: float

    def row(self, title: str) -> list[str]:
        *counts, change = self
        return [title, *map(str, counts), f"{change:+.2f}"]


def main(
    data: Path,
    out: Path,
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    videos: Annotated[int | None, typer.Option(min=1, help="Adapt to only so many.")] = None,
) -> None:
    test = read_split(load_model(), data, "test")
    was_right = is_right(load_model(), test.data, test.runtime)
    video_of_clip = np.array([clip.video for clip in test.clips])

    outcomes = {}
    for video in sorted(set(video_of_clip.tolist()), key=int)[:videos]:
        changes = [f"data.split={{train: [{video}]}}", *(overrides or [])]
        report = gar.adapt(data, out / video, changes, overwrite=True)
        now_right = is_right(load_model(report["model"]), test.data, test.runtime)
        others = video_of_clip != video
        outcomes[video] = Outcome(
            learned=report["learned"]["events"],
            held_out=report["held_out"]["events"],
            before=report["before"]["right"],
            after=report["after"]["right"],
            change=100 * (now_right[others].mean() - was_right[others].mean()),
        )

    learned, held_out, before, after, change = map(sum, zip(*outcomes.values(), strict=True))
    total = Outcome(learned, held_out, before, after, change / len(outcomes))
    rows = [outcome.row(video) for video, outcome in outcomes.items()]
    print(markdown_table(HEADINGS, [*rows, total.row("sum, and mean change")]))


if __name__ == "__main__":
    typer.run(main)
