"""An encoder whose posterior is a normalising flow, and the model that it makes by itself."""

import math

from torch import Tensor, nn

from gar.core.noise import Noise
from gar.latent.encoder import Draw
from gar.latent.flow import LOG_ROOT_TWO_PI
from gar.latent.invertible import MIN_ROUNDING, InvertibleMLP, Whitening
from gar.latent.observed import Observed, zero_missing
from gar.latent.prior import Prior

ANNEALED_SHARE = 0.8
"""The share of training over which the posterior narrows to its final width."""

DEFAULT_WIDTHS = (0.2, 0.01)
"""The posterior's width σ at the start and at the end of training, in whitened units."""


class FlowEncoder(nn.Module):
    """q(z(t) | x(t)), as z = F(Wx + σε) with a whitening W, an invertible MLP F and normal ε.

    F starts as the identity, so the latents start as those of linear ICA. The posterior bends
    with F, which a Gaussian one cannot do. Its width σ is not learned. It keeps the density finite
    where missing latents confine the data to a thin set, and narrowing it smooths the way there.

    Arguments:
        input_dim: The features of a block, D.
        latent_dim: The latent components of a block, L. It is at most D.
        layers: The layers of F.
        widths: σ at the start and at the end of training.

    Example:
        >>> import torch
        >>> observed = Observed.of(torch.rand(20, 9, 1, 5))
        >>> encoder = FlowEncoder(input_dim=5, latent_dim=3, layers=2)
        >>> encoder.start_from(observed)
        >>> encoder.encode(observed).shape
        torch.Size([20, 9, 1, 3])
    """

    def __init__(
        self,
        input_dim: int,
        latent_dim: int,
        layers: int,
        widths: tuple[float, float] = DEFAULT_WIDTHS,
    ) -> None:
        super().__init__()
        self.whitening = Whitening(input_dim, latent_dim)
        self.network = InvertibleMLP(latent_dim, layers)
        self.widths = widths

    def start_from(self, observed: Observed, seed: int = 0) -> None:
        """Fit the whitening to the visible blocks."""
        samples = observed.x[observed.visible].detach()
        self.whitening.fit(samples.cpu().double().numpy(), seed)

    def width(self, progress: float) -> float:
        """Return σ when that share of training is done. It falls geometrically."""
        first, last = self.widths
        annealed = min(1.0, progress / ANNEALED_SHARE)
        return first * math.pow(last / first, annealed)

    def encode(self, observed: Observed) -> Tensor:
        """Return F(Wx), ``[B, T, N, L]``, which is zero for a missing block."""
        z, _ = self.network(self._whiten(observed))
        return zero_missing(z, observed.visible)

    def transform(self, observed: Observed, offset: Tensor, width: float) -> tuple[Tensor, Tensor]:
        """Return F(Wx + width * offset) ``[B, T, N, L]``, and its log |det J_F| ``[B, T, N]``."""
        blurred = self._whiten(observed) + width * offset
        return self.network(blurred, rounding=max(width, MIN_ROUNDING))

    def offsets(self, observed: Observed, noise: Noise) -> Tensor:
        """Draw ε, ``[B, T, N, L]``."""
        size = self.whitening.matrix.shape[1]
        return noise.normal(observed.x, *observed.visible.shape[1:], size).to(observed.x.dtype)

    def sample(self, observed: Observed, noise: Noise, progress: float) -> Draw:
        """Draw latents from the posterior."""
        width = self.width(progress)
        epsilon = self.offsets(observed, noise)
        z, log_det = self.transform(observed, epsilon, width)

        log_blur = -0.5 * epsilon.square() - LOG_ROOT_TWO_PI - math.log(width)
        return Draw(z, observed.total(log_blur) - observed.total(log_det))

    def _whiten(self, observed: Observed) -> Tensor:
        if not self.whitening.is_fitted:
            self.start_from(observed)
        return self.whitening(observed.x)


class FlowModel(nn.Module):
    """A normalising flow, log p(x) = log p(z) + log |det ∂z/∂x|, with no decoder and no bound.

    Arguments:
        encoder: The invertible map from observations to latents.
        prior: The density p(z) of latent sequences.

    Example:
        >>> import torch
        >>> from gar.latent.baselines import SlowPrior
        >>> model = FlowModel(FlowEncoder(5, 3, layers=2), SlowPrior(3))
        >>> observed = Observed.of(torch.rand(20, 9, 1, 5))
        >>> model.loss(observed, Noise()).backward()
    """

    def __init__(self, encoder: FlowEncoder, prior: Prior) -> None:
        super().__init__()
        self.encoder = encoder
        self.prior = prior

    def log_likelihood(self, observed: Observed, noise: Noise, progress: float = 1.0) -> Tensor:
        """Return that of each sequence after whitening and blurring, ``[B]``.

        Arguments:
            observed: The batch.
            noise: The source of random numbers.
            progress: The share of training that is done, from 0 to 1.
        """
        epsilon = self.encoder.offsets(observed, noise)
        z, log_det = self.encoder.transform(observed, epsilon, self.encoder.width(progress))
        return self.prior.log_prob(z, observed) + observed.total(log_det)

    def loss(self, observed: Observed, noise: Noise, progress: float = 1.0) -> Tensor:
        """Return the negative log-likelihood of a visible block, as a scalar."""
        return -observed.mean(self.log_likelihood(observed, noise, progress))
