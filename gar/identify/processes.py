"""Seeded generators: InterLatent's intermittent process, and NCTRL's switching ones."""

import os
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from scipy.stats import ortho_group
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import normalize, relu, softplus

from gar.core.errors import GarError
from gar.core.progress import progress
from gar.identify.series import Series
from gar.identify.settings import ProcessSettings

# The random mixing function g that turns a process's latents into its observations.


NEGATIVE_SLOPE = 0.2
"""The slope of LeakyReLU below zero, as in NCTRL's released code."""

CANDIDATE_MATRICES = 200
"""How many random matrices are drawn to find a well-conditioned one."""


def leaky_relu(values: Tensor) -> Tensor:
    """Apply the processes' LeakyReLU, φ."""
    return functional.leaky_relu(values, NEGATIVE_SLOPE)


def orthogonal_matrix(size: int, random: Generator) -> Tensor:
    """Draw an orthogonal matrix, ``[size, size]``."""
    return torch.tensor(ortho_group.rvs(size, random_state=random))


def well_conditioned_matrix(size: int, random: Generator) -> Tensor:
    """Return the best conditioned of many random matrices with unit columns, ``[size, size]``."""
    candidates = random.normal(size=(CANDIDATE_MATRICES, size, size))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    best = np.linalg.cond(candidates).argmin()
    return torch.tensor(candidates[best])


class Mixing:
    """The function g in x = g(z): a random injective MLP from N latents to K observations.

    Arguments:
        settings: The process, which gives the sizes, the depth, the activation and the noise.
        random: The source of the weights.
    """

    def __init__(self, settings: ProcessSettings, random: Generator) -> None:
        self.noise_share = settings.noise
        self.activation = leaky_relu if settings.activation == "leaky" else torch.tanh

        draw_matrix = orthogonal_matrix if settings.orthogonal else well_conditioned_matrix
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


# A process that meets the assumptions of InterLatent's Eq. 1 to 3 as they are written.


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


# NCTRL's modified CartPole: Gymnasium's physics and images, switching between five environments.
#
# The state is the cart's position and velocity, then the pole's angle and angular velocity.


class _Environment(NamedTuple):
    gravity: float
    pole_mass: float


ENVIRONMENTS = (
    _Environment(gravity=9.8, pole_mass=0.2),
    _Environment(gravity=24.79, pole_mass=0.5),
    _Environment(gravity=3.7, pole_mass=1.0),
    _Environment(gravity=11.15, pole_mass=1.5),
    _Environment(gravity=0.62, pole_mass=2.0),
)
"""The physics of each regime, from Table 1 of NCTRL's supplement."""

STATE_NOISE = 0.01
"""The standard deviation of the noise added to the state at each step, from the same table."""

TICKS_A_STEP = 6
"""Gymnasium's ticks of 0.02 s between two images. With fewer, the noise hides the regime."""

STIFFNESS = 100.0
"""The newtons a radian with which the cart is pushed under its pole. The pole then swings about
the upright in every environment. Unpushed, it would fall out of the image within a second."""

START_RANGE = np.array([1.2, 0.3, 0.5, 1.0])
"""Each part of the first state is uniform within this distance of zero."""

SHOWN_STATE = [0, 2]
"""The parts of the state that one image shows: the position and the angle."""

TRACK_HALF_WIDTH = 2.4
"""Half the width of the world that Gymnasium draws, in metres."""

POLE_LENGTH = 1.0
"""In metres."""

CART_HALF_WIDTH = 0.2
"""In metres."""

MAX_ANGLE = 1.2
"""In radians. A pole that leans further has fallen."""

MAX_STARTS = 1000
"""How often a sequence is begun again before it is taken to be too long to stay in view."""

CROP = (0, 140, 600, 340)
"""The left, top, right and bottom of the part of the 600x400 frame that holds the cart and pole."""

IMAGE_SIDE = 64
"""The height and width of an image, in pixels."""


