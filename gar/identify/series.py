"""Time series, with the truth behind them where it is known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

PER_STEP_FIELDS = ("x", "z", "support", "regime")
"""The fields of a ``Series`` whose first two axes are ``[B, T]``."""


def _into_windows(values: np.ndarray, window: int, fill: float) -> np.ndarray:
    """Cut ``values [B, T, ...]`` into ``[B', window, ...]``, filling each sequence's last piece."""
    sequences, steps, *step_shape = values.shape
    spare_steps = -steps % window
    padding = np.full((sequences, spare_steps, *step_shape), fill).astype(values.dtype)
    padded = np.concatenate([values, padding], axis=1)
    return padded.reshape(-1, window, *step_shape)


@dataclass(frozen=True)
class Series:
    """A batch of sequences, and whatever is known of the process that made them.

    Attributes:
        x: The observations, ``[B, T, K]``. They are NaN at a dropped step and after the end of a
            shorter recording. Images are flattened and ``uint8``.
        z: The true latents, ``[B, T, N]``.
        support: Which true latents are active, ``[B, T, N]``.
        regime: The true regime, ``[B, T]``.
        transitions: The true probabilities of moving from a row's regime to a column's, ``[R, R]``.
        names: The recordings' names, if the file gave them.
        lengths: The named recordings' steps before padding.
    """

    x: np.ndarray
    z: np.ndarray | None = None
    support: np.ndarray | None = None
    regime: np.ndarray | None = None
    transitions: np.ndarray | None = None
    names: tuple[str, ...] = ()
    lengths: tuple[int, ...] = ()

    @property
    def holds_images(self) -> bool:
        """Whether the observations are images."""
        return self.x.dtype == np.uint8

    @property
    def visible(self) -> np.ndarray:
        """Which steps have all their values, ``[B, T]``."""
        if self.holds_images:
            return np.ones(self.x.shape[:2], bool)
        return np.isfinite(self.x).all(-1)

    def _per_step_arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in PER_STEP_FIELDS}
        return {name: values for name, values in arrays.items() if values is not None}

    def take(self, rows: np.ndarray | slice) -> "Series":
        """Return the chosen sequences."""
        taken = {name: values[rows] for name, values in self._per_step_arrays().items()}
        return replace(self, **taken)

    def cut(self, window: int) -> "Series":
        """Return pieces of at most ``window`` steps, without those that have no visible step."""
        arrays = self._per_step_arrays()
        if self.x.shape[1] > window:
            for name, values in arrays.items():
                fill = np.nan if name == "x" else 0
                arrays[name] = _into_windows(values, window, fill)
        pieces = replace(self, **arrays)
        has_visible_step = pieces.visible.any(1)
        return pieces.take(np.flatnonzero(has_visible_step))
