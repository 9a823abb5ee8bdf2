"""Training scenes for the player filter: annotated players among simulated bystanders.

The dataset boxes only players, and from one kind of camera. So each key frame is put back on a
court and given bystanders (``scene_people``), seen by a random camera (``scene_camera``), and
passed through a simulated detector (``scene_detector``). Lengths are in metres.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gar.datasets.volleyball_labels import ACTIONS
from gar.perception.detector import areas, intersections
from gar.perception.tracks import Tracks
from gar.volleyball.players.filter import MOST_PEOPLE, VIEWS

# The people of a simulated scene: annotated players put back on a court, and bystanders.
#
# People are an array ``[P, 5]`` in metres. The origin is the middle of the court, which reaches 9 m
# along and 4.5 m across in each direction. A side camera stands where ``ACROSS`` is negative.


Range = tuple[float, float]

# The columns of an array of people.
ALONG = 0  # along the court, from the net
ACROSS = 1  # across the court, from its middle
ELEVATION = 2  # of the feet above the floor
HEIGHT = 3
WIDTH = 4

STANDING_HEIGHTS = (1.55, 1.9)
SEATED_HEIGHTS = (0.5, 1.3)
WIDTHS = (0.45, 0.8)


@dataclass(frozen=True)
class Zone:
    """Where one kind of person is found, on either side of the net. All values are in metres.

    Attributes:
        along: The range of their distance from the net.
        across: The range of their distance from the middle of the court.
        heights: The range of their heights.
        elevation: How far their feet are above the floor.
    """

    along: Range
    across: Range
    heights: Range = STANDING_HEIGHTS
    elevation: float = 0.0

    def sample(self, count: int, rng: Generator, side: int = 1) -> np.ndarray:
        """Return people ``[count, 5]``. A ``side`` of -1 mirrors the zone across the court."""
        across = [side * edge for edge in self.across]
        low = (min(self.along), min(across))
        high = (max(self.along), max(across))
        positions = rng.uniform(low, high, size=(count, 2))
        positions[:, ALONG] *= rng.choice([-1, 1], size=count)

        elevations = np.full(count, self.elevation)
        heights = rng.uniform(*self.heights, size=count)
        widths = rng.uniform(*WIDTHS, size=count)
        return np.column_stack([positions, elevations, heights, widths])


# ---- Players ----

AIRBORNE_ACTIONS = [ACTIONS.index(action) for action in ("blocking", "jumping", "spiking")]
JUMP_HEIGHTS = (0, 0.7)
PLAYER_HEIGHT = 1.8  # the median box is taken to be this tall, which gives the image its scale
PERSPECTIVE = 0.2  # how much that scale grows from the furthest player to the nearest
MIN_FEET_SPREAD = 1e-3  # image heights; avoids dividing by 0 when all feet are level
FURTHEST_PLAYER = (1.5, 4.8)  # metres beyond the middle of the court
NEAREST_PLAYER = (1.5, 4.6)  # metres before it
MAX_ALONG = 10.5
WIDTH_FACTORS = (0.7, 1.05)  # on the annotated widths

CHASE_PROBABILITY = 0.15  # that the outermost player chases the ball off the court
CHASE_FACTORS = (1.1, 1.6)  # on that player's distance from the middle

SERVE_PROBABILITY = 0.25  # that the players are waiting for a serve
END_LINE = 9
SERVER_DISTANCES = (END_LINE, 12)
UPRIGHT = Zone(along=(0, 0), across=(0, 0))  # supplies only the sizes of players who stand still


def players_on_court(tracks: Tracks, aspect: float, rng: Generator) -> np.ndarray:
    """Return the players ``[P, 5]`` of a clip's key frame, at plausible points on a court.

    Arguments:
        tracks: The clip's annotated boxes and actions.
        aspect: The width of its frames over their height.
        rng: Draws what the boxes leave open, and variations on the play.
    """
    key_frame = len(tracks.boxes) // 2
    visible = tracks.visible[key_frame]
    boxes = tracks.boxes[key_frame, visible] * (aspect, 1, aspect, 1)
    players = _back_project(boxes, tracks.actions[visible], rng)

    if rng.random() < CHASE_PROBABILITY:
        outermost = np.abs(players[:, ACROSS]).argmax()
        players[outermost, ACROSS] *= rng.uniform(*CHASE_FACTORS)
    if rng.random() < SERVE_PROBABILITY:
        _line_up_for_serve(players, rng)
    return players


def _back_project(boxes: np.ndarray, actions: np.ndarray, rng: Generator) -> np.ndarray:
    """Turn a side view's ``boxes [P, 4]``, in image heights, into people ``[P, 5]``."""
    left, top, right, bottom = boxes.T
    box_heights = bottom - top
    median_height = np.median(box_heights)

    jumps = rng.uniform(*JUMP_HEIGHTS, size=len(boxes))
    elevations = np.where(np.isin(actions, AIRBORNE_ACTIONS), jumps, 0)

    # The lower the floor under a player is in the image, the nearer they are: from 0 to 1.
    floor_y = bottom + elevations * median_height / PLAYER_HEIGHT
    spread = max(np.ptp(floor_y), MIN_FEET_SPREAD)
    nearness = (floor_y - floor_y.min()) / spread
    furthest = rng.uniform(*FURTHEST_PLAYER)
    nearest = rng.uniform(*NEAREST_PLAYER)
    across = furthest - nearness * (furthest + nearest)

    # The length of a metre in the image, at each player.
    magnification = 1 + PERSPECTIVE * (nearness - 0.5)
    metre = median_height / PLAYER_HEIGHT * magnification

    # The net is taken to be at the median player, and half of the scenes are mirrored.
    centre_x = (left + right) / 2
    along = (centre_x - np.median(centre_x)) / metre
    along = along.clip(-MAX_ALONG, MAX_ALONG) * rng.choice([-1, 1])

    heights = box_heights / metre
    widths = (right - left) / metre * rng.uniform(*WIDTH_FACTORS)
    return np.column_stack([along, across, elevations, heights, widths])


