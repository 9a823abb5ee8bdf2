"""The command that measures speed and memory."""

from contextlib import ExitStack
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gar
from gar.cli.options import (
    Config,
    Data,
    Device,
    Json,
    Labels,
    Overrides,
    Overwrite,
    Seed,
    with_flags,
)
from gar.cli.output import listing, show, working
from gar.core.errors import suggest

# The commands that describe a file, and that export a model.


def inspect(
    path: Annotated[
        Path,
        Argument(help="A video, frames, tracks, a dataset, a model, a run or 'bundled'."),
    ],
    overrides: Overrides = None,
    config: Annotated[
        str | None, Option(help="Check a dataset against this config's window and split.")
    ] = None,
    labels: Labels = None,
    reader: Annotated[str | None, Option(help="pyav or decord.")] = None,
    as_json: Json = False,
) -> None:
    """Describe a video or a model, or list a dataset's problems before training."""
    with working():
        from gar.datasets.opening import inspect_dataset, inspection_settings, is_dataset
        from gar.models.store import RUN_FILE, describe_model, is_model
        from gar.perception.mot import describe_mot
        from gar.video.read import open_source

        changes = with_flags(overrides, {"data.labels": labels, "data.reader": reader})
        settings = inspection_settings(config, changes)
        is_run = (path / RUN_FILE).exists() and not (path / "videos").is_dir()
        if is_model(path) or is_run:
            result = describe_model(path)
            lines = _model_lines(result)
            used_keys: tuple[str, ...] = ()
        elif _is_track_file(path):
            result = describe_mot(path)
            lines = _track_lines(result)
            used_keys = ()
        elif is_dataset(path):
            result = inspect_dataset(path, settings)
            lines = _dataset_lines(result)
            used_keys = ("data", "actors")
        else:
            result = asdict(open_source(path, settings.data.reader).info())
            lines = _video_lines(result)
            used_keys = ("data.reader",)
        _warn_of_unused_keys(config, changes, used_keys)
    show(result, as_json, lines)


def _is_track_file(path: Path) -> bool:
    from gar.perception.mot_table import starts_like_tracks

    suffix = path.suffix.lower()
    is_table = suffix in (".csv", ".tsv") and path.is_file()
    return suffix == ".txt" or (is_table and starts_like_tracks(path))


def _warn_of_unused_keys(config: str | None, changes: list[str], used: tuple[str, ...]) -> None:
    """Warn of each override outside the ``used`` keys, and of a config's misspelt sections."""
    from gar.core.config import read_config
    from gar.core.progress import notice

    key_paths = [change.partition("=")[0].strip() for change in changes]
    prefixes = tuple(f"{key}." for key in used)
    unused = [key_path for key_path in key_paths if not f"{key_path}.".startswith(prefixes)]
    if config is None and not unused:
        return

    from gar.training.config import TrainConfig

    sections = list(TrainConfig.model_fields)
    if config is not None:
        unused += [str(key) for key in read_config(config, "recognition") if key not in sections]
    for key_path in unused:
        warning = f"Warning: '{key_path}' has no effect on what gar inspect reads here."
        section, _, _ = key_path.partition(".")
        if section not in sections:
            warning += f" There is no section '{section}'. {suggest(section, sections)}"
        notice(warning)


def _track_lines(tracks: dict[str, Any]) -> list[str]:
    columns = ", ".join(f"{name} {place}" for name, place in tracks["columns"].items())
    origin = "by the header" if tracks["has_header"] else "as in MOT"
    frames = "Frames: {first_frame} to {last_frame}, in steps of {frame_step}".format(**tracks)
    return [
        "{boxes} boxes of {tracks} track(s), of which {missing} are missing".format(**tracks),
        f"Columns, {origin}: {columns}",
        frames,
        "The boxes reach to x = {} and y = {}".format(*tracks["extent"]),
        *(f"Warning: {warning}" for warning in tracks["warnings"]),
    ]


