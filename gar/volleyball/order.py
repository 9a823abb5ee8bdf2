"""Which touch follows which: as counted in scouted matches, and as the rules allow.

The simulator draws its rallies from this order, and the decoder reads real ones by it.
"""

from functools import cache
from pathlib import Path
from typing import Any

from gar.core.files import read_json

# What scouted professionals hardly do, and beginners do often, with its chance for the worst.
SLOPPY_MOVES = {
    "serve": {"other pass": 0.2, "won": 0.06},
    "pass": {"same pass": 0.06, "same spike": 0.1, "other pass": 0.2, "lost": 0.1, "won": 0.02},
    "set": {"same pass": 0.3, "other pass": 0.05, "lost": 0.05, "won": 0.01},
    "spike": {"other pass": 1.2},
    "block": {},
}


@cache
def learned_play() -> dict[str, Any]:
    """Return what tools/fit_simulator.py has fitted."""
    return read_json(Path(__file__).with_name("bundled") / "play.json", "gar-play", version=1)


def next_moves(skill: str, count: int, sloppiness: float) -> dict[str, float]:
    """Return the chance of each move after a team's touch number ``count``.

    A move is a touch such as ``same set`` or ``other pass``, or else the rally is ``won`` or
    ``lost`` by that team. ``sloppiness`` is from 0 for scouted teams to 1 for beginners.
    """
    counts = learned_play()["follows"][skill]
    odds = {move: times / sum(counts.values()) for move, times in counts.items()}
    for move, chance in SLOPPY_MOVES[skill].items():
        odds[move] = odds.get(move, 0) + (0.15 + 0.85 * sloppiness) * chance

    # Scouts enter a free ball as a second set. Any ball that is lobbed over the net is a pass.
    if skill == "set":
        odds["same pass"] += odds.pop("same set")
    if count == 3 or (skill, count) == ("pass", 2):
        odds = {move: chance for move, chance in odds.items() if not move.startswith("same")}
    return {move: chance / sum(odds.values()) for move, chance in odds.items()}
