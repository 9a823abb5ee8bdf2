import importlib.util
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from gar.video.read import open_source
from gar.video.write import write_video

FPS = 10
IN_PLAY = (255, 0, 0)
NO_PLAY = (0, 0, 255)
EVENTS = """video,time,label
side_rally.mp4,0.10,left_serve
side_rally.mp4,0.50,right_pass
side_rally.mp4,0.70,near_set
side_club.mp4,0.40,right_spike
"""


@pytest.fixture
def tool(monkeypatch):
    path = Path(__file__).parents[2] / "tools" / "assemble_match.py"
    spec = importlib.util.spec_from_file_location("assemble_match", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setattr(module, "HEIGHT", 36)
    monkeypatch.setattr(module, "WIDTH", 64)
    return module


def picture(colour):
    """The left half has the colour, and the right half is grey."""
    image = np.full((36, 64, 3), 128, np.uint8)
    image[:, :32] = colour
    return image


def shows_play(image):
    return image[18, 16, 0] > 200


@pytest.fixture
def data(tmp_path):
    colours = {
        "side_rally.mp4": [IN_PLAY] * 30,
        "side_club.mp4": [IN_PLAY] * 15 + [NO_PLAY] * 10,
        "side_broadcast.mp4": [IN_PLAY] * 10,
        "not_volleyball.mp4": [NO_PLAY] * 50,
    }
    for name, frames in colours.items():
        timed = [(index / FPS, picture(colour)) for index, colour in enumerate(frames)]
        write_video(tmp_path / "footage" / name, timed, FPS)
    (tmp_path / "footage" / "events.csv").write_text(EVENTS)
    (tmp_path / "players" / "club").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "players" / "club" / "still.png"), picture(NO_PLAY)[..., ::-1])
    return tmp_path


def test_a_match_shows_play_only_where_its_rallies_are_said_to_be(tool, data):
    tool.match(data, Path("match.mp4"), seconds=26)

    rallies = json.loads(Path("match.rallies.json").read_text())
    spans = [(rally["start"], rally["end"]) for rally in rallies]
    assert spans == [(4.88, 7.88), (12.75, 15.25), (20.12, 21.12)]
    assert "match.mp4,13.15,right_spike" in Path("match.csv").read_text()

    source = open_source(Path("match.mp4"))
    play = np.array([frame.time for frame in source.frames() if shows_play(frame.image)])
    frames_of_play = [((play > start - 0.01) & (play < end)).sum() for start, end in spans]
    assert frames_of_play == [30, 15, 10]
    assert len(play) == sum(frames_of_play)
    assert source.info().duration == pytest.approx(26, abs=0.15)


def test_a_variant_changes_the_picture_and_the_events_alike(tool, data):
    video = data / "footage" / "side_rally.mp4"
    table = data / "footage" / "events.csv"

    tool.variant(video, table, Path("v.mp4"), mirror=True, bars=True, start=0.2, fps=20, height=72)

    rows = Path("v.csv").read_text().splitlines()
    assert rows == ["video,time,label", "v.mp4,0.30,left_pass", "v.mp4,0.50,near_set"]
    source = open_source(Path("v.mp4"))
    assert source.info().fps == pytest.approx(20)
    assert source.info().duration == pytest.approx(2.8, abs=0.06)

    (frame,) = source.frames_at([0.0])
    assert frame.image.shape == (72, 128, 3)
    assert frame.image[36, 90, 0] > 200
    assert frame.image[:4].max() < 20
