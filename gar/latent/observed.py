"""What a latent model is shown: observations, and which of them are missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot


@dataclass
class Observed:
    """Observations with their missing parts zeroed."""

    x: Tensor  # [B, T, N, D]
    visible: Tensor  # [B, T, N], false where a block is missing
    support: Tensor | None = None  # [B, T, N, L], the active components s(t) if they are known
    kind: Tensor | None = None  # [N] integers; with None, all blocks are of kind 0

    def __post_init__(self) -> None:
        self.x = zero_missing(self.x, self.visible)

    @classmethod
    def of(
        cls, x: Tensor, visible: Any = None, kind: Any = None, support: Any = None, name: str = "x"
    ) -> "Observed":
        """Check a caller's arguments, whose masks may have any dtype.

        Without ``visible``, a block is missing wherever its features are not all finite. Messages
        call ``x`` by its ``name``.
        """
        if not isinstance(x, Tensor):
            raise TypeError(f"{name} must be a torch tensor, but its type is {type(x).__name__}.")
        if x.ndim != 4:
            raise ValueError(f"{name} must be [B, T, N, D], but its shape is {list(x.shape)}.")
        if 0 in x.shape:
            raise ValueError(f"{name} is empty: its shape is {list(x.shape)}.")

        if visible is None:
            visible = x.isfinite().all(-1)
        visible = _as_tensor(visible, x.device).bool()
        _check_shape("visible", visible, x.shape[:3], name)

        if kind is not None:
            kind = _as_kinds(kind, x.device)
            _check_shape("kind", kind, x.shape[2:3], name)
        if support is not None:
            support = _as_tensor(support, x.device).bool()
        return cls(x, visible, support, kind)

    @property
    def active(self) -> Tensor:
        """Which components take part. It broadcasts to ``[B, T, N, L]``."""
        visible = self.visible[..., None]
        if self.support is None:
            return visible
        return visible & self.support

    def membership(self, kinds: int) -> Tensor:
        """Return ``[N, kinds]``, which is one in the column of each block's kind and else zero."""
        if self.kind is None or kinds == 1:
            kind = torch.zeros_like(self.visible[0, 0], dtype=torch.long)
        else:
            kind = self.kind
        return one_hot(kind, kinds).to(self.x.dtype)

    def with_kind(self, values: Tensor, kinds: int) -> Tensor:
        """Append to ``values [B, T, N, ...]`` one indicator for each kind but the first."""
        if kinds == 1:
            return values
        indicators = self.membership(kinds)[:, 1:]
        indicators = indicators.expand(*self.visible.shape, -1)
        return torch.cat([values, indicators], dim=-1)

    def total(self, values: Tensor) -> Tensor:
        """Sum ``values [B, T, N, ...]`` over what is visible, to ``[B]``."""
        per_block = values.reshape(*self.visible.shape, -1)
        return sum_per_sequence(zero_missing(per_block, self.visible))

    def mean(self, totals: Tensor) -> Tensor:
        """Turn ``totals [B]`` into a mean per visible block.

        Every sequence has the same weight, so a batch can be split into parts freely.
        """
        visible_blocks = self.visible.sum((1, 2)).clamp(min=1)
        return (totals / visible_blocks).mean()


def zero_missing(values: Tensor, visible: Tensor) -> Tensor:
    """Zero ``values [..., D]`` where not ``visible [...]``. Unlike a product, this stops NaN."""
    return torch.where(visible[..., None], values, 0)


def delayed(values: Tensor, lag: int) -> Tensor:
    """Return ``values [B, T, ...]`` as they were ``lag`` steps earlier, and zero before that."""
    before_start = torch.zeros_like(values[:, :lag])
    return torch.cat([before_start, values[:, :-lag]], dim=1)


def history(values: Tensor, lags: int) -> Tensor:
    """Put the ``lags`` steps before each step side by side, nearest first: ``[..., lags * D]``."""
    earlier_steps = [delayed(values, lag) for lag in range(1, lags + 1)]
    return torch.cat(earlier_steps, dim=-1)


def sum_per_sequence(values: Tensor) -> Tensor:
    """Sum ``values [B, T, N, K]`` to ``[B]``, in float32 or wider, as float16 would overflow."""
    return values.sum((1, 2, 3), dtype=torch.promote_types(values.dtype, torch.float32))


def _as_tensor(values: Any, device: torch.device) -> Tensor:
    if not isinstance(values, Tensor):
        values = np.array(values)  # a copy, as torch cannot share a reversed or read-only array
    return torch.as_tensor(values, device=device)


def _as_kinds(values: Any, device: torch.device) -> Tensor:
    try:
        kind = _as_tensor(values, device)
    except TypeError:
        raise ValueError(f"kind must hold whole numbers, not {values!r}.") from None
    if kind.is_floating_point() and kind.frac().any():
        raise ValueError(f"kind must hold whole numbers, not {kind.tolist()}.")
    return kind.long()


def _check_shape(name: str, tensor: Tensor, expected: torch.Size, source: str) -> None:
    if tensor.shape != expected:
        shape = list(tensor.shape)
        wanted = f"the shape {list(expected)} to match {source}"
        raise ValueError(f"{name} must have {wanted}, not {shape}.")
