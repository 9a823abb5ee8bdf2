from dataclasses import replace

import numpy as np
import pytest

from gar.perception.tracks import Trajectories
from gar.volleyball.rallies.decoder import decode_rallies
from gar.volleyball.simulator.filming import SIDE_OUT, STANDING_REACH, Bend, Camera, film_rally
from tests.volleyball.rallies.scripts import (
    decode,
    labels_of,
    later,
    no_opinion,
    random_camera,
    random_rally,
    random_throws,
    roughly_seen,
    swapped,
    with_bounces,
)

SERVE, RECEPTION, SET, SPIKE, LANDING = SIDE_OUT
SIDE_OUT_LABELS = ["right_pass", "right_set", "right_spike"]
LOBS = [
    Bend(2.0, 6, 1, 1.2),
    Bend(3.5, 2.5, -1, 1.3),
    Bend(4.8, 1.5, 2, 1.3),
]
"""Three players lob the ball on, in the rhythm and at the places of a pass, a set and an attack."""

SPIKE_TIME = SIDE_OUT[3].time


def cut(passage, start, end):
    """The passage as footage from ``start`` to ``end`` shows it."""
    camera = passage.camera
    kept = (camera.times >= start) & (camera.times <= end)
    camera = replace(camera, times=camera.times[kept], poses=camera.poses[kept])
    flights = []
    for flight in passage.flights:
        seen = (flight.times >= start) & (flight.times <= end)
        if seen.sum() >= 4:
            flights.append(flight.through(flight.times[seen], flight.points[seen], 30.0))
    return replace(passage, camera=camera, flights=flights)


@pytest.mark.parametrize(
    ("view", "script", "server", "receiver"),
    [
        ("side", SIDE_OUT, "left", "right"),
        ("side", swapped(SIDE_OUT), "right", "left"),
        ("end", SIDE_OUT, "near", "far"),
        ("end", swapped(SIDE_OUT), "far", "near"),
    ],
)
def test_a_side_out_is_read_in_both_views(view, script, server, receiver):
    decoded = decode(with_bounces(script), camera=Camera(view))

    (rally,) = decoded.rallies
    assert decoded.view == view
    assert (rally.serve.side, rally.winner) == (server, None)
    assert rally.serve.time == pytest.approx(SERVE.time, abs=0.05)
    assert labels_of(decoded) == [f"{receiver}_{skill}" for skill in ("pass", "set", "spike")]
    times = [event.time for event in decoded.events]
    assert times == pytest.approx([RECEPTION.time, SET.time, SPIKE.time], abs=0.05)
    assert rally.start < SERVE.time < LANDING.time < rally.end
    assert all(event.start <= event.time <= event.end for event in decoded.events)
    assert min(event.confidence for event in decoded.events) > 0.8


def test_an_event_names_the_player_under_the_ball():
    touches = [RECEPTION, SET._replace(along=2.8), SPIKE]  # nobody stands right behind a toucher
    passage, players = film_rally([SERVE, *touches, LANDING])
    decoded = decode_rallies([passage], players, no_opinion, None)

    for event, bend in zip(decoded.events, touches, strict=True):
        state = players.at(bend.time)
        left, _, right, bottom = state.boxes[state.ids == event.player][0] * (960, 540, 960, 540)
        jump = max(bend.height - STANDING_REACH, 0)
        (feet,) = Camera().project(np.array([[bend.along, bend.across, jump]]))
        assert [(left + right) / 2, bottom] == pytest.approx(feet, abs=1)


def test_a_blocked_attack_gives_the_attackers_three_more_touches():
    block = Bend(5.95, -0.2, -3.3, 2.8)
    cover = Bend(6.6, 3.0, -2.0, 0.8)
    again = later([SET, SPIKE, LANDING], 3.6)
    decoded = decode([SERVE, RECEPTION, SET, SPIKE, block, cover, *again])
    assert labels_of(decoded) == 2 * SIDE_OUT_LABELS


def test_a_third_touch_that_is_lobbed_over_is_a_pass():
    bump = Bend(6.3, 4.5, -2.0, 1.0)
    answer = later(swapped([RECEPTION, SET, SPIKE, LANDING]), 5.0)
    labels = labels_of(decode([SERVE, RECEPTION, SET, bump, *answer]))
    assert labels[:4] == ["right_pass", "right_set", "right_pass", "left_pass"]


