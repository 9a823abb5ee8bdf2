"""Time series, with the truth behind them where it is known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Series:
    """A batch of sequences, and whatever is known of the process that made them.

    The observations are NaN at a dropped step and after the end of a shorter recording. Images are
    flattened and ``uint8``.
    """

    x: np.ndarray  # [B, T, K]
    z: np.ndarray | None = None  # [B, T, N]
    support: np.ndarray | None = None  # [B, T, N], true where a latent is active
    regime: np.ndarray | None = None  # [B, T]
    transitions: np.ndarray | None = None  # [R, R], from a row's regime to a column's
    names: tuple[str, ...] = ()  # of the recordings, if the file gave them
    lengths: tuple[int, ...] = ()  # the named recordings' steps before padding

    @property
    def holds_images(self) -> bool:
        return self.x.dtype == np.uint8

    @property
    def visible(self) -> np.ndarray:
        """Which steps have all their values, ``[B, T]``."""
        if self.holds_images:
            return np.ones(self.x.shape[:2], bool)
        return np.isfinite(self.x).all(-1)

    def take(self, rows: np.ndarray | slice) -> "Series":
        """Return the chosen sequences."""
        taken = {name: values[rows] for name, values in self._per_step_arrays().items()}
        return replace(self, **taken)

    def cut(self, window: int) -> "Series":
        """Return pieces of at most ``window`` steps, without those that have no visible step."""
        arrays = self._per_step_arrays()
        sequences, steps = self.x.shape[:2]
        if steps > window:
            for name, values in arrays.items():
                fill = np.nan if name == "x" else 0
                padding = np.full((sequences, -steps % window, *values.shape[2:]), fill)
                padded = np.concatenate([values, padding.astype(values.dtype)], axis=1)
                arrays[name] = padded.reshape(-1, window, *values.shape[2:])
        pieces = replace(self, **arrays)
        return pieces.take(np.flatnonzero(pieces.visible.any(1)))

    def _per_step_arrays(self) -> dict[str, Any]:
        arrays = {"x": self.x, "z": self.z, "support": self.support, "regime": self.regime}
        return {name: values for name, values in arrays.items() if values is not None}
