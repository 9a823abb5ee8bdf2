"""Small changes to simulated scenes, so that no two passes over them are the same."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator

from gar.core.noise import Noise
from gar.models.features import Batch
from gar.perception.tracks import Tracks
from gar.volleyball.players.filter import VIEWS, mirrored
from gar.volleyball.players.scenes import (
    ACROSS,
    AIM_HEIGHT,
    ALONG,
    BARREL_DISTORTIONS,
    ELEVATION,
    END_LINE,
    FAR,
    HEIGHT,
    MAX_LOG_ODDS,
    MIN_DEPTH,
    MIN_LOG_ODDS,
    MIN_VISIBLE_DEPTH,
    NEAR,
    SEATED_HEIGHTS,
    STANDING_HEIGHTS,
    WIDTH,
    Camera,
    Shot,
    SimulatedDetections,
    Zone,
    as_sample,
    bystanders,
    distort,
    feet_and_heads,
    occlusions,
    players_on_court,
    shot_without_play,
    simulate_detector,
    spectators,
)

# Cameras wherever a club or a broadcaster might put one. Lengths are in metres.
#
# The ranges are those that a sports hall allows, from a phone on a short tripod just outside the
# court to a long lens at the top of an arena.


SIDELINE = 4.5  # from the middle of the court

# How far behind its line a camera stands. Distances and heights are log-uniform.
BEHIND_SIDELINE = (2.5, 28)
BEHIND_END_LINE = (2, 22)
LOWEST_CAMERA = 1.1
SIDE_SLOPE = 0.75  # the most that a camera rises for each metre from the middle of the court
END_SLOPE = 0.5
RAISED_PROBABILITY = 0.6  # that a side camera is at least halfway up its range, as in the stands

# The width of the image at the middle of the court.
SIDE_FIELD_WIDTHS = (11, 28)
MIN_END_FIELD_WIDTH = 10
END_LINE_FRAMINGS = (0.7, 2.2)  # the image's width at the near end line, in court widths
WIDEST_LENS = 2.8  # the image's width over its distance, which is 110 degrees

# Most cameras are nearly square to the court. The others are anywhere up to its corner.
BEARING_STD = 0.1  # radians
OBLIQUE_PROBABILITY = 0.15
CORNER_BEARING = np.pi / 4

ASPECTS = (16 / 9, 4 / 3, 2.2, 1, 9 / 16)
ASPECT_PROBABILITIES = (0.83, 0.08, 0.04, 0.02, 0.03)
AIM_STDS = (1.5, 1.0, 0)  # along, across and up
AIM_ROWS = (0.3, 0.72)  # where the point aimed at appears, as a share of the image's height
ROLL_STD = 0.02  # radians
BARS_PROBABILITY = 0.1  # that the picture has black bars round it
BARRED_SIZES = (0.7, 1)  # the share of the image's sides that is then picture


@dataclass(frozen=True)
class Picture:
    """People as one camera shows them.

    Attributes:
        boxes: Their boxes ``[P, 4]``, which may reach outside the picture.
        aspect: The picture's width over its height.
    """

    boxes: np.ndarray
    aspect: float


def side_camera(rng: Generator) -> Camera:
    """Draw a camera that is nearer to looking across the court than along it."""
    bearing = _turn(rng)
    distance = (SIDELINE + _log_uniform(*BEHIND_SIDELINE, rng)) / np.cos(bearing)
    highest = SIDE_SLOPE * distance
    is_raised = rng.random() < RAISED_PROBABILITY
    lowest = np.sqrt(LOWEST_CAMERA * highest) if is_raised else LOWEST_CAMERA
    height = _log_uniform(lowest, highest, rng)

    field_width = min(rng.uniform(*SIDE_FIELD_WIDTHS), WIDEST_LENS * distance)
    return Camera(bearing, distance, height, field_width)


def end_camera(rng: Generator) -> Camera:
    """Draw a camera behind an end line. The nearer it is, the wider is its lens."""
    bearing = rng.choice([-1, 1]) * np.pi / 2 + _turn(rng)
    behind = _log_uniform(*BEHIND_END_LINE, rng)
    distance = END_LINE + behind
    height = _log_uniform(LOWEST_CAMERA, END_SLOPE * distance, rng)

    width_at_end_line = 2 * SIDELINE * _log_uniform(*END_LINE_FRAMINGS, rng)
    lens = min(width_at_end_line / np.hypot(behind, height), WIDEST_LENS)
    field_width = max(lens * distance, MIN_END_FIELD_WIDTH)
    return Camera(bearing, distance, height, field_width)


def film(people: np.ndarray, camera: Camera, rng: Generator) -> Picture:
    """Project ``people [P, 5]``, with a random aim, roll, distortion and shape of picture.

    Someone behind the camera gets a box of zeros.
    """
    aspect = rng.choice(ASPECTS, p=ASPECT_PROBABILITIES)
    aim = rng.normal((0, 0, AIM_HEIGHT), AIM_STDS)
    line_of_sight = camera.line_of_sight()
    axes = camera.axes()

    # Each person is a rectangle that faces the camera.
    ends = feet_and_heads(people)
    to_side = people[:, [WIDTH]] / 2 * axes[0]
    corners = np.concatenate([ends - to_side, ends + to_side])  # [4, P, 3]
    points = (corners - aim + line_of_sight) @ axes.T
    depths = points[..., 2:]

    on_image_plane = points[..., :2] / depths.clip(min=MIN_DEPTH)
    distortion = rng.uniform(*BARREL_DISTORTIONS)
    distorted = distort(on_image_plane, distortion) @ _roll(rng)
    focal_length = np.linalg.norm(line_of_sight) / camera.field_width  # in image widths
    principal_point = (0.5, rng.uniform(*AIM_ROWS))
    in_image = distorted * focal_length * (1, aspect) + principal_point

    boxes = np.hstack([in_image.min(axis=0), in_image.max(axis=0)])
    is_behind = depths.min(axis=(0, 2)) <= MIN_VISIBLE_DEPTH
    boxes[is_behind] = 0
    return Picture(boxes, aspect)


def add_bars(picture: Picture, rng: Generator) -> Picture:
    """Sometimes put black bars round a picture, which moves its boxes towards the middle."""
    if rng.random() >= BARS_PROBABILITY:
        return picture
    across, down = rng.uniform(*BARRED_SIZES, size=2)
    boxes = (picture.boxes - 0.5) * (across, down, across, down) + 0.5
    return Picture(boxes, picture.aspect * down / across)


def _turn(rng: Generator) -> float:
    """Draw how far a camera is from square to the court, in radians."""
    if rng.random() < OBLIQUE_PROBABILITY:
        return rng.triangular(-CORNER_BEARING, 0, CORNER_BEARING)
    return rng.normal(0, BEARING_STD)


def _roll(rng: Generator) -> np.ndarray:
    """Draw the rotation ``[2, 2]`` of a camera that is not quite level."""
    angle = rng.normal(0, ROLL_STD)
    cosine = np.cos(angle)
    sine = np.sin(angle)
    return np.array([[cosine, sine], [-sine, cosine]])


def _log_uniform(low: float, high: float, rng: Generator) -> float:
    return low * (high / low) ** rng.random()


# A simulated detector that doubts and misses small people, such as the far team.


# Each scene draws one of each, since detectors and the sharpness of footage differ.
CLEAR_HEIGHTS = (0.08, 0.2)  # of the image; a smaller box has a lower score
DOUBT_POWERS = (0.3, 1.5)  # how quickly the score falls with the box's height
SMALL_MISS_RATES = (0, 0.5)  # of a box of no size; the rate falls to 0 at the clear height
SCORE_GAINS = (0.9, 1.4)  # on the margin of each score above the threshold

# Of someone who stands behind another, the detector often boxes only the upper part.
HIDDEN_SHARE = 0.3  # of the box
PARTIAL_RATES = (0.2, 0.8)  # among those who are hidden; each scene draws one
STRAY_PARTIAL_RATE = 0.04  # among the others, as behind a post or the net's band
PARTIAL_SHARES = (0.35, 0.8)  # of the height

PLAIN_SEATED_SHARES = (0, 0.6)  # of seated people, who are as plain to see as those who stand
STANDING_HEIGHT = STANDING_HEIGHTS[1]


def detect(
    boxes: np.ndarray, people: np.ndarray, playing: np.ndarray, rng: Generator
) -> SimulatedDetections:
    """Return what a detector would report of ``people [P, 5]``, with the highest score first.

    Arguments:
        boxes: Their true boxes ``[P, 4]``, which may reach outside the image.
        playing: Whether each ``[P]`` is a player.
        rng: Draws the detector's errors.
    """
    is_plain = rng.random(len(people)) < rng.uniform(*PLAIN_SEATED_SHARES)
    heights = np.where(is_plain, STANDING_HEIGHT, people[:, HEIGHT])
    found = simulate_detector(_upper_parts(boxes, rng), heights, playing, rng)

    box_heights = found.boxes[:, 3] - found.boxes[:, 1]
    clearness = (box_heights / rng.uniform(*CLEAR_HEIGHTS)).clip(max=1)
    gain = rng.uniform(*SCORE_GAINS) * clearness ** rng.uniform(*DOUBT_POWERS)
    margins = (found.log_odds - MIN_LOG_ODDS) * gain
    log_odds = (MIN_LOG_ODDS + margins).clip(max=MAX_LOG_ODDS)

    miss_rates = rng.uniform(*SMALL_MISS_RATES) * (1 - clearness)
    kept = np.flatnonzero(rng.random(len(log_odds)) >= miss_rates)
    kept = kept[np.argsort(-log_odds[kept], kind="stable")]
    return SimulatedDetections(found.boxes[kept], log_odds[kept], found.playing[kept])


def _upper_parts(boxes: np.ndarray, rng: Generator) -> np.ndarray:
    """Cut the lower part off some of ``boxes [P, 4]``, mostly those of half-hidden people."""
    count = len(boxes)
    is_hidden = occlusions(boxes) > HIDDEN_SHARE
    rates = np.where(is_hidden, rng.uniform(*PARTIAL_RATES), STRAY_PARTIAL_RATE)
    is_partial = rng.random(count) < rates
    shares = np.where(is_partial, rng.uniform(*PARTIAL_SHARES, size=count), 1)

    left, top, right, bottom = boxes.T
    return np.column_stack([left, top, right, top + shares * (bottom - top)])


# The people of a gym, on all four sides of the court. They are arrays as in ``scene_people``.


# ---- Players ----

# The dataset has no serves, so the teams are also lined up as they wait for one.
SERVE_PROBABILITY = 0.2
SERVING_TEAM = ((0.8, -2.5), (0.8, 0), (0.8, 2.5), (5.5, -2.5), (6, 2))  # along and across
RECEIVING_TEAM = ((6.5, -3), (7, 0), (6.5, 3), (1, -2.5), (1.5, 0.5), (2.5, 3))
LINE_UP_STDS = (0.7, 0.9)
SERVER = Zone(along=(END_LINE - 2, END_LINE + 4), across=(-4.3, 4.3), heights=(1.7, 2.2))
WAITING_HEIGHTS = (1.3, 2.0)  # from crouching to holding the hands up
WAITING_WIDTHS = (0.55, 1.0)

SHORT_HANDED_PROBABILITY = 0.1  # that fewer than twelve play, as at a practice
SHORT_HANDED_SIZES = (6, 11)
ALONG_STRETCHES = (0.85, 1.2)  # a key frame gives the scale along the court only roughly
ACROSS_STRETCHES = (0.9, 1.15)
STOOPS = (0.85, 1)  # on the sizes of players, since the median one is not standing upright


def place_players(tracks: Tracks, aspect: float, rng: Generator) -> np.ndarray:
    """Return the players ``[P, 5]`` of a clip's key frame, or two teams that wait for a serve."""
    if rng.random() < SERVE_PROBABILITY:
        people = _waiting_for_serve(rng)
    else:
        people = players_on_court(tracks, aspect, rng)
        people[:, ALONG] *= rng.uniform(*ALONG_STRETCHES)
        people[:, ACROSS] *= rng.uniform(*ACROSS_STRETCHES)
        people[:, [HEIGHT, WIDTH]] *= rng.uniform(*STOOPS)

    if rng.random() < SHORT_HANDED_PROBABILITY:
        count = rng.integers(*SHORT_HANDED_SIZES)
        return rng.permutation(people)[:count]
    return people


