"""Loading a preset or a YAML file, with ``key.path=value`` overrides, as validated settings.

A config can build on another in two ways:

- A file with the line ``extends: parent`` starts from that preset or file, and changes the keys
  that it lists.
- The name ``base+variant`` starts from ``base``, and changes the keys that are written in the
  file of ``variant``. The variant's own ``extends`` line is ignored.
"""

import re
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from gar.core import limits
from gar.core.errors import GarError, bad_input, first_line, suggest
from gar.core.files import read_text

# A config before validation: nested dictionaries, one for each section.
Tree = dict[str, Any]

# An error message quotes at most this many characters of a wrong value.
_QUOTED_LENGTH = 60

_CORRECT_THE_CONFIG = "Correct it in the config or override it with key.path=value."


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


def load_config(schema: type[S], family: str, name: str | Path, overrides: Sequence[str] = ()) -> S:
    """Load a config, apply the overrides and validate the result.

    Arguments:
        schema: The settings class that the config must fit.
        family: The folder of ``configs/`` that holds the presets.
        name: A preset's name, a YAML file, or several of these joined by ``+``.
        overrides: Arguments of the form ``key.path=value``.
    """
    tree = read_config(name, family)
    tree = merged(tree, override_tree(overrides))
    return validate(schema, tree, name)


def read_config(name: str | Path, family: str) -> Tree:
    """Return the keys that a config and those it builds on set, without checking them."""
    return _read_config(str(name), family, folder=Path())


def presets(family: str) -> dict[str, Path]:
    """Return the file of each preset in the folder ``configs/<family>``, by the preset's name."""
    package = Path(__file__).resolve().parents[1]
    configs = package / "configs"
    if not configs.is_dir():
        # A wheel holds the folder inside the package, and a checkout holds it beside the package.
        configs = package.parent / "configs"
    files = sorted((configs / family).rglob("*.yaml"))
    return {path.stem: path for path in files}


def preset_summary(file: Path) -> str:
    """Return what a preset is for, which the comment on its first line says."""
    first_line, _, _ = file.read_text(encoding="utf-8").partition("\n")
    return first_line.removeprefix("#").strip()


def merged(base: Tree, changes: Tree) -> Tree:
    """Return a copy of ``base`` in which the keys of ``changes`` have their new values.

    A section that both have is merged in the same way. Any other value is replaced whole.
    """
    result = dict(base)
    for key, new_value in changes.items():
        old_value = base.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            result[key] = merged(old_value, new_value)
        else:
            result[key] = new_value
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


def override_tree(overrides: Sequence[str]) -> Tree:
    """Turn ``key.path=value`` arguments into nested sections. Each value is read as YAML."""
    tree: Tree = {}
    for override in overrides:
        key_path, equals_sign, text = override.partition("=")
        if not equals_sign or not key_path:
            raise bad_input(override, "this is not an override", "Write it as key.path=value.")
        value = parse_yaml(text, override, "Correct it, and quote an override that has spaces.")
        keys = key_path.strip().split(".")
        for key in reversed(keys):
            value = {key: value}
        tree = merged(tree, value)
    return tree


def validate(schema: type[S], tree: Any, source: Path | str, fix: str = _CORRECT_THE_CONFIG) -> S:
    """Build settings from ``tree``, or raise a ``GarError`` that explains its first mistake.

    The message names ``source``, and ends with ``fix`` where a value is wrong or missing.
    """
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        raise _explain(error, schema, source, fix) from error


def _read_config(
    name: str,
    family: str,
    folder: Path,
    children: tuple[Path, ...] = (),
    follow_extends: bool = True,
) -> Tree:
    """Read a config together with those that it builds on.

    Arguments:
        name: A preset's name, a file, or ``base+variant``.
        family: The folder of ``configs/`` that holds the presets.
        folder: The folder that a relative file name starts from.
        children: The files whose ``extends`` lines led here, for noticing a cycle.
        follow_extends: Whether to start from the config that the ``extends`` line names.
    """
    known = presets(family)
    path = known.get(name, folder / name)
    if not path.is_file():
        if "+" not in name:
            raise bad_input(name, "there is no such preset or file", suggest(name, known))
        base_name, _, variant_name = name.rpartition("+")
        base = _read_config(base_name, family, folder, children)
        variant = _read_config(variant_name, family, folder, children, follow_extends=False)
        return merged(base, variant)

    if path.resolve() in children:
        raise bad_input(path, "it extends itself", "Correct its 'extends' line.")
    tree = _read_file(path)
    parent_name = tree.pop("extends", None)
    if parent_name is None or not follow_extends:
        return tree

    children = (*children, path.resolve())
    parent = _read_config(str(parent_name), family, path.parent, children)
    return merged(parent, tree)


