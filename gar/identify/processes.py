"""Seeded processes with known latents: InterLatent's intermittent ones, and NCTRL's switching ones.

Each draws its weights, its mixing and its samples from the generator that it is given. Throughout,
ε is standard normal noise.
"""

import numpy as np
import torch
from numpy.random import Generator
from scipy.stats import ortho_group
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import normalize, relu, softplus

from gar.identify.cartpole import ENVIRONMENTS, SHOWN_STATE, cartpole_images, cartpole_states
from gar.identify.series import Series
from gar.identify.settings import ProcessSettings

STAY_PROBABILITY = 0.9  # that a regime lasts for another step, as in NCTRL's released code


def simulate(settings: ProcessSettings, seed: int) -> Series:
    """Sample the process that the settings describe. The seed also draws the process itself."""
    random = np.random.default_rng(seed)
    if settings.kind == "intermittent":
        return IntermittentProcess(settings, random).sample()
    if settings.kind == "gated":
        return GatedProcess(settings, random).sample()
    if settings.kind in ("regimes", "released"):
        regime = sample_regimes(settings.sequences, settings.steps, settings.regimes, random)
        return SwitchingProcess(settings, random).sample(regime)

    regime = sample_regimes(settings.sequences, settings.steps, len(ENVIRONMENTS), random)
    states = cartpole_states(regime, random)
    z = states[..., SHOWN_STATE]
    x = cartpole_images(states) if settings.kind == "cartpole" else z
    return Series(x, z, regime=regime, transitions=cycle_transitions(len(ENVIRONMENTS)))


class IntermittentProcess:
    """The process of InterLatent's Eq. 1 to 3, in which latents go missing and come back.

    With u the active part of z(t-1):

        z(t) = 1.2 tanh(uW) + 0.4 exp(tanh(1.5 uV)) ε    for an active latent
        z(t) = ε                                         for a missing one

    A missing latent reaches neither x(t) nor z(t+1). An active one's noise scale depends on the
    state. If it did not, any rotation of z would fit equally well.
    """

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        self.mean_weights = _orthogonal_matrix(settings.latents, random)
        self.scale_weights = _unit_columns(settings.latents, settings.latents, random)
        self.mixing = Mixing(settings, random)

    def step(self, previous: Tensor, was_active: Tensor, active: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) = f(z(t-1), s(t-1), s(t), ε). All are ``[..., N]``."""
        u = previous * was_active
        mean = 1.2 * torch.tanh(u @ self.mean_weights)
        scale = 0.4 * torch.tanh(1.5 * u @ self.scale_weights).exp()
        return torch.where(active, mean + scale * noise, noise)

    def sample(self) -> Series:
        settings = self.settings
        shape = (settings.sequences, settings.steps, settings.latents)
        support = torch.tensor(self.random.random(shape).argsort(-1) >= settings.missing)
        redraw_probability = 0 if settings.stationary else 0.25
        redrawn = torch.tensor(self.random.random((*shape[:2], 1)) < redraw_probability)
        noise = torch.tensor(self.random.normal(size=shape))

        z = noise.clone()
        for t in range(1, settings.steps):
            support[:, t] = torch.where(redrawn[:, t], support[:, t], support[:, t - 1])
            z[:, t] = self.step(z[:, t - 1], support[:, t - 1], support[:, t], noise[:, t])

        x = self.mixing.observe(z * support, self.random)
        return Series(x, z.numpy(), support.numpy())


class GatedProcess:
    """A process that meets the assumptions of InterLatent's Eq. 1 to 3 as they are written.

    A latent is missing while it is negative, and neither g nor f is told the support. Both read z
    through the gate u = max(z, 0), which is flat for a missing latent, so that its column of both
    Jacobians is zero.

        x(t) = g(z(t)) = mixing(u(t))
        z(t) = softplus(m(u(t-1)) + s(u(t-1)) ε)    for a latent that is active at t
        z(t) = -softplus(ε)                         for one that is missing

    The support at t is a function of z(t-1), so the latents stay independent given z(t-1). It is
    kept, or in a nonstationary process moves on by one latent when the active ones are large.
    """

    CENTRE = 0.5  # of m; it is low, so that active latents often come close to the gate

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        size = settings.latents
        # Without a hidden layer in m, the transitions vary too little for assumption iii.
        self.hidden_weights = _unit_columns(size, 16, random)
        self.mean_weights = _unit_columns(16, size, random)
        self.scale_weights = _unit_columns(size, size, random)
        self.mixing = Mixing(settings, random)

    def g(self, z: Tensor) -> Tensor:
        """Return x(t) ``[..., K]`` for ``z(t) [..., N]``, before any observation noise."""
        return self.mixing(relu(z))

    def f(self, previous: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) for z(t-1) and ε. All are ``[..., N]``."""
        active = previous > 0
        if not self.settings.stationary:
            level = relu(previous).sum(-1, keepdim=True) / active.sum(-1, keepdim=True)
            active = torch.where(level > 1.25, active.roll(1, -1), active)  # one step in four
        mean, scale = self.mean_and_scale(previous)
        return torch.where(active, softplus(mean + scale * noise), -softplus(noise))

    def mean_and_scale(self, previous: Tensor) -> tuple[Tensor, Tensor]:
        """Return m and s for z(t-1). Their ranges are those of ``IntermittentProcess``."""
        centred = relu(previous) - self.CENTRE
        hidden = torch.tanh(1.5 * centred @ self.hidden_weights)
        mean = self.CENTRE + 1.2 * torch.tanh(1.5 * hidden @ self.mean_weights)
        scale = 0.4 * torch.tanh(1.5 * centred @ self.scale_weights).exp()
        return mean, scale

    def sample(self) -> Series:
        settings = self.settings
        shape = (settings.sequences, settings.latents)
        active = torch.tensor(self.random.random(shape).argsort(-1) >= settings.missing)
        first_noise, *noises = torch.tensor(self.random.normal(size=(settings.steps, *shape)))

        steps = [torch.where(active, softplus(self.CENTRE + first_noise), -softplus(first_noise))]
        for noise in noises:
            steps.append(self.f(steps[-1], noise))
        z = torch.stack(steps, dim=1)

        x = self.mixing.observe(relu(z), self.random)
        return Series(x, z.numpy(), support=np.asarray(z > 0))