def _waiting_for_serve(rng: Generator) -> np.ndarray:
    serving = np.array(SERVING_TEAM)
    receiving = np.array(RECEIVING_TEAM) * (-1, rng.choice([-1, 1]))
    positions = rng.normal(np.vstack([serving, receiving]), LINE_UP_STDS)

    count = len(positions)
    heights = rng.uniform(*WAITING_HEIGHTS, size=count)
    widths = rng.uniform(*WAITING_WIDTHS, size=count)
    waiting = np.column_stack([positions, np.zeros(count), heights, widths])

    server = SERVER.sample(1, rng)
    server[:, ALONG] = np.abs(server[:, ALONG])
    people = np.vstack([waiting, server])
    people[:, ALONG] *= rng.choice([-1, 1])
    return people


# ---- Bystanders ----

SHORT_PROBABILITY = 0.12
SHORT_FACTORS = (0.6, 0.95)
WIDTH_FACTORS = (0.9, 1.25)

HEADS_AND_SHOULDERS = (0.4, 0.9)  # the part of someone that shows above a table or a board
BOARD_HEIGHT = 0.8

MATCH_GROUPS = (
    # Where a group is, the probability that there is one, and its largest mean size.
    (Zone(along=(0, 11), across=(5.3, 10)), 0.5, 5),  # standing along a sideline
    (Zone(along=(0, 11), across=(5.3, 10)), 0.3, 5),  # and along either one again
    (Zone(along=(2, 9), across=(6.5, 9), heights=SEATED_HEIGHTS), 0.3, 8),  # on a bench
    (Zone(along=(10.5, 16), across=(-8, 8)), 0.35, 6),  # standing behind the end lines
    (Zone(along=(12, 18), across=(-10, 10), heights=SEATED_HEIGHTS), 0.25, 10),  # sitting there
    (Zone((13, 19), (-11, 11), HEADS_AND_SHOULDERS, BOARD_HEIGHT), 0.25, 24),  # behind boards
    (Zone((0, 14), (8, 12), HEADS_AND_SHOULDERS, BOARD_HEIGHT), 0.25, 16),
)