def _video_lines(video: dict[str, Any]) -> list[str]:
    summary = "{frames} frames, {width}x{height}, {duration:.3f} s, {fps:.3f} fps".format(**video)
    warnings = [f"Warning: {warning}" for warning in video["warnings"]]
    return [summary, *warnings]


def _dataset_lines(dataset: dict[str, Any]) -> list[str]:
    from gar.datasets.clips import Reading

    counts = [f"{count} {split}" for split, count in dataset["clips"].items()]
    if "ball_clips" in dataset:
        counts.append(f"{dataset['ball_clips']} of them with the ball")
    problems = dataset["problems"]
    return [
        *Reading(**dataset["read"]).lines(),
        f"Clips: {', '.join(counts)}",
        f"Videos: {dataset['videos']}",
        f"Labels: {', '.join(dataset['labels'])}",
        f"Sport: {dataset['sport']}",
        f"Problems: {len(problems)}, of which {dataset['blocking']} stop training",
        *listing(problems),
    ]


def _model_lines(model: dict[str, Any]) -> list[str]:
    actors = model["actors"]
    latent = model["model"]["latent"]
    head = "{kind}, width {width}, depth {depth}, {members} member(s)".format(
        **model["model"]["head"]
    )
    videos = "simulated video(s)" if model["simulated"] else "video(s)"

    lines = [
        "{file}: format version {version}, {weights:,} weights".format(**model),
        f"Sport: {model['sport']}",
        f"Labels: {', '.join(model['labels'])}",
        "Window: {count} actors at {frames} step(s), {stride} frame(s) apart".format(**actors),
        f"Features: {', '.join(_feature_names(actors))}",
        f"Latents: {latent['size']} for each actor" if latent else "Latents: none",
        f"Head: {head}",
        f"Temperature: {model['temperature']:.3f}",
        f"Trained on: {len(model['trained_on'])} {videos}",
    ]
    if not actors["precomputed"]:
        detector = "{name}, {rate:g} times a second; players: {players}"
        lines.append(f"Detector: {detector.format(**actors['detector'])}")
    for role, name in model["plugins"].items():
        lines.append(f"Trained with a {role} of your own: {name}")
    return lines


def _feature_names(actors: dict[str, Any]) -> list[str]:
    names = []
    if actors["geometry"]:
        names.append("box geometry")
    if actors["backbone"]:
        names.append("appearance from {name} ({mode})".format(**actors["backbone"]))
    if actors["ball"]:
        names.append("the ball at {frames} times, {fps:g} a second".format(**actors["ball"]))
    if actors["precomputed"]:
        names.append(f"{actors['precomputed']} ready-made numbers")
    return names