def _line_up_for_serve(players: np.ndarray, rng: Generator) -> None:
    """Spread the players out, stand them upright, and send the deepest behind the end line."""
    depths = np.abs(players[:, ALONG])
    server = depths.argmax()
    server_end = np.sign(players[server, ALONG])

    max_stretch = max(1, END_LINE / max(depths[server], 1))
    players[:, ALONG] *= rng.uniform(1, max_stretch)
    upright = UPRIGHT.sample(len(players), rng)
    players[:, ELEVATION:] = upright[:, ELEVATION:]
    players[server, ALONG] = server_end * rng.uniform(*SERVER_DISTANCES)


# ---- Bystanders ----

NEAR = -1  # the side camera's side of the court
FAR = 1

FIRST_REFEREE = Zone(along=(0, 0.3), across=(5.2, 6), heights=(0.9, 1.8), elevation=1.4)
SECOND_REFEREE = Zone(along=(0, 2), across=(5.3, 7))
COACHES = Zone(along=(2, 10), across=(5.4, 8.5))
LINE_JUDGES = Zone(along=(9.5, 12), across=(4.8, 6.5))
SEATED_STAFF = Zone(along=(0, 15), across=(7, 12), heights=SEATED_HEIGHTS)
STANDING_STAFF = Zone(along=(0, 15), across=(7, 12))
BENCH = Zone(along=(0, 11), across=(7.5, 11), heights=SEATED_HEIGHTS)
SUBSTITUTES = Zone(along=(12, 14), across=(6, 8))
STANDS = Zone(along=(0, 14), across=(11, 22), heights=SEATED_HEIGHTS)

STANDS_START = 10  # metres across, where the stands begin to rise
STANDS_SLOPE = 0.4

BUSYNESS = (0.0, 0.2, 0.6, 1.0)  # from a practice in an empty gym to a professional match
COACHES_NEAR_PROBABILITY = 0.75
WARM_UP_PROBABILITY = 0.2  # that substitutes stand in their corner

# How likely each post is to be filled. A busier scene has more officials and coaches.
FIRST_REFEREE_PROBABILITY = 0.5
MIN_SECOND_REFEREE_PROBABILITY = 0.1
OFFICIAL_PROBABILITY_PER_BUSYNESS = 0.7
MIN_COACH_PROBABILITY = 0.2
COACH_PROBABILITY_PER_BUSYNESS = 1 / 3
SUBSTITUTE_PROBABILITY = 0.7

# The mean size of each group in the busiest scenes.
MEAN_SEATED_STAFF = 5
MEAN_STANDING_STAFF = 1.5
MEAN_ON_BENCH = 6
MEAN_SPECTATORS = 8  # at full attendance


