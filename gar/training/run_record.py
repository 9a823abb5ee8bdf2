"""``run.json``: what a run was made from, and whether it has finished."""

from pathlib import Path
from typing import NamedTuple

from gar.core.config import Tree, merged, validate
from gar.core.contents import has_format
from gar.core.errors import OTHER_OUT, bad_input
from gar.core.files import read_json, write_json
from gar.recognition.store import (
    DEFAULT_MODEL,
    DEFAULT_OF_VERSION_1,
    MODEL_FILE,
    PROTOCOL_BEFORE_VERSION_3,
    RUN_FILE,
    RUN_FORMAT,
    SPORT_OF_VERSION_1,
)
from gar.training.checkpointer import CHECKPOINT_FILE
from gar.training.config import TrainConfig
from gar.training.inputs import Inputs, changed_inputs

FORMAT = RUN_FORMAT
VERSION = 3

KEYS_NAMED = 3
"""A message names so many of the settings that differ."""


class RunRecord(NamedTuple):
    """What ``run.json`` holds. A run whose ``first_version`` is 1 began without ``inputs``.

    Example:
        >>> RunRecord(TrainConfig(), clips="", inputs={}, finished=False).first_version
        3
    """

    config: TrainConfig
    clips: str
    inputs: Inputs
    finished: bool
    first_version: int = VERSION

    def write(self, folder: Path, paths: dict[str, str] | None = None) -> None:
        """Write the file, with the ``paths`` on this machine that the saved model leaves out."""
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "first_version": self.first_version,
            "finished": self.finished,
            "clips": self.clips,
            "inputs": self.inputs,
            "recipe": self.config.model_dump(mode="json"),
            "paths": paths or {},
        }
        write_json(folder / RUN_FILE, stored)


def earlier_run(folder: Path) -> RunRecord | None:
    """Return the run in ``folder``, unless there is none or it has nothing to show yet."""
    path = folder / RUN_FILE
    has_work = (folder / CHECKPOINT_FILE).exists() or (folder / MODEL_FILE).exists()
    if not has_work or not path.exists():
        return None

    if not has_format(path, FORMAT):
        raise bad_input(path, "this file is damaged, or is not gar's", OTHER_OUT)
    stored = read_json(path, FORMAT, VERSION)
    config = stored.get("recipe")
    if stored["version"] == 1 and isinstance(config, dict):
        config = merged(config, {"data": {"sport": SPORT_OF_VERSION_1}})
        if config.get("train", {}).get("init") == DEFAULT_MODEL:
            config = merged(config, {"train": {"init": DEFAULT_OF_VERSION_1}})
    if stored["version"] < 3 and isinstance(config, dict):
        config = merged({"data": PROTOCOL_BEFORE_VERSION_3}, config)
    finished = bool(stored.get("finished"))
    inputs = stored.get("inputs", {})
    if not isinstance(inputs, dict):
        raise bad_input(path, "the file is damaged", "Restore it or delete it.")
    first_version = stored.get("first_version", stored["version"])
    settings = validate(TrainConfig, config, path)
    return RunRecord(settings, stored.get("clips", ""), inputs, finished, first_version)


def difference_between(earlier: RunRecord, run: RunRecord) -> str | None:
    """Say what keeps ``run`` from carrying on with ``earlier``, if anything does."""
    keys = _differing_keys(earlier.config.deciding_keys(), run.config.deciding_keys())
    if keys:
        return f"other settings ({', '.join(keys[:KEYS_NAMED])})"
    if earlier.clips != run.clips:
        return "other clips or labels, or another detector or tracker"
    changed = changed_inputs(earlier.inputs, run.inputs)
    return f"other {' and '.join(changed)}" if changed else None


def _differing_keys(first: Tree, second: Tree) -> list[str]:
    keys = []
    for key in first | second:
        ours = first.get(key)
        theirs = second.get(key)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            keys += [f"{key}.{inner}" for inner in _differing_keys(ours, theirs)]
        elif ours != theirs:
            keys.append(key)
    return keys
