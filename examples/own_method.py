"""A head, a prior and a loss term of your own, in one table with InterLatent and TDRL.

    gar --plugin own_method.py benchmark --data data/volleyball \\
        volleyball-boxes volleyball-boxes+tdrl \\
        volleyball-boxes+model.head.kind=gru \\
        volleyball-boxes+model.latent.prior=random-walk \\
        volleyball-boxes+train.losses.classifier.smooth=0.1 \\
        train.actions=0

Edit this file and run that again: the three rows that use it are trained again.
"""

import torch
from torch import Tensor, nn

import gar


@gar.register_head("gru")
class GRUHead(nn.Module):
    """Pools the visible actors at each step, and reads the steps with a GRU."""

    def __init__(self, spec: gar.HeadSpec) -> None:
        super().__init__()
        width = spec.settings.width
        self.embed = nn.Sequential(nn.Linear(spec.latent_dim, width), nn.ReLU())
        self.gru = nn.GRU(width, width, batch_first=True)
        self.classify = nn.Linear(width, spec.classes)

    def forward(self, z: Tensor, visible: Tensor) -> Tensor:
        """Map ``z [B, T, N, L]``, which is zero for a missing actor, to logits ``[B, C]``."""
        group = (self.embed(z) * visible[..., None]).amax(2)
        states, _ = self.gru(group)
        return self.classify(states[:, -1])


@gar.register_prior("random-walk")
class RandomWalk(gar.Prior):
    """Each latent takes a Gaussian step, of a learned size, from where it was."""

    def __init__(self, spec: gar.PriorSpec) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.zeros(spec.latent_dim))

    def log_prob(self, z: Tensor, observed) -> Tensor:
        """Return the log density of each clip, ``[B]``."""
        seen = z * observed.visible[..., None]
        before = torch.cat([torch.zeros_like(z[:, :1]), seen[:, :-1]], dim=1)
        return observed.total(torch.distributions.Normal(before, self.log_step.exp()).log_prob(z))


@gar.register_loss("smooth")
def smooth(inputs: gar.LossInputs) -> Tensor:
    """Penalise the change in the latents of an actor who is seen at two steps in a row."""
    in_both = inputs.visible[:, 1:] & inputs.visible[:, :-1]
    return (inputs.z.diff(dim=1).square().sum(-1) * in_both).mean()
