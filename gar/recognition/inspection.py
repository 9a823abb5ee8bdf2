"""``gar inspect`` for models. It reads the file alone, so a head need not be registered."""

from pathlib import Path
from typing import Any

from gar.core.tensors import load_tensors
from gar.recognition.store import (
    FORMAT,
    MODEL_FILE,
    VERSION,
    ModelPath,
    info_of,
    model_file,
    resembles_own_model,
)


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
