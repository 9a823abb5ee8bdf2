"""Parsing YAML that a person typed, with errors that name the line."""

import re
from pathlib import Path
from typing import Any

import yaml

from gar.core.errors import bad_input, first_line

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
    """Return the value that ``text`` holds. Errors name ``source`` as the text's origin.

    Example:
        >>> parse_yaml("train: {seed: 3}", "my.yaml")
        {'train': {'seed': 3}}
    """
    try:
        return yaml.load(_tidy_white_space(text), _StrictLoader)
    except _PARSE_ERRORS as error:
        problem = getattr(error, "problem", None) or first_line(error)
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else None
        cause = f"this is not valid YAML ({problem})"
        raise bad_input(source, cause, fix, line) from error
