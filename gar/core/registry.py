"""Sports, dataset readers, heads and models, each found by its name.

Saved models and configs hold only such names. A name is looked up here and is never imported, so
opening a file cannot run code. gar's own entries are listed in ``gar/__init__.py``.
"""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from gar.core.errors import bad_input, suggest

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Entries of one ``kind`` by name. ``advice`` tells the user how to add one."""

    def __init__(self, kind: str, advice: str = "") -> None:
        self.kind = kind
        self.advice = advice
        self._builtins: dict[str, str] = {}
        self._added: dict[str, Entry] = {}

    def add_builtin(self, name: str, location: str) -> None:
        """List one of gar's own entries as ``module:attribute``. It is imported on first use."""
        self._builtins[name] = location

    def add(self, name: str, entry: Entry) -> None:
        """Add a user's entry. It replaces an earlier one, so that a notebook cell can run twice."""
        if name in self._builtins:
            cause = f"gar has its own {self.kind} of this name"
            raise bad_input(f"{self.kind} '{name}'", cause, "Choose another name.")
        self._added[name] = entry

    def __getitem__(self, name: str) -> Entry:
        if name in self._added:
            return self._added[name]
        if name in self._builtins:
            return resolve_name(self._builtins[name])
        raise bad_input(f"{self.kind} '{name}'", f"there is no such {self.kind}", self._fix(name))

    def is_builtin(self, name: str) -> bool:
        return name in self._builtins

    def check(self, name: str, source: Path | str, key: str) -> None:
        """Raise an error if ``name``, which ``source`` gives under ``key``, is not registered."""
        if name not in self:
            cause = f"'{key}' cannot be '{name}': there is no such {self.kind}"
            raise bad_input(source, cause, self._fix(name))

    def _fix(self, name: str) -> str:
        return f"{suggest(name, self)} {self.advice}".strip()

    def __iter__(self) -> Iterator[str]:
        return iter([*self._builtins, *self._added])


HEADS: Registry[Any] = Registry(
    "head", "A head of your own needs gar.register_head first, in the same Python process."
)
DATASET_READERS: Registry[Any] = Registry("dataset layout")
MODELS: Registry[Path] = Registry("model")
