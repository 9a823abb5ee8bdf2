from unittest.mock import Mock

import pytest
import torch

from gar.perception.int8 import cached_integers

INTEGERS = {"conv1.weight": torch.tensor([-127, 5], dtype=torch.int8)}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GAR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def weights(tmp_path, cache):
    path = tmp_path / "model.safetensors"
    path.write_text("weights")
    return path


def is_made(weights, settings="usual"):
    """Ask for the integers, check them, and say whether they had to be made."""
    make = Mock(return_value=INTEGERS)
    torch.testing.assert_close(cached_integers(weights, settings, make), INTEGERS)
    return make.called


def test_the_integers_are_made_once(weights):
    assert is_made(weights)
    assert not is_made(weights)


def test_other_weights_settings_or_libraries_replace_the_entry(weights, cache, monkeypatch):
    assert is_made(weights)
    weights.write_text("other weights")
    assert is_made(weights)
    monkeypatch.setattr("torch.__version__", "99.0")
    assert is_made(weights)
    assert is_made(weights, settings="other")
    assert len(list(cache.glob("*/*"))) == 1


@pytest.mark.parametrize("kept_bytes", [0, 20, -1])
def test_a_damaged_entry_is_made_again(weights, cache, kept_bytes):
    is_made(weights)
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:kept_bytes])

    assert is_made(weights)
    assert not is_made(weights)


def test_a_cache_that_cannot_be_written_is_done_without(weights, cache):
    cache.write_text("a file in the folder's place")
    assert is_made(weights)
    assert is_made(weights)
