"""Resuming a run with the config that it began with, although gar's presets have changed since."""

from pathlib import Path
from typing import Any

from gar.core.progress import notice
from gar.recognition.store import DEFAULT_MODEL, DEFAULT_OF_VERSION_1
from gar.training.config import TrainConfig, load_train_config

CHANGED_PRESET = "volleyball"
ITS_RELEASED_FORM = "volleyball-plain"


def with_earlier_defaults(config: TrainConfig, stored: TrainConfig, folder: Path) -> TrainConfig:
    """Keep a run's sport, the model that ``bundled`` meant, and what presets did not yet set."""
    if config.data.sport is None:
        config = _with_data(config, sport=stored.data.sport)
    if config.train.init == DEFAULT_MODEL and stored.train.init == DEFAULT_OF_VERSION_1:
        train = config.train.model_copy(update={"init": DEFAULT_OF_VERSION_1})
        config = config.model_copy(update={"train": train})
    if config.train.anchor is not None and "anchor" not in stored.train.model_fields_set:
        notice(f"{folder} began without train.anchor. Pass --overwrite to start again with it.")
        train = config.train.model_copy(update={"anchor": None})
        config = config.model_copy(update={"train": train})
    return config


def with_defaults_of_version_2(
    config: TrainConfig, stored: TrainConfig, finished: bool
) -> TrainConfig:
    """Keep a run's Collective protocol, and until it has finished, its unnamed loss weights."""
    if stored.data.collective_protocol == "centred":
        config = _with_data(config, collective_protocol="centred")
    latent = config.model.latent
    if finished or latent is None or stored.model.latent is None:
        return config
    if latent.weights.model_fields_set:
        named = latent.weights.model_dump(exclude_unset=True)
        weights = stored.model.latent.weights.model_copy(update=named)
        latent = latent.model_copy(update={"weights": weights})
    return config.model_copy(update={"model": config.model.model_copy(update={"latent": latent})})


def with_released_preset(config: TrainConfig, stored: TrainConfig, folder: Path) -> TrainConfig:
    """Return the stored config if ``config`` differs from it only as the preset has changed.

    That also serves the variants and users' own files that build on the preset.
    """
    asked = config.deciding_keys()
    began_with = stored.deciding_keys()
    new_preset = load_train_config(CHANGED_PRESET).deciding_keys()
    old_preset = load_train_config(ITS_RELEASED_FORM).deciding_keys()
    if asked == began_with or not _is_same_change(began_with, asked, old_preset, new_preset):
        return config

    notice(
        f"{folder} keeps the preset {CHANGED_PRESET} as it was when the run began, which is now "
        f"called {ITS_RELEASED_FORM}. Pass --overwrite to start again with today's."
    )
    free_keys = {"runtime": config.runtime, "published_mca": config.published_mca}
    return _with_data(stored, cache=config.data.cache).model_copy(update=free_keys)


def _is_same_change(before: Any, after: Any, old_preset: Any, new_preset: Any) -> bool:
    """Say whether each key that differs went from the old preset's value to the new one's."""
    if before == after:
        return True
    trees = (before, after, old_preset, new_preset)
    if not all(isinstance(tree, dict) for tree in trees):
        return before == old_preset and after == new_preset
    keys = before.keys() | after.keys()
    return all(_is_same_change(*(tree.get(key) for tree in trees)) for key in keys)


def _with_data(config: TrainConfig, **changes: Any) -> TrainConfig:
    return config.model_copy(update={"data": config.data.model_copy(update=changes)})
