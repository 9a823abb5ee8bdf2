"""Loading a preset or a YAML file, with overrides, as validated settings.

A config can build on another in two ways:

- A file with the line ``extends: parent`` starts from that preset or file, and changes the keys
  that it lists.
- The name ``base+variant`` starts from ``base``, and changes the keys that are written in the
  file of ``variant``. The variant's own ``extends`` line is ignored. ``base+key.path=value``
  changes one key.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from gar.core import limits
from gar.core.errors import bad_input, first_line, suggest
from gar.core.files import read_text

Tree = dict[str, Any]
"""A config before validation: nested dictionaries, one for each section."""

Overrides = Sequence[str | Mapping[str, Any]]
"""Changes to a config, each as ``"train.seed=3"`` or as ``{"train.seed": 3}``. The later wins."""

Precision = Literal["auto", "fp32", "bf16", "fp16"]

MAX_ALIASES = 16  # YAML aliases that refer to each other expand exponentially


class Settings(BaseModel):
    """The base class of every config section. It is immutable and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        protected_namespaces=(),  # older versions of pydantic warn of a field called model_*
    )


S = TypeVar("S", bound=Settings)


def load_config(schema: type[S], family: str, name: str | Path, overrides: Overrides = ()) -> S:
    """Load a preset of ``configs/<family>``, a YAML file, or several of these joined by ``+``."""
    tree = merged(read_config(name, family), override_tree(overrides))
    return validate(schema, tree, name)


def read_config(
    name: str | Path,
    family: str,
    children: tuple[Path, ...] = (),
    follow_extends: bool = True,
) -> Tree:
    """Return the keys that a config and those it builds on set, without checking them.

    ``children`` are the files whose ``extends`` lines led here. A name is relative to the last.
    """
    name = str(name)
    known = presets(family)
    folder = children[-1].parent if children else Path()
    path = known.get(name, folder / name)
    if not path.is_file():
        # The sign of an exponent, as in 1e+3, joins nothing.
        joined = re.fullmatch(r"(.*)(?<![0-9]e)\+(.*)", name)
        if joined is None:
            raise bad_input(name, "there is no such preset or file", suggest(name, known))
        base_name, variant_name = joined.groups()
        base = read_config(base_name, family, children)
        if "=" in variant_name and not (folder / variant_name).is_file():
            return merged(base, override_tree([variant_name]))
        variant = read_config(variant_name, family, children, follow_extends=False)
        return merged(base, variant)

    if any(path.samefile(child) for child in children):
        raise bad_input(path, "it extends itself", "Correct its 'extends' line.")
    tree = parse_yaml(read_text(path, limits.CONFIG_BYTES), path)
    if not isinstance(tree, dict):
        cause = "a config must be 'key: value' lines"
        raise bad_input(path, cause, "Start from one of the presets.")

    parent = tree.pop("extends", None)
    if parent is None or not follow_extends:
        return tree
    return merged(read_config(parent, family, (*children, path)), tree)


def presets(family: str) -> dict[str, Path]:
    """Return the file of each preset in the folder ``configs/<family>``, by the preset's name."""
    package = Path(__file__).resolve().parents[1]
    configs = package / "configs"
    if not configs.is_dir():
        # A wheel holds the folder inside the package, and a checkout holds it beside the package.
        configs = package.parent / "configs"
    return {path.stem: path for path in sorted((configs / family).rglob("*.yaml"))}


def preset_summary(file: Path) -> str:
    """Return what a preset is for, which the comment on its first line says."""
    comment, _, _ = file.read_text(encoding="utf-8").partition("\n")
    return comment.removeprefix("#").strip()


def override_tree(overrides: Overrides) -> Tree:
    """Turn overrides into nested sections. The value in ``key.path=value`` is read as YAML."""
    tree: Tree = {}
    for override in overrides:
        if isinstance(override, str):
            key_path, equals_sign, text = override.partition("=")
            if not equals_sign or not key_path:
                raise bad_input(override, "this is not an override", "Write it as key.path=value.")
            fix = "Correct it, and quote an override that has spaces."
            changes = {key_path.strip(): parse_yaml(text, override, fix)}
        else:
            changes = _plain(override)

        for key_path, value in changes.items():
            for key in reversed(key_path.split(".")):
                value = {key: value}
            tree = merged(tree, value)
    return tree


