"""An invertible MLP, and the whitening that comes before it.

x [..., D] ─ Whitening ─► [..., L] ─ InvertibleMLP ─► z [..., L]
"""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

MIN_ROUNDING = 0.03
"""The smallest width δ of a rounded kink, in whitened units. Encoding always uses this one."""

MAX_KINK = 0.95
"""The bound on a kink's size |a|. Below 1, the slopes 1 - a and 1 + a stay positive."""

ICA_ITERATIONS = 400
"""The most iterations of FastICA. It need not converge, as it is only a starting point."""

ICA_SAMPLES = 40_000
"""FastICA gains nothing from more samples than these."""

RANK_TOLERANCE = 1e-5
"""A direction counts towards the rank if its singular value exceeds this share of the largest."""


def independent_directions(samples: np.ndarray) -> int:
    """Return the number of independent directions in which ``samples [S, D]`` vary."""
    if not len(samples):
        return 0
    singular_values = np.linalg.svd(samples - samples.mean(0), compute_uv=False)
    return int(np.count_nonzero(singular_values > RANK_TOLERANCE * singular_values[0]))


class Whitening(nn.Module):
    """A linear map from D numbers to L independent components of unit variance.

    It is not trained. ``fit`` finds it by FastICA, within the L principal components.

    Arguments:
        inputs: The size of an observation, D.
        size: The number of components, L.

    Example:
        >>> samples = 7 + 5 * np.random.default_rng(0).laplace(size=(1000, 3))
        >>> whitening = Whitening(inputs=3, size=2)
        >>> whitening.fit(samples, seed=0)
        >>> whitening(torch.tensor(samples).float()).std(0).round(decimals=2)
        tensor([1., 1.])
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

        ica = FastICA(size, max_iter=ICA_ITERATIONS, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica.fit(samples)
        self.mean.copy_(torch.tensor(ica.mean_))
        self.matrix.copy_(torch.tensor(ica.components_.T))
        self.is_fitted.fill_(True)

    def forward(self, x: Tensor) -> Tensor:
        """Map ``x [..., D]`` to ``[..., L]``."""
        return (x - self.mean) @ self.matrix


class InvertibleMLP(nn.Module):
    """An invertible MLP: square linear maps with an increasing activation between them.

    The activation is h + a·√(h² + δ²) + b·tanh(h). Its kink a makes a rounded LeakyReLU and its
    bend b a smooth S shape, and every unit learns its own pair. The network starts as the
    identity, written through random orthogonal bases so that each layer bends other directions.

    Arguments:
        size: The number of inputs and of latents, L.
        layers: The number of activations. There is one more linear map.

    Example:
        >>> network = InvertibleMLP(size=3, layers=4)
        >>> x = torch.randn(10, 3)
        >>> z, log_det = network(x)
        >>> torch.allclose(z, x, atol=1e-4), log_det.shape
        (True, torch.Size([10]))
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

    def _kinks_and_bends(self) -> tuple[Tensor, Tensor]:
        """Return a and b, each ``[layers, L, 1]``, bounded so that every slope is positive."""
        kinks = MAX_KINK * torch.tanh(self.kinks)[..., None]
        least_slope = 1 - kinks.abs()
        bends = least_slope * self.bends.expm1()[..., None]
        return kinks, bends

    def forward(self, x: Tensor, rounding: float = MIN_ROUNDING) -> tuple[Tensor, Tensor]:
        """Encode whitened observations.

        Arguments:
            x: ``[..., L]``.
            rounding: The width δ over which a kink is rounded.

        Returns:
            The latents z ``[..., L]``, and log |det ∂z/∂x| ``[...]``.
        """
        kinks, bends = self._kinks_and_bends()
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
