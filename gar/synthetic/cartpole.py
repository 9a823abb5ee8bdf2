"""NCTRL's modified CartPole: Gymnasium's physics and images, switching between five environments.

The state is the cart's position and velocity, then the pole's angle and angular velocity.
"""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from gar.core.errors import GarError
from gar.core.progress import progress
from gar.synthetic.series import Series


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
