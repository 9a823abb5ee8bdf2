"""How long and how fast a stage trains."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gar.core.config import Settings


class Schedule(Settings):
    """The length, the batch size and the optimizer of one stage of training.

    Example:
        The learning rate rises in a straight line, then falls along a cosine.

        >>> schedule = Schedule(warmup=0.25)
        >>> [round(schedule.rate(step, steps=8), 2) for step in range(8)]
        [0.25, 0.75, 0.98, 0.85, 0.63, 0.37, 0.15, 0.02]
    """

    epochs: NonNegativeInt = 10
    """The number of passes over the training samples."""

    batch: PositiveInt = 64
    """The number of samples in one update, over all processes together."""

    accumulate: PositiveInt = 1
    """The number of micro-batches in which each process takes its share of a batch. More of them
    save memory. They change the result only with ``actors.backbone.train_norms``."""

    optimizer: Literal["adamw", "muon"] = "adamw"
    """With ``muon``, Muon trains the matrices of attention layers and AdamW trains the rest."""

    lr: PositiveFloat = 1e-3
    """The peak learning rate of everything but the backbone."""

    backbone_lr: PositiveFloat = 1e-4
    """The peak learning rate of the backbone, when it is fine-tuned."""

    weight_decay: NonNegativeFloat = 0.0
    """The decoupled weight decay of matrices and convolution kernels. Biases and the gains of
    norms do not decay."""

    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of the steps in which the learning rate rises to its peak. It then falls to zero
    along a cosine."""

    clip: PositiveFloat = 5.0
    """The largest norm of the gradient, over all parameters together. A longer gradient is scaled
    down to it."""

    def rate(self, step: int, steps: int) -> float:
        """Return the learning rate at ``step`` of ``steps``, as a share of its peak."""
        # Taking the middle of the step keeps the first and the last rate above zero.
        done = (step + 0.5) / steps
        if done < self.warmup:
            return done / self.warmup

        angle = math.pi * (done - self.warmup) / (1 - self.warmup)
        return (1 + math.cos(angle)) / 2
