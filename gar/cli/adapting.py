"""The command that adapts a model to corrected rallies."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gar
from gar.cli.options import Json, Model, Overwrite
from gar.cli.output import show, working


def adapt(
    sources: Annotated[
        list[str],
        Argument(
            help="Reviewed results folders, tables of labels or datasets, "
            "and key.path=value changes to the preset adapt."
        ),
    ],
    out: Annotated[Path, Option(help="The run's folder, which gets the new model.")],
    model: Model = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn from your corrections, and say whether that gave a better model."""
    overrides = [item for item in sources if "=" in item and not Path(item).exists()]
    paths = [item for item in sources if item not in overrides]
    if not paths:
        raise typer.BadParameter("name at least one folder")

    with working():
        result = gar.adapt(paths, out, overrides, model=model, overwrite=overwrite)
    show(result, as_json, _lines(result))


def _lines(result: dict[str, Any]) -> list[str]:
    lines = []
    for key, title in (("learned", "Learned from"), ("held_out", "Held out")):
        counts = result[key]
        noun = "rally" if counts["rallies"] == 1 else "rallies"
        lines.append(f"{title}: {counts['events']} event(s) of {counts['rallies']} {noun}")

    events = result["held_out"]["events"]
    if events:
        for key in ("before", "after"):
            score = result[key]
            right = f"{score['right']} of {events} right"
            lines.append(f"{key.capitalize():<7}{score['accuracy']:5.1f}%  ({right})")
    return [*lines, result["verdict"], f"New model: {result['model']}"]
