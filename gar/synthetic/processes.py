"""Seeded generators: InterLatent's intermittent process, and NCTRL's switching ones."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gar.synthetic.cartpole import ENVIRONMENTS, cartpole_series
from gar.synthetic.gated import GatedProcess
from gar.synthetic.mixing import Mixing, leaky_relu, orthogonal_matrix, well_conditioned_matrix
from gar.synthetic.series import Series
from gar.synthetic.settings import ProcessSettings

REDRAW_PROBABILITY = 0.25
"""The chance at each step that a nonstationary process draws a new support."""

STAY_PROBABILITY = 0.9
"""The chance at each step that a regime lasts, as in NCTRL's released code."""

LAGS = 2
"""The steps of the past that a switching process depends on, as in NCTRL's released code."""


class IntermittentProcess:
    """The process of InterLatent's Eq. 1 to 3, in which latents go missing and come back.

    With u the active part of z(t-1), and ε standard normal:

        z(t) = 1.2 tanh(uW) + 0.4 exp(tanh(1.5 uV)) ε    for an active latent
        z(t) = ε                                         for a missing one

    A missing latent reaches neither x(t) nor z(t+1). An active one's noise scale depends on the
    state. If it did not, any rotation of z would fit equally well.

    Arguments:
        settings: The sizes, the number of missing latents and the mixing.
        random: The source of the weights W and V, of the mixing and of the samples.

    Example:
        >>> settings = ProcessSettings(sequences=10, steps=4, latents=5, missing=2)
        >>> series = IntermittentProcess(settings, np.random.default_rng(0)).sample()
        >>> series.support[0].sum(-1)  # the active latents at each step
        array([3, 3, 3, 3])
    """

    MEAN_RANGE = 1.2
    """An active latent's mean lies within this distance of zero."""

    NOISE_SCALE = 0.4
    """An active latent's noise scale lies within a factor of e of this."""

    SCALE_GAIN = 1.5
    """Sets how quickly the noise scale changes with the state."""

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        size = settings.latents
        self.mean_weights = orthogonal_matrix(size, random)
        scale_weights = torch.tensor(random.normal(size=(size, size)))
        self.scale_weights = functional.normalize(scale_weights, dim=0)
        self.mixing = Mixing(settings, random)

    def step(self, previous: Tensor, was_active: Tensor, active: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) = f(z(t-1), s(t-1), s(t), ε). All are ``[..., N]``."""
        u = previous * was_active
        mean = self.MEAN_RANGE * torch.tanh(u @ self.mean_weights)
        log_scale = torch.tanh(self.SCALE_GAIN * u @ self.scale_weights)
        scale = self.NOISE_SCALE * log_scale.exp()
        return torch.where(active, mean + scale * noise, noise)

    def _sample_support(self, sequences: int, steps: int) -> Tensor:
        """Draw which latents are active, ``[B, T, N]``."""
        settings = self.settings
        ranks = self.random.random((sequences, steps, settings.latents)).argsort(-1)
        support = torch.tensor(ranks >= settings.missing)

        redraw_probability = 0 if settings.stationary else REDRAW_PROBABILITY
        draws = self.random.random((sequences, steps, 1))
        redrawn = torch.tensor(draws < redraw_probability)
        for t in range(1, steps):
            kept = support[:, t - 1]
            support[:, t] = torch.where(redrawn[:, t], support[:, t], kept)
        return support

    def sample(self) -> Series:
        """Draw the sequences, with their true latents and supports."""
        steps = self.settings.steps
        support = self._sample_support(self.settings.sequences, steps)
        noise = torch.tensor(self.random.normal(size=support.shape))

        z = noise.clone()
        for t in range(1, steps):
            previous = z[:, t - 1]
            was_active = support[:, t - 1]
            z[:, t] = self.step(previous, was_active, support[:, t], noise[:, t])

        x = self.mixing.observe(z * support, self.random)
        return Series(x, z.numpy(), support.numpy())


def sample_regimes(sequences: int, steps: int, regimes: int, random: Generator) -> np.ndarray:
    """Draw regimes ``[B, T]`` that at each step either stay or move on to the next in a cycle."""
    moves = random.random((sequences, steps)) > STAY_PROBABILITY
    start = random.integers(regimes, size=(sequences, 1))
    return (start + moves.cumsum(1)) % regimes


def cycle_transitions(regimes: int) -> np.ndarray:
    """Return the transition matrix of ``sample_regimes``, ``[R, R]``."""
    stay = np.eye(regimes)
    move_on = np.roll(stay, 1, axis=1)
    return STAY_PROBABILITY * stay + (1 - STAY_PROBABILITY) * move_on


class SwitchingProcess:
    """NCTRL's process, whose dynamics depend on a hidden regime c. It has two kinds.

        regimes     z(t) = MLP_c(z(t-1), z(t-2)) + σ_c ε
        released    z(t) = φ(φ(z(t-1) P_c) + φ(z(t-2) B) + 0.1 ε)

    The first has a noise scale for each regime and latent, which makes it identifiable. The second
    is that of NCTRL's released code, with LeakyReLU φ and a permutation P_c. Its isotropic noise
    constrains a rotation only weakly.

    Arguments:
        settings: The kind, the sizes and the mixing.
        random: The source of the weights, of the mixing and of the observation noise.

    Example:
        >>> settings = ProcessSettings(kind="regimes", latents=4, regimes=2)
        >>> process = SwitchingProcess(settings, np.random.default_rng(0))
        >>> process.sample(regime=np.array([[0, 0, 0, 1, 1, 1]])).z.shape
        (1, 6, 4)
    """

    HIDDEN_UNITS = 16
    """The width of each regime's MLP."""

    WEIGHT_GAIN = 1.5
    """An MLP's weights have this standard deviation, over the root of the layer's inputs."""

    NOISE_SCALE = 0.3
    """Each σ_c lies within a factor of e of this."""

    RELEASED_NOISE_SCALE = 0.1
    """The noise scale in NCTRL's released code."""

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        size = settings.latents
        regimes = settings.regimes

        # Both kinds draw all the weights, so that a seed gives them the same mixing.
        self.hidden_weights = self._draw_layer(LAGS * size, self.HIDDEN_UNITS)
        self.output_weights = self._draw_layer(self.HIDDEN_UNITS, size)
        log_scales = torch.tensor(random.uniform(-1, 1, (regimes, size)))
        self.noise_scales = self.NOISE_SCALE * log_scales.exp()
        self.permutations = torch.tensor(random.random((regimes, size)).argsort(1))
        self.shared_weights = well_conditioned_matrix(size, random)
        self.mixing = Mixing(settings, random)

    def _draw_layer(self, inputs: int, outputs: int) -> Tensor:
        """Draw one layer's weights for every regime, ``[R, inputs, outputs]``."""
        weights = self.random.normal(size=(self.settings.regimes, inputs, outputs))
        return torch.tensor(weights * inputs**-0.5) * self.WEIGHT_GAIN

    def step(self, regime: int, previous: Tensor, second_previous: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) in one regime, from z(t-1), z(t-2) and ε. All are ``[B, N]``."""
        if self.settings.kind == "released":
            first_lag = leaky_relu(previous[:, self.permutations[regime]])
            second_lag = leaky_relu(second_previous @ self.shared_weights)
            return leaky_relu(first_lag + second_lag + self.RELEASED_NOISE_SCALE * noise)

        past = torch.cat([previous, second_previous], 1)
        hidden = torch.tanh(past @ self.hidden_weights[regime])
        mean = hidden @ self.output_weights[regime]
        return mean + self.noise_scales[regime] * noise

    def sample(self, regime: np.ndarray) -> Series:
        """Draw sequences that follow ``regime [B, T]``, which came from ``sample_regimes``."""
        sequences, steps = regime.shape
        regimes = self.settings.regimes

        # Each step holds its noise ε until its latents replace it.
        z = torch.tensor(self.random.normal(size=(sequences, steps, self.settings.latents)))
        for t in range(LAGS, steps):
            for current in range(regimes):
                rows = torch.tensor(regime[:, t] == current)
                second_previous, previous, noise = z[rows, t - LAGS : t + 1].unbind(1)
                z[rows, t] = self.step(current, previous, second_previous, noise)

        x = self.mixing.observe(z, self.random)
        return Series(x, z.numpy(), regime=regime, transitions=cycle_transitions(regimes))


def simulate(settings: ProcessSettings, seed: int) -> Series:
    """Sample the process that the settings describe. The seed also draws the process itself.

    Example:
        >>> simulate(ProcessSettings(sequences=10, steps=9, latents=5), seed=0).x.shape
        (10, 9, 5)
    """
    random = np.random.default_rng(seed)
    if settings.kind == "intermittent":
        return IntermittentProcess(settings, random).sample()

    if settings.kind == "gated":
        return GatedProcess(settings, random).sample()

    if settings.kind in ("cartpole", "cartpole-states"):
        regimes = len(ENVIRONMENTS)
        regime = sample_regimes(settings.sequences, settings.steps, regimes, random)
        rendered = settings.kind == "cartpole"
        return cartpole_series(regime, cycle_transitions(regimes), random, rendered)

    regime = sample_regimes(settings.sequences, settings.steps, settings.regimes, random)
    return SwitchingProcess(settings, random).sample(regime)
