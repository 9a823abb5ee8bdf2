"""The saved model: one safetensors file whose header holds the model's ``ModelInfo`` as JSON."""

import os
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any

import torch

from gar.core.config import Tree, validate
from gar.core.devices import keeping_random_state
from gar.core.errors import as_path, bad_input, first_line, suggest
from gar.core.files import ANY_VERSION, has_format, read_json
from gar.core.progress import notice
from gar.core.registry import MODELS
from gar.core.sport import SPORTS
from gar.core.tensors import HOW_TO_RESTORE, load_tensors, load_weights, save_tensors
from gar.models.recogniser import ModelInfo, Recogniser

FORMAT = "gar-model"
VERSION = 3
MODEL_FILE = "model.safetensors"
RUN_FORMAT = "gar-run"
RUN_FILE = "run.json"
DEFAULT_MODEL = "bundled"
HUB_PREFIX = "hf-hub:"

# What models and runs of earlier versions leave unsaid.
SPORT_OF_VERSION_1 = "volleyball"
DEFAULT_OF_VERSION_1 = "bundled-boxes"  # the model that they call "bundled"
PROTOCOL_BEFORE_VERSION_3 = {"collective_protocol": "centred"}

ModelPath = str | os.PathLike[str] | None  # a file, a run, a name, or None for the default


def save_model(model: Recogniser, path: Path) -> None:
    """Write a model for others to use, so of each path on this machine only the name is kept."""
    info = model.info.model_dump(mode="json")
    sections = _sections_with_paths(info)
    for key, private in private_paths(model.info).items():
        sections[key][key] = PureWindowsPath(private).name
    save_tensors(path, FORMAT, VERSION, model.state_dict(), {"info": info})


def load_model(model: ModelPath = None) -> Recogniser:
    """Return a model on the CPU, in evaluation mode. The file holds its backbone too."""
    file = model_file(model)
    weights, header = load_tensors(file, FORMAT, VERSION)
    info = _info_of(header, file)

    # A model that lies in its run's folder gets its whole paths again.
    run_file = file.parent / RUN_FILE
    if has_format(run_file, RUN_FORMAT):
        paths = read_json(run_file, RUN_FORMAT, ANY_VERSION).get("paths", {})
        tree = info.model_dump(mode="json")
        for key, section in _sections_with_paths(tree).items():
            if key in paths and PureWindowsPath(paths[key]).name == section.get(key):
                section[key] = paths[key]
                info = ModelInfo.model_validate(tree)

    info.model.check_registered(file)
    SPORTS.check(info.sport, file, "sport")
    fix = HOW_TO_RESTORE
    if own := info.model.sources():
        fix = (
            f"The {' or the '.join(own)} has other layers than the one that was trained. "
            "Register the class as it was then, or train again."
        )
    # Weights made under inference_mode could not be used to find each actor's influence.
    with keeping_random_state(), torch.inference_mode(False):
        recogniser = Recogniser(info)
        load_weights(recogniser, weights, file, fix)
    for part in [part for part in own if info.sources.get(part, own[part]) != own[part]]:
        notice(f"Warning: {file}: the code of the {part} has changed since this model was trained.")
    return recogniser.eval()


def describe_model(model: ModelPath) -> dict[str, Any]:
    """Return what ``gar inspect`` prints. It builds nothing, so a head need not be registered."""
    file = model_file(model)
    weights, header = load_tensors(file, FORMAT, VERSION)
    info = _info_of(header, file)
    return {
        "file": str(file),
        "format": FORMAT,
        "version": header["version"],
        "weights": sum(tensor.numel() for tensor in weights.values()),
        "has_rally_order": info.order is not None,
        **info.model_dump(mode="json", exclude={"order", "context_order", "videos"}),
    }


def _info_of(header: dict[str, Any], file: Path) -> ModelInfo:
    info = validate(ModelInfo, header.get("info"), file, "Copy the model again, or upgrade gar.")
    if header["version"] == 1:
        info = info.model_copy(update={"sport": SPORT_OF_VERSION_1})
    if header["version"] < 3:
        info = info.model_copy(update={"data": PROTOCOL_BEFORE_VERSION_3 | info.data})
    return info


def model_file(model: ModelPath) -> Path:
    """Return the file that ``--model`` means."""
    if model is None:
        return MODELS[DEFAULT_MODEL]
    path = as_path(model, "model")
    if os.fspath(model) in MODELS and not path.exists():
        return MODELS[os.fspath(model)]
    if os.fspath(model).startswith(HUB_PREFIX):
        return _download(path.as_posix())
    if _resembles_bundled(path):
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


def _download(name: str) -> Path:
    """Fetch ``hf-hub:user/name[@revision]``. With no network, the hub's cache has the last one."""
    from huggingface_hub import errors, hf_hub_download

    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    try:
        return Path(hf_hub_download(repository, MODEL_FILE, revision=revision or None))
    except errors.RevisionNotFoundError as error:
        cause = f"{repository} has no revision '{revision}'"
        raise bad_input(name, cause, "Name a branch, a tag or a commit.") from error
    except errors.RepositoryNotFoundError as error:
        fix = "Write hf-hub:user/name, and set HF_TOKEN for a private model."
        raise bad_input(name, "the hub shows no such model", fix) from error
    except Exception as error:  # the hub's client raises its own kinds, and those of its transport
        cause = f"its {MODEL_FILE} cannot be fetched from the hub ({first_line(error)})"
        fix = "Check the network, and that hf-hub:user/name is a model of gar's."
        raise bad_input(name, cause, fix) from error


def is_model(path: Path) -> bool:
    """Say whether ``path`` is a saved model, a folder with one, or the name of gar's own."""
    if path.is_dir():
        is_also_a_dataset = (path / "videos").is_dir()
        return (path / MODEL_FILE).exists() and not is_also_a_dataset
    if str(path).startswith(HUB_PREFIX):
        return True
    return _resembles_bundled(path) or path.suffix.lower() == ".safetensors"


def _resembles_bundled(path: Path) -> bool:
    is_bare_name = str(path) == path.stem and not path.exists()
    return is_bare_name and bool(get_close_matches(path.name.lower(), list(MODELS)))


def private_paths(info: ModelInfo) -> dict[str, str]:
    """Return the paths that lead out of the working folder. A run keeps them for its model."""
    paths = {}
    for key, section in _sections_with_paths(info.model_dump(include={"actors", "data"})).items():
        path = section.get(key)
        if path and (PureWindowsPath(path).anchor or path.startswith(("~", ".."))):
            paths[key] = path
    return paths


def _sections_with_paths(info: Tree) -> dict[str, Tree]:
    """Return each key that may hold a path, with the section that it is in."""
    actors = info["actors"]
    return {"name": actors["detector"], "weights": actors["backbone"] or {}, "tracks": info["data"]}