def bystanders(rng: Generator) -> np.ndarray:
    """Return people ``[P, 5]`` around the court, where the rules and habit put them."""
    coach_side = NEAR if rng.random() < COACHES_NEAR_PROBABILITY else FAR
    busyness = rng.choice(BUSYNESS)
    groups = [
        *_officials_and_coaches(coach_side, busyness, rng),
        *_onlookers(coach_side, busyness, rng),
    ]
    return np.concatenate(groups)


def spectators(count: int, rng: Generator) -> np.ndarray:
    """Return people ``[count, 5]`` seated in the stands that rise beyond the court."""
    people = STANDS.sample(count, rng)
    people[:, ELEVATION] = (people[:, ACROSS] - STANDS_START) * STANDS_SLOPE
    return people


def _officials_and_coaches(coach_side: int, busyness: float, rng: Generator) -> list[np.ndarray]:
    """Return the referees, coaches and line judges. Each of ``n`` posts is filled by chance."""
    official_probability = busyness * OFFICIAL_PROBABILITY_PER_BUSYNESS
    coach_probability = MIN_COACH_PROBABILITY + busyness * COACH_PROBABILITY_PER_BUSYNESS

    count = rng.binomial(n=1, p=FIRST_REFEREE_PROBABILITY)
    first_referee = FIRST_REFEREE.sample(count, rng, -coach_side)

    count = rng.binomial(n=1, p=MIN_SECOND_REFEREE_PROBABILITY + official_probability)
    second_referee = SECOND_REFEREE.sample(count, rng, coach_side)

    count = rng.binomial(n=3, p=coach_probability)
    coaches = COACHES.sample(count, rng, coach_side)

    groups = [first_referee, second_referee, coaches]
    for side in (FAR, NEAR):
        count = rng.binomial(n=2, p=official_probability)
        groups.append(LINE_JUDGES.sample(count, rng, side))
    return groups


def _onlookers(coach_side: int, busyness: float, rng: Generator) -> list[np.ndarray]:
    """Return the staff and photographers, the bench, the substitutes and the crowd."""
    count = rng.poisson(MEAN_SEATED_STAFF * busyness)
    seated_staff = SEATED_STAFF.sample(count, rng, FAR)

    count = rng.poisson(MEAN_STANDING_STAFF * busyness)
    standing_staff = STANDING_STAFF.sample(count, rng, FAR)

    count = rng.poisson(MEAN_ON_BENCH * busyness)
    bench = BENCH.sample(count, rng, NEAR)

    squad = rng.binomial(n=6, p=SUBSTITUTE_PROBABILITY)
    count = squad if rng.random() < WARM_UP_PROBABILITY else 0
    substitutes = SUBSTITUTES.sample(count, rng, coach_side)

    attendance = rng.random()
    count = rng.poisson(MEAN_SPECTATORS * busyness * attendance)
    crowd = spectators(count, rng)
    return [seated_staff, standing_staff, bench, substitutes, crowd]


# The camera of a simulated scene, which turns people in metres into boxes in an image.


ASPECT = 16 / 9

# The camera aims near the middle of the court. These values are in metres.
AIM_STD_ALONG = 1.8
AIM_STD_ACROSS = 1.0
AIM_HEIGHT = 1.0

MIN_DEPTH = 0.3  # metres; keeps the projection finite beside and behind the camera
MIN_VISIBLE_DEPTH = 1.0  # metres; anyone nearer gets an empty box
BARREL_DISTORTIONS = (0, 0.6)  # from none to that of a wide lens
AIM_ROWS = (0.35, 0.68)  # where the point aimed at appears, as a share of the image's height
FOOT_MARGIN = 0.2  # how far a box reaches below the feet, as a share of half its width


