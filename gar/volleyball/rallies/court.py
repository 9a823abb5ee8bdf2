"""Touches in the court's own terms, so that one set of rules serves both views.

The court's long axis runs from the left team to the right one in the side view, and from the near
team to the far one in the end view. Every touch is placed for H positions of the net, and the rally
decides between them. The court's lines suggest some, if found, and the players the rest.
"""

from dataclasses import dataclass

import numpy as np

from gar.timeline.results import View
from gar.volleyball.rallies.measures import Measures, Velocity

NET_GUESSES = np.linspace(-2.5, 2.5, 21)
"""The positions that are tried, in standard deviations from the one that the players suggest."""

NET_SPREAD = 1.3
"""Metres. From the side, the median player is about this far from the net."""

LINE_GUESSES = np.linspace(-2, 2, 5)
LINE_SPREAD = 0.25
LINE_SCALE_SPREAD = 0.03
"""The same for the net that the lines give: in metres from the side, and in log scale from the end.
Gravity's scale is taken at the ball's height, where a tilted camera sees it a little larger."""

AGAINST_LINES = -4.0
"""The evidence against a net elsewhere than on the lines, which may be those of another court."""

SIDE_POSITION_ERROR = 0.6
"""Metres. It covers a camera that is not quite in line with the net."""

NET_SCALE_QUANTILE = 0.35
NET_SCALE_SPREAD = 0.17
"""From the end, far players are often missed, so those at the net are smaller than the median."""

NET_DISTANCES = (13.0, 19.0, 28.0)
"""Metres from an end-line camera to the net: from just behind the court to up in the stands."""

USUAL_DISTANCE = 18.0
"""Metres from any camera to the ball, by which a recession becomes a speed."""

DEPTH_SPEED_ERROR = 2.5
"""m/s. A speed towards the camera shows only in the lopsidedness of an arc."""


@dataclass(frozen=True)
class OnCourt:
    """N touches on the court, for each of H positions of the net. Speeds are NaN where unseen.

    Attributes:
        log_prior: ``[H]``, how well each position suits the lines or the players, at best zero.
        along: ``[H, N]``, metres from the net, negative on the left or the near side.
        along_error: ``[H, N]``, its standard deviation.
        stretch: ``[H, 1]``, the metres along the court that one metre of a usual camera becomes.
            A farther camera spreads the same image over more of the court.
        arriving_speed: ``[N]``, m/s along the court before the touch.
        leaving_speed: ``[N]``, the same after it.
        speed_error: The standard deviation of both.
        sideways_speed: ``[N]``, m/s across the court after the touch.

    Example:
        >>> from gar.volleyball.simulator.filming import film_rally
        >>> court = place_on_court(Measures.of(*film_rally()), "side")
        >>> court.along[court.log_prior.argmax(), :2].round().tolist()  # a serve and its reception
        [-9.0, 6.0]
    """

    log_prior: np.ndarray
    along: np.ndarray
    along_error: np.ndarray
    stretch: np.ndarray
    arriving_speed: np.ndarray
    leaving_speed: np.ndarray
    speed_error: float
    sideways_speed: np.ndarray


def place_on_court(measures: Measures, view: View) -> OnCourt:
    return _from_the_side(measures) if view == "side" else _from_the_end(measures)


def _away_speed(velocity: Velocity) -> np.ndarray:
    return USUAL_DISTANCE * velocity.recession


def _with_lines(log_prior: np.ndarray) -> np.ndarray:
    """Return the prior of the players' guesses, followed by that of the lines' guesses."""
    return np.append(log_prior + AGAINST_LINES, -(LINE_GUESSES**2) / 2)


def _from_the_side(measures: Measures) -> OnCourt:
    """Along the court is along the image's x."""
    player_x = np.concatenate([players.x for players in measures.players])
    metre = np.median(measures.scales)
    nets = np.median(player_x) + NET_GUESSES * NET_SPREAD * metre
    log_prior = -(NET_GUESSES**2) / 2

    lines = measures.lines.get("side")
    if lines is not None:
        nets = np.append(nets, lines.net_x() + LINE_GUESSES * LINE_SPREAD * metre)
        log_prior = _with_lines(log_prior)

    along = (measures.x - nets[:, None]) / measures.scales
    return OnCourt(
        log_prior=log_prior,
        along=along,
        along_error=np.hypot(SIDE_POSITION_ERROR, along * measures.scale_errors),
        stretch=np.ones((len(nets), 1)),
        arriving_speed=measures.arriving.rightward,
        leaving_speed=measures.leaving.rightward,
        speed_error=0.0,
        sideways_speed=_away_speed(measures.leaving),
    )


def _from_the_end(measures: Measures) -> OnCourt:
    """Along the court is away from the camera, and a distance is the inverse of a scale."""
    player_scales = np.concatenate([players.scales for players in measures.players])
    guesses, distances = (grid.ravel() for grid in np.meshgrid(NET_GUESSES, NET_DISTANCES))
    net_scales = np.quantile(player_scales, NET_SCALE_QUANTILE) * np.exp(guesses * NET_SCALE_SPREAD)
    log_prior = -(guesses**2) / 2

    lines = measures.lines.get("end")
    if lines is not None:
        by_lines = lines.scale_at(0) * np.exp(LINE_GUESSES * LINE_SCALE_SPREAD)
        net_scales = np.append(net_scales, by_lines)
        distances = np.append(distances, np.full_like(by_lines, lines.distance_from_end()))
        log_prior = _with_lines(log_prior)

    depths = (distances * net_scales)[:, None] / measures.scales
    return OnCourt(
        log_prior=log_prior,
        along=depths - distances[:, None],
        along_error=depths * measures.scale_errors,
        stretch=distances[:, None] / USUAL_DISTANCE,
        arriving_speed=_away_speed(measures.arriving),
        leaving_speed=_away_speed(measures.leaving),
        speed_error=DEPTH_SPEED_ERROR,
        sideways_speed=measures.leaving.rightward,
    )
