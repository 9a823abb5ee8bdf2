"""The commands that check the latent models and the detector."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gar.cli.options import Config, Data, Json, Overrides, Overwrite, Seed, with_flags
from gar.cli.output import show, working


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
        from gar.synthetic import identify as identification
        from gar.synthetic.settings import load_experiment
        from gar.synthetic.table import METRICS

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
        from gar.synthetic.table import build_table, cells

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
        from gar.detection.settings import DetectorSettings
        from gar.volleyball.players import calibration

        settings = validate(DetectorSettings, override_tree(overrides or []), "the detector")
        result = calibration.calibrate(data, stills, out, settings, scenes, overwrite=overwrite)

    lines = []
    for venue, scores in result["venues"].items():
        lines.append(f"{venue}: precision {scores['precision']:.3f}, recall {scores['recall']:.3f}")
    lines.append(f"Box noise: {result['noise']}")
    lines.append(f"Filter: {out}")
    show(result, as_json, lines)
