"""Scripted play for the decoder, which is filmed without pixels."""

from dataclasses import replace

import numpy as np

from gar.datasets.volleyball_labels import LABELS
from gar.perception.flights import Flight
from gar.perception.tracks import Trajectories
from gar.volleyball.rallies.decoder import TEAMS, decode_rallies
from gar.volleyball.rallies.touches import GRAVITY
from gar.volleyball.simulator.filming import Bend, Camera, film_rally

FLOOR = 0.1


def no_opinion(times):
    """A model that favours no touch, and never sees a celebration."""
    return {label: np.full(len(times), 0.0 if "winpoint" in label else 0.4) for label in LABELS}


def later(bends, seconds):
    return [bend._replace(time=bend.time + seconds) for bend in bends]


def swapped(bends):
    """The same play by the other teams."""
    return [bend._replace(along=-bend.along) for bend in bends]


def decode(*scripts, camera=None, ask=no_opinion, view=None, shots=None):
    """Decode a video that has one passage for each script."""
    passages = []
    states = []
    for number, script in enumerate(scripts):
        passage, players = film_rally(script, camera)
        passages.append(replace(passage, shot=shots[number] if shots else 0))
        states += [replace(state, shot=number) for state in players.states]
    return decode_rallies(passages, Trajectories(states, margin=0.25), ask, view)


def labels_of(decoded):
    return [event.label for event in decoded.events]


def random_camera(view, rng):
    return Camera(view, rng.uniform(15, 28), rng.uniform(2, 7), rng.uniform(30, 42))


def with_bounces(bends, count=3):
    """Let the ball bounce on from the floor, where the script ends."""
    before, last = bends[-2:]
    seconds = last.time - before.time
    along, across, up = (last.place - before.place) / seconds
    rise = min(GRAVITY * seconds / 2 - up, 11)
    bends = list(bends)
    for _ in range(count):
        along, across, rise = 0.55 * along, 0.55 * across, 0.65 * rise
        seconds = 2 * rise / GRAVITY
        last = bends[-1]
        place = (last.along + along * seconds, last.across + across * seconds)
        if seconds < 0.3 or max(map(abs, place)) > 12:
            break
        bends.append(Bend(last.time + seconds, *place, FLOOR))
    return bends


def random_rally(view, rng):
    """Return a rally's bends, the time and the label of each touch, and the serving team."""
    server = int(rng.integers(2))
    bends = [Bend(2.0, (2 * server - 1) * rng.uniform(8.5, 10), rng.uniform(-4, 4), 2.7)]
    truth = []

    def play(side, activity, gap, from_net, height):
        time = bends[-1].time + rng.uniform(*gap)
        along = (2 * side - 1) * rng.uniform(*from_net)
        bends.append(Bend(time, along, rng.uniform(-4, 4), rng.uniform(*height)))
        if activity:
            truth.append((time, f"{TEAMS[view][side]}_{activity}"))

    side = 1 - server
    incoming = (0.7, 1.3)
    for _ in range(rng.integers(1, 4)):
        play(side, "pass", incoming, (3, 7.5), (0.6, 1.3))
        play(side, "set", (1.3, 2.1), (0.7, 3.5), (1.9, 2.7))
        play(side, "spike", (0.6, 1.9), (0.6, 2.5), (2.6, 3.3))
        side = 1 - side
        incoming = (0.35, 0.8)
    play(side, None, incoming, (3, 8.5), (FLOOR, FLOOR))
    return with_bounces(bends), truth, TEAMS[view][server]


def roughly_seen(passage, rng, lost=0.1):
    """Disturb the ball's places by a pixel, and lose some of its flights."""
    flights = []
    for flight in passage.flights:
        if rng.random() >= lost or not flights:
            points = flight.points + rng.normal(0, 1, flight.points.shape)
            flights.append(Flight.through(flight.times, points, flight.evidence))
    return replace(passage, flights=flights)


def random_throws(rng):
    """A ball that is lobbed from player to player and bounced, as it is between rallies."""
    bends = [Bend(2.0, rng.uniform(-8, 8), rng.uniform(-4, 4), 1.2)]
    for _ in range(rng.integers(1, 5)):
        last = bends[-1]
        along = np.clip(last.along + rng.uniform(-5, 5), -10, 10)
        height = rng.choice([FLOOR, 1.3])
        bends.append(Bend(last.time + rng.uniform(0.5, 1.5), along, rng.uniform(-4, 4), height))
    return bends