# At a practice there are no officials, and the rest of the squad stands round the court.
PRACTICE_PROBABILITY = 0.45
PRACTICE_GROUPS = (
    # Where people stand, and the most who do so on each side.
    (Zone(along=(0, 11), across=(5, 9.5)), 7),  # along the sidelines
    (Zone(along=(9.7, 13.5), across=(0, 6)), 4),  # behind the end lines
)

STANDS_PROBABILITY = 0.25  # of a crowd in the stands, at the sides and again at the ends
MAX_CROWD = 30
END_STANDS_SETBACK = 5  # how much further from the middle they are than the stands at the sides

NEIGHBOUR_PROBABILITY = 0.15  # of play on the next court, for each side
NEIGHBOUR_ACROSS = (12.5, 19)  # from the middle of one court to that of the next
NEIGHBOUR_ALONG_STD = 1.5
MIN_BEARING_SINE = 0.7  # above it, a camera is behind an end line


def place_onlookers(tracks: Tracks, aspect: float, camera: Camera, rng: Generator) -> np.ndarray:
    """Return everyone ``[P, 5]`` who is not playing on this court.

    Arguments:
        tracks: An annotated clip, for those who play on neighbouring courts.
        aspect: The width of its frames over their height.
        camera: Nobody films across another court, so none is put in front of it.
        rng: Draws the people.
    """
    from_the_end = abs(np.sin(camera.bearing)) > MIN_BEARING_SINE
    open_sides = (NEAR, FAR) if from_the_end else (FAR,)

    is_practice = rng.random() < PRACTICE_PROBABILITY
    groups = _at_practice(rng) if is_practice else _at_match(rng.choice(open_sides), rng)
    for side in open_sides:
        if rng.random() < NEIGHBOUR_PROBABILITY:
            groups.append(_next_court(place_players(tracks, aspect, rng), side, rng))
        elif rng.random() < STANDS_PROBABILITY:
            groups.append(_side_stands(side, rng))
    if rng.random() < STANDS_PROBABILITY:
        groups.append(_end_stands(rng))
    return np.concatenate(groups)


