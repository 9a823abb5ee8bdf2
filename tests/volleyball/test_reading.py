"""The bundled reader, on simulated matches that it has not seen and on real footage."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gar
from gar.models.features import collate
from gar.models.sight import sight_of, stretched
from gar.perception.tracks import TrackerState, Trajectories
from gar.volleyball.reading import NO_BALL, SLOTS, bundled_reader, read
from gar.volleyball.simulator.tracking import training_sight
from gar.volleyball.sport import VOLLEYBALL
from tests.filming import SIDE_OUT, film_rally, later


def test_the_order_of_the_slots_and_what_an_empty_one_holds_change_nothing():
    sight = collate([training_sight(np.random.default_rng(seed), 50, 20) for seed in range(4)])
    order = torch.randperm(20, generator=torch.Generator().manual_seed(0))
    boxes = torch.where(sight["ids"][..., None] < 0, torch.rand(4), sight["boxes"])
    changed = sight | {"boxes": boxes[:, :, order], "ids": sight["ids"][:, :, order]}
    with torch.no_grad():
        one, other = bundled_reader()(sight), bundled_reader()(changed)
    torch.testing.assert_close(one.skill, other.skill, atol=1e-3, rtol=1e-3)
    touchers = one.toucher[:, :, [*order, 20]]
    torch.testing.assert_close(touchers, other.toucher, atol=1e-3, rtol=1e-3)


def test_a_long_video_is_read_in_parts_as_if_it_were_whole():
    passage, players = film_rally(later(SIDE_OUT, 56))  # across the first part's end
    times = np.arange(750) / 10
    in_parts = read(bundled_reader(), times, players, passage.ball_path(), 16 / 9)
    with torch.no_grad():
        sight = sight_of(times, players, passage.ball_path(), 16 / 9, SLOTS)
        both = collate([sight, stretched(sight, -1)])
        whole = bundled_reader()(both).skill.mean(0).softmax(1)
    assert in_parts.skill[:, 1:].max() > 0.9
    np.testing.assert_allclose(in_parts.skill, whole, atol=1e-3)


def test_a_mirrored_rally_is_read_the_same_but_for_the_teams_sides():
    passage, players = film_rally(SIDE_OUT)
    times = np.arange(100) / 10
    flipped = [
        replace(each, boxes=each.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0))
        for each in players.states
    ]
    ball = passage.ball_path()
    plain = read(bundled_reader(), times, players, ball, 16 / 9)
    mirror = read(
        bundled_reader(),
        times,
        Trajectories(flipped, players.margin),
        ball * (1, -1, 1) + (0, 1, 0),
        16 / 9,
    )
    np.testing.assert_allclose(mirror.skill, plain.skill, atol=0.01)
    np.testing.assert_allclose(mirror.team * (-1, 1), plain.team, atol=0.05)


def test_a_toucher_who_has_no_box_is_seldom_named():
    named = []
    for seed in range(90):
        sight = training_sight(np.random.default_rng(seed), 140, SLOTS)
        with torch.no_grad():
            unseen = bundled_reader()(collate([sight])).toucher[0].softmax(1)[:, -1].numpy()
        is_told = sight["within"] & np.isfinite(sight["ball"][1::3, 0])
        named += (unseen[is_told & (sight["toucher"] == SLOTS)] < 0.5).tolist()
    assert len(named) > 50
    assert np.mean(named) < 0.4


def test_nobody_and_no_ball_is_no_play():
    for states in ([], [TrackerState(0.0)]):
        stretch = read(bundled_reader(), np.arange(80) / 10, Trajectories(states, 0), NO_BALL, 1.0)
        assert stretch.skill[:, 0].min() > 0.5
        assert stretch.plays == {}


def test_real_boxes_of_a_moment_from_the_side_are_play_from_the_side(real):
    clips = gar.VolleyballDataset(real / "volleyball", "val", frames=1)
    views = []
    for index in range(0, len(clips), 20):
        clip = clips[index]
        (seen,) = clip["visible"][0].numpy().nonzero()
        state = TrackerState(0.0, seen, clip["boxes"][0].numpy()[seen], 0.0 * seen, 1.0 + seen)
        play = VOLLEYBALL.find_play([state], 16 / 9, court_given=False)
        views.append(play.view if play.in_play.all() else None)
    assert views.count("side") > 0.9 * len(views)


def test_real_beach_rallies_are_read_from_their_tracks_and_ball(real):
    beach = real / "beach"
    found = gar.load(device="cpu").predict(
        beach / "3.mp4", tracks=beach / "3_players.txt", ball=beach / "3_ball.csv"
    )
    rows = [row.split(",") for row in (beach / "events.csv").read_text().splitlines()]
    _, *touches = [(float(time), label) for video, time, label in rows if video == "3.mp4"]
    events = [event for event in found.events if "winpoint" not in event.label]
    assert [event.label for event in events[: len(touches)]] == [label for _, label in touches]
    assert [event.time for event in events[: len(touches)]] == pytest.approx(
        [time for time, _ in touches], abs=0.3
    )


def test_a_real_rally_stays_one_while_its_ball_is_hidden_for_five_seconds(real, tmp_path):
    video = real / "footage" / "side_rally.mp4"
    boxes = np.loadtxt(real / "footage" / "side_rally_ball.csv", delimiter=",", skiprows=1)
    path = boxes[:, :3] / (25, 1280, 720)
    path = path[(path[:, 0] < 5.5) | (path[:, 0] > 10.5)]
    np.savetxt(tmp_path / "ball.csv", path, delimiter=",", header="time,x,y", comments="")

    found = gar.load(device="cpu").predict(video, ball=tmp_path / "ball.csv")
    (rally,) = found.rallies
    assert rally.start < 2 < 16 < rally.end
    assert not any("winpoint" in event.label and event.time < 16 for event in found.events)
