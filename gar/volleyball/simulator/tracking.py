"""A simulated game as gar's trackers would report it, with the right answers for the reader.

docs/results.md says which errors were measured, and how. Each sight has them at its own
``strength``, as a multiple of those below.
"""

import numpy as np

from gar.core.arrays import constant_runs, nearest_index
from gar.models.features import Sample
from gar.models.sight import STEP, ball_around, people_at
from gar.perception.passages import LEAD, TAIL
from gar.perception.schedule import times_around_touches
from gar.perception.tracks import NO_ACTION, NOBODY
from gar.volleyball.answers import answers_at
from gar.volleyball.simulator.camera import Camera, bystanders_at, passers_by_at
from gar.volleyball.simulator.court import Bodies, Court
from gar.volleyball.simulator.game import Game

# The detector's errors: of the centre in widths, of the feet in heights, and of the two log sizes.
BOX_JITTER = np.array([0.103, 0.043, 0.084, 0.061])
MISSED = 0.116  # of the players who stand clear of the others
MERGED = 0.391  # of those who stand behind another
RENAMED = 0.04  # of the people, from one detection to the next, and more of those who run

# The ball tracker's errors.
BALL_JITTER = 0.0027  # image heights
LOST_FLIGHTS = 0.04
BLURRED = 0.05  # more of those that cross the image's height in a second
FEW_FRAMES = 4.5  # most flights that have fewer are lost
LOST_ENDS = 0.03  # the mean seconds that are not seen at each end of a flight
FALSE_FLIGHTS = 0.03  # a second


