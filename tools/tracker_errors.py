"""Compare the errors of gar's trackers in real videos with those of the simulator.

    python tools/tracker_errors.py VIDEO...

These measures need no labels, as the reader finds the touches.
A video in which nobody plays gives the rate of false flights.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import typer

from gar.app.score import Moment
from gar.core.tables import markdown_table
from gar.models.sight import STEP, sight_of
from gar.models.store import load_model
from gar.perception.pipeline import NO_PLUGINS
from gar.perception.tracks import NOBODY
from gar.predict.job import VideoJob
from gar.video.read import open_source
from gar.volleyball.reading import SLOTS
from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.game import Game
from gar.volleyball.simulator.tracking import track

MEASURES = [
    "players with a new id",
    "time without the ball",
    "spikes that are lost",
    "other flights that are lost",
    "flights with a kink or a jump",
]
KINK = 0.005  # image heights by which a step leaves the parabola of the three before it


def counts(detections: list[np.ndarray], ball: np.ndarray, touches: list[Moment]) -> np.ndarray:
    """Return ``[5, 2]``, each measure's count and its total. ``ball`` has a row for each step."""
    totals = np.zeros((len(MEASURES), 2))
    new = len(np.unique(np.concatenate(detections))) - len(detections[0])
    totals[0] = new, sum(map(len, detections[1:]))
    for touch, following in pairwise(touches):
        flight = ball[(ball[:, 0] >= touch.time) & (ball[:, 0] < following.time), 1:]
        is_missing = np.isnan(flight[:, 0])
        totals[1] += is_missing.sum(), len(flight)
        totals[2 if "spike" in touch.label else 3] += is_missing.sum() > len(flight) / 2, 1

        # A false flight makes a jump. A block counts too, in real and in simulated play.
        misses = np.linalg.norm(np.diff(flight[1:-1], n=3, axis=0), axis=1)
        totals[4] += (misses > KINK).any(), 1
    return totals


def simulated(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    game = Game.drawn(random).play(1)
    ((start, end, _),) = game.points
    times = np.arange(start - 1, end + 1, STEP)
    sight = track(game, Camera.drawn(random, game.length), times, SLOTS, random)

    is_player = (sight["ids"] != NOBODY) & (sight["plays"] == 1)
    detections = [
        sight["ids"][step][is_player[step]] for step in np.flatnonzero(sight["age"] < 0.05)
    ]
    touches = [Moment(each.time, each.skill) for each in game.touches if each.skill != "block"]
    return counts(detections, np.column_stack([times, sight["ball"][1::3]]), touches[1:])


def main(videos: list[Path]) -> None:
    model = load_model()
    pipeline = NO_PLUGINS.pipeline(model.info.actors.detector, torch.device("cpu"))
    real = np.zeros((len(MEASURES), 2))
    for path in videos:
        video, prediction = VideoJob(model, torch.float32, open_source(path), pipeline).run()
        events = [event for event in prediction.events if "winpoint" not in event.label]
        if len(events) > 1:
            times = video.times_every(STEP)
            people = [state.ids[state.visible] for state in video.players.states]
            camera = video.passages[0].camera
            ball = sight_of(times, video.players, video.ball, video.aspect, SLOTS, camera)["ball"]
            touches = [Moment(event.time, event.label) for event in events]
            real += counts(people, np.column_stack([times, ball[1::3]]), touches)
        elif not prediction.rallies:
            flights = sum(len(passage.flights) for passage in video.passages)
            print(f"{path.name} has no rally, and {flights / video.duration:.2f} flights a second.")

    made_up = np.sum([simulated(seed) for seed in range(300)], axis=0)
    rows = [
        [name, f"{count / total:.1%} ({count:.0f} of {total:.0f})", f"{a / b:.1%}"]
        for name, (count, total), (a, b) in zip(MEASURES, real, made_up, strict=True)
    ]
    print(markdown_table(["in rallies", "real", "simulated"], rows))


if __name__ == "__main__":
    typer.run(main)