def _open_simulator() -> Any:
    """Return a CartPole whose episode never ends by itself."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    try:
        import pygame  # noqa: F401 - Gymnasium draws with it
        from gymnasium.envs.classic_control import CartPoleEnv
    except ImportError as error:
        message = "CartPole needs Gymnasium and pygame. Install gar with its 'cartpole' extra."
        raise GarError(message) from error

    simulator = CartPoleEnv(render_mode="rgb_array")
    simulator.kinematics_integrator = "semi-implicit"  # plain Euler steps feed energy to a swing
    simulator.x_threshold = TRACK_HALF_WIDTH
    simulator.theta_threshold_radians = np.inf
    return simulator


def _step(simulator: Any, state: np.ndarray, environment: _Environment) -> np.ndarray:
    """Return the state one step later, under that environment's physics."""
    simulator.gravity = environment.gravity
    simulator.masspole = environment.pole_mass
    simulator.total_mass = simulator.masspole + simulator.masscart
    simulator.polemass_length = simulator.masspole * simulator.length

    simulator.state = state
    for _ in range(TICKS_A_STEP):
        _, angle = simulator.state[SHOWN_STATE]
        simulator.force_mag = STIFFNESS * angle
        simulator.steps_beyond_terminated = None
        simulator.step(1)  # a push to the right, by that force
    return np.array(simulator.state)


def is_in_view(state: np.ndarray) -> bool:
    """Say whether the whole cart and the whole pole are in the image, and the pole is up."""
    position, angle = state[SHOWN_STATE]
    tip = position + POLE_LENGTH * np.sin(angle)
    reach = max(abs(position), abs(tip)) + CART_HALF_WIDTH
    return bool(reach < TRACK_HALF_WIDTH and abs(angle) < MAX_ANGLE)


def _episode(simulator: Any, regime: np.ndarray, random: Generator) -> np.ndarray:
    """Return states ``[T, 4]`` that follow ``regime [T]``. One that leaves the view starts anew."""
    for _ in range(MAX_STARTS):
        states = [random.uniform(-START_RANGE, START_RANGE)]
        while len(states) < len(regime) and is_in_view(states[-1]):
            environment = ENVIRONMENTS[regime[len(states)]]
            moved = _step(simulator, states[-1], environment)
            states.append(moved + STATE_NOISE * random.normal(size=4))
        if is_in_view(states[-1]):
            return np.array(states)
    raise GarError(f"The cart does not stay in view for {len(regime)} steps. Lower process.steps.")


def cartpole_states(regime: np.ndarray, random: Generator) -> np.ndarray:
    """Return the states ``[B, T, 4]`` for ``regime [B, T]``, which indexes ``ENVIRONMENTS``."""
    simulator = _open_simulator()
    return np.array([_episode(simulator, sequence, random) for sequence in regime])


def _render(simulator: Any, state: np.ndarray) -> np.ndarray:
    """Return the flattened image, inverted so that the white background is zero."""
    simulator.state = state
    frame = Image.fromarray(np.asarray(simulator.render()))
    image = frame.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BOX, CROP)
    return 255 - np.asarray(image).ravel()


def cartpole_images(states: np.ndarray) -> np.ndarray:
    """Render ``states [B, T, 4]`` as flattened images, ``[B, T, 64 * 64 * 3]``."""
    simulator = _open_simulator()
    images = np.empty((*states.shape[:2], IMAGE_SIDE * IMAGE_SIDE * 3), np.uint8)
    with progress("Rendering CartPole", len(states)) as report:
        for index, sequence in enumerate(states):
            images[index] = [_render(simulator, state) for state in sequence]
            report(index + 1)
    simulator.close()
    return images


def cartpole_series(
    regime: np.ndarray, transitions: np.ndarray, random: Generator, rendered: bool = True
) -> Series:
    """Simulate the cart. The true latents are its position and the pole's angle.

    Arguments:
        regime: The index into ``ENVIRONMENTS`` at each step, ``[B, T]``.
        transitions: The matrix that the regimes were drawn from, ``[R, R]``.
        random: The source of the first states and of the noise.
        rendered: Whether the observations are images, or else the latents themselves.
    """
    states = cartpole_states(regime, random)
    z = states[..., SHOWN_STATE]
    x = cartpole_images(states) if rendered else z
    return Series(x, z, regime=regime, transitions=transitions)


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
    """Sample the process that the settings describe. The seed also draws the process itself."""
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
