"""An encoder whose posterior is a normalising flow, and the model that it makes by itself.

x [..., D] ─ Whitening ─► [..., L] ─ InvertibleMLP ─► z [..., L]
"""

import math
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from gar.core.noise import Noise
from gar.latent.flows import LOG_ROOT_TWO_PI
from gar.latent.observed import Observed, zero_missing
from gar.latent.priors import Prior

MIN_ROUNDING = 0.03  # the least width δ of a kink, in whitened units; encoding always uses it
ICA_SAMPLES = 40_000  # FastICA gains nothing from more


class FlowEncoder(nn.Module):
    """q(z(t) | x(t)), as z = F(Wx + σε) with a whitening W, an invertible MLP F and normal ε.

    F starts as the identity, so the latents start as those of linear ICA. The posterior bends
    with F, which a Gaussian one cannot do. Its width σ is not learned. It keeps the density finite
    where missing latents confine the data to a thin set, and narrowing it smooths the way there.
    ``widths`` are σ at the start and at the end of training, in whitened units.
    """

    def __init__(
        self,
        input_dim: int,
        latent_dim: int,
        layers: int,
        widths: tuple[float, float] = (0.2, 0.01),
    ) -> None:
        super().__init__()
        if latent_dim > input_dim:
            raise ValueError(f"infer_support needs a latent_dim of at most input_dim, {input_dim}.")
        self.whitening = Whitening(input_dim, latent_dim)
        self.network = InvertibleMLP(latent_dim, layers)
        self.widths = widths

    def start_from(self, observed: Observed, seed: int = 0) -> None:
        """Fit the whitening to the visible blocks."""
        samples = observed.x[observed.visible].detach()
        self.whitening.fit(samples.cpu().double().numpy(), seed)

    def width(self, progress: float) -> float:
        """Return σ when that share of training is done. It falls geometrically for 80% of it."""
        first, last = self.widths
        annealed = min(1.0, progress / 0.8)
        return first * math.pow(last / first, annealed)

    def encode(self, observed: Observed) -> Tensor:
        """Return F(Wx), ``[B, T, N, L]``, which is zero for a missing block."""
        z, _ = self.network(self._whiten(observed))
        return zero_missing(z, observed.visible)

    def forward(
        self, observed: Observed, noise: Noise, progress: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Draw z, and return it with its ε, both ``[B, T, N, L]``, and log |det J_F| ``[B]``."""
        width = self.width(progress)
        whitened = self._whiten(observed)
        epsilon = noise.normal(observed.x, *whitened.shape[1:]).to(observed.x.dtype)
        z, log_det = self.network(whitened + width * epsilon, rounding=max(width, MIN_ROUNDING))
        return z, epsilon, observed.total(log_det)

    def sample(self, observed: Observed, noise: Noise, progress: float) -> tuple[Tensor, Tensor]:
        """Draw ``z [B, T, N, L]``, with log q(z) ``[B]``."""
        z, epsilon, log_det = self(observed, noise, progress)
        log_blur = -0.5 * epsilon.square() - LOG_ROOT_TWO_PI - math.log(self.width(progress))
        return z, observed.total(log_blur) - log_det

    def _whiten(self, observed: Observed) -> Tensor:
        if not self.whitening.is_fitted:
            self.start_from(observed)
        return self.whitening(observed.x)


class FlowModel(nn.Module):
    """A normalising flow, log p(x) = log p(z) + log |det ∂z/∂x|, with no decoder and no bound."""

    def __init__(self, encoder: FlowEncoder, prior: Prior) -> None:
        super().__init__()
        self.encoder = encoder
        self.prior = prior

    def loss(self, observed: Observed, noise: Noise, progress: float = 1.0) -> Tensor:
        """Return the negative log-likelihood of a visible block, after whitening and blurring."""
        z, _, log_det = self.encoder(observed, noise, progress)
        return -observed.mean(self.prior.log_prob(z, observed) + log_det)


class InvertibleMLP(nn.Module):
    """Square linear maps with ``layers`` increasing activations between them.

    The activation is h + a·√(h² + δ²) + b·tanh(h). Its kink a makes a rounded LeakyReLU and its
    bend b a smooth S shape, and every unit learns its own pair. The network starts as the
    identity, written through random orthogonal bases so that each layer bends other directions.
    """

    def __init__(self, size: int, layers: int) -> None:
        super().__init__()
        identity = torch.eye(size)[None]
        orthogonal = torch.linalg.qr(torch.randn(layers, size, size)).Q
        bases = torch.cat([identity, orthogonal, identity])
        changes_of_basis = bases[:-1].mT @ bases[1:]

        self.weights = nn.Parameter(changes_of_basis)
        self.biases = nn.Parameter(torch.zeros(layers + 1, size))
        self.kinks = nn.Parameter(torch.zeros(layers, size))
        self.bends = nn.Parameter(torch.zeros(layers, size))

    def forward(self, x: Tensor, rounding: float = MIN_ROUNDING) -> tuple[Tensor, Tensor]:
        """Return z ``[..., L]`` and log |det ∂z/∂x| ``[...]``, with δ = ``rounding``."""
        # a and b are [layers, L, 1], and bounded so that every slope is positive.
        kinks = 0.95 * torch.tanh(self.kinks)[..., None]
        least_slope = 1 - kinks.abs()
        bends = least_slope * self.bends.expm1()[..., None]
        *weights, last_weight = self.weights.mT.unbind()
        *biases, last_bias = self.biases[..., None].unbind()

        # The samples go last, [L, S], so that each operation runs along them.
        h = x.flatten(0, -2).T
        signs = []
        tanhs = []
        for weight, bias, kink, bend in zip(weights, biases, kinks, bends, strict=True):
            h = torch.addmm(bias, weight, h)
            rounded_abs = torch.hypot(h, h.new_tensor(rounding))
            tanh = torch.tanh(h)
            signs.append(h / rounded_abs)
            tanhs.append(tanh)
            h = torch.addcmul(h, kink, rounded_abs)
            h = torch.addcmul(h, bend, tanh)

        linear_log_det = torch.linalg.slogdet(self.weights).logabsdet.sum()
        log_det = linear_log_det.expand(h.shape[1])
        if signs:
            # The activation's slope is 1 + a·h/√(h² + δ²) + b·(1 - tanh²h).
            kink_slopes = 1 + kinks * torch.stack(signs)
            bend_slopes = bends * (1 - torch.stack(tanhs).square())
            slopes = kink_slopes + bend_slopes  # [layers, L, S]
            log_det = log_det + slopes.log().sum((0, 1))

        z = torch.addmm(last_bias, last_weight, h).T
        return z.reshape(x.shape), log_det.reshape(x.shape[:-1])


class Whitening(nn.Module):
    """A linear map from D numbers to L independent components of unit variance.

    It is not trained. ``fit`` finds it by FastICA, within the L principal components.
    """

    mean: Tensor
    matrix: Tensor
    is_fitted: Tensor

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("matrix", torch.eye(inputs, size))
        self.register_buffer("is_fitted", torch.tensor(False))

    def fit(self, samples: np.ndarray, seed: int) -> None:
        """Fit to ``samples [S, D]``. The seed is that of FastICA's starting point."""
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        samples = samples[:ICA_SAMPLES].astype(np.float64)
        size = self.matrix.shape[1]
        rank = independent_directions(samples)
        if rank < size:
            raise ValueError(
                f"the {len(samples)} visible samples vary in only {rank} independent directions, "
                f"too few for {size} latents. Give more data, or lower latent_dim."
            )

        # It need not converge, as it is only a starting point.
        ica = FastICA(size, max_iter=400, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica.fit(samples)
        self.mean.copy_(torch.tensor(ica.mean_))
        self.matrix.copy_(torch.tensor(ica.components_.T))
        self.is_fitted.fill_(True)

    def forward(self, x: Tensor) -> Tensor:
        """Map ``x [..., D]`` to ``[..., L]``."""
        return (x - self.mean) @ self.matrix


def independent_directions(samples: np.ndarray) -> int:
    """Return the number of independent directions in which ``samples [S, D]`` vary."""
    if not len(samples):
        return 0
    singular_values = np.linalg.svd(samples - samples.mean(0), compute_uv=False)
    return int(np.count_nonzero(singular_values > 1e-5 * singular_values[0]))
