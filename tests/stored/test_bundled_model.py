"""The bundled box model answers as it did when it was released."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gar

RELEASED = json.loads(Path(__file__).with_name("bundled-boxes.json").read_text())


def write_drifting_players(folder, seed):
    """Writes blank frames and the tracks of players who drift and are sometimes lost."""
    frames, players = 11, 8 + 2 * seed
    random = np.random.default_rng(seed)
    corners = random.uniform((40, 120), (560, 230), (players, 2))
    sizes = random.uniform((25, 60), (45, 100), (players, 2))
    lines = []
    (folder / "frames").mkdir()
    for frame in range(1, frames + 1):
        Image.new("RGB", (640, 360)).save(folder / "frames" / f"{frame}.png")
        corners += random.normal(0, 3, corners.shape)
        for player in np.flatnonzero(random.random(players) > 0.15):
            box = ",".join(f"{value:.1f}" for value in (*corners[player], *sizes[player]))
            lines.append(f"{frame},{player + 1},{box}\n")
    (folder / "tracks.txt").write_text("".join(lines))


@pytest.mark.parametrize("seed", range(4))
def test_the_probabilities_are_the_released_ones(tmp_path, seed):
    write_drifting_players(tmp_path, seed)
    model = gar.load("bundled-boxes", device="cpu")
    prediction = model.predict(tmp_path / "frames", tracks=tmp_path / "tracks.txt")
    assert prediction.probabilities == pytest.approx(RELEASED[seed], abs=1e-5)
