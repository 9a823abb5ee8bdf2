"""``gar inspect`` and ``gar export``: describing any file, and writing a model as ONNX."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import listing, show, warning_lines, working
from gar.core.errors import suggest
from gar.core.progress import notice


def inspect(
    path: Annotated[
        Path,
        Argument(help="A video, frames, tracks, a dataset, a model, a run or 'bundled'."),
    ],
    overrides: options.Overrides = None,
    config: Annotated[
        str | None, Option(help="Check a dataset against this config's window and split.")
    ] = None,
    labels: options.Labels = None,
    reader: Annotated[str | None, Option(help="pyav or decord.")] = None,
    as_json: options.Json = False,
) -> None:
    """Describe a video or a model, or list a dataset's problems before training."""
    flags = {"data.labels": labels, "data.reader": reader}
    with working():
        from gar.datasets.opening import inspect_dataset, inspection_settings, is_dataset
        from gar.perception.mot_table import starts_like_tracks
        from gar.video.read import open_source

        settings = inspection_settings(config, options.with_flags(overrides, flags))
        suffix = path.suffix.lower()
        is_table = suffix in (".csv", ".tsv") and path.is_file()
        used_keys: tuple[str, ...] = ()
        if _is_model(path):
            from gar.models.store import describe_model

            result = describe_model(path)
            lines = _model_lines(result)
        elif suffix == ".txt" or (is_table and starts_like_tracks(path)):
            from gar.perception.mot import describe_mot

            result = describe_mot(path)
            lines = _track_lines(result)
        elif is_dataset(path):
            result = inspect_dataset(path, settings)
            lines = _dataset_lines(result)
            used_keys = ("data.", "actors.")
        else:
            result = asdict(open_source(path, settings.data.reader).info())
            summary = "{frames} frames, {width}x{height}, {duration:.3f} s, {fps:.3f} fps"
            lines = [summary.format(**result), *warning_lines(result)]
            used_keys = ("data.reader.",)

        keys = [override.partition("=")[0].strip() for override in overrides or []]
        keys += [key for key, value in flags.items() if value is not None]
        _warn_of_unused(config, [key for key in keys if not f"{key}.".startswith(used_keys)])
    show(result, as_json, lines)


def _is_model(path: Path) -> bool:
    if path.is_file() and path.suffix.lower() != ".safetensors":
        return False  # without importing torch to ask
    from gar.models.store import RUN_FILE, is_model

    is_run = (path / RUN_FILE).exists() and not (path / "videos").is_dir()
    return is_run or is_model(path)


def _warn_of_unused(config: str | None, unused: list[str]) -> None:
    """Warn of each of the ``unused`` keys, and of a config's misspelt sections."""
    if config is None and not unused:
        return
    from gar.core.config import read_config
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
    return [
        "{boxes} boxes of {tracks} track(s), of which {missing} are missing".format(**tracks),
        f"Columns, {origin}: {columns}",
        "Frames: {first_frame} to {last_frame}, in steps of {frame_step}".format(**tracks),
        "The boxes reach to x = {} and y = {}".format(*tracks["extent"]),
        *warning_lines(tracks),
    ]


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
    head = model["model"]["head"]
    videos = "simulated video(s)" if model["simulated"] else "video(s)"
    features = []
    if actors["geometry"]:
        features.append("box geometry")
    if actors["backbone"]:
        features.append("appearance from {name} ({mode})".format(**actors["backbone"]))
    if actors["ball"]:
        features.append("the ball at {frames} times, {fps:g} a second".format(**actors["ball"]))
    if actors["precomputed"]:
        features.append(f"{actors['precomputed']} ready-made numbers")

    lines = [
        "{file}: format version {version}, {weights:,} weights".format(**model),
        f"Sport: {model['sport']}",
        f"Labels: {', '.join(model['labels'])}",
        "Window: {count} actors at {frames} step(s), {stride} frame(s) apart".format(**actors),
        f"Features: {', '.join(features)}",
        f"Latents: {latent['size']} for each actor" if latent else "Latents: none",
        "Head: {kind}, width {width}, depth {depth}, {members} member(s)".format(**head),
        f"Temperature: {model['temperature']:.3f}",
        f"Trained on: {len(model['trained_on'])} {videos}",
    ]
    if not actors["precomputed"]:
        detector = "{name}, {rate:g} times a second; players: {players}"
        lines.append(f"Detector: {detector.format(**actors['detector'])}")
    for role, name in model["plugins"].items():
        lines.append(f"Trained with a {role} of your own: {name}")
    return lines


def export(
    model: Annotated[Path, Argument(help="A saved model, a run folder or 'bundled'.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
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
