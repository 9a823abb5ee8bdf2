"""``gar presets`` and ``gar config``. Neither needs torch."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Option

from gar.cli import options
from gar.cli.output import show, working
from gar.core.errors import GarError, bad_input, suggest


class Family(StrEnum):
    """The kinds of config. Each has a folder of presets."""

    recognition = "recognition"
    identify = "identify"
    tables = "tables"


COMMAND_OF = {
    Family.recognition: "gar train",
    Family.identify: "gar identify",
    Family.tables: "gar identify --table",
}
SCHEMA_OF = {
    Family.recognition: "gar.training.config:TrainConfig",
    Family.identify: "gar.identify.settings:Experiment",
    Family.tables: "gar.identify.settings:Table",
}

MAIN_PRESETS = (
    "volleyball-boxes",
    "volleyball-crops",
    "volleyball",
    "custom",
    "features",
    "adapt",
    "intermittent",
)
"""The presets to begin with, which are listed first."""


def presets(as_json: options.Json = False) -> None:
    """List the configs that come with gar."""
    from gar.core.config import preset_summary, presets

    rows = []
    lines = []
    for family, command in COMMAND_OF.items():
        files = presets(family)
        whole = [files.pop(name) for name in MAIN_PRESETS if name in files]
        whole += [file for file in files.values() if file.parent.name == family]
        variants = [file for file in files.values() if file not in whole]
        for title, listed in ((f"For {command}:", whole), ("Variants of those:", variants)):
            if listed:
                lines.append(title)
            for file in listed:
                summary = preset_summary(file)
                rows.append({"name": file.stem, "family": family, "description": summary})
                lines.append(f"  {file.stem:<23}{summary}")
        lines.append("")
    lines.append("BASE+VARIANT, such as volleyball-boxes+tdrl, starts from BASE and changes the")
    lines.append("keys that VARIANT sets. gar config NAME shows every key of a config.")
    show(rows, as_json, lines)


def config(
    config: options.Config,
    overrides: options.Overrides = None,
    family: Annotated[
        Family | None, Option(help="The kind of config, where a name such as tdrl has several.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show every key of a config, as YAML that can be saved, edited and used."""
    with working():
        families = [family] if family else _families_that_fit(config, overrides or [])
        family, settings = _load_first(config, overrides or [], families)

    tree = settings.model_dump(mode="json")
    lines = [f"# A config for {COMMAND_OF[family]}."]
    if getattr(settings, "keeps_detector_of_init", False):
        # A detector that is written out would replace that of the model which training starts from.
        del tree["actors"]["detector"]
        lines.append("# The model of train.init brings its own architecture and detector.")
    show(tree, as_json, [*lines, _as_yaml(tree)])


def _families_that_fit(name: str, overrides: list[str]) -> list[Family]:
    """Return the families in which ``name`` can be read, those that know its sections first."""
    from gar.core.config import override_tree, presets, read_config

    changed_sections = override_tree(overrides).keys()
    unknown_sections = {}
    errors = {}
    for family in Family:
        try:
            sections = read_config(name, family).keys() | changed_sections
        except GarError as error:
            errors[family] = error
        else:
            known = resolve_name(SCHEMA_OF[family]).model_fields.keys()
            unknown_sections[family] = len(sections - known)
    if unknown_sections:
        return sorted(unknown_sections, key=unknown_sections.__getitem__)

    parts = [name] if Path(name).is_file() else name.split("+")
    every_preset = [preset for family in Family for preset in presets(family)]
    for part in parts:
        if part not in every_preset and not Path(part).is_file():
            fix = suggest(part, dict.fromkeys(every_preset))
            raise bad_input(part, "there is no such preset or file", fix)
    families_of_base = (family for family in Family if parts[0] in presets(family))
    raise errors[next(families_of_base, Family.recognition)]


def _load_first(name: str, overrides: list[str], families: list[Family]) -> tuple[Family, Any]:
    """Load the config as the first family that accepts it, or raise the first one's error."""
    from gar.core.config import load_config

    errors = []
    for family in families:
        try:
            if family is Family.recognition:
                from gar.training.config import load_train_config

                return family, load_train_config(name, overrides)
            return family, load_config(resolve_name(SCHEMA_OF[family]), family, name, overrides)
        except GarError as error:
            errors.append(error)
    raise errors[0]


def _as_yaml(tree: dict[str, Any]) -> str:
    """Return one key a line. Only a short list of plain values stays on its key's line."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_list(self, data: Any) -> yaml.SequenceNode:
            is_plain = not any(isinstance(item, dict | list) for item in data)
            is_short = len(str(data)) <= 60
            return self.represent_sequence("tag:yaml.org,2002:seq", data, is_plain and is_short)

    Dumper.add_representer(list, Dumper.represent_list)
    # Another encoding may lack a letter, which YAML can write as an escape.
    encoding = sys.stdout.encoding or "utf-8"
    is_unicode = encoding.lower() == "utf-8"
    text = yaml.dump(tree, Dumper=Dumper, sort_keys=False, allow_unicode=is_unicode, width=math.inf)
    return text.rstrip()
