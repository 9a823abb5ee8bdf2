"""Measure what gar adapt gains on one video, and what it costs on others.

The model is adapted to each test video of the Volleyball dataset in turn, none of which it has
seen. It is then scored on that video's held-out rallies, and on all the other test videos.

    python tools/adaptation_study.py data/volleyball runs/adaptation [key.path=value ...]
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import gar
from gar.app.adapt import is_right
from gar.core.tables import markdown_table
from gar.models.store import load_model
from gar.training.evaluate import read_split

COUNTS = ["clips learned", "held out", "right before", "right after"]


def main(
    data: Path,
    out: Path,
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    videos: Annotated[int | None, typer.Option(min=1, help="Adapt to only so many.")] = None,
) -> None:
    test = read_split(load_model(), data, "test")
    was_right = is_right(load_model(), test.data, test.runtime)
    video_of_clip = np.array([clip.video for clip in test.clips])

    names = sorted(set(video_of_clip.tolist()), key=int)[:videos]
    counts = []
    changes = []
    for video in names:
        settings = [f"data.split={{train: [{video}]}}", *(overrides or [])]
        report = gar.adapt(data, out / video, settings, overwrite=True)
        events = [report[part]["events"] for part in ("learned", "held_out")]
        right = [report[model]["right"] for model in ("before", "after")]
        counts.append(events + right)

        now_right = is_right(load_model(report["model"]), test.data, test.runtime)
        others = video_of_clip != video
        changes.append(100 * (now_right[others].mean() - was_right[others].mean()))

    names.append("sum, and mean change")
    counts.append(np.sum(counts, axis=0).tolist())
    changes.append(np.mean(changes))
    rows = [
        [name, *map(str, numbers), f"{change:+.2f}"]
        for name, numbers, change in zip(names, counts, changes, strict=True)
    ]
    print(markdown_table(["video", *COUNTS, "change in MCA on the other videos"], rows))


if __name__ == "__main__":
    typer.run(main)
