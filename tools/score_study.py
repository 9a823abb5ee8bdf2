"""Infer the score from the serves alone, with rallies dropped and false ones added.

    python tools/score_study.py data/scout
    python tools/score_study.py --simulate 40

A scout's file has no sides, so they are derived by the rules, with a random toss. No serve tells
who won that toss, so a set after one is compared whichever way round fits it better.
"""

from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from gar.app.datavolley import SERVE, read_dvw
from gar.app.scoreboard import keep_score
from gar.app.sets import Set
from gar.app.teams import Pair, ReviewedRally, Teams, with_point
from gar.core.results import Serve
from gar.core.sport import SIDES
from gar.core.tables import markdown_table


class Served(NamedTuple):
    time: float
    team: int
    set_number: int
    points: Pair  # before the rally


class Truth(NamedTuple):
    teams: Teams
    serves: list[Served]
    scores: list[Pair]


def scouted(path: Path) -> Truth:
    match = read_dvw(path)
    serves = []
    for rally in match.rallies:
        if rally.points and rally.touches and rally.touches[0].skill == SERVE:
            serve = rally.touches[0]
            serves.append(Served(serve.time, serve.team, rally.set_number, rally.before))
    return Truth(Teams(), serves, list(match.set_scores.values()))


def simulated(seed: int) -> Truth:
    """Play a match of any kind and pace, with substitutions, time-outs and a rare long delay."""
    random = np.random.default_rng([2029, seed])
    beach = random.random() < 0.25
    teams = Teams(beach=beach, best_of=3 if beach or random.random() < 0.3 else 5)
    pace = random.uniform(17, 30)
    side_out = random.uniform(0.45, 0.7)
    time = 0.0
    sets = (0, 0)
    serves = []
    scores: list[Pair] = []
    while max(sets) <= teams.best_of // 2:
        own = Set.of(teams, len(scores) + 1)
        points = (0, 0)
        team = int(random.integers(2))
        while own.lacking(points) > 0:
            serves.append(Served(round(time), team, own.number, points))
            team ^= random.random() < side_out
            points = with_point(points, team)
            delays = [0, 15, 45 if beach else 60, 400]
            delay = random.choice(delays, p=[0.8, 0.13, 0.069, 0.001])
            time += pace * random.lognormal(0, 0.2) + delay
        time += random.uniform(60, 90) if beach else random.uniform(100, 300)
        scores.append(points)
        sets = with_point(sets, team)
    return Truth(teams, serves, scores)


def as_rallies(
    truth: Truth, seed: int, dropped: float = 0, false: float = 0
) -> list[ReviewedRally]:
    random = np.random.default_rng(seed)
    sets = [Set.of(truth.teams, number + 1) for number in range(len(truth.scores))]
    sets[1:] = [own.swapped() if own.is_tossed and random.integers(2) else own for own in sets[1:]]
    serves = []
    for time, team, number, points in truth.serves:
        if random.random() >= dropped:
            serves.append((time, team ^ sets[number - 1].left_team(points)))
    for _ in range(random.binomial(len(truth.serves), false)):
        serves.append(
            (random.uniform(serves[0][0], truth.serves[-1].time), int(random.integers(2)))
        )
    return [
        ReviewedRally(start=time, end=time + 1.5, serve=Serve(time=time, side=SIDES[side]))
        for time, side in sorted(serves)
    ]


def count_sets(truth: Truth, rallies: list[ReviewedRally], given: bool = False) -> Counter[str]:
    """Count the sets by how far off they are, by the larger of the two teams' errors."""
    teams = truth.teams.model_copy(update={"set_scores": tuple(truth.scores) if given else ()})
    ends = {standing.set_number: standing for standing in keep_score(rallies, teams)}
    counts = Counter(sets=len(truth.scores))
    for number, score in enumerate(truth.scores, start=1):
        if number not in ends:
            continue
        is_open = Set.of(teams, number).is_tossed and number > 1 and not given
        ways = [score, score[::-1]] if is_open else [score]
        error = np.abs(np.subtract(ways, ends[number].points)).max(1).min()
        counts["exact"] += error == 0
        counts["within two points"] += error <= 2
        counts["marked as sure"] += ends[number].is_sure
        counts["further off, and sure"] += error > 2 and ends[number].is_sure
    return counts


def main(
    folder: Annotated[Path | None, typer.Argument()] = None, simulate: int = 0, seeds: int = 10
) -> None:
    paths = sorted(folder.rglob("match_*.dvw")) if folder else []
    matches = [*map(scouted, paths), *map(simulated, range(simulate))]
    columns = [
        "sets",
        "exact",
        "within two points",
        "marked as sure",
        "further off, and sure",
    ]
    rows = []
    for name, errors, given in [
        ("all the serves", (0, 0), False),
        ("all the serves, and the final scores", (0, 0), True),
        ("3% dropped and 2% false", (0.03, 0.02), False),
        ("the same, and the final scores", (0.03, 0.02), True),
    ]:
        total: Counter[str] = Counter()
        for seed in range(seeds):
            for index, truth in enumerate(matches):
                total.update(
                    count_sets(truth, as_rallies(truth, 1000 * seed + index, *errors), given)
                )
        rows.append([name, *(f"{total[column] / seeds:.1f}" for column in columns)])
    print(markdown_table(["gar is given", *columns], rows))


if __name__ == "__main__":
    typer.run(main)