def test_an_ace_is_a_rally_without_events():
    decoded = decode(with_bounces([SERVE, Bend(2.9, 6.0, -2.0, 0.1)]))
    assert [rally.serve.side for rally in decoded.rallies] == ["left"]
    assert decoded.events == []


@pytest.mark.parametrize("view", ["side", "end"])
def test_a_server_who_only_bounces_the_ball_starts_no_rally(view):
    dribbles = [Bend(2 + 0.4 * count, -10, 1, 0.1 if count % 2 else 1.0) for count in range(8)]
    assert decode(dribbles, camera=Camera(view)).rallies == []


def test_a_ball_that_is_thrown_back_to_the_server_is_no_rally():
    throws = [Bend(2.0, 5, 1, 1.3), Bend(3.4, -3, 0, 1.3), Bend(4.6, -10, 1, 1.3)]
    assert decode(throws).rallies == []


def test_a_hitting_drill_without_a_serve_is_no_rally():
    assert decode([SET, SPIKE, LANDING]).rallies == []


def test_a_serve_from_outside_the_image_is_put_before_its_reception():
    passage, players = film_rally()
    end_of_serve = cut(passage, 2.3, 9.0).flights
    passage = replace(passage, flights=end_of_serve)
    passage = cut(passage, end_of_serve[0].start - 1.5, 9.0)

    decoded = decode_rallies([passage], players, no_opinion, None)
    (rally,) = decoded.rallies
    assert rally.serve.side == "left"
    assert rally.serve.time == pytest.approx(SERVE.time, abs=0.35)
    assert labels_of(decoded) == SIDE_OUT_LABELS


def test_footage_that_starts_within_a_rally_has_no_serve():
    passage, players = film_rally()
    decoded = decode_rallies([cut(passage, 3.6, 9.0)], players, no_opinion, None)
    assert [rally.serve for rally in decoded.rallies] == [None]
    assert labels_of(decoded) == SIDE_OUT_LABELS[1:]


def test_a_cut_does_not_split_a_rally():
    passage, players = film_rally()
    halves = [cut(passage, 0.0, 3.8), replace(cut(passage, 3.8, 9.0), shot=1)]
    decoded = decode_rallies(halves, players, no_opinion, None)
    assert len(decoded.rallies) == 1
    assert labels_of(decoded) == SIDE_OUT_LABELS


def test_two_rallies_in_one_passage_are_both_found():
    first, first_players = film_rally()
    second, second_players = film_rally(later(swapped(SIDE_OUT), 10))
    camera, _ = film_rally([SERVE, later([LANDING], 10)[0]])
    passage = replace(camera, flights=first.flights + second.flights)
    players = Trajectories([*first_players.states, *second_players.states], margin=0.1)

    decoded = decode_rallies([passage], players, no_opinion, None)
    assert [rally.serve.side for rally in decoded.rallies] == ["left", "right"]


def test_the_model_settles_what_the_ball_leaves_open():
    passage, players = film_rally()
    only_arrival = cut(passage, 3.2, SET.time + 0.3)

    def favouring(label):
        def ask(times):
            return {name: np.full(len(times), float(name == label)) for name in no_opinion([])}

        return decode_rallies([only_arrival], players, ask, "side")

    sure = {event.label: event.confidence for event in favouring("right_set").events}
    doubted = {event.label: event.confidence for event in favouring("left_winpoint").events}
    assert sure["right_set"] > doubted.get("right_set", 0)


@pytest.mark.parametrize("view", ["side", "end"])
def test_random_rallies_from_random_cameras(view):
    touches = found = events = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        bends, truth, server = random_rally(view, rng)
        passage, players = film_rally(bends, random_camera(view, rng))
        decoded = decode_rallies([roughly_seen(passage, rng)], players, no_opinion, None)

        assert decoded.view == view
        assert [rally.serve.side for rally in decoded.rallies] == [server]
        touches += len(truth)
        events += len(decoded.events)
        for time, label in truth:
            near = [event.label for event in decoded.events if abs(event.time - time) < 0.25]
            found += label in near
    assert found > 0.93 * max(touches, events)


