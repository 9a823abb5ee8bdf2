"""A process that meets the assumptions of InterLatent's Eq. 1 to 3 as they are written."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import normalize, relu, softplus

from gar.synthetic.mixing import Mixing
from gar.synthetic.series import Series
from gar.synthetic.settings import ProcessSettings


class GatedProcess:
    """A process with fixed functions g and f, in which a latent is missing while it is negative.

    Neither function is told the support. Both read z through the gate u = max(z, 0), which is flat
    for a missing latent, so that its column of both Jacobians is zero. With ε standard normal:

        x(t) = g(z(t)) = mixing(u(t))
        z(t) = softplus(m(u(t-1)) + s(u(t-1)) ε)    for a latent that is active at t
        z(t) = -softplus(ε)                         for one that is missing

    The support at t is a function of z(t-1), so the latents stay independent given z(t-1). It is
    kept, or in a nonstationary process moves on by one latent when the active ones are large.

    Arguments:
        settings: The sizes, the number of missing latents and the mixing.
        random: The source of the weights of m and s, of the mixing and of the samples.

    Example:
        >>> settings = ProcessSettings(kind="gated", sequences=10, steps=4, missing=2)
        >>> series = GatedProcess(settings, np.random.default_rng(0)).sample()
        >>> (series.z[0] < 0).sum(-1)  # the missing latents at each step
        array([2, 2, 2, 2])
    """

    CENTRE = 0.5
    """The middle of m. It is low, so that active latents often come close to the gate."""

    MEAN_RANGE = 1.2
    """m lies within this distance of the centre. This and the next two are ``intermittent``'s."""

    NOISE_SCALE = 0.4
    """s lies within a factor of e of this."""

    GAIN = 1.5
    """Sets how quickly m and s change with the state."""

    HIDDEN_UNITS = 16
    """Those of m. Without a hidden layer, the transitions vary too little for assumption iii."""

    MOVING_LEVEL = 1.25
    """The mean of the active latents above which the support moves: about one step in four."""

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        size = settings.latents
        self.hidden_weights = _unit_columns(size, self.HIDDEN_UNITS, random)
        self.mean_weights = _unit_columns(self.HIDDEN_UNITS, size, random)
        self.scale_weights = _unit_columns(size, size, random)
        self.mixing = Mixing(settings, random)

    def g(self, z: Tensor) -> Tensor:
        """Return x(t) ``[..., K]`` for ``z(t) [..., N]``, before any observation noise."""
        return self.mixing(relu(z))

    def f(self, previous: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) for z(t-1) and ε. All are ``[..., N]``."""
        mean, scale = self.mean_and_scale(previous)
        return _signed(self._next_support(previous), mean + scale * noise, noise)

    def mean_and_scale(self, previous: Tensor) -> tuple[Tensor, Tensor]:
        """Return m and s for z(t-1). All are ``[..., N]``."""
        centred = relu(previous) - self.CENTRE
        hidden = torch.tanh(self.GAIN * centred @ self.hidden_weights)
        mean = self.CENTRE + self.MEAN_RANGE * torch.tanh(self.GAIN * hidden @ self.mean_weights)
        log_scale = torch.tanh(self.GAIN * centred @ self.scale_weights)
        return mean, self.NOISE_SCALE * log_scale.exp()

    def _next_support(self, previous: Tensor) -> Tensor:
        active = previous > 0
        if self.settings.stationary:
            return active
        level = relu(previous).sum(-1, keepdim=True) / active.sum(-1, keepdim=True)
        return torch.where(level > self.MOVING_LEVEL, active.roll(1, -1), active)

    def sample(self) -> Series:
        """Draw the sequences, with their true latents and supports."""
        settings = self.settings
        shape = (settings.sequences, settings.latents)
        ranks = self.random.random(shape).argsort(-1)
        first_support = torch.tensor(ranks >= settings.missing)
        first_noise, *noises = torch.tensor(self.random.normal(size=(settings.steps, *shape)))

        steps = [_signed(first_support, self.CENTRE + first_noise, first_noise)]
        for noise in noises:
            steps.append(self.f(steps[-1], noise))
        z = torch.stack(steps, dim=1)

        x = self.mixing.observe(relu(z), self.random)
        return Series(x, z.numpy(), support=np.asarray(z > 0))


def _unit_columns(rows: int, columns: int, random: Generator) -> Tensor:
    return normalize(torch.tensor(random.normal(size=(rows, columns))), dim=0)


def _signed(active: Tensor, if_active: Tensor, if_missing: Tensor) -> Tensor:
    """Make the active latents positive and the missing ones negative."""
    return torch.where(active, softplus(if_active), -softplus(if_missing))