def training_sight(random: np.random.Generator, steps: int, slots: int) -> Sample:
    """Draw a stretch of a rally, a break, a warm-up or a place where nobody plays."""
    seconds = steps * STEP
    game = Game.drawn(random)
    kind = random.choice(["rally", "break", "warm-up", "elsewhere"], p=[0.72, 0.1, 0.15, 0.03])
    if kind in ("rally", "break"):
        first, second = game.play(2).points
        start = random.uniform(first.start - 0.5 * seconds, first.end - 0.35 * seconds)
        if kind == "break":
            start = first.end + random.random() * max(0, second.start - first.end - 0.6 * seconds)
    else:
        start = game.warm_up(seconds + 4).now - seconds

    times = start + STEP * np.arange(steps)
    within = times >= 0
    if random.random() < 0.35:  # a short clip, which people often cut just at a touch
        first_step = random.integers(steps * 5 // 6)
        cuts = np.searchsorted(
            times, [touch.time - 0.5 * random.random() ** 2 for touch in game.touches]
        )
        cuts = cuts[(cuts > 0) & (cuts < steps * 5 // 6)]
        if len(cuts) and random.random() < 0.4:
            first_step = random.choice(cuts)
        within &= np.arange(steps) >= first_step
        within &= np.arange(steps) < within.argmax() + random.integers(steps // 6, steps)

    camera = Camera.drawn(random, game.length)
    if kind == "warm-up" and random.random() < 0.35:
        camera = Camera.hand_held(random, game.ball_at(times[within])[0][:, :2].mean(0))
    strength = random.uniform(0.2, 1.8)
    shows = random.choice(["all", "a lost ball", "boxes", "stills"], p=[0.72, 0.14, 0.06, 0.08])
    dense = shows in ("boxes", "stills") or random.random() < 0.25
    # Users' tracks often leave the bystanders out.
    has_crowd = shows == "stills" or not dense or random.random() < 0.4
    has_crowd &= random.random() < (0.5 if kind == "warm-up" else 0.9)
    sight = track(game, camera, times, slots, random, strength, kind, within, dense, has_crowd)
    if shows == "a lost ball":
        first_lost = random.integers(len(sight["ball"]))
        sight["ball"][first_lost : first_lost + random.integers(30, 180)] = np.nan
    elif shows != "all":
        sight["ball"][:] = np.nan
    if shows == "stills":  # nobody is known from one step to the next
        sight["ids"] += (sight["ids"] != NOBODY) * 1000 * np.arange(steps)[:, None]
        sight["age"][:] = 0
    elif shows != "boxes" and random.random() < 0.07:  # people who hardly move, as beginners do
        step = random.choice(np.flatnonzero(within))
        moves = (sight["boxes"] - sight["boxes"][step]) * (sight["ids"] != NOBODY)[..., None]
        liveliness = max(0, random.uniform(-0.2, 0.3))
        sight["boxes"][:] = sight["boxes"][step] + moves * liveliness
        sight["ids"][within] = sight["ids"][step]
        sight["toucher"][:] = NO_ACTION
    return sight


def track(
    game: Court,
    camera: Camera,
    times: np.ndarray,
    slots: int,
    random: np.random.Generator,
    strength: float = 1.0,
    kind: str = "rally",
    within: np.ndarray | None = None,
    dense: bool = False,
    has_crowd: bool = True,
) -> Sample:
    """Return the sight of the steps ``times``, and the answers that ``answers_at`` gives.

    A ``dense`` sight is like a user's files: people are known all the time, a held ball may be
    followed, and the camera's motion is not known. Otherwise people are found at the ball's bends.
    """
    within = np.ones(len(times), bool) if within is None else within
    frames = camera.frames(game, times, random)
    centres = (frames[:, :2] + frames[:, 2:]) / 2
    unknown_motion = centres * (1 if dense else random.normal(0, 0.08))

    start, end = times[within][[0, -1]]
    filmed = (times[within], frames[within])
    path, bends = _follow_ball(game, camera, *filmed, random, strength, dense, kind)
    drift = [np.interp(path[:, 0], times, along_axis) for along_axis in unknown_motion.T]
    path[:, 1:] -= np.column_stack(drift)

    due = times[within][:: random.integers(1, 5)]
    if not dense:
        due = _detection_times(start, end, path[:, 0], bends, random)
    due_steps = nearest_index(times, due)
    groups = [game.bodies_at(due)]
    if has_crowd:
        groups.append(bystanders_at(game, camera, due, random))
    if kind == "elsewhere":
        groups[0] = passers_by_at(due, random)
    elif kind == "warm-up" and random.random() < 0.5:  # a drill of a few, far from the others
        feet = groups[0].feet
        ball, _ = game.ball_at(due)
        to_ball = feet[..., :2] - ball[:, None, :2]
        closest = np.hypot(*to_ball.T).min(1)
        is_absent = closest > random.uniform(0.2, 0.6)
        feet[:, is_absent, 2] = -50  # under the floor, and so out of sight
    boxes, ids, people = _detect(groups, camera, frames[due_steps], slots, random, strength, dense)
    boxes -= np.tile(unknown_motion[due_steps], 2)[:, None]

    sight = people_at(times, due, boxes, ids)
    sight["ids"][~within] = NOBODY
    sight["ball"] = ball_around(times, path)
    sight["frame"] = (frames - np.tile(unknown_motion, 2)).astype("f4")
    sight["within"] = within
    people = np.where(sight["ids"] == NOBODY, NOBODY, people)
    return sight | _answers(game, camera, times, people, kind)


def _follow_ball(
    game: Court,
    camera: Camera,
    step_times: np.ndarray,
    frames: np.ndarray,
    random: np.random.Generator,
    strength: float,
    dense: bool,
    kind: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sightings ``[P, 3]`` of time, x and y, and when flights start and end."""
    start, end = step_times[[0, -1]]
    rate = random.choice([10, 15, 25, 30], p=[0.1, 0.1, 0.3, 0.5])
    times = np.arange(start + random.random() / rate, end, 1 / rate)
    top_left, bottom_right = np.hsplit(frames[nearest_index(step_times, times)], 2)
    places, flights = game.ball_at(times)
    points, _ = camera.project(places)

    def in_image() -> np.ndarray:
        return np.all((points > top_left) & (points < bottom_right), axis=1)

    is_labelled = dense and random.random() < 0.6  # by a person, or by a network frame by frame
    seen = np.full(len(times), is_labelled and random.random() < 0.7 and kind != "elsewhere")

    # A flight that leaves the image is found, or lost, in two parts.
    for run in constant_runs(flights, in_image()):
        first, stop = run.start, run.stop
        seconds = (stop - first) / rate
        speed = np.hypot(*np.diff(points[run], axis=0).T).sum() / seconds
        is_low = places[first:stop, 2].max() < 2.2  # among the players, where a ball is hard to see
        lost = strength * (LOST_FLIGHTS + 0.2 * is_low + BLURRED * min(speed, 2) ** 2)
        lost += 0.5 * np.exp(-((seconds / 0.2) ** 2))
        lost += np.exp(-(((stop - first) / FEW_FRAMES) ** 4))
        if flights[first] < 0 or kind == "elsewhere":
            lost = 0.93 if places[first:stop, 2].max() < 0.2 else 1
        ends = random.exponential(strength * LOST_ENDS * random.choice([0.5, 5], 2, p=[0.87, 0.13]))
        early, late = (ends * rate).round().astype(int)
        if random.random() > lost and stop - first - early - late >= 3:
            seen[first + early : stop - late] = True
        points[first:stop] += random.normal(0, strength * BALL_JITTER, 2)
        if random.random() < 0.15 * strength:  # one end is fitted apart, so the flight has a kink
            lags = times[first:stop] - times[first]
            from_end = lags if random.random() < 0.5 else seconds - lags
            beyond = (random.uniform(0.1, 0.35) - from_end).clip(min=0)
            points[first:stop] += beyond[:, None] * random.normal(0, 0.06, 2)

    # Hands, heads and other balls make flights too. Those that overlap the ball's mostly lose.
    false_rate = 0.5 if kind == "elsewhere" else strength * FALSE_FLIGHTS
    for first in random.integers(len(times), size=random.poisson(false_rate * (end - start))):
        run = slice(first, first + int(rate * random.uniform(0.2, 1.0)))
        if seen[run].mean() < 0.5 or random.random() < 0.1:
            elapsed = (times[run] - times[first])[:, None]
            origin = random.normal((0, 0.05), (0.35 * camera.aspect, 0.2))
            pull = [0, random.uniform(0.05, 0.5)]
            points[run] = origin + elapsed * (random.normal(0, 0.25, 2) + elapsed * pull)
            seen[run] = True
            flights[run] = -2 - first

    seen &= in_image()
    changes = np.flatnonzero(np.diff(flights[seen], prepend=-1, append=-1))
    first_and_last = np.union1d(changes[:-1], changes[1:] - 1)
    bends = times[seen][first_and_last]
    if is_labelled:
        points += random.normal(0, random.uniform(0, 2 * BALL_JITTER), points.shape)
        seen &= random.random(len(times)) < min(1, random.uniform(6, 40) / rate)
    return np.column_stack([times, points])[seen], bends


def _detection_times(
    start: float, end: float, sightings: np.ndarray, bends: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Choose when people are detected: at bends, and only while a ball flies."""
    noticed = np.sort(bends + random.normal(0, 0.03, len(bends))).clip(start, end)
    noticed = noticed[random.random(len(bends)) < random.choice([1, 0.7])]
    times = np.array(times_around_touches(noticed.tolist(), start, end, random.uniform(1.2, 3)))
    is_near_flight = sightings.searchsorted(times + LEAD) > sightings.searchsorted(times - TAIL)
    return times[is_near_flight] if is_near_flight.any() else times[:1]


def _detect(
    groups: list[Bodies],
    camera: Camera,
    frames: np.ndarray,
    slots: int,
    random: np.random.Generator,
    strength: float,
    dense: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes ``[D, N, 4]`` and ids ``[D, N]`` of detections, and each slot's person."""
    whole = np.concatenate([camera.boxes(group) for group in groups], axis=1)
    is_player = np.arange(whole.shape[1]) < len(groups[0].stature)
    least, most = (np.tile(corner, 2) for corner in np.split(frames[:, None], 2, axis=-1))
    boxes = whole.clip(least, most)
    sizes = boxes[..., 2:] - boxes[..., :2]
    whole_sizes = whole[..., 2:] - whole[..., :2]
    in_sight = sizes.prod(-1) > 0.2 * whole_sizes.prod(-1)
    in_sight &= sizes[..., 1] > random.uniform(0.02, 0.05)

    # The largest people get the slots.
    claims = (in_sight * sizes[..., 1]).mean(0) * np.exp(random.normal(0.5 * is_player, 0.3))
    people = np.argsort(-claims)[:slots]
    boxes, sizes, in_sight = boxes[:, people], sizes[:, people], in_sight[:, people]

    # In a dense track, an error lasts for about a second.
    lasting = np.arange(len(boxes)) // (6 if dense else 1)
    luck = random.random((3, len(boxes), len(people)))[:, lasting]
    starts = np.maximum(boxes[:, :, None, :2], boxes[:, None, :, :2])
    ends = np.minimum(boxes[:, :, None, 2:], boxes[:, None, :, 2:])
    shared = (ends - starts).clip(min=0).prod(-1) * in_sight[:, None]
    in_front = boxes[:, None, :, 3] > boxes[:, :, None, 3]
    covered = (shared * in_front).max(2) / sizes.prod(-1).clip(min=1e-9)
    in_sight &= luck[0] > strength * MISSED * (0.5 if dense else 0.8)
    in_sight &= luck[1] > np.select([covered > 0.85, covered > 0.4], [0.8, strength * MERGED])

    # Limbs stick out, so large errors are commoner than in a normal distribution.
    errors = random.standard_t(5, boxes.shape).clip(-5, 5)
    errors *= strength * BOX_JITTER * (0.4 if dense else 0.7)
    errors[..., 2] += random.normal(random.normal(0, 0.12), 0.1, len(people))  # builds differ
    errors[..., 3] += random.normal(0, 0.06)  # and so do detectors, and a camera's true frame rate
    left, _, right, feet = np.moveaxis(boxes, -1, 0)
    sideways, downward = np.moveaxis(errors[..., :2] * sizes, -1, 0)
    middles = (left + right) / 2 + sideways
    feet = feet + downward
    widths, heights = (sizes * np.exp(errors[..., 2:])).transpose(2, 0, 1)
    boxes = np.dstack([middles - widths / 2, feet - heights, middles + widths / 2, feet])

    moves = np.abs(np.diff(middles, axis=0, prepend=middles[:1])) / heights.clip(min=1e-3)
    renamed = strength * RENAMED * (0.1 if dense else 0.5 + 3 * moves.clip(max=2))
    renamings = random.random(in_sight.shape) < renamed
    ids = np.where(in_sight, renamings.cumsum(0) * slots + np.arange(len(people)), NOBODY)
    spare = ((0, 0), (0, slots - len(people)))
    ids = np.pad(ids, spare, constant_values=NOBODY)
    return np.pad(boxes, (*spare, (0, 0))), ids, np.pad(people, spare[1], constant_values=NOBODY)


def _answers(
    game: Court, camera: Camera, times: np.ndarray, people: np.ndarray, kind: str
) -> Sample:
    rightward, _, forward = camera.axes[:, 0]  # where team 1 is
    directions = np.array([rightward, forward]) / np.hypot(rightward, forward)
    sides = np.where(np.abs(directions) > 0.4, [directions < 0, directions > 0], np.nan)
    touches = [touch for touch in game.touches if touch.skill != "block"]
    answers = answers_at(times, touches, game.points, sides, people)

    is_match = kind in ("rally", "break")
    answers["plays"][:] = np.nan if kind == "warm-up" else is_match * (people < len(game.teams))
    if is_match:
        answers["end_view"][:] = np.clip(0.5 + 2 * np.diff(np.abs(directions)), 0, 1)
    return answers
