"""``gar speed``. Its benchmarks are in ``speed_training`` and ``speed_video``."""

from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from gar.cli import options
from gar.cli.output import show, working
from gar.core.progress import notice


class Benchmark(StrEnum):
    features = "features"
    prior = "prior"
    epoch = "epoch"
    video = "video"
    memory = "memory"
    recipe = "recipe"
    loader = "loader"


def speed(
    names: Annotated[
        list[Benchmark] | None, Argument(help="The default is features, prior and epoch.")
    ] = None,
    video: Annotated[
        Path | None,
        Option(help="Footage for video and memory. With random weights, it can be simulated."),
    ] = None,
    random_weights: Annotated[
        bool, Option("--random-weights", help="Download no network.")
    ] = False,
    clips: Annotated[
        int | None,
        Option(min=1, help="Clips in the epoch benchmark. Default: Volleyball's train and val."),
    ] = None,
    minutes: Annotated[
        float, Option(min=0.01, help="The longer video of the memory benchmark.")
    ] = 20,
    rate: Annotated[
        float | None, Option(help="Detections a second in the memory benchmark.")
    ] = None,
    reader: Annotated[str | None, Option(help="pyav or decord, for the memory benchmark.")] = None,
    tracks: Annotated[
        Path | None, Option(help="A track file of --video, for the memory benchmark.")
    ] = None,
    ball: Annotated[
        Path | None, Option(help="The ball's path in --video, for the memory benchmark.")
    ] = None,
    config: Annotated[
        str, Option(help="The preset or YAML file for the recipe and loader benchmarks.")
    ] = "volleyball",
    overrides: Annotated[
        list[str] | None,
        Option("--set", help="A change to that config.", metavar="KEY.PATH=VALUE"),
    ] = None,
    data: Annotated[
        Path | None, Option(help="Their dataset. Default: generated clips, and random weights.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure speed and memory, or project how long a config takes to train."""
    chosen = names or [Benchmark.features, Benchmark.prior, Benchmark.epoch]
    needs_video = Benchmark.video in chosen or Benchmark.memory in chosen
    if needs_video and video is None and not random_weights:
        raise typer.BadParameter("the video and memory benchmarks need --video")
    for flag, file in (("--tracks", tracks), ("--ball", ball)):
        if file is not None and video is None:
            raise typer.BadParameter(f"{flag} needs the --video that it was made on")

    with working(), TemporaryDirectory() as folder:
        import torch

        from gar.cli import speed_training, speed_video
        from gar.core.devices import announce_device, pick_detector_dtype, pick_device, pick_dtype

        picked = pick_device(device)
        if set(chosen) - {Benchmark.recipe, Benchmark.loader}:  # a recipe names its own networks
            announce_device(
                device,
                picked,
                detector=pick_detector_dtype(picked) if needs_video else None,
                backbone=pick_dtype(picked) if Benchmark.features in chosen else None,
                model=torch.float32,
            )
        given_device = None if device == "auto" else device
        changes = options.with_flags(overrides, {"runtime.device": given_device})
        recipe = speed_training.Recipe(config, changes, data, random_weights)
        weights = "random" if random_weights else "pretrained"
        footage = video or Path(folder, "simulated.mp4")
        if needs_video and video is None:
            notice("The video is simulated.")
            speed_video.simulate(footage)
        flags = speed_video.predict_options(picked, random_weights, rate)
        if reader is not None:
            flags.append(f"--reader={reader}")
        counts = speed_training.VOLLEYBALL_CLIPS
        epoch_clips = clips or counts["train"] + counts["val"]

        jobs = {
            Benchmark.features: lambda: speed_training.feature_speed(picked, weights),
            Benchmark.prior: lambda: speed_training.prior_speed(picked),
            Benchmark.epoch: lambda: speed_training.epoch_speed(str(picked), epoch_clips),
            Benchmark.video: lambda: speed_video.video_speed(footage, picked, random_weights),
            Benchmark.memory: lambda: speed_video.video_memory(
                footage, minutes, flags, tracks, ball
            ),
            Benchmark.recipe: lambda: speed_training.recipe_speed(recipe),
            Benchmark.loader: lambda: speed_training.loader_speed(recipe),
        }
        results = {name.value: jobs[name]() for name in chosen}

    lines = [f"device: {picked}"]
    for benchmark, measurements in results.items():
        for name, value in measurements.items():
            text = f"{value:.4g}" if isinstance(value, float) else value
            lines.append(f"{benchmark}.{name}: {text}")
    show({"device": str(picked), **results}, as_json, lines)