def export(
    model: Annotated[Path, Argument(help="A saved model, a run folder or 'bundled'.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Export a model to ONNX, from the actors' tensors to probabilities."""
    with working():
        result = gar.export(model, out, overwrite=overwrite)

    lines = [
        f"Inputs: {', '.join(result['inputs'])}, with steps {result['step_seconds']:g} s apart",
        f"Output: probabilities of {', '.join(result['labels'])}",
        f"ONNX Runtime is within {result['largest_difference']:.0e} of torch on random clips.",
        f"Written to {out}",
    ]
    show({**result, "out": out}, as_json, lines)


# The commands that check the latent models and the detector.


def identify(
    config: Config,
    overrides: Overrides = None,
    data: Annotated[
        Path | None, Option(help="Your own series: .npz, .h5 or .csv. Default: simulate one.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="Write latents and plots here. With --data: results/identify-NAME."),
    ] = None,
    seed: Seed = None,
    search: Annotated[bool, Option("--search", help="Try the config's search list too.")] = False,
    table: Annotated[
        bool, Option("--table", help="CONFIG is a table of scenarios, methods and seeds.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Recover the latent variables of a time series."""
    if table:
        _warn_of_unused({"--data": data, "--seed": seed, "--search": search or None})
        _identify_table(config, overrides or [], out, overwrite, as_json)
        return
    if data is not None:
        _warn_of_unused_process(overrides or [])
        out = out or Path("results", f"identify-{data.stem}")

    with working():
        from gar.identify import experiment as identification
        from gar.identify.settings import load_experiment
        from gar.identify.table import METRICS

        experiment = load_experiment(config, with_flags(overrides, {"train.seed": seed}))
        result = identification.identify(experiment, data, out, search, overwrite)

    lines = ["Simulated data"] if result["simulated"] else []
    lines += [f"{key:<16}{result[key]:.4g}" for key in METRICS if key in result]
    lines.append(f"Chosen: {_describe_attempt(result['chosen'])}")
    if out is not None:
        lines.append(f"Written to {out}")
    show({**result, "out": out}, as_json, lines)


def _describe_attempt(attempt: dict[str, Any]) -> str:
    """Return a text such as ``restart 1, repair turn, held-out loss 2.61 ± 0.03``."""
    settings = {**attempt, "restart": attempt["restart"] + 1}
    loss = settings.pop("held_out_loss")
    standard_error = settings.pop("standard_error")
    parts = [f"{key} {value}" for key, value in settings.items()]
    return ", ".join([*parts, f"held-out loss {loss:.4g} ± {standard_error:.2g}"])


def _warn_of_unused_process(overrides: list[str]) -> None:
    from gar.core.progress import notice

    if any(override.startswith("process") for override in overrides):
        fix = "The number of latents to find is model.latents."
        notice(f"Warning: process has no effect, as --data replaces the simulation. {fix}")


def _warn_of_unused(options: dict[str, object]) -> None:
    from gar.core.progress import notice

    for name, value in options.items():
        if value is not None:
            notice(f"Warning: {name} has no effect, as --table runs its own simulated scenarios.")


def _identify_table(
    config: str, overrides: list[str], out: Path | None, overwrite: bool, as_json: bool
) -> None:
    out = out or Path("results", f"table-{Path(config).stem}")
    with working():
        from gar.core.tables import markdown_table
        from gar.identify.table import build_table, cells

        rows = build_table(config, overrides, out, overwrite)
    show(rows, as_json, [markdown_table(*cells(rows)), f"Written to {out}"])


def calibrate(
    data: Data,
    stills: Annotated[
        Path, Option(help="A folder per venue of images with YOLO boxes; class 0 is not a player.")
    ],
    out: Annotated[Path, Option(help="The file to write the filter to.")],
    overrides: Overrides = None,
    scenes: Annotated[int, Option(min=1, help="Simulated scenes to train on.")] = 50_000,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit the player filter, and measure the detector's errors."""
    with working():
        from gar.core.config import override_tree, validate
        from gar.perception.settings import DetectorSettings
        from gar.volleyball.players import calibration

        settings = validate(DetectorSettings, override_tree(overrides or []), "the detector")
        result = calibration.calibrate(data, stills, out, settings, scenes, overwrite=overwrite)

    lines = []
    for venue, scores in result["venues"].items():
        lines.append(f"{venue}: precision {scores['precision']:.3f}, recall {scores['recall']:.3f}")
    lines.append(f"Box noise: {result['noise']}")
    lines.append(f"Filter: {out}")
    show(result, as_json, lines)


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

        from gar.cli.speed_training import (
            VOLLEYBALL_CLIPS,
            Recipe,
            epoch_speed,
            feature_speed,
            loader_speed,
            prior_speed,
            recipe_speed,
        )
        from gar.cli.speed_video import (
            given_or_simulated,
            predict_options,
            video_memory,
            video_speed,
        )
        from gar.core.devices import announce_device, pick_detector_dtype, pick_device, pick_dtype
        from gar.core.progress import notice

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
