"""Measure readers on simulated matches whose seeds no training or tuning has used.

python tools/reader_study.py matches runs/matches [--model MODEL]
python tools/reader_study.py adapt runs/gym
python tools/reader_study.py ablations data/volleyball runs/ablations [key.path=value ...]
"""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from scipy.stats import t as student

import gar
from gar.app.score import Moment, match_moments
from gar.core.results import Event, Rally, View
from gar.core.sport import SIDES_OF_VIEW
from gar.core.tables import markdown_table
from gar.models.store import load_model
from gar.perception.mot import write_mot
from gar.perception.tracks import NOBODY, TrackerState, Trajectories
from gar.video.write import write_video
from gar.volleyball.match import decode
from gar.volleyball.reading import SLOTS, read
from gar.volleyball.simulator.camera import Camera
from gar.volleyball.simulator.game import Game
from gar.volleyball.simulator.tracking import track

VARIANTS = {
    "InterLatent": [],
    "no latent model": ["reader.model.latent=null"],
    "no noise": ["reader.model.noise=false"],
    "no phase 1": ["reader.latent.epochs=0"],
}
app = typer.Typer()


class Filmed(NamedTuple):
    """A game as tracks and a ball, ten and thirty times a second, in fractions of the image."""

    game: Game
    camera: Camera
    players: Trajectories
    ball: np.ndarray

    def side(self, team: int, view: View) -> str:
        direction = self.camera.axes[0 if view == "side" else 2, 0]
        return SIDES_OF_VIEW[view][team if direction > 0 else 1 - team]

    def truth(self, view: View) -> list[Moment]:
        touches = [touch for touch in self.game.touches if touch.skill != "block"]
        return [Moment(each.time, f"{self.side(each.team, view)}_{each.skill}") for each in touches]

    def write(self, folder: Path) -> dict[str, Any]:
        """Write a blank video with the files of ``--tracks`` and ``--ball``."""
        folder.mkdir(parents=True, exist_ok=True)
        size = (2 * round(45 * self.camera.aspect), 90)
        blank = np.zeros((size[1], size[0], 3), np.uint8)
        write_video(folder / "match.mp4", ((time, blank) for time in self.players.times), 10)
        write_mot(folder / "tracks.txt", self.players.states, *size)
        np.savetxt(folder / "ball.csv", self.ball, "%.4f", ",", header="time,x,y", comments="")
        return {"tracks": folder / "tracks.txt", "ball": folder / "ball.csv"}