@dataclass(frozen=True)
class Camera:
    """A camera that looks at the court. Its exact aim, lens and framing are drawn at random.

    Attributes:
        bearing: Its direction in radians: 0 looks across the court, and ±π/2 along it.
        distance: Metres over the floor to the point that it aims at.
        height: Metres above the floor.
        field_width: How many metres the image spans at that point.
    """

    bearing: float
    distance: float
    height: float
    field_width: float

    def project(self, people: np.ndarray, rng: Generator) -> np.ndarray:
        """Return the boxes ``[P, 4]`` of ``people [P, 5]``, in fractions of the image.

        Boxes may reach outside the image. Someone behind the camera gets a box of zeros.
        """
        aim_along = rng.normal(0, AIM_STD_ALONG)
        aim_across = rng.normal(0, AIM_STD_ACROSS)
        distortion = rng.uniform(*BARREL_DISTORTIONS)
        aim_row = rng.uniform(*AIM_ROWS)

        line_of_sight = self.line_of_sight()
        position = np.array([aim_along, aim_across, AIM_HEIGHT]) - line_of_sight
        focal_length = np.linalg.norm(line_of_sight) / self.field_width  # in image widths

        # Index 0 of the first axis is the feet, and 1 is the head.
        points = (feet_and_heads(people) - position) @ self.axes().T  # [2, P, 3]
        depths = points[..., 2].clip(min=MIN_DEPTH)
        on_image_plane = points[..., :2] / depths[..., None]
        feet, heads = distort(on_image_plane, distortion) * focal_length

        feet_depths = depths[0]
        half_widths = people[:, WIDTH] / 2 * focal_length / feet_depths
        boxes = _boxes_around(feet, heads, half_widths)
        boxes += (0.5, aim_row, 0.5, aim_row)
        boxes[feet_depths <= MIN_VISIBLE_DEPTH] = 0
        return boxes

    def line_of_sight(self) -> np.ndarray:
        """Return the vector ``[3]`` from the camera to the point that it aims at."""
        along = np.sin(self.bearing) * self.distance
        across = np.cos(self.bearing) * self.distance
        return np.array([along, across, AIM_HEIGHT - self.height])

    def axes(self) -> np.ndarray:
        """Return the rotation ``[3, 3]`` whose rows point right, down and forward."""
        line_of_sight = self.line_of_sight()
        forward = line_of_sight / np.linalg.norm(line_of_sight)
        right = np.array([np.cos(self.bearing), -np.sin(self.bearing), 0])
        down = np.cross(forward, right)
        return np.stack([right, down, forward])


def feet_and_heads(people: np.ndarray) -> np.ndarray:
    """Return the points ``[2, P, 3]`` at the two ends of each person."""
    feet = people[:, [ALONG, ACROSS, ELEVATION]]
    heads = feet.copy()
    heads[:, ELEVATION] += people[:, HEIGHT]
    return np.stack([feet, heads])


def distort(points: np.ndarray, strength: float) -> np.ndarray:
    """Pull ``points [..., 2]`` towards the optical axis, as a wide lens does."""
    squared_radius = np.square(points).sum(axis=-1, keepdims=True)
    return points / np.sqrt(1 + strength * squared_radius)