def test_a_toss_is_no_set_when_the_footage_begins_with_it():
    toss = Bend(0.8, -10.5, 1.0, 1.4)
    passage, players = film_rally([toss, *SIDE_OUT], Camera("end"))
    decoded = decode_rallies([cut(passage, 0.0, 9.0)], players, no_opinion, "end")
    assert labels_of(decoded) == ["far_pass", "far_set", "far_spike"]
    assert decoded.rallies[0].serve.time == pytest.approx(SERVE.time, abs=0.05)


def starts(decoded):
    return [round(rally.start) for rally in decoded.rallies]


def test_lobs_between_two_rallies_are_no_rally():
    assert starts(decode(later(LOBS, 12))) == [12]
    assert starts(decode(SIDE_OUT, later(LOBS, 12), later(SIDE_OUT, 26))) == [1, 27]


def test_a_break_says_nothing_across_a_cut():
    assert starts(decode(SIDE_OUT, later(LOBS, 12), shots=[0, 1])) == [1, 12]


def test_a_rally_whose_serve_was_missed_is_kept_after_a_usual_break():
    first, first_players = film_rally()
    second, second_players = film_rally(later(SIDE_OUT[:4], 24))
    second = replace(second, flights=second.flights[1:])
    players = Trajectories([*first_players.states, *second_players.states], margin=0.25)
    assert len(decode_rallies([first, second], players, no_opinion, None).rallies) == 2


@pytest.mark.parametrize("view", ["side", "end"])
def test_random_throws_in_a_usual_break_give_no_events(view):
    for seed in range(4):
        throws = later(random_throws(np.random.default_rng(seed)), 11)
        decoded = decode(SIDE_OUT, throws, later(SIDE_OUT, 26), camera=Camera(view))
        assert starts(decoded) == [1, 27]


def celebrating(left=0.0, right=0.0):
    """A model that sees these chances of a point from 2 s after the first rally's spike."""

    def ask(times):
        after = np.array(times) - SPIKE_TIME
        during = (after >= 2) & (after < 5)
        return no_opinion(times) | {
            "left_winpoint": left * during,
            "right_winpoint": right * during,
        }

    return ask


def winners(decoded):
    return [rally.winner for rally in decoded.rallies]


@pytest.mark.parametrize(("view", "teams"), [("side", "right left"), ("end", "far near")])
def test_whoever_serves_next_has_won(view, teams):
    rallies = [SIDE_OUT, later(swapped(SIDE_OUT), 25), later(SIDE_OUT, 50)]
    decoded = decode(*rallies, camera=Camera(view))
    assert winners(decoded) == [*teams.split(), None]
    assert not any("winpoint" in label for label in labels_of(decoded))


def test_a_serve_after_a_break_between_sets_says_nothing():
    assert winners(decode(SIDE_OUT, later(SIDE_OUT, 180))) == [None, None]


def test_a_celebration_is_a_point_within_its_rally():
    decoded = decode(SIDE_OUT, ask=celebrating(right=0.8))
    point = decoded.events[-1]
    assert (point.label, winners(decoded)) == ("right_winpoint", ["right"])
    assert SPIKE_TIME + 2 <= point.time <= decoded.rallies[0].end


@pytest.mark.parametrize(("left", "right"), [(0.45, 0.55), (0.0, 0.1)])
def test_an_unclear_or_faint_celebration_names_nobody(left, right):
    assert winners(decode(SIDE_OUT, ask=celebrating(left, right))) == [None]


def test_the_next_serve_overrules_a_celebration_unless_the_footage_was_cut():
    rallies = [SIDE_OUT, later(SIDE_OUT, 25)]
    unbroken = decode(*rallies, ask=celebrating(right=0.8))
    edited = decode(*rallies, ask=celebrating(right=0.8), shots=[0, 1])

    assert winners(unbroken) == ["left", None]
    assert "right_winpoint" not in labels_of(unbroken)
    assert winners(edited) == ["right", None]


def test_the_user_can_overrule_the_view():
    decoded = decode(SIDE_OUT, later(SIDE_OUT, 25), view="end")
    assert decoded.view == "end"
    assert not any(label.startswith(("left", "right")) for label in labels_of(decoded))