class SwitchingProcess:
    """NCTRL's process, whose dynamics depend on a hidden regime c. It has two kinds.

        regimes     z(t) = MLP_c(z(t-1), z(t-2)) + σ_c ε
        released    z(t) = φ(φ(z(t-1) P_c) + φ(z(t-2) B) + 0.1 ε)

    The first has a noise scale for each regime and latent, which makes it identifiable. The second
    is that of NCTRL's released code, with LeakyReLU φ and a permutation P_c. Its isotropic noise
    constrains a rotation only weakly.
    """

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.settings = settings
        self.random = random
        size = settings.latents
        regimes = settings.regimes

        def layers(inputs: int, outputs: int) -> Tensor:
            weights = random.normal(size=(regimes, inputs, outputs))
            return torch.tensor(weights * inputs**-0.5) * 1.5

        # Both kinds draw all the weights, so that a seed gives them the same mixing.
        self.hidden_weights = layers(2 * size, 16)
        self.output_weights = layers(16, size)
        self.noise_scales = 0.3 * torch.tensor(random.uniform(-1, 1, (regimes, size))).exp()
        self.permutations = torch.tensor(random.random((regimes, size)).argsort(1))
        self.shared_weights = _well_conditioned_matrix(size, random)
        self.mixing = Mixing(settings, random)

    def step(self, regime: int, previous: Tensor, second_previous: Tensor, noise: Tensor) -> Tensor:
        """Return z(t) in one regime, from z(t-1), z(t-2) and ε. All are ``[B, N]``."""
        if self.settings.kind == "released":
            first_lag = _leaky_relu(previous[:, self.permutations[regime]])
            second_lag = _leaky_relu(second_previous @ self.shared_weights)
            return _leaky_relu(first_lag + second_lag + 0.1 * noise)

        past = torch.cat([previous, second_previous], 1)
        hidden = torch.tanh(past @ self.hidden_weights[regime])
        return hidden @ self.output_weights[regime] + self.noise_scales[regime] * noise

    def sample(self, regime: np.ndarray) -> Series:
        """Draw sequences that follow ``regime [B, T]``, which came from ``sample_regimes``."""
        settings = self.settings

        # Each step holds its noise ε until its latents replace it.
        z = torch.tensor(self.random.normal(size=(*regime.shape, settings.latents)))
        for t in range(2, regime.shape[1]):
            for current in range(settings.regimes):
                rows = torch.tensor(regime[:, t] == current)
                second_previous, previous, noise = z[rows, t - 2 : t + 1].unbind(1)
                z[rows, t] = self.step(current, previous, second_previous, noise)

        x = self.mixing.observe(z, self.random)
        return Series(x, z.numpy(), regime=regime, transitions=cycle_transitions(settings.regimes))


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


class Mixing:
    """The function g in x = g(z): a random injective MLP from N latents to K observations."""

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.noise_share = settings.noise
        self.activation = _leaky_relu if settings.activation == "leaky" else torch.tanh

        draw_matrix = _orthogonal_matrix if settings.orthogonal else _well_conditioned_matrix
        observed = settings.observed or settings.latents
        matrices = [draw_matrix(observed, random) for _ in range(settings.layers)]
        self.first_matrix = matrices[0][: settings.latents]  # [N, K]
        self.later_matrices = matrices[1:]  # each [K, K]

    def __call__(self, z: Tensor) -> Tensor:
        """Map ``z [..., N]`` to ``x [..., K]``, in float64."""
        x = z @ self.first_matrix
        for matrix in self.later_matrices:
            x = self.activation(x) @ matrix
        return x

    def observe(self, z: Tensor, random: Generator) -> np.ndarray:
        """Map ``z [B, T, N]`` to ``x [B, T, K]`` and add the observation noise."""
        x = self(z).numpy()
        noise_scale = self.noise_share * x.std((0, 1))
        return x + noise_scale * random.normal(size=x.shape)


def _leaky_relu(values: Tensor) -> Tensor:
    return functional.leaky_relu(values, 0.2)  # the slope in NCTRL's released code


def _unit_columns(rows: int, columns: int, random: Generator) -> Tensor:
    return normalize(torch.tensor(random.normal(size=(rows, columns))), dim=0)


def _orthogonal_matrix(size: int, random: Generator) -> Tensor:
    return torch.tensor(ortho_group.rvs(size, random_state=random))


def _well_conditioned_matrix(size: int, random: Generator) -> Tensor:
    """Return the best conditioned of 200 random matrices with unit columns."""
    candidates = random.normal(size=(200, size, size))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    return torch.tensor(candidates[np.linalg.cond(candidates).argmin()])
