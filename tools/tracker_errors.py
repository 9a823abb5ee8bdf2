"""Compare the errors of gar's trackers in real videos with those of the simulator.

    python tools/tracker_errors.py VIDEO...

These measures need no labels. A video in which nobody plays gives the rate of false flights.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from gar.core.tables import markdown_table
from gar.models.sight import STEP, ball_around
from gar.models.store import load_model
from gar.perception.pipeline import NO_PLUGINS
from gar.perception.tracks import NOBODY
from gar.predict.job import VideoJob
from gar.video.read import open_source
from gar.volleyball.reading import SLOTS
from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.game import Game
from gar.volleyball.simulator.tracking import track


def counts(detections: list[np.ndarray], ball: np.ndarray) -> np.ndarray:
    """Count the new ids and all ids after the first detection, and the steps without the ball."""
    new = len(np.unique(np.concatenate(detections))) - len(detections[0])
    return np.array([new, sum(map(len, detections[1:])), np.isnan(ball[:, 0]).sum(), len(ball)])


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
    in_rally = (times > start) & (times < game.touches[-1].time)
    return counts(detections, sight["ball"][1::3][in_rally])


def main(videos: list[Path]) -> None:
    model = load_model()
    pipeline = NO_PLUGINS.pipeline(model.info.actors.detector, torch.device("cpu"))
    real = np.zeros(4)
    for path in videos:
        video, prediction = VideoJob(model, torch.float32, open_source(path), pipeline).run()
        touches = [event.time for event in prediction.events if "winpoint" not in event.label]
        if len(touches) > 1:
            ball = ball_around(np.arange(touches[0], touches[-1], STEP), video.ball)[1::3]
            real += counts([state.ids[state.visible] for state in video.players.states], ball)
        elif not prediction.rallies:
            flights = sum(len(passage.flights) for passage in video.passages)
            print(f"{path.name} has no rally, and {flights / video.duration:.2f} flights a second.")

    totals = {"real": real, "simulated": np.sum([simulated(seed) for seed in range(300)], axis=0)}
    rows = [[name, f"{a / b:.1%}", f"{c / d:.1%}"] for name, (a, b, c, d) in totals.items()]
    print(markdown_table(["rallies", "players with a new id", "time without the ball"], rows))


if __name__ == "__main__":
    typer.run(main)
