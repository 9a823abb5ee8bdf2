"""NCTRL's modified CartPole: Gymnasium's physics and images, switching between five environments.

The state is the cart's position and velocity, then the pole's angle and angular velocity. Lengths
are in metres, and angles in radians.
"""

import os
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from gar.core.errors import GarError
from gar.core.progress import progress

# The gravity and the pole's mass in each regime, and the noise that each step adds to the state,
# from Table 1 of NCTRL's supplement.
ENVIRONMENTS = ((9.8, 0.2), (24.79, 0.5), (3.7, 1.0), (11.15, 1.5), (0.62, 2.0))
STATE_NOISE = 0.01

SHOWN_STATE = [0, 2]  # an image shows the position and the angle, which are the true latents
TRACK_HALF_WIDTH = 2.4  # of the world that Gymnasium draws
IMAGE_SIDE = 64


def cartpole_states(regime: np.ndarray, random: Generator) -> np.ndarray:
    """Return the states ``[B, T, 4]`` for ``regime [B, T]``, which indexes ``ENVIRONMENTS``."""
    simulator = _open_simulator()
    return np.array([_episode(simulator, sequence, random) for sequence in regime])


def cartpole_images(states: np.ndarray) -> np.ndarray:
    """Render ``states [B, T, 4]`` as flattened images, ``[B, T, 64 * 64 * 3]``."""
    simulator = _open_simulator()
    crop = (0, 140, 600, 340)  # the part of the 600x400 frame that holds the cart and the pole
    images = np.empty((*states.shape[:2], IMAGE_SIDE * IMAGE_SIDE * 3), np.uint8)
    with progress("Rendering CartPole", len(states)) as report:
        for index, sequence in enumerate(states):
            for step, state in enumerate(sequence):
                simulator.state = state
                frame = Image.fromarray(np.asarray(simulator.render()))
                image = frame.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BOX, crop)
                images[index, step] = 255 - np.asarray(image).ravel()  # the background is zero
            report(index + 1)
    simulator.close()
    return images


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


def _episode(simulator: Any, regime: np.ndarray, random: Generator) -> np.ndarray:
    """Return states ``[T, 4]`` that follow ``regime [T]``. One that leaves the view starts anew."""
    start_range = np.array([1.2, 0.3, 0.5, 1.0])
    for _ in range(1000):
        states = [random.uniform(-start_range, start_range)]
        while len(states) < len(regime) and _is_in_view(states[-1]):
            moved = _step(simulator, states[-1], *ENVIRONMENTS[regime[len(states)]])
            states.append(moved + STATE_NOISE * random.normal(size=4))
        if _is_in_view(states[-1]):
            return np.array(states)
    raise GarError(f"The cart does not stay in view for {len(regime)} steps. Lower process.steps.")


def _step(simulator: Any, state: np.ndarray, gravity: float, pole_mass: float) -> np.ndarray:
    simulator.gravity = gravity
    simulator.masspole = pole_mass
    simulator.total_mass = simulator.masspole + simulator.masscart
    simulator.polemass_length = simulator.masspole * simulator.length

    simulator.state = state
    for _ in range(6):  # ticks of 0.02 s; with fewer, the noise hides the regime
        # Pushing the cart under its pole, by 100 N a radian, makes the pole swing about the upright
        # in every environment. Unpushed, it would fall out of the image within a second.
        _, angle = simulator.state[SHOWN_STATE]
        simulator.force_mag = 100.0 * angle
        simulator.steps_beyond_terminated = None
        simulator.step(1)  # a push to the right, by that force
    return np.array(simulator.state)


def _is_in_view(state: np.ndarray) -> bool:
    """Say whether the whole cart and the whole pole are in the image, and the pole is up."""
    position, angle = state[SHOWN_STATE]
    tip = position + np.sin(angle)  # the pole is 1 m long
    reach = max(abs(position), abs(tip)) + 0.2  # half the cart's width
    return bool(reach < TRACK_HALF_WIDTH and abs(angle) < 1.2)
