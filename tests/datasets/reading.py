"""Helpers for the tests of dataset readers."""

from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings


def write(path, content=""):
    """Write text or bytes exactly as given, creating the folders above."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_unchecked(path, stride=1, **data):
    """Read clips of three steps. Faults are left in the dataset's ``errors``."""
    return open_dataset(path, DataSettings(**data), ActorSettings(frames=3, stride=stride))


def read(path, stride=1, **data):
    """Read clips of three steps, and raise the first fault."""
    dataset = read_unchecked(path, stride, **data)
    dataset.check()
    return dataset