def vary_postures(people: np.ndarray, rng: Generator) -> np.ndarray:
    """Return ``people [P, 5]`` of whom some bend or are children, and some hold their arms out."""
    count = len(people)
    is_short = rng.random(count) < SHORT_PROBABILITY
    varied = people.copy()
    varied[is_short, HEIGHT] *= rng.uniform(*SHORT_FACTORS, size=is_short.sum())
    varied[:, WIDTH] *= rng.uniform(*WIDTH_FACTORS, size=count)
    return varied


def _at_practice(rng: Generator) -> list[np.ndarray]:
    groups = []
    for zone, most in PRACTICE_GROUPS:
        for side in (NEAR, FAR):
            count = int(rng.integers(most + 1))
            groups.append(zone.sample(count, rng, side))
    return groups


def _at_match(stands_side: int, rng: Generator) -> list[np.ndarray]:
    usual = bystanders(rng)
    usual[:, ACROSS] *= stands_side
    groups = [usual]
    for zone, probability, largest_mean in MATCH_GROUPS:
        if rng.random() < probability:
            count = rng.poisson(largest_mean * rng.random())
            groups.append(zone.sample(count, rng, side=rng.choice([NEAR, FAR])))
    return groups


def _next_court(people: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    people[:, ALONG] += rng.normal(0, NEIGHBOUR_ALONG_STD)
    people[:, ACROSS] += side * rng.uniform(*NEIGHBOUR_ACROSS)
    return people


def _side_stands(side: int, rng: Generator) -> np.ndarray:
    crowd = spectators(int(rng.integers(MAX_CROWD)), rng)
    crowd[:, ACROSS] *= side
    return crowd


def _end_stands(rng: Generator) -> np.ndarray:
    crowd = _side_stands(FAR, rng)[:, [ACROSS, ALONG, ELEVATION, HEIGHT, WIDTH]]
    crowd[:, ALONG] += END_STANDS_SETBACK
    crowd[:, ALONG] *= rng.choice([-1, 1], size=len(crowd))
    return crowd


# ---- Passers-by ----

PARTY_COUNTS = (2, 30)
MEAN_COMPANIONS = 1.2
PARTY = Zone(along=(0, 0.9), across=(-0.6, 0.6))  # around its own centre
PARK_HALF_WIDTHS = (4, 25)
PARK_NEAR_END = -7
PARK_FAR_ENDS = (5, 45)
GROUND_STD = 0.15  # a park is not as level as a gym


def passers_by(rng: Generator) -> np.ndarray:
    """Return people ``[P, 5]`` who stroll in small parties over open ground."""
    half_width = rng.uniform(*PARK_HALF_WIDTHS)
    far_corner = (half_width, rng.uniform(*PARK_FAR_ENDS))
    party_count = rng.integers(*PARTY_COUNTS)
    centres = rng.uniform((-half_width, PARK_NEAR_END), far_corner, size=(party_count, 2))

    sizes = 1 + rng.poisson(MEAN_COMPANIONS, party_count)
    people = PARTY.sample(sizes.sum(), rng)
    people[:, [ALONG, ACROSS]] += np.repeat(centres, sizes, axis=0)
    people[:, ELEVATION] = np.repeat(rng.normal(0, GROUND_STD, party_count), sizes)
    return people


# Training scenes for the any-view filter: a gym from the side or from the end, or no play.


VIEW_PROBABILITIES = (0.41, 0.41, 0.18)
"""Side and end are equally likely, so the ratio of their probabilities is that of the evidence."""

CAMERAS = {"side": side_camera, "end": end_camera}
BUILDS = (0.85, 1.15)  # on everyone's width, for squads and detectors differ

# A park, filmed by hand. Lengths are in metres.
PARK_PROBABILITY = 0.4  # among the shots without play
PARK_DISTANCES = (6, 14)
EYE_LEVELS = (1.1, 2.8)  # over the ground where the people are, which may slope
PARK_FIELD_WIDTHS = (6, 20)


def any_view_scene(tracks: Tracks, aspect: float, rng: Generator) -> dict[str, np.ndarray]:
    """Make one training sample. The arguments and the result are those of ``scenes.scene``."""
    players = place_players(tracks, aspect, rng)
    view = rng.choice(len(VIEWS), p=VIEW_PROBABILITIES)

    if VIEWS[view] in CAMERAS:
        camera = CAMERAS[VIEWS[view]](rng)
        onlookers = place_onlookers(tracks, aspect, camera, rng)
        everyone = np.concatenate([players, onlookers])
        playing = np.arange(len(everyone)) < len(players)
    else:
        everyone, camera = _shot_without_play(players, rng)
        playing = np.zeros(len(everyone), bool)

    everyone[~playing] = vary_postures(everyone[~playing], rng)
    everyone[:, WIDTH] *= rng.uniform(*BUILDS)

    picture = film(everyone, camera, rng)
    found = detect(picture.boxes, everyone, playing, rng)
    framed = add_bars(Picture(found.boxes, picture.aspect), rng)
    return as_sample(replace(found, boxes=framed.boxes), framed.aspect, view)


def _shot_without_play(players: np.ndarray, rng: Generator) -> Shot:
    if rng.random() >= PARK_PROBABILITY:
        return shot_without_play(players, rng)
    camera = Camera(
        bearing=0,
        distance=rng.uniform(*PARK_DISTANCES),
        height=rng.uniform(*EYE_LEVELS),
        field_width=rng.uniform(*PARK_FIELD_WIDTHS),
    )
    return passers_by(rng), camera


MIRROR_PROBABILITY = 0.5
BOX_JITTER = 0.02  # the standard deviation of each edge, as a share of the box's side
ODDS_STD = 0.4
LOG_ASPECT_STD = 0.04
MISS_RATE = 0.02


def vary_scenes(batch: Batch, noise: Noise) -> Batch:
    """Mirror half of the scenes, disturb their boxes and scores, and lose a few people."""
    boxes = batch["boxes"]
    is_mirrored = noise.uniform(boxes, 1, 1) < MIRROR_PROBABILITY
    boxes = torch.where(is_mirrored, mirrored(boxes), boxes)

    # An edge that the image cuts off stays where it is.
    sizes = boxes[..., 2:] - boxes[..., :2]
    jitter = BOX_JITTER * sizes.tile(2) * noise.normal(boxes)
    is_inside = (boxes > 0) & (boxes < 1)

    odds = batch["odds"]
    stretch = torch.exp(LOG_ASPECT_STD * noise.normal(batch["aspect"]))
    is_found = noise.uniform(odds) >= MISS_RATE
    return {
        **batch,
        "boxes": boxes + jitter * is_inside,
        "odds": odds + ODDS_STD * noise.normal(odds),
        "aspect": batch["aspect"] * stretch,
        "present": batch["present"] & is_found,
    }
