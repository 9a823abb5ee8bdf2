"""Write docs/config.md, the reference of every config key, from the settings classes.

Run it after changing a settings class. A key's meaning is the docstring under its field. That is
read from the source here, because pydantic would otherwise parse it whenever gar is imported.
"""

import ast
import inspect
import textwrap
import typing
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic_core import to_jsonable_python

from gar.core.config import Settings, section_class
from gar.identify.settings import Experiment, Table
from gar.training.config import TrainConfig

PAGE = Path(__file__).resolve().parents[1] / "docs" / "config.md"

SCHEMA_OF_COMMAND: dict[str, type[Settings]] = {
    "gar train": TrainConfig,
    "gar identify": Experiment,
    "gar identify --table": Table,
}

INTRODUCTION = """\
<!-- Written by tools/config_reference.py. Edit the settings classes and run it again. -->

# Config reference

This page lists every key of the three kinds of config: those of [`gar train`](#gar-train), of
[`gar identify`](#gar-identify) and of [`gar identify --table`](#gar-identify---table).
`gar extract` and `gar benchmark` take the same configs as `gar train`.
[Training](train.md#configs) explains how to write a config and how to override its keys.

A key has its default only if neither the preset nor you set it. `gar config NAME` prints the values
that a preset really uses. An unknown key, or a value outside its range, is refused.
"""


class Key(NamedTuple):
    """One row of the reference. ``path`` is the key's full name, such as ``train.seed``."""

    path: str
    type: str
    default: str
    meaning: str


class Section(NamedTuple):
    """One table of the reference. The top level of a config has an empty ``path``."""

    path: str
    keys: list[Key]


def render() -> str:
    """Return the whole page."""
    lines = [INTRODUCTION]
    for command, schema in SCHEMA_OF_COMMAND.items():
        lines += [f"## {command}", ""]
        for section in sections(schema):
            if section.path:
                lines += [f"### {section.path}", ""]
            lines += ["| key | type | default | meaning |", "|---|---|---|---|"]
            for key in section.keys:
                lines.append(f"| `{key.path}` | {key.type} | {key.default} | {key.meaning} |")
            lines.append("")
    return "\n".join(lines)


def sections(schema: type[Settings], path: str = "", default: object = None) -> Iterator[Section]:
    """Yield the section at ``path``, and then every section inside it."""
    prefix = f"{path}." if path else ""
    meanings = field_docstrings(schema)
    types = schema.model_json_schema()["properties"]

    keys = []
    for name in schema.model_fields:
        value = describe_default(schema, name, default)
        keys.append(Key(prefix + name, describe_type(types[name]), value, meanings.get(name, "")))
    yield Section(path, keys)

    for name, field in schema.model_fields.items():
        inner = section_class(field.annotation)
        if inner is not None:
            is_mapping = typing.get_origin(field.annotation) is dict
            inner_path = f"{prefix}{name}.NAME" if is_mapping else prefix + name
            yield from sections(inner, inner_path, field.default)


def field_docstrings(schema: type[Settings]) -> dict[str, str]:
    """Return the docstring under each field that has one, as a line of Markdown."""
    source = textwrap.dedent(inspect.getsource(schema))
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.ClassDef)

    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                one_line = " ".join(text.split())
                docstrings[name] = one_line.replace("``", "`").replace("|", r"\|")
    return docstrings


def describe_type(schema: dict[str, Any]) -> str:
    """Put a JSON schema into words, such as ``integer ≥ 1 and ≤ 64``."""
    if "anyOf" in schema:
        return ", or ".join(describe_type(option) for option in schema["anyOf"])
    if "enum" in schema:
        *others, last = [f"`{choice}`" for choice in schema["enum"]]
        return f"{', '.join(others)} or {last}"
    if "$ref" in schema or "allOf" in schema:  # older pydantic wraps a reference in allOf
        return "section"
    if "prefixItems" in schema:
        items = schema["prefixItems"]
        return f"list of {len(items)} ({describe_type(items[0])})"
    if schema["type"] == "array":
        return f"list ({describe_type(schema['items'])})"
    if schema["type"] == "object":
        return "mapping"

    name = {"string": "text", "boolean": "true or false"}.get(schema["type"], schema["type"])
    signs = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    bounds = [f"{sign} {schema[bound]:,.12g}" for bound, sign in signs.items() if bound in schema]
    return f"{name} {' and '.join(bounds)}".strip()


def as_yaml(value: Any) -> str:
    """Return a value as it is written in a config."""
    in_a_list = yaml.safe_dump([to_jsonable_python(value)], default_flow_style=True)
    return f"`{in_a_list.strip()[1:-1]}`"


def describe_default(schema: type[Settings], name: str, section_default: object) -> str:
    """Return a key's default. A section that is left out altogether may have other defaults."""
    field = schema.model_fields[name]
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Settings):
        return "see below"

    if isinstance(section_default, schema):
        when_left_out = getattr(section_default, name)
        if when_left_out != default:
            return f"{as_yaml(default)}, or {as_yaml(when_left_out)} if the section is left out"
    return as_yaml(default)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
    print(f"Written to {PAGE}")
