"""Weights: storing them, fetching pretrained ones, and folding their batch norms.

A stored file is safetensors, with a versioned JSON header and a checksum under the metadata key
``gar``. Loading it runs no code.
"""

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

T = TypeVar("T")

HOW_TO_RESTORE = "Copy or download it again, or train it again."


def save_tensors(
    path: Path, kind: str, version: int, tensors: Mapping[str, Tensor], header: dict[str, Any]
) -> None:
    """Write tensors and a header of JSON values atomically, as a file of the format ``kind``."""
    # safetensors refuses tensors that share memory, so each is cloned.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    full_header = {"format": kind, "version": version, "checksum": digest(copies), **header}
    metadata = {"gar": json.dumps(full_header)}
    with atomic_write(path) as partial:
        partial.write_bytes(save(copies, metadata))


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the header of a ``kind`` file, of ``version`` or earlier."""
    limits.check_file(path, limits.MODEL_BYTES)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata.get("gar", "null"))
            check_format(path, header, kind, version)
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, OSError, ValueError) as error:
        cause = f"it is damaged or is not a {kind} file ({first_line(error)})"
        raise bad_input(path, cause, HOW_TO_RESTORE) from error

    if header.get("checksum") != digest(tensors):
        raise bad_input(path, "it is damaged (its checksum does not match)", HOW_TO_RESTORE)
    return tensors, header


def digest(tensors: Mapping[str, Tensor]) -> str:
    """Return a checksum of the values alone, so that a renamed weight is not taken for damage."""
    hashes = []
    for tensor in tensors.values():
        raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
        hashes.append(hashlib.sha256(raw.numpy().data).digest())
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()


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
        raise bad_input(source, " and ".join(faults[:2]), fix)
    module.load_state_dict(weights)


def fetch(name: str, load: Callable[[bool], T], setting: str) -> T:
    """Load weights from the local cache, or else from the hub, or else say what to do.

    ``load`` is told whether to stay off the network. ``setting`` is how a user names a folder.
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
    """Return a file of the folder ``name``, or of the hub's cache. Nothing is downloaded."""
    if Path(name).is_dir():
        return Path(name, file)

    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    if not isinstance(cached, str):
        raise FileNotFoundError(f"{name}/{file}")
    return Path(cached)


@torch.no_grad()
def fold_batch_norms(module: nn.Module) -> None:
    """Merge each plain batch norm into the convolution before it, in place.

    The outputs stay the same in evaluation. Only the naming of ResNets is trusted (``convN`` then
    ``bnN``, or neighbours in a Sequential), because elsewhere the order of attributes need not be
    the order of calls.
    """
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        # Subclasses do not count, since some of them also apply an activation.
        is_norm = type(norm) is nn.BatchNorm2d or type(norm).__name__.endswith("FrozenBatchNorm2d")
        is_next = isinstance(module, nn.Sequential) or conv_name.replace("conv", "bn") == norm_name
        if type(conv) is not nn.Conv2d or not is_norm or not is_next:
            continue

        state = norm.state_dict()
        eps = getattr(norm, "eps", 1e-5)  # a frozen one may not state torch's default
        scale = state["weight"] * (state["running_var"] + eps).rsqrt()
        mean = state["running_mean"]
        if conv.bias is not None:
            mean = mean - conv.bias
        conv.weight.mul_(scale[:, None, None, None])
        conv.bias = nn.Parameter(state["bias"] - mean * scale, requires_grad=False)
        setattr(module, norm_name, nn.Identity())

    for child in module.children():
        fold_batch_norms(child)
