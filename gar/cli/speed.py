"""The command that measures speed and memory."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gar.cli.options import Device, Json, with_flags
from gar.cli.output import show, working


class Benchmark(StrEnum):
    """What ``gar speed`` can measure."""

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
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Measure speed and memory, or project how long a config takes to train."""
    chosen = names or [Benchmark.features, Benchmark.prior, Benchmark.epoch]
    needs_video = Benchmark.video in chosen or Benchmark.memory in chosen
    if needs_video and video is None and not random_weights:
        raise typer.BadParameter("the video and memory benchmarks need --video")
    if tracks is not None and video is None:
        raise typer.BadParameter("--tracks needs the --video that it was made on")

    with working(), ExitStack() as stack:
        import torch

        from gar.core.devices import announce_device, pick_detector_dtype, pick_device, pick_dtype
        from gar.core.progress import notice
        from gar.speed.epoch import epoch_speed
        from gar.speed.loader import loader_speed
        from gar.speed.networks import feature_speed, prior_speed
        from gar.speed.recipe import recipe_speed
        from gar.speed.sample import VOLLEYBALL_CLIPS, Recipe
        from gar.speed.video import given_or_simulated, predict_options, video_memory, video_speed

        picked = pick_device(device)
        if set(chosen) - {Benchmark.recipe, Benchmark.loader}:  # a recipe names its own networks
            announce_device(
                device,
                picked,
                detector=pick_detector_dtype(picked) if needs_video else None,
                backbone=pick_dtype(picked) if Benchmark.features in chosen else None,
                model=torch.float32,
            )
        changes = with_flags(overrides, {"runtime.device": None if device == "auto" else device})
        recipe = Recipe(config, changes, data, random_weights)
        weights = "random" if random_weights else "pretrained"
        footage = stack.enter_context(given_or_simulated(video)) if needs_video else Path()
        options = predict_options(picked, random_weights, rate)
        if reader is not None:
            options.append(f"--reader={reader}")
        epoch_clips = clips or VOLLEYBALL_CLIPS["train"] + VOLLEYBALL_CLIPS["val"]

        jobs = {
            Benchmark.features: lambda: feature_speed(picked, weights),
            Benchmark.prior: lambda: prior_speed(picked),
            Benchmark.epoch: lambda: epoch_speed(str(picked), epoch_clips),
            Benchmark.video: lambda: video_speed(footage, picked, random_weights),
            Benchmark.memory: lambda: video_memory(footage, minutes, options, tracks),
            Benchmark.recipe: lambda: recipe_speed(recipe),
            Benchmark.loader: lambda: loader_speed(recipe),
        }
        results = {name.value: jobs[name]() for name in chosen}
        if needs_video and video is None:
            notice("The video is simulated.")

    show({"device": str(picked), **results}, as_json, [f"device: {picked}", *_flatten(results)])


def _flatten(results: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for benchmark, measurements in results.items():
        for name, value in measurements.items():
            text = f"{value:.4g}" if isinstance(value, float) else value
            lines.append(f"{benchmark}.{name}: {text}")
    return lines
