"""The arguments and options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Config = Annotated[
    str,
    Argument(
        help="A preset's name or a YAML file; gar presets lists them. "
        "BASE+VARIANT starts from BASE and changes the keys that VARIANT sets."
    ),
]
Overrides = Annotated[
    list[str] | None, Argument(help="Changes to the config.", metavar="[KEY.PATH=VALUE]...")
]
Data = Annotated[Path, Option(help="The dataset: a folder, a CSV or an .npz.")]
Model = Annotated[
    Path | None,
    Option(help="A saved model, a run folder or hf-hub:USER/NAME. Default: the bundled model."),
]
Labels = Annotated[str | None, Option(help="Volleyball's original or corrected labels.")]
Seed = Annotated[int | None, Option(help="The random seed.")]
Device = Annotated[str, Option(help="cpu, cuda, mps or auto.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace earlier results, and set your own files aside.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]


class Reader(StrEnum):
    pyav = "pyav"
    decord = "decord"


class View(StrEnum):
    auto = "auto"
    side = "side"
    end = "end"


# These say how a video is read and how its players are found.
Tracks = Annotated[
    Path | None, Option(help="Your own boxes in MOT text format, in place of the detector.")
]
Ball = Annotated[
    Path | None, Option(help="Your own path of the ball as time,x,y, in place of the search.")
]
Court = Annotated[
    str | None, Option(help='The court as "x,y x,y x,y ...". Whoever stands in it plays.')
]
Fps = Annotated[float | None, Option(min=0.01, help="The rate of a folder of frames. Default: 25.")]
Rate = Annotated[
    float | None, Option(help="Detections a second. Default: at the touches, or the model's rate.")
]
CameraView = Annotated[
    View, Option(help="Whether the camera is at the side or behind the end line.")
]
Detector = Annotated[
    str | None, Option(help="A Hugging Face detector, or a local folder with one.")
]
DetectorHeight = Annotated[
    int | None, Option(help="How large the detector sees a 16:9 image, in pixels.")
]
Precision = Annotated[str, Option(help="fp32, bf16, fp16 or auto.")]
VideoReader = Annotated[Reader, Option(help="The video decoder.")]


def with_flags(overrides: list[str] | None, flags: dict[str, Any]) -> list[Any]:
    """Return the overrides, followed by the flags that were given, each under its config key."""
    given = {key: value for key, value in flags.items() if value is not None}
    return [*(overrides or []), given]


def names_and_overrides(words: list[str], what: str) -> tuple[list[str], list[str]]:
    """Divide a command's arguments into files or presets, and ``key.path=value`` changes."""
    is_override = re.compile(r"[^+=]*=").match  # BASE+key.path=value is one config
    overrides = [word for word in words if is_override(word) and not Path(word).exists()]
    names = [word for word in words if word not in overrides]
    if not names:
        raise BadParameter(f"name at least one {what}")
    return names, overrides