def film(game: Game, camera: Camera, random: np.random.Generator, hidden: float = 0) -> Filmed:
    """Track a game with the measured errors. A ``hidden`` share of each actor's seconds is lost."""
    times = np.arange(0, game.now, 0.1)
    sight = track(game, camera, times, SLOTS, random)
    corner = sight["frame"][:, :2]
    size = sight["frame"][:, 2:] - corner
    boxes = (sight["boxes"] - np.tile(corner, 2)[:, None]) / np.tile(size, 2)[:, None]
    ball = (sight["ball"] - corner.repeat(3, axis=0)) / size.repeat(3, axis=0)

    is_shown = random.random((len(times), SLOTS + 1))[np.arange(len(times)) // 10] >= hidden
    states = []
    for time, own, ids, shown in zip(times.tolist(), boxes, sight["ids"], is_shown, strict=True):
        state = TrackerState(time, ids + 1, own, np.zeros(SLOTS), np.ones(SLOTS))
        states.append(state.select((ids != NOBODY) & shown[:-1]))
    path = np.column_stack([(np.arange(len(ball)) - 1) / 30, ball])
    is_seen = ((path >= 0).all(1) & (ball <= 1).all(1)) & is_shown[:, -1].repeat(3)
    return Filmed(game, camera, Trajectories(states, margin=0.05), path[is_seen])


def film_any(seed: int, rallies: int, hidden: float = 0) -> Filmed:
    random = np.random.default_rng([2027, seed])
    game = Game.drawn(random).warm_up(60).play(rallies)
    return film(game, Camera.drawn(random, game.length), random, hidden)


def count(
    filmed: Filmed, events: list[Event], rallies: list[Rally], view: View, since: float = 0
) -> Counter[str]:
    """Count the touches, the rallies and the winners, and thousandths of overconfidence."""
    touches = [event for event in events if "winpoint" not in event.label]
    found = [Moment(event.time, event.label) for event in touches]
    found += [Moment(each.serve.time, f"{each.serve.side}_serve") for each in rallies if each.serve]
    outcomes = match_moments(filmed.truth(view), sorted(found), lambda _: 0.3)
    counts: Counter[str] = Counter()
    for _, true_time, time in outcomes:
        if (true_time or time or 0) >= since:
            counts["extra" if true_time is None else "missed" if time is None else "found"] += 1

    hits = {time for _, true_time, time in outcomes if true_time is not None}
    for event in touches:
        tenth = min(9, int(10 * event.confidence))
        counts[f"gap {tenth}"] += round(1000 * (event.confidence - (event.time in hits)))
    counts["events"] = len(touches)

    left = list(rallies)
    for point in filmed.game.points:
        rally = next(
            (each for each in left if each.start < point.end and each.end > point.start), None
        )
        counts["rallies missed" if rally is None else "rallies found"] += 1
        if rally is not None:
            left.remove(rally)
            counts["winners"] += rally.winner == filmed.side(point.winner or 0, view)
            counts["no winner"] += rally.winner is None
    counts["rallies extra"] = len(left)
    return counts


def f1(counts: Counter[str], prefix: str = "") -> float:
    found, missed, extra = (counts[prefix + name] for name in ("found", "missed", "extra"))
    return 200 * found / (2 * found + missed + extra)


@app.command()
def matches(out: Path, model: str | None = None, rallies: int = 150) -> None:
    """Read five whole matches with gar predict, from their tracks and their ball."""
    predictor = gar.load(model)
    rows = {}
    total: Counter[str] = Counter()
    for seed in range(5):
        filmed = film_any(seed, rallies)
        files = filmed.write(out / str(seed))
        read = predictor.predict(out / str(seed) / "match.mp4", **files)
        counts = count(filmed, read.events, read.rallies, read.view or "side")
        rows[f"{filmed.game.size} a side, {read.view} view" + " " * seed] = counts
        total.update(counts)

    table = []
    for name, counts in (rows | {"all": total}).items():
        winners = [100 * counts[key] / counts["rallies found"] for key in ("winners", "no winner")]
        error = sum(abs(counts[f"gap {tenth}"]) for tenth in range(10)) / counts["events"] / 10
        figures = [f1(counts), f1(counts, "rallies "), *winners, error]
        table.append([name.strip(), *(f"{figure:.1f}" for figure in figures)])
    titles = ["touches' F1", "rallies' F1", "winners right", "winners null", "calibration error"]
    print(markdown_table(["simulated match", *titles], table))


@app.command()
def adapt(
    out: Path, overrides: Annotated[list[str] | None, typer.Argument()] = None, seed: int = 0
) -> None:
    """Review 20 rallies of a gym outside the training ranges, and read the next 60 again.

    Its camera hangs from the ceiling above an end line, and is turned by 20 degrees.
    """
    random = np.random.default_rng([2028, seed])
    game = Game(random, size=6, level=0.5).play(80)
    camera = Camera(np.array([-9.0, 0, 11]), np.array([-1.0, 0, 1]), focal=0.75, bend=1)
    filmed = film(game, replace(camera, roll=0.35), random)
    files = filmed.write(out)
    reviewed = game.points[19].end + 3

    def errors(model: Path | None, results: Path | None) -> int:
        predictor = gar.load(model)
        read = predictor.predict(out / "match.mp4", out=results, view="end", **files)
        counts = count(filmed, read.events, read.rallies, "end", since=reviewed)
        return counts["missed"] + counts["extra"]

    before = errors(None, out / "results")
    with (out / "reviewed.csv").open("w", newline="") as file:
        rows = [moment for moment in filmed.truth("end") if moment.time < reviewed]
        csv.writer(file).writerows([("time", "label"), *rows])
    gar.apply_corrections(out / "results", out / "reviewed.csv")
    report = gar.adapt(out / "results", out / "run", overrides or [], overwrite=True)
    print(report["verdict"])
    print(f"Missed and extra in the other 60 rallies: {before}, then {errors(out / 'run', None)}")


@app.command()
def ablations(
    data: Path, out: Path, overrides: Annotated[list[str] | None, typer.Argument()] = None
) -> None:
    """Train each variant with three seeds, and give its F1 and InterLatent's lead over it."""
    shares = (0, 0.3, 0.5)
    sets = {share: [film_any(100 + seed, 8, share) for seed in range(40)] for share in shares}
    scores = np.zeros((len(VARIANTS), len(shares), 3))
    for row, (name, changes) in enumerate(VARIANTS.items()):
        for seed in range(3):
            folder = out / f"{name.replace(' ', '-')}-{seed}"
            if not (folder / "model.safetensors").exists():
                settings = [*changes, f"train.seed={seed}", *(overrides or [])]
                gar.train("volleyball-reader", data, folder, settings)
            scores[row, :, seed] = [_f1_of(folder, sets[share]) for share in shares]

    table = []
    for name, own in zip(VARIANTS, scores, strict=True):
        leads = scores[0] - own
        reach = student.ppf(0.975, 2) * leads.std(1, ddof=1) / 3**0.5
        cells = zip(own.mean(1), leads.mean(1), reach, strict=True)
        table.append([name, *(f"{f:.1f} ({lead:+.1f} ± {r:.1f})" for f, lead, r in cells)])
    print(markdown_table(["reader", *(f"{share:.0%} hidden" for share in shares)], table))


def _f1_of(run: Path, games: list[Filmed]) -> float:
    reader = load_model(run).reader
    assert reader is not None
    total: Counter[str] = Counter()
    for each in games:
        times = np.array(each.players.times)
        found = decode(
            [read(reader, times, each.players, each.ball, each.camera.aspect)], None, None
        )
        total.update(count(each, found.events, found.rallies, found.view or "side"))
    return f1(total)


if __name__ == "__main__":
    app()
