"""What every prior offers."""

from torch import Tensor, nn

from gar.latent.observed import Observed


class Prior(nn.Module):
    """A density over latent sequences ``z [B, T, N, L]``."""

    def log_prob(self, z: Tensor, observed: Observed) -> Tensor:
        """log p(z) of the visible blocks, ``[B]``."""
        raise NotImplementedError

    def own_loss(self, z: Tensor, observed: Observed) -> Tensor | None:
        """A scalar that trains parts of the prior that the density does not reach, if there are any."""
        return None

    def states(self, z: Tensor, observed: Observed) -> dict[str, Tensor]:
        """The discrete states that the prior infers, by name: ``support`` or ``regime``."""
        return {}