def as_words(overrides: Overrides) -> list[str]:
    """Return overrides as they would be typed, each as ``key.path=value``."""
    words = []
    for override in overrides:
        if isinstance(override, str):
            words.append(override)
            continue
        for key, value in flattened(override_tree([override])).items():
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            words.append(f"{key}={text}")
    return words


def _plain(value: Any) -> Any:
    """Return a Python value in the types that a YAML file would give."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # a NumPy number, an array or a tensor
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, int | float | str | None) else str(value)


def merged(base: Tree, changes: Tree) -> Tree:
    """Return ``base`` with ``changes``. Sections are merged, and other values replaced whole."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict):
            value = merged(base[key], value)
        result[key] = value
    return result


def flattened(tree: Tree) -> Tree:
    """Return the values of nested sections under keys such as ``train.seed``."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat |= {f"{key}.{inner}": each for inner, each in flattened(value).items()}
        else:
            flat[str(key)] = value
    return flat


def validate(
    schema: type[S],
    tree: Any,
    source: Path | str,
    fix: str = "Correct it in the config or override it with key.path=value.",
) -> S:
    """Build settings from ``tree``, or raise an error that names ``source`` and the wrong key."""
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key makes the right one missing too, and the misspelling is what to tell.
        problem = next((found for found in problems if found["type"] != "missing"), problems[0])
        location = problem["loc"]
        key_path = ".".join(map(str, location))

        if problem["type"] == "extra_forbidden":
            section: type[BaseModel] = schema
            for key in location[:-1]:
                if isinstance(key, str) and key in section.model_fields:
                    section = section_class(section.model_fields[key].annotation) or section
            cause = f"unknown key '{key_path}'"
            fix = suggest(str(location[-1]), section.model_fields)
        elif problem["type"] == "missing":
            cause = f"'{key_path}' is missing"
        elif problem["type"] == "value_error":  # gar's own validators give a whole message
            cause = problem["msg"].removeprefix("Value error, ")
        else:
            subject = f"'{key_path}'" if location else "its settings"
            reason = problem["msg"][0].lower() + problem["msg"][1:]
            if problem["type"] == "model_type":
                reason = "it should be a section of keys and values"
            cause = f"{subject} cannot be {str(problem['input'])[:60]!r}: {reason}"
        raise bad_input(source, cause, fix) from error


def section_class(annotation: Any) -> type[Settings] | None:
    """Return the settings class in ``Section``, ``Section | None`` or ``dict[str, Section]``."""
    for option in (annotation, *get_args(annotation)):
        if hasattr(option, "model_fields"):
            return option
    return None


def parse_yaml(text: str, source: Path | str, fix: str = "Correct it.") -> Any:
    """Read YAML that a person typed. Errors name ``source`` and the line."""
    # Editors and web pages leave no-break spaces and tabs, which YAML forbids.
    text = text.replace("\xa0", " ")
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent.group().expandtabs(4), text)
    text = re.sub(r"(?m)[ \t]+$", "", text)
    try:
        return yaml.load(text, _StrictLoader)
    except Exception as error:  # PyYAML lets built-in errors escape, as for the date 2020-13-45
        problem = getattr(error, "problem", None) or first_line(error)
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else None
        raise bad_input(source, f"this is not valid YAML ({problem})", fix, line) from error


class _StrictLoader(yaml.SafeLoader):
    """A safe loader that limits aliases, refuses repeated keys and makes every key a string."""

    alias_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            self.alias_count += 1
        if self.alias_count > MAX_ALIASES:
            problem = f"more than {MAX_ALIASES} aliases"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key_node, _ in node.value:
            name = str(key_node.value)
            if name in seen:
                problem = f"the key '{name}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen.add(name)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


# YAML 1.1 takes 1e-3 for a text, as which it would reach the options of a user's own head.
_StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"-?[0-9]+e[-+][0-9]+$"), list("-0123456789")
)
