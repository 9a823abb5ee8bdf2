"""Stored tensors: safetensors with a versioned JSON header and a checksum. Loading runs no code."""

import hashlib
import json
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from gar.core import limits
from gar.core.errors import bad_input, first_line
from gar.core.files import atomic_write, check_format

# The key of the safetensors metadata under which the JSON header is stored.
_HEADER_KEY = "gar"

HOW_TO_RESTORE = "Copy or download it again, or train it again."

# An error about weights names at most this many of them.
_FAULTS_NAMED = 2


def digest(tensors: Mapping[str, Tensor]) -> str:
    """Return a checksum of the tensors' values.

    Names are left out, so that a renamed weight is reported by its name and not as damage.
    """
    hashes = sorted(_hash_tensor(tensor) for tensor in tensors.values())
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def _hash_tensor(tensor: Tensor) -> bytes:
    values = tensor.detach().cpu().contiguous().flatten()
    raw = values.view(torch.uint8).numpy()
    return hashlib.sha256(raw.data).digest()


def save_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, Tensor], header: dict[str, Any]
) -> None:
    """Write tensors and a header atomically.

    Arguments:
        path: The file to write.
        kind: The name of the file's format.
        version: The version of that format.
        tensors: The tensors by name, on any device.
        header: JSON values to store with them.
    """
    # safetensors refuses tensors that share memory, so each is cloned.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    full_header = {"format": kind, "version": version, "checksum": digest(copies), **header}
    metadata = {_HEADER_KEY: json.dumps(full_header)}
    with atomic_write(path) as partial:
        partial.write_bytes(save(copies, metadata))


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read a file of the format ``kind``, of ``version`` or earlier, and verify its checksum.

    Returns:
        The tensors by name, on the CPU, and the header.
    """
    limits.check_file(path, limits.MODEL_BYTES)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata.get(_HEADER_KEY, "null"))
            check_format(path, header, kind, version)
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, OSError, ValueError) as error:
        cause = f"it is damaged or is not a {kind} file ({first_line(error)})"
        raise bad_input(path, cause, HOW_TO_RESTORE) from error

    if header.get("checksum") != digest(tensors):
        raise bad_input(path, "it is damaged (its checksum does not match)", HOW_TO_RESTORE)
    return tensors, header


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], source: Path, fix: str = HOW_TO_RESTORE
) -> None:
    """Load ``weights`` into ``module`` strictly, or name the first weights that do not fit."""
    expected = module.state_dict()
    missing = [name for name in expected if name not in weights]
    unknown = [name for name in weights if name not in expected]

    faults = []
    if missing:
        faults.append(f"the weight '{missing[0]}' is missing")
    if unknown:
        faults.append(f"the weight '{unknown[0]}' is unknown")
    for name, tensor in expected.items():
        if name in weights and weights[name].shape != tensor.shape:
            shapes = f"{list(weights[name].shape)} and not {list(tensor.shape)}"
            faults.append(f"the weight '{name}' has the wrong shape, {shapes}")
    if faults:
        cause = " and ".join(faults[:_FAULTS_NAMED])
        raise bad_input(source, cause, fix)

    module.load_state_dict(weights)


# Fetching pretrained networks, and making them quick to run.


T = TypeVar("T")

DEFAULT_EPS = 1e-5  # torch's default, for frozen batch norms that do not state their own


def fetch(name: str, load: Callable[[bool], T], setting: str) -> T:
    """Load weights from the local cache, or else from the hub, or else say what to do.

    Arguments:
        name: The hub's name for the weights, or their folder.
        load: Loads them. Its argument is true when it must not use the network.
        setting: How a user names a local folder instead, for the message.
    """
    for cached_only in (True, False):
        try:
            return load(cached_only)
        except Exception as error:  # the hub's client and each loader raise their own kinds
            failure = error

    cause = f"these pretrained weights are needed and cannot be loaded ({first_line(failure)})"
    if Path(name).is_dir():
        fix = "Check that the folder holds the model's config.json and model.safetensors."
    else:
        fix = (
            "Connect to the network once, "
            f"or download them from huggingface.co and name their folder with {setting}."
        )
    raise bad_input(name, cause, fix)


def local_file(name: str, file: str) -> Path:
    """Return a file of the folder ``name``, or else of the hub's weights of that name.

    Nothing is downloaded, so the file must be in the hub's cache on this machine.

    Raises:
        FileNotFoundError: If the hub's cache does not hold it.
    """
    if Path(name).is_dir():
        return Path(name, file)

    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    if not isinstance(cached, str):
        raise FileNotFoundError(f"{name}/{file}")
    return Path(cached)


def _is_plain_batch_norm(layer: nn.Module) -> bool:
    """Subclasses do not count, since some of them also apply an activation."""
    kind = type(layer)
    return kind is nn.BatchNorm2d or kind.__name__.endswith("FrozenBatchNorm2d")


def _fold(norm: nn.Module, conv: nn.Conv2d) -> None:
    """Change ``conv`` so that it gives what ``norm(conv(x))`` gave."""
    state = norm.state_dict()
    eps = getattr(norm, "eps", DEFAULT_EPS)
    scale = state["weight"] * (state["running_var"] + eps).rsqrt()
    mean = state["running_mean"]
    if conv.bias is not None:
        mean = mean - conv.bias
    conv.weight.mul_(scale[:, None, None, None])
    conv.bias = nn.Parameter(state["bias"] - mean * scale, requires_grad=False)


@torch.no_grad()
def fold_batch_norms(module: nn.Module) -> None:
    """Merge each plain batch norm into the convolution before it, in place.

    The outputs stay the same in evaluation. Only the naming of ResNets is trusted (``convN`` then
    ``bnN``, or neighbours in a Sequential), because elsewhere the order of attributes need not be
    the order of calls.
    """
    children = list(module.named_children())
    for (conv_name, conv), (norm_name, norm) in pairwise(children):
        if type(conv) is not nn.Conv2d or not _is_plain_batch_norm(norm):
            continue
        named_as_a_pair = conv_name.replace("conv", "bn") == norm_name
        if named_as_a_pair or isinstance(module, nn.Sequential):
            _fold(norm, conv)
            setattr(module, norm_name, nn.Identity())
    for child in module.children():
        fold_batch_norms(child)
