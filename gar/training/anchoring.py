"""Keeping a model near the one that its training starts from, without that model's training data.

Two things do so. Distillation asks for the old answers on clips that are changed so much that they
stand for other footage. Interpolation then takes the weights part of the way back, as WiSE-FT does
(Wortsman et al., "Robust fine-tuning of zero-shot models", CVPR 2022).
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from gar.core.noise import Noise
from gar.features.batch import Batch
from gar.recognition.model import Recogniser
from gar.training.augment import augment, with_training_ball
from gar.training.config import Anchoring


@dataclass(frozen=True)
class Anchor:
    """The model that training starts from, and how firmly a new one is held to it.

    It is no module, so the training loop neither changes nor saves it.

    Attributes:
        start: That model.
        settings: The config's ``train.anchor``.
        new_clips: The number of training clips.

    Example:
        >>> from gar.recognition.store import load_model
        >>> model = load_model()
        >>> anchor = Anchor(load_model(), Anchoring(clips=500, interpolate=0.75), new_clips=100)
        >>> anchor.weight
        5.0
        >>> bias = model.heads[0].classify.bias.data
        >>> before = bias[0].item()
        >>> bias[0] += 4
        >>> anchor.pull_back(model)
        >>> round(bias[0].item() - before, 3)
        1.0
    """

    start: Recogniser
    settings: Anchoring
    new_clips: int

    @property
    def weight(self) -> float:
        """The weight of ``divergence`` in the loss. More new clips move the model further."""
        return self.settings.clips / max(self.new_clips, 1)

    def divergence(self, model: Recogniser, batch: Batch, noise: Noise) -> Tensor:
        """Return KL(start ‖ model), as a mean over the members and over changed clips."""
        changes = self.settings.augment
        batch = with_training_ball(batch, model.info, changes.ball, noise)
        batch = augment(batch, changes, noise)
        with torch.no_grad():
            old = _log_probabilities(self.start.to(model.device), batch)
        new = _log_probabilities(model, batch)
        return kl_div(new, old, reduction="batchmean", log_target=True)

    @torch.no_grad()
    def pull_back(self, model: Recogniser) -> None:
        """Move the weights of ``model`` towards those of the start."""
        old_weights = self.start.state_dict()
        for name, weights in model.state_dict().items():
            if weights.is_floating_point():
                weights.lerp_(old_weights[name].to(weights), self.settings.interpolate)


def _log_probabilities(model: Recogniser, batch: Batch) -> Tensor:
    """Return ``[M * B, C]``, for each member of the head and each clip."""
    actors = model.describer(batch)
    logits, _ = model.classify(model.encode(actors), actors)
    return logits.flatten(0, 1).log_softmax(-1)
