"""The commands that describe a file, and that export a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gar
from gar.cli.options import Json, Labels, Overrides, Overwrite, with_flags
from gar.cli.output import listing, show, working
from gar.core.errors import suggest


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
        from gar.datasets.inspection import inspect_dataset, inspection_settings, is_dataset
        from gar.recognition.inspection import describe_model, is_model
        from gar.tracking.mot import describe_mot
        from gar.training.run_record import RUN_FILE
        from gar.video.opening import open_source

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
    from gar.tracking.mot_table import starts_like_tracks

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
    from gar.datasets.reading import Reading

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
