"""Fit what the simulator knows of real play: where people stand, and how a rally goes on.

    python tools/fit_simulator.py data/volleyball data/scout gar/volleyball/bundled/play.json

The formations are the centres of clusters of the Volleyball dataset's train and val clips. The
order of touches and the lengths of breaks are counted in DataVolley files.
"""

import json
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from gar.app import datavolley as dv
from gar.datasets.clips import Clip
from gar.datasets.settings import DataSettings
from gar.datasets.volleyball import read_volleyball
from gar.datasets.volleyball_labels import ACTION_OF, ACTIONS
from gar.models.settings import ActorSettings

BOX_HEIGHT = 1.7  # metres, of the average player in play
SPREAD_ACROSS = 2.2  # metres; the lens is unknown, so a video's depths are scaled to this deviation


def lift(clips: list[Clip]) -> np.ndarray:
    """Return the places ``[C, 12, 2]`` on the floor, in metres, of the players of one video."""
    boxes = np.array([clip.tracks.boxes[0] for clip in clips if clip.tracks])
    left, top, right, feet = boxes.transpose(2, 0, 1)
    heights = feet - top

    # On a flat floor, a person's height in the image grows in line with the row of their feet.
    lower = feet - feet.mean(1, keepdims=True)
    growth = (lower * heights).sum() / np.square(lower).sum()
    scale = (heights.mean(1, keepdims=True) + growth * lower) / BOX_HEIGHT

    along = (left + right - 1) / 2 * clips[0].aspect / scale
    across = scale.mean(1, keepdims=True) / scale
    across = across - across.mean(1, keepdims=True)
    return np.stack([along, across * SPREAD_ACROSS / across.std()], axis=-1)


def formation_of(clip: Clip, places: np.ndarray) -> np.ndarray | None:
    """Return the places from the net, with the acting team first and its actor first of all."""
    assert clip.tracks is not None
    side, activity = clip.label.split("_")

    # The net is the line that parts six from six most widely. A camera that has panned shears it.
    along = places[:, 0] + np.linspace(-0.3, 0.3, 13)[:, None] * places[:, 1]
    last_left, first_right = np.sort(along)[:, 5:7].T
    shear = (first_right - last_left).argmax()
    from_net = along[shear] - (last_left[shear] + first_right[shear]) / 2
    from_net *= 1 if side == "right" else -1

    is_actor = (from_net > 0) & (clip.tracks.actions == ACTIONS.index(ACTION_OF[activity]))
    if not is_actor.any():
        return None
    order = np.lexsort((~is_actor, from_net < 0))
    return np.column_stack([from_net, places[:, 1]])[order]


def cluster(formations: np.ndarray, count: int = 24) -> np.ndarray:
    """Run k-means on ``[F, 12, 2]``. Team-mates have no order, so they are matched to a centre."""
    centres = formations[np.random.default_rng(0).choice(len(formations), count, replace=False)]
    roles = np.array([0] + [1] * 5 + [2] * 6)
    forbidden = 1e6 * (roles[:, None] != roles)
    for _ in range(8):
        members = defaultdict(list)
        for formation in formations:
            costs = np.square(centres[:, :, None] - formation).sum(-1) + forbidden
            matched = np.array([formation[linear_sum_assignment(cost)[1]] for cost in costs])
            nearest = np.square(matched - centres).sum((1, 2)).argmin()
            members[nearest].append(matched[nearest])
        centres = np.array([np.mean(each, axis=0) for each in members.values()])
    return centres


def fit_formations(root: Path) -> dict[str, Any]:
    dataset = read_volleyball(
        root, DataSettings(labels="corrected", boxes="key"), ActorSettings(frames=1)
    )
    videos = defaultdict(list)
    for clip in dataset.clips:
        if clip.split in ("train", "val") and clip.tracks and clip.tracks.visible.sum() == 12:
            videos[clip.video].append(clip)

    found = defaultdict(list)
    for clips in videos.values():
        for clip, places in zip(clips, lift(clips), strict=True):
            formation = formation_of(clip, places)
            if formation is not None:
                found[clip.label.split("_")[1]].append(formation)
    return {name: cluster(np.array(each)).round(1).tolist() for name, each in sorted(found.items())}


def fit_order(folder: Path) -> dict[str, Any]:
    """Count what follows each skill: a touch by the ``same`` or the ``other`` team, or the end."""
    skills = dv.ACTIVITIES | {dv.BLOCK: "block"}
    follows: dict[str, Counter[str]] = defaultdict(Counter)
    breaks = []
    for path in sorted(folder.rglob("match_*.dvw")):
        rallies = [rally for rally in dv.read_dvw(path).rallies if rally.touches]
        for rally in rallies:
            played: list[tuple[str, int]] = []
            for touch in rally.touches:
                skill = skills[touch.skill]
                if skill == "spike" and played[-1:] == [("pass", touch.team)]:
                    played.append(("set", touch.team))  # many scouts do not enter the set
                if (touch.skill, touch.evaluation) != (dv.DIG, "="):  # that ball was not touched
                    played.append((skill, touch.team))
            for (skill, team), (later, later_team) in pairwise(played):
                follows[skill][f"{'same' if team == later_team else 'other'} {later}"] += 1
            if played and rally.winner is not None:
                skill, team = played[-1]
                follows[skill]["won" if team == rally.winner else "lost"] += 1
        breaks += [two.touches[0].time - one.touches[-1].time for one, two in pairwise(rallies)]

    quantiles = np.quantile([each for each in breaks if each > 0], np.linspace(0.02, 0.98, 25))
    order = {skill: dict(counts.most_common()) for skill, counts in follows.items()}
    return {"follows": order, "breaks": quantiles.round(1).tolist()}


if __name__ == "__main__":
    volleyball, scouts, out = map(Path, sys.argv[1:])
    header = {"format": "gar-play", "version": 1}
    fitted = header | fit_order(scouts) | {"formations": fit_formations(volleyball)}
    out.write_text(json.dumps(fitted, separators=(",", ":")) + "\n")
