"""Random numbers that do not depend on how a batch is divided."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


class Noise:
    """The source of all the random numbers of one training step.

    Every draw is made for the whole batch and then cut down to ``rows``. A sample therefore gets
    the same numbers in whichever process or micro-batch it lands, and a resumed run gets the
    numbers of an unbroken one.

    ``key`` seeds the draws, as ``(seed, step)`` does. With neither a key nor a ``generator``, they
    come from torch's global generator. The caller holds ``rows`` of a batch of ``total`` samples,
    and by default all of it.
    """

    def __init__(
        self,
        key: tuple[int, ...] | None = None,
        total: int | None = None,
        rows: slice = slice(None),
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        if key is not None and generator is not None:
            raise ValueError("give Noise a key or a generator, not both")
        # The key's integers are mixed, so that similar keys give unrelated draws.
        self.seed = None if key is None else int(np.random.SeedSequence(key).generate_state(1)[0])
        self.total = total
        self.rows = rows
        self.generator = generator  # a key's generator is made at the first draw, on its device

    def normal(self, like: Tensor, *shape: int) -> Tensor:
        """Draw standard normal numbers ``[B, *shape]`` for a batch ``like [B, ...]``.

        The default shape is that of ``like``. They are float32, unless ``like`` is float64.
        """
        return self._draw(torch.randn, like, shape)

    def uniform(self, like: Tensor, *shape: int) -> Tensor:
        """Draw uniformly from ``[0, 1)``. The arguments and shapes are those of ``normal``."""
        return self._draw(torch.rand, like, shape)

    def _draw(self, sampler: Callable[..., Tensor], like: Tensor, shape: tuple[int, ...]) -> Tensor:
        device = like.device if like.is_cuda else torch.device("cpu")
        if self.generator is None and self.seed is not None:
            self.generator = torch.Generator(device).manual_seed(self.seed)
        if self.generator is not None:
            device = self.generator.device

        total = len(like) if self.total is None else self.total
        sample_shape = shape or like.shape[1:]
        dtype = torch.float64 if like.dtype == torch.float64 else torch.float32
        whole_batch = sampler(
            (total, *sample_shape), generator=self.generator, device=device, dtype=dtype
        )
        return whole_batch[self.rows].to(like.device)
