"""Importing a user's own code when they ask for it, and noticing when it has been edited."""

import inspect
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gar.core.errors import bad_input, first_line

ENTRY_POINTS = "gar.plugins"

_has_imported = False


def import_plugin(name: str) -> None:
    """Import a module, or run a Python file. A fault in its own code keeps its traceback."""
    path = Path(name)
    if path.is_file():
        _run_file(path.resolve())
        return
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise bad_input(name, "there is no such plugin", "Give a Python file or a module's name.")

    sys.path.append(str(Path.cwd()))  # as under python -m gar, but behind all that is installed
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        fix = "Install it, or give the path of a Python file."
        raise bad_input(name, "there is no such module", fix) from error


def _run_file(path: Path) -> None:
    """Run it from its source, since Python's compiled copy can outlive a quick edit."""
    try:
        code = compile(path.read_bytes(), str(path), "exec")
    except (SyntaxError, ValueError) as error:
        cause = f"this is not valid Python ({getattr(error, 'msg', error)})"
        raise bad_input(path, cause, "Correct it.", getattr(error, "lineno", None)) from error

    module = ModuleType(f"gar_plugin_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # so that it can import the files beside it
    exec(code, vars(module))


def import_entry_points() -> None:
    """Import, once, each installed package that names a module in the group ``gar.plugins``."""
    global _has_imported
    if _has_imported:
        return
    _has_imported = True  # already now, as their code may look something up

    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS):
        try:
            point.load()
        except Exception as error:  # whatever its code raises
            cause = f"it cannot be imported ({first_line(error)})"
            source = f"the installed plugin {point.value}"
            raise bad_input(source, cause, "Repair it, or uninstall its package.") from error


def source_hash(entry: Any) -> str:
    """Hash a class or a function, its file, and the files near that from which it imports."""
    from gar.core.hashing import content_hash, hash_of

    while isinstance(entry, partial):
        entry = entry.func
    owner: Any = entry if inspect.isclass(entry) or inspect.isfunction(entry) else type(entry)
    parts = inspect.getmro(owner) if inspect.isclass(owner) else [owner]
    parts = [part for part in parts if part.__module__.partition(".")[0] not in ("gar", "torch")]

    # A notebook's class has no file, so its compiled methods stand for it.
    members = [member for part in parts for member in (part, *vars(part).values())]
    functions = [member for member in members if inspect.isfunction(member)]
    files: set[Path] = set()
    for function in functions:
        _add_files(function.__globals__, files)
    instructions = [_instructions(function.__code__) for function in functions]
    return hash_of(instructions, sorted(map(content_hash, files)))


def _add_files(names: dict[str, Any], files: set[Path], folder: Path | None = None) -> None:
    """Add the file of the module that has these global ``names``, and those that it imports."""
    if not isinstance(names.get("__file__"), str) or names["__name__"].partition(".")[0] == "gar":
        return
    path = Path(names["__file__"]).resolve()
    folder = folder or path.parent
    if path in files or not path.is_relative_to(folder):
        return
    if "site-packages" in path.parts[len(folder.parts) - 1 :] and path.parent != folder:
        return  # a library in an environment that lies beside the user's code
    files.add(path)
    for value in list(names.values()):
        if inspect.isclass(value) or inspect.isfunction(value):
            value = sys.modules.get(value.__module__)
        if inspect.ismodule(value):
            _add_files(vars(value), files, folder)


def _instructions(value: Any) -> Any:
    """Return what compiled code does, without where it was written."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, list(map(_instructions, value.co_consts))]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