def _boxes_around(feet: np.ndarray, heads: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
    """Turn points ``[P, 2]`` in image widths into boxes ``[P, 4]`` in fractions of the image."""
    feet_x, feet_y = feet.T
    head_x, head_y = heads.T
    left = np.minimum(feet_x, head_x) - half_widths
    right = np.maximum(feet_x, head_x) + half_widths
    top = head_y * ASPECT
    bottom = feet_y * ASPECT + half_widths * ASPECT * FOOT_MARGIN
    return np.column_stack([left, top, right, bottom])


# The detector of a simulated scene. Like a real one, it misses, doubles and misplaces people.


MIN_AREA = 1e-9  # avoids dividing by the area of an empty box

# Scores, all as log-odds.
CLEAR_LOG_ODDS = 5.0  # of a player, or of anyone who stands
SEATED_LOG_ODDS = 1.2
MAX_SEATED_HEIGHT = 1.5  # metres
OCCLUSION_PENALTY = 4  # for being wholly behind someone
TRUNCATION_PENALTY = 3  # for being wholly outside the image
MEAN_RANDOM_PENALTY = 1
LOG_ODDS_STD = 0.6  # of the noise on a whole scene, and again on each person
MIN_LOG_ODDS = -0.85  # the detector's threshold, a score of 0.3
MAX_LOG_ODDS = 6.2  # a score of 0.998
MEAN_DUPLICATE_MARGIN = 1.3  # above the threshold

# Misses.
MIN_SHARE_IN_IMAGE = 0.15
MISS_RATE = 0.03
HEAVY_OCCLUSION = 0.55  # the share of a box that is covered
EXTRA_MISS_RATE = 0.5  # under heavy occlusion

# Duplicates: a second, looser box on one person.
DUPLICATE_RATES = (0, 0.15)  # each scene draws one
LIGHT_OCCLUSION = 0.2
EXTRA_DUPLICATE_RATE = 0.4  # under at least light occlusion

# The standard deviations of x1, y1, x2 and y2, as shares of a box's width and height.
BOX_JITTER = (0.07, 0.03, 0.07, 0.03)
DUPLICATE_JITTER = (0.3, 0.2, 0.3, 0.2)
MIN_BOX_SIDE = 0.004  # as a share of the image


@dataclass(frozen=True)
class SimulatedDetections:
    """What the detector reports, with the truth about each box.

    Attributes:
        boxes: The boxes ``[D, 4]``, in fractions of the image.
        log_odds: The detector's scores ``[D]``.
        playing: Whether each box ``[D]`` is a player's. A duplicate never is.
    """

    boxes: np.ndarray
    log_odds: np.ndarray
    playing: np.ndarray


def simulate_detector(
    boxes: np.ndarray, heights: np.ndarray, playing: np.ndarray, rng: Generator
) -> SimulatedDetections:
    """Return what a detector would report of some people, with the highest score first.

    Arguments:
        boxes: Their true boxes ``[P, 4]``, which may reach outside the image.
        heights: Their heights ``[P]`` in metres.
        playing: Whether each ``[P]`` is a player.
        rng: Draws the detector's errors.
    """
    occlusion = occlusions(boxes)
    share_in_image = _share_in_image(boxes)
    is_clear = playing | (heights > MAX_SEATED_HEIGHT)

    log_odds = _draw_log_odds(is_clear, occlusion, share_in_image, rng)
    found = _draw_found(occlusion, share_in_image, rng)
    duplicated = found & _draw_duplicated(occlusion, rng)

    duplicate_boxes = _jitter(boxes, DUPLICATE_JITTER, rng)[duplicated]
    found_boxes = _jitter(boxes, BOX_JITTER, rng)[found]
    duplicate_count = len(duplicate_boxes)
    duplicate_log_odds = MIN_LOG_ODDS + rng.exponential(MEAN_DUPLICATE_MARGIN, duplicate_count)
    duplicate_playing = np.zeros(duplicate_count, bool)

    return _postprocess(
        boxes=np.concatenate([found_boxes, duplicate_boxes]),
        log_odds=np.concatenate([log_odds[found], duplicate_log_odds]),
        playing=np.concatenate([playing[found], duplicate_playing]),
    )


def occlusions(boxes: np.ndarray) -> np.ndarray:
    """Return the largest share ``[P]`` of each box that one person in front of it covers."""
    clipped = boxes.clip(0, 1)
    own_areas = areas(clipped).clip(min=MIN_AREA)
    covered = intersections(clipped, clipped) / own_areas[:, None]
    bottoms = boxes[:, 3]
    in_front = bottoms[None, :] > bottoms[:, None]  # [i, j]: j stands lower in the image than i
    return np.where(in_front, covered, 0).max(axis=1)


def _share_in_image(boxes: np.ndarray) -> np.ndarray:
    full_areas = areas(boxes).clip(min=MIN_AREA)
    return areas(boxes.clip(0, 1)) / full_areas


def _draw_log_odds(
    is_clear: np.ndarray, occlusion: np.ndarray, share_in_image: np.ndarray, rng: Generator
) -> np.ndarray:
    count = len(is_clear)
    log_odds = np.where(is_clear, CLEAR_LOG_ODDS, SEATED_LOG_ODDS)
    log_odds += rng.normal(0, LOG_ODDS_STD)
    log_odds -= OCCLUSION_PENALTY * occlusion
    log_odds -= TRUNCATION_PENALTY * (1 - share_in_image)
    log_odds -= rng.exponential(MEAN_RANDOM_PENALTY, count)
    log_odds += rng.normal(0, LOG_ODDS_STD, count)
    return log_odds


def _draw_found(occlusion: np.ndarray, share_in_image: np.ndarray, rng: Generator) -> np.ndarray:
    extra_rates = np.where(occlusion > HEAVY_OCCLUSION, EXTRA_MISS_RATE, 0)
    noticed = rng.random(len(occlusion)) > MISS_RATE + extra_rates
    return noticed & (share_in_image > MIN_SHARE_IN_IMAGE)


def _draw_duplicated(occlusion: np.ndarray, rng: Generator) -> np.ndarray:
    draws = rng.random(len(occlusion))
    scene_rate = rng.uniform(*DUPLICATE_RATES)
    extra_rates = np.where(occlusion > LIGHT_OCCLUSION, EXTRA_DUPLICATE_RATE, 0)
    return draws < scene_rate + extra_rates


def _jitter(boxes: np.ndarray, std: tuple[float, ...], rng: Generator) -> np.ndarray:
    sizes = boxes[:, 2:] - boxes[:, :2]
    noise = rng.normal(0, std, boxes.shape)
    return boxes + np.tile(sizes, 2) * noise


def _postprocess(
    boxes: np.ndarray, log_odds: np.ndarray, playing: np.ndarray
) -> SimulatedDetections:
    """Clip the boxes to the image, drop the weak and the tiny, and sort the rest by score."""
    boxes = boxes.clip(0, 1)
    log_odds = log_odds.clip(max=MAX_LOG_ODDS)

    sizes = boxes[:, 2:] - boxes[:, :2]
    large_enough = (sizes > MIN_BOX_SIDE).all(axis=1)
    kept = np.flatnonzero(large_enough & (log_odds > MIN_LOG_ODDS))
    kept = kept[np.argsort(-log_odds[kept], kind="stable")]
    return SimulatedDetections(boxes[kept], log_odds[kept], playing[kept])


Shot = tuple[np.ndarray, Camera]  # people [P, 5], and the camera that films them

VIEW_PROBABILITIES = (0.7, 0.12, 0.18)  # of side, end and other, in the order of VIEWS
SHOTS_WITHOUT_PLAY = ("close-up", "stands", "time-out", "street", "street")  # equally likely

# A side camera's distance is log-uniform, since gyms and arenas differ by a factor.
MIN_SIDE_DISTANCE = 8
SIDE_DISTANCE_FACTOR = 4  # from the nearest camera to the furthest
SIDE_SLOPES = (0.08, 0.6)  # how far the camera rises for each metre of that distance
TRIPOD_HEIGHT = 1.3

# How far a camera is turned from square to the court, as a standard deviation in radians.
SIDE_BEARING_STD = 0.14
END_BEARING_STD = 0.12

# The point in the stands that is moved to where cameras aim, in a shot of the crowd.
STANDS_CENTRE_ACROSS = 14
STANDS_CENTRE_ELEVATION = 2
CROWD_SIZES = (20, 120)

HUDDLE = Zone(along=(0, 1.3), across=(-1, 1))  # around its own centre
PEOPLE_IN_HUDDLES = 18  # of both teams together
HUDDLE_ALONG = (4, 7)  # the range of a huddle's distance from the net
HUDDLE_ACROSS = (-6, 6)  # the two sidelines that the teams may gather at
TIME_OUT_CAMERA_RISE = 2  # above the other cameras of shots without play

PEDESTRIAN_COUNTS = (4, 70)
STREET_HALF_WIDTHS = (4, 25)
STREET_NEAR_END = -5  # the nearest camera stands here
STREET_FAR_ENDS = (8, 45)


def scene(tracks: Tracks, aspect: float, rng: Generator) -> dict[str, np.ndarray]:
    """Make one training sample from the key frame of an annotated clip.

    Arguments:
        tracks: The clip's annotated boxes and actions.
        aspect: The width of its frames over their height.
        rng: Draws the scene.

    Returns:
        The detections with the highest scores, padded with zeros to ``P = MOST_PEOPLE``:
        their ``boxes [P, 4]``, their scores as log-``odds [P]``, whether each is ``playing [P]``,
        and whether it is ``present [P]`` or padding. ``aspect`` is that of the new image, and
        ``view`` is an index into ``VIEWS``.
    """
    players = players_on_court(tracks, aspect, rng)
    view = rng.choice(len(VIEWS), p=VIEW_PROBABILITIES)
    people = np.concatenate([players, bystanders(rng)])
    playing = np.arange(len(people)) < len(players)

    if VIEWS[view] == "side":
        camera = _side_camera(rng)
    elif VIEWS[view] == "end":
        camera = _end_camera(rng)
    else:
        people, camera = shot_without_play(players, rng)
        playing = np.zeros(len(people), bool)

    boxes = camera.project(people, rng)
    detections = simulate_detector(boxes, people[:, HEIGHT], playing, rng)
    return as_sample(detections, ASPECT, view)


def as_sample(detections: SimulatedDetections, aspect: float, view: int) -> dict[str, np.ndarray]:
    """Return the arrays that ``scene`` describes."""
    return {
        "boxes": _pad_or_truncate(detections.boxes),
        "odds": _pad_or_truncate(detections.log_odds),
        "playing": _pad_or_truncate(detections.playing),
        "present": np.arange(MOST_PEOPLE) < len(detections.boxes),
        "aspect": np.array(aspect, np.float32),
        "view": np.array(view),
    }


def _pad_or_truncate(values: np.ndarray) -> np.ndarray:
    """Return exactly ``MOST_PEOPLE`` rows, as float32."""
    kept = values[:MOST_PEOPLE]
    padded = np.zeros((MOST_PEOPLE, *kept.shape[1:]), np.float32)
    padded[: len(kept)] = kept
    return padded


def _side_camera(rng: Generator) -> Camera:
    distance = MIN_SIDE_DISTANCE * SIDE_DISTANCE_FACTOR ** rng.random()
    bearing = rng.normal(0, SIDE_BEARING_STD)
    slope = rng.uniform(*SIDE_SLOPES)
    return Camera(
        bearing=bearing,
        distance=distance,
        height=TRIPOD_HEIGHT + distance * slope,
        field_width=rng.uniform(13, 27),
    )


def _end_camera(rng: Generator) -> Camera:
    along_the_court = rng.choice([-1, 1]) * np.pi / 2
    return Camera(
        bearing=along_the_court + rng.normal(0, END_BEARING_STD),
        distance=rng.uniform(12, 26),
        height=rng.uniform(1.8, 8),
        field_width=rng.uniform(10, 22),
    )


def shot_without_play(players: np.ndarray, rng: Generator) -> Shot:
    """Return footage in which nobody counts as playing."""
    kind = SHOTS_WITHOUT_PLAY[rng.integers(len(SHOTS_WITHOUT_PLAY))]
    bearing = rng.uniform(0, 2 * np.pi)
    others = bystanders(rng)
    distance = rng.uniform(8, 25)
    height = rng.uniform(1.5, 8)

    if kind == "close-up":
        people = np.concatenate([players, others])
        return people, Camera(bearing, distance, height, field_width=rng.uniform(2, 6))
    if kind == "stands":
        return _stands(distance, height, rng)
    if kind == "time-out":
        return _time_out(others, height, rng)
    return _street(rng)


def _stands(distance: float, height: float, rng: Generator) -> Shot:
    count = int(rng.integers(*CROWD_SIZES))
    crowd = spectators(count, rng)
    crowd[:, ACROSS] -= STANDS_CENTRE_ACROSS
    crowd[:, ELEVATION] -= STANDS_CENTRE_ELEVATION
    camera = Camera(bearing=0, distance=distance, height=height, field_width=rng.uniform(4, 20))
    return crowd, camera


def _time_out(others: np.ndarray, height: float, rng: Generator) -> Shot:
    """Put each team in a huddle beside the court, among the ``others``."""
    teams = HUDDLE.sample(PEOPLE_IN_HUDDLES, rng)
    from_net = rng.uniform(*HUDDLE_ALONG)
    teams[0::2, ALONG] -= from_net
    teams[1::2, ALONG] += from_net
    teams[:, ACROSS] += rng.choice(HUDDLE_ACROSS)
    camera = Camera(
        bearing=0,
        distance=rng.uniform(12, 28),
        height=height + TIME_OUT_CAMERA_RISE,
        field_width=rng.uniform(14, 26),
    )
    return np.concatenate([teams, others]), camera


def _street(rng: Generator) -> Shot:
    """Scatter pedestrians in front of a camera at about eye level."""
    count = int(rng.integers(*PEDESTRIAN_COUNTS))
    half_width = rng.uniform(*STREET_HALF_WIDTHS)
    far_end = rng.uniform(*STREET_FAR_ENDS)
    street = Zone(along=(0, half_width), across=(STREET_NEAR_END, far_end))
    pedestrians = street.sample(count, rng)
    camera = Camera(
        bearing=0,
        distance=rng.uniform(5, 11),
        height=rng.uniform(1.2, 2.4),
        field_width=rng.uniform(6, 16),
    )
    return pedestrians, camera