def _read_file(path: Path) -> Tree:
    text = read_text(path, limits.CONFIG_BYTES)
    tree = parse_yaml(text, path)
    if not isinstance(tree, dict):
        cause = "a config must be 'key: value' lines"
        raise bad_input(path, cause, "Start from one of the presets.")
    return tree


def _explain(
    error: ValidationError, schema: type[Settings], source: Path | str, fix: str
) -> GarError:
    """Turn one of pydantic's complaints into a message that names the key."""
    problems = error.errors()
    # A misspelt key makes the right one missing too, and the misspelling is what to tell.
    problem = next((found for found in problems if found["type"] != "missing"), problems[0])
    location = problem["loc"]
    key_path = ".".join(str(key) for key in location)

    if problem["type"] == "extra_forbidden":
        *section, unknown_key = location
        fix = suggest(str(unknown_key), _keys_of_section(schema, section))
        return bad_input(source, f"unknown key '{key_path}'", fix)
    if problem["type"] == "missing":
        return bad_input(source, f"'{key_path}' is missing", fix)
    if problem["type"] == "value_error":
        # It comes from one of gar's own validators, whose message is complete.
        return bad_input(source, problem["msg"].removeprefix("Value error, "), fix)

    subject = f"'{key_path}'" if location else "its settings"
    value = str(problem["input"])[:_QUOTED_LENGTH]
    reason = problem["msg"][0].lower() + problem["msg"][1:]
    if problem["type"] == "model_type":
        reason = "it should be a section of keys and values"
    return bad_input(source, f"{subject} cannot be {value!r}: {reason}", fix)


def _keys_of_section(schema: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    """Return the keys that the section at ``location`` accepts."""
    for key in location:
        if isinstance(key, str) and key in schema.model_fields:
            annotation = schema.model_fields[key].annotation
            schema = _section_class(annotation) or schema
    return list(schema.model_fields)


def _section_class(annotation: Any) -> type[BaseModel] | None:
    """Return the settings class in an annotation such as ``Section`` or ``Section | None``."""
    for option in (annotation, *typing.get_args(annotation)):
        if hasattr(option, "model_fields"):
            return option
    return None


# Parsing YAML that a person typed, with errors that name the line.


# Aliases that refer to each other expand exponentially, so only this many are allowed.
MAX_ALIASES = 16

# A tab in the indentation, which YAML forbids, is read as this many columns.
TAB_WIDTH = 4

_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_TRAILING_SPACE = re.compile(r"[ \t]+$", re.MULTILINE)
_NO_BREAK_SPACE = "\xa0"

# PyYAML lets built-in errors escape for values such as the date 2020-13-45.
_PARSE_ERRORS = (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError)


class _StrictLoader(yaml.SafeLoader):
    """A safe loader that limits aliases, refuses repeated keys and makes every key a string."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.alias_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            self.alias_count += 1
        if self.alias_count > MAX_ALIASES:
            problem = f"more than {MAX_ALIASES} aliases"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # Plain YAML would silently keep the last of two equal keys.
        seen = set()
        for key_node, _ in node.value:
            name = str(key_node.value)
            if name in seen:
                problem = f"the key '{name}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen.add(name)

        mapping = super().construct_mapping(node, deep)
        return {str(key): value for key, value in mapping.items()}


def _tidy_white_space(text: str) -> str:
    """Remove the invisible mistakes that editors and copying from a web page leave."""
    text = text.replace(_NO_BREAK_SPACE, " ")
    text = _INDENT.sub(lambda indent: indent.group().expandtabs(TAB_WIDTH), text)
    return _TRAILING_SPACE.sub("", text)


def parse_yaml(text: str, source: Path | str, fix: str = "Correct it.") -> Any:
    """Return the value that ``text`` holds. Errors name ``source`` as the text's origin."""
    try:
        return yaml.load(_tidy_white_space(text), _StrictLoader)
    except _PARSE_ERRORS as error:
        problem = getattr(error, "problem", None) or first_line(error)
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else None
        cause = f"this is not valid YAML ({problem})"
        raise bad_input(source, cause, fix, line) from error
