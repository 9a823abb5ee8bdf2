import pytest

from gar.core.registry import HEADS


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    """Forgets the heads that a test registers."""
    monkeypatch.setattr(HEADS, "_added", {})
