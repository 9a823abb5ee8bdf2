"""Sports, datasets, heads, priors, loss terms and models, each found by its name.

Saved models and configs hold only such names. A name is looked up here and is never imported, so
opening a file cannot run code. gar's own entries are listed in ``gar/__init__.py``.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from gar.core.errors import accepts, bad_input, suggest
from gar.core.own_code import import_entry_points, source_hash

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Entries of one ``kind`` by name. A user adds one with the function ``gar.<registrar>``."""

    def __init__(self, kind: str, registrar: str = "") -> None:
        self.kind = kind
        self.registrar = registrar
        self._builtins: dict[str, str] = {}
        self._added: dict[str, Entry] = {}
        self._sources: dict[str, str] = {}

    def add_builtin(self, name: str, location: str) -> None:
        """List one of gar's own entries as ``module:attribute``. It is imported on first use."""
        self._builtins[name] = location

    def add(self, name: str, entry: Entry) -> None:
        """Add a user's entry. It replaces an earlier one, so that a notebook cell can run twice."""
        if name in self._builtins:
            cause = f"gar has its own {self.kind} of this name"
            raise bad_input(f"{self.kind} '{name}'", cause, "Choose another name.")
        self._added[name] = entry
        self._sources[name] = source_hash(entry)  # now, while its file holds what is running

    def decorator(self, name: str, argument: str) -> Callable[[Any], Any]:
        """Return what adds a class or a function, which gar will call with one ``argument``."""
        if not isinstance(name, str):
            usage = f'@{self.registrar}("my-{self.kind.split()[0]}")'
            raise TypeError(f"{self.registrar} needs a name, as in {usage}.")

        def register(entry: Any) -> Any:
            source = f"{self.kind} '{name}'"
            if not callable(entry) or (hasattr(entry, "forward") and not isinstance(entry, type)):
                cause = f"it is an instance of {type(entry).__name__}"
                raise bad_input(source, cause, "Register the class, which gar then builds.")
            if isinstance(entry, type) and not accepts(entry, ["spec"]):
                cause = "it cannot be built from one spec"
                raise bad_input(source, cause, "Give it __init__(self, spec).")
            if not accepts(entry, [argument]):
                cause = "it cannot be called with one argument"
                raise bad_input(source, cause, f"Let it take only {argument}.")
            self.add(name, entry)
            return entry

        return register

    def sources(self, *names: str | None) -> dict[str, str]:
        """Return a hash of the code of each of these entries that is a user's own."""
        own = [name for name in names if name and not self.is_builtin(name) and name in self]
        return {f"{self.kind} '{name}'": self._sources[name] for name in own}

    def __getitem__(self, name: str) -> Entry:
        if name in self._builtins:
            return resolve_name(self._builtins[name])
        if name in self:
            return self._added[name]
        raise bad_input(f"{self.kind} '{name}'", f"there is no such {self.kind}", self._fix(name))

    def is_builtin(self, name: str) -> bool:
        return name in self._builtins

    def check(self, name: str, source: Path | str, key: str) -> None:
        """Raise an error if ``name``, which ``source`` gives under ``key``, is not registered."""
        if name not in self:
            cause = f"'{key}' cannot be '{name}': there is no such {self.kind}"
            raise bad_input(source, cause, self._fix(name))

    def _fix(self, name: str) -> str:
        fixes = [suggest(name, self)] if any(self) else []
        if self.registrar:
            fixes.append(f"A {self.kind} of your own needs gar.{self.registrar} first,")
            fixes.append("in the same Python process or in a file: gar --plugin FILE COMMAND.")
        return " ".join(fixes)

    def __iter__(self) -> Iterator[str]:
        yield from self._builtins
        import_entry_points()  # only now, so that finding one of gar's own costs nothing
        yield from list(self._added)


HEADS: Registry[Any] = Registry("head", "register_head")
PRIORS: Registry[Any] = Registry("prior", "register_prior")
LOSS_TERMS: Registry[Any] = Registry("loss term", "register_loss")
OWN_DATASETS: Registry[Any] = Registry("dataset", "register_dataset")
DATASET_READERS: Registry[Any] = Registry("dataset layout")
MODELS: Registry[Path] = Registry("model")
