"""The saved model: one safetensors file whose header holds the model's ``ModelInfo`` as JSON."""

import os
from difflib import get_close_matches
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import torch

from gar.core.config import Tree, validate
from gar.core.devices import keeping_random_state
from gar.core.errors import as_path, bad_input, suggest
from gar.core.files import ANY_VERSION, has_format, read_json
from gar.core.registry import HEADS, MODELS
from gar.core.sport import SPORTS
from gar.core.tensors import HOW_TO_RESTORE, load_tensors, load_weights, save_tensors
from gar.models.recogniser import ModelInfo, Recogniser

FORMAT = "gar-model"
VERSION = 3
MODEL_FILE = "model.safetensors"

RUN_FORMAT = "gar-run"
RUN_FILE = "run.json"

SPORT_OF_VERSION_1 = "volleyball"
"""Version 1 of models and of runs names no sport, and this one's rules applied to them all."""

PROTOCOL_BEFORE_VERSION_3 = {"collective_protocol": "centred"}
"""It was the default then, so models and runs left it out."""

DEFAULT_MODEL = "bundled"

DEFAULT_OF_VERSION_1 = "bundled-boxes"
"""The model that was called ``bundled`` in release 0.1."""

ModelPath = str | PathLike[str] | None
"""A saved model, a run folder, or ``bundled``. None is the bundled model too."""


def save_model(model: Recogniser, path: Path) -> None:
    """Write a model for others to use, so of each path on this machine only the name is kept."""
    info = model.info.model_dump(mode="json")
    paths = private_paths(model.info)
    for key, section in _sections_with_paths(info).items():
        if key in paths:
            section[key] = PureWindowsPath(paths[key]).name
    save_tensors(path, FORMAT, VERSION, model.state_dict(), {"info": info})


def private_paths(info: ModelInfo) -> dict[str, str]:
    """Return the paths that lead out of the working folder. A run keeps them for its model."""
    sections = _sections_with_paths(info.model_dump(include={"actors", "data"}))
    paths = {key: section[key] for key, section in sections.items() if section.get(key)}
    return {
        key: path
        for key, path in paths.items()
        if PureWindowsPath(path).anchor or path.startswith(("~", ".."))
    }


def _sections_with_paths(info: Tree) -> dict[str, Tree]:
    actors = info["actors"]
    return {"name": actors["detector"], "weights": actors["backbone"] or {}, "tracks": info["data"]}


def _with_paths_of_run(info: ModelInfo, folder: Path) -> ModelInfo:
    """Give a model that lies in its run's folder its whole paths again."""
    if not has_format(folder / RUN_FILE, RUN_FORMAT):
        return info
    paths = read_json(folder / RUN_FILE, RUN_FORMAT, ANY_VERSION).get("paths", {})
    tree = info.model_dump(mode="json")
    for key, section in _sections_with_paths(tree).items():
        if key in paths and PureWindowsPath(paths[key]).name == section.get(key):
            section[key] = paths[key]
    return ModelInfo.model_validate(tree) if paths else info


def resembles_own_model(path: Path) -> bool:
    """Say whether ``path`` is no file, but the name of one of gar's own models or nearly so."""
    is_bare_name = str(path) == path.stem and not path.exists()
    close_names = get_close_matches(path.name.lower(), list(MODELS))
    return is_bare_name and bool(close_names)


def model_file(model: ModelPath) -> Path:
    """Return the file that ``--model`` means."""
    if model is None:
        return MODELS[DEFAULT_MODEL]
    path = as_path(model, "model")
    if os.fspath(model) in MODELS and not path.exists():
        return MODELS[os.fspath(model)]
    if resembles_own_model(path):
        raise bad_input(path, "no such file or folder", suggest(path.name, MODELS))
    if not path.is_dir():
        return path
    if not (path / MODEL_FILE).exists():
        fix = "If it is a run, finish it by training into it again."
        inner_model = min(path.glob(f"*/{MODEL_FILE}"), default=None)
        if inner_model is not None:
            fix = f"Name one of the runs in it, such as {inner_model.parent}."
        raise bad_input(path, f"this folder has no {MODEL_FILE}", fix)
    return path / MODEL_FILE


def info_of(header: dict[str, Any], file: Path) -> ModelInfo:
    """Return the ``ModelInfo`` in the header of a model file of any version."""
    info = validate(ModelInfo, header.get("info"), file, "Copy the model again, or upgrade gar.")
    if header["version"] == 1:
        info = info.model_copy(update={"sport": SPORT_OF_VERSION_1})
    if header["version"] < 3:
        info = info.model_copy(update={"data": PROTOCOL_BEFORE_VERSION_3 | info.data})
    return info


def load_model(model: ModelPath = None) -> Recogniser:
    """Return a model on the CPU, in evaluation mode. The file holds its backbone too."""
    file = model_file(model)
    weights, header = load_tensors(file, FORMAT, VERSION)
    info = _with_paths_of_run(info_of(header, file), file.parent)
    HEADS.check(info.model.head.kind, file, "model.head.kind")
    SPORTS.check(info.sport, file, "sport")
    # Weights made under inference_mode could not be used to find each actor's influence.
    with keeping_random_state(), torch.inference_mode(False):
        recogniser = Recogniser(info)
        load_weights(recogniser, weights, file, _fix_for_weights(info.model.head.kind))
    return recogniser.eval()


def _fix_for_weights(head: str) -> str:
    """Return the remedy for weights that do not fit, in a file whose checksum is right."""
    if HEADS.is_builtin(head):
        return HOW_TO_RESTORE
    return (
        f"The head registered as '{head}' has other layers than the one that was trained. "
        "Register the class as it was then, or train again."
    )


# ``gar inspect`` for models. It reads the file alone, so a head need not be registered.


def is_model(path: Path) -> bool:
    """Say whether ``path`` is a saved model, a folder with one, or the name of gar's own."""
    if path.is_dir():
        is_also_a_dataset = (path / "videos").is_dir()
        return (path / MODEL_FILE).exists() and not is_also_a_dataset
    return resembles_own_model(path) or path.suffix.lower() == ".safetensors"


def describe_model(model: ModelPath) -> dict[str, Any]:
    """Return a saved model's settings, the size of its weights and what it was trained on."""
    file = model_file(model)
    weights, header = load_tensors(file, FORMAT, VERSION)
    info = info_of(header, file)
    return {
        "file": str(file),
        "format": FORMAT,
        "version": header["version"],
        "weights": sum(tensor.numel() for tensor in weights.values()),
        "has_rally_order": info.order is not None,
        **info.model_dump(mode="json", exclude={"order", "context_order", "videos"}),
    }
