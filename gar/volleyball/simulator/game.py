"""A simulated match: its rallies, and all that happens between them.

Where the players stand, which touch follows which, and how long a break lasts were fitted to real
matches by tools/fit_simulator.py. The rest is drawn widely, so that it covers every level of play.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from gar.volleyball.order import learned_play, next_moves
from gar.volleyball.simulator.court import BALL_RADIUS, Court, Point, Touch

FORMATIONS = {name: np.array(spots) for name, spots in learned_play()["formations"].items()}

# The range of each serve's toss in seconds, of its speed in m/s, and of the jump in metres.
SERVES = {
    "jump spin": [(1.1, 2.0), (16, 28), (0.4, 0.8)],
    "jump float": [(0.5, 1.2), (12, 19), (0.2, 0.5)],
    "standing": [(0.35, 1.1), (10, 18), (0, 0)],
    "underhand": [(0.15, 0.4), (7, 11), (0, 0)],
}


class Game(Court):
    """Two, four or six a side, at a ``level`` from 0 for beginners to 1 for professionals."""

    def __init__(self, random: np.random.Generator, size: int, level: float) -> None:
        stature = random.normal(1.68 + 0.22 * level, 0.05)
        super().__init__(random, size, stature, sand=random.random() < (0.8 if size == 2 else 0.1))
        self.level = level
        self.pace = random.uniform(0.35, 1.1)  # scouted matches have the longest breaks
        self.server = int(random.integers(2))  # a team
        self._spread = random.uniform(0.95, 1.3, 2) * self.length / 9

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Game":
        """Return a game of any size and level, with nothing played yet."""
        return cls(random, int(random.choice([2, 4, 6], p=[0.3, 0.1, 0.6])), random.beta(1.5, 1))

    def play(self, rallies: int) -> "Game":
        """Play on. Each rally comes with the break before it, and the moments after it."""
        for _ in range(rallies):
            self._rally(self._prepare_serve())
        return self

    def _rally(self, server: int) -> None:
        random = self.random
        team = self.server
        skill = "serve"
        count = 3  # of this team's touches; a serve must cross, as a third touch must
        self._serve(server)
        start = self.now
        while True:
            moves = next_moves(skill, count, sloppiness=1 - self.level)
            if skill == "block":  # a cover is hard to tell from a dig, so it is shown more often
                moves["other pass"] *= 3
            odds = np.array(list(moves.values()))
            move = list(moves)[random.choice(len(moves), p=odds / odds.sum())]
            if move in ("won", "lost"):
                break
            whose, skill = move.split()
            team = team if whose == "same" else 1 - team
            count = 0 if skill == "block" else count + 1 if whose == "same" else 1
            self._block(team) if skill == "block" else self._touch(skill, team, count)

        self.server = team if move == "won" else 1 - team
        self._ground(skill, team, is_winner=move == "won")
        self.points.append(Point(start, self.now, self.server))
        self._celebrate()

    def _serve(self, server: int) -> None:
        random = self.random
        odds = np.array([0.05, 0.1, 0.6, 0.25]) + self.level * np.array([0.3, 0.3, -0.35, -0.25])
        kind = random.choice(list(SERVES), p=odds)
        toss, self._serve_speed, jump = (random.uniform(*limits) for limits in SERVES[kind])
        self._spin = random.uniform(1.1, 1.5) if kind == "jump spin" else random.uniform(0.9, 1.1)

        targets = self.places.copy()
        approach = random.uniform(0.6, 1.2) * toss * (2.0 if jump else 0.3)
        targets[server, 0] -= _sign(self.server) * approach
        height = 1.0 if kind == "underhand" else 1.25 * self.stature[server] + jump
        self.hit(np.append(targets[server], height), toss)
        self.run(toss, targets, 5)
        self.gesture(server, jump, arms=kind != "underhand")
        self.touches.append(Touch(self.now, "serve", self.server, server))
        for player in np.flatnonzero(self.teams != self.server).tolist():
            self.gesture(player, crouch=random.uniform(0, 0.7))

    def _touch(self, skill: str, team: int, count: int) -> None:
        """Fly the ball from the last touch to a player who makes this one."""
        random = self.random
        last = self.touches[-1]
        if last.skill in ("serve", "spike") and random.random() < 0.05:
            last = self._clip_net()
        is_defence = last.skill in ("spike", "block")
        targets, player = self._formation(skill, team, deep=last.skill == "serve")
        if is_defence or last.skill == "serve":  # they have no time to take up other places
            player = self._defender(team, last)
            targets = self.places + 0.3 * (targets - self.places)
            targets[player] = self.places[player] + random.normal(0, 0.9, 2)
        elif skill == "set" and random.random() < 0.5 - 0.3 * self.level:  # the pass has strayed
            targets[player] += random.normal(0, random.choice([2, 3.5], p=[0.7, 0.3]), 2)
        targets[player, 0] = _sign(team) * max(_sign(team) * targets[player, 0], 0.5)

        jump, crouch, height = self._pose(skill, count, player)
        spin = self._spin if last.skill in ("serve", "spike") else 1.0
        seconds = self._flight_time(np.append(targets[player], height), skill, last.skill)
        way = targets[player] - self.places[player]
        targets[player] -= way * max(0, 1 - (0.5 + 3.5 * seconds) / max(np.hypot(*way), 1e-6))
        arm = 0.8 if crouch else 0.45 if skill == "spike" else 0.15  # metres from the body
        reach = random.normal(0, arm / 2, 2)
        reach[0] -= _sign(team) * arm * random.random()  # the ball is mostly played in front
        contact = np.append(targets[player] + reach, height)
        contact[0] = _sign(team) * max(_sign(team) * contact[0], 0.9 if crouch else 0.25)

        if skill == "spike" and random.random() < 0.7 + 0.3 * self.level:
            rivals = np.flatnonzero(self.teams != team)
            at_net = np.array([-0.5 * _sign(team), contact[1] + random.normal(0, 0.3)])
            targets[rivals[np.hypot(*(targets[rivals] - at_net).T).argmin()]] = at_net  # to block

        seconds = self.over_net(contact, seconds, spin)
        speeds = np.where(np.arange(2 * self.size) == player, math.inf, 1.0 + 2.4 * self.level)
        self.hit(contact, seconds, spin)
        self.run(seconds, targets, speeds)
        arms = 0.0 if crouch else random.uniform(0.3, 1.3)
        tuck = random.uniform(0, 1.2) * jump  # the legs are drawn up in a jump
        self.gesture(player, jump, crouch + tuck, arms)
        self.touches.append(Touch(self.now, skill, team, player))
        if skill == "spike":
            self._defend(1 - team)

    def _clip_net(self) -> Touch:
        """Let the ball brush the top of the net, from where it drops as it does off a block."""
        across = np.clip(self.ball[1] + self.random.normal(0, 0.2 * abs(self.ball[0])), -4, 4)
        tape = np.array([0, across, self.net + BALL_RADIUS])
        seconds = max(0.06, self._flight_time(tape, "net"))
        self.hit(tape, seconds, self._spin)
        self.run(seconds, self.places, 0)
        return self.touches[-1]._replace(skill="block")

    def _pose(self, skill: str, count: int, player: int) -> tuple[float, float, float]:
        """Return a touch's jump and crouch, and the height of the ball."""
        random = self.random
        stature = self.stature[player]
        if skill == "spike":
            jumps = random.random() < 0.6 + 0.38 * self.level
            jump = jumps * random.uniform(0.15, 0.45) * (1 + self.level)
            return jump, 0, random.uniform(1.1, 1.32) * stature + jump
        overhead = 0.18 if skill == "pass" else 0.45 if self.sand else 0.78
        if random.random() < overhead:
            jumps = skill == "set" and random.random() < 0.7 * self.level
            jump = jumps * random.uniform(0.1, 0.5)
            return jump, 0, random.uniform(0.98, 1.2) * stature + jump
        height = random.uniform(0.2 if count == 1 else 0.6, 1.75)
        return 0, 1.2 - 0.6 * height, height

    def _flight_time(self, target: np.ndarray, skill: str, last: str | None = None) -> float:
        """Return the seconds that the ball takes from the last touch to ``target``."""
        random = self.random
        last = last or self.touches[-1].skill
        distance = math.dist(self.ball, target)
        if last == "serve":
            return distance / self._serve_speed
        if last == "spike":
            return max(0.05, distance / self._attack_speed)
        if last == "block":
            return random.uniform(0.3, 0.8) + random.exponential(0.05 * distance)
        if skill == "spike" and random.random() < (0.1 if self.sand else 0.45) * self.level:
            return random.uniform(0.25, 0.6) + 0.1 * distance  # a quick set
        return float(
            np.clip(random.normal(1.25 + 0.2 * self.level + 0.03 * distance, 0.3), 0.6, 2.7)
        )

    def _defend(self, team: int) -> None:
        """Choose the kind of the attack that was just made, and let the other team meet it."""
        random = self.random
        is_hard = random.random() < 0.35 + (0.25 if self.sand else 0.45) * self.level
        self._attack_speed = random.uniform(*((10, 15 + 10 * self.level) if is_hard else (4, 10)))
        self._spin = random.uniform(1, 1.5) if is_hard else 1.0
        for player in np.flatnonzero(self.teams == team).tolist():
            if math.dist(self.places[player], self.ball[:2]) < 2 + 0.8 * self.level:
                self.gesture(player, jump=random.uniform(0.1, 0.3 + 0.4 * self.level), arms=1)
            else:
                self.gesture(player, crouch=random.uniform(0, 0.4 + 0.5 * self.level))

    def _defender(self, team: int, last: Touch) -> int:
        """Draw who plays a serve or an attack, which mostly go deep, or a ball off the block."""
        players = np.flatnonzero(self.teams == team)
        odds = np.abs(self.places[players, 0]) ** (4 if last.skill == "serve" else 1.5) + 0.1
        if last.skill == "block":
            odds = np.exp(-np.hypot(*(self.places[players] - self.ball[:2]).T) / 3)
            odds[players == last.player] *= 0.15
        return int(self.random.choice(players, p=odds / odds.sum()))

    def _block(self, team: int) -> None:
        random = self.random
        height = self.net + random.uniform(0.1, 0.5)
        contact = np.array([_sign(team) * 0.05, self.ball[1] + random.normal(0, 0.4), height])
        players = np.flatnonzero(self.teams == team)
        blocker = players[np.hypot(*(self.places[players] - contact[:2]).T).argmin()]
        seconds = self._flight_time(contact, "block")
        self.hit(contact, seconds)
        self.run(seconds, self.places, 0)
        self.touches.append(Touch(self.now, "block", team, int(blocker)))

    def _ground(self, skill: str, team: int, is_winner: bool) -> None:
        """End the rally on the floor: in the other court, or else by the net or outside."""
        random = self.random
        side = _sign(team)
        spin = self._spin if skill in ("serve", "spike") else 1.0
        landing = random.uniform((0.5, -0.5), (1, 0.5)) * self.length * (-side, 1)
        if is_winner and (skill == "block" or random.random() < 0.25):
            landing[0] *= random.uniform(0.1, 0.6)  # a tip, or a ball that is blocked down
        elif not is_winner and skill not in ("serve", "spike"):  # it flies off the arms
            landing = self.ball[:2] + random.normal((2.5 * side, 0), 3.5)
        elif not is_winner and random.random() < 0.5:
            across = self.ball[1] + random.normal(0, 0.12 * abs(self.ball[0]))
            in_net = np.array([0.05 * side, across, self.net - random.uniform(0.1, 0.7)])
            seconds = max(0.1, self._flight_time(in_net, "floor"))
            self.hit(in_net, seconds)
            self.run(seconds, self.places, 0)
            self.hit(np.array([side * random.uniform(0.2, 1.5), across, BALL_RADIUS]), 0.65)
            self.run(0.65, self.places, 0)
            return
        elif not is_winner:
            axis = int(random.random() < 0.4)  # long, or wide
            line = self.length / (1 + axis)
            landing[axis] = math.copysign(line + random.uniform(0.1, 3), landing[axis])

        target = np.append(landing, BALL_RADIUS)
        seconds = self.over_net(target, self._flight_time(target, "floor"), spin)
        chaser = int(np.hypot(*(self.places - landing).T).argmin())
        targets = self.places + random.normal(0, 0.4, self.places.shape)
        targets[chaser] += random.uniform(0, 0.6) * (landing - targets[chaser])
        self.hit(target, seconds, spin)
        self.run(seconds, targets, 2.5)
        self.gesture(chaser, crouch=random.random() * (random.random() < 0.5))

    def _celebrate(self) -> None:
        """Let the ball bounce away while the winners draw together, as some teams do."""
        random = self.random
        huddles, _ = self._formation("winpoint", self.server)
        eagerness = min(1, random.uniform(0.1, 0.8) + 0.6 * self.level)
        targets = self.places + eagerness * (huddles - self.places)
        end = self.now + random.uniform(1.5, 3)
        self.bounce(targets, 1.8)
        self._roll(max(0.3, end - self.now), targets)
        for player in np.flatnonzero(self.teams == self.server).tolist():
            self.gesture(player, arms=eagerness * random.random() ** 2)

    def _roll(self, seconds: float, targets: np.ndarray) -> None:
        way = self.random.normal(0, 0.05 if self.sand else 0.7, 2) * min(seconds, 4)
        self.carry(np.append(self.ball[:2] + way, BALL_RADIUS), seconds)
        self.run(seconds, targets, 1.6)

    def _prepare_serve(self) -> int:
        """Spend a break, in which the ball finds its way to the server, and return who that is."""
        random = self.random
        ready = self.now + self.pace * random.choice(learned_play()["breaks"]) - 6
        server = int(random.choice(np.flatnonzero(self.teams == self.server)))
        targets, _ = self._formation("pass", 1 - self.server, deep=True)
        behind = _sign(self.server) * (self.length + random.uniform(0.3, 3.5))
        targets[server] = behind, random.uniform(-0.5, 0.5) * self.length

        # Somebody fetches the ball, and it is passed on until the server has it.
        holder = int(np.hypot(*(self.places - self.ball[:2]).T).argmin())
        fetching = targets.copy()
        fetching[holder] = self.ball[:2]
        seconds = max(0.5, math.dist(self.places[holder], self.ball[:2]) / 1.8)
        self.carry(self.ball, seconds)
        self.run(seconds, fetching, 1.8)
        self.gesture(holder, crouch=1)
        for receiver in [*random.integers(2 * self.size, size=random.poisson(0.6)), server]:
            self._hold(holder, random.uniform(0.4, 1.5), targets)
            self._throw(receiver, targets)
            holder = receiver

        walk = np.hypot(*(targets - self.places).T).max() / 1.6
        self._hold(server, 0.5, targets)
        self._hold(server, max(0.3, walk), targets)
        if ready > self.now:
            self._hold(server, ready - self.now, targets + random.normal(0, 0.25, targets.shape))

        # Many servers bounce the ball, or spin it up, and all then hold it still.
        for _ in range(random.integers(6) * (random.random() < 0.6)):
            if self.sand or random.random() < 0.15:
                self._fly(self.ball, random.uniform(0.35, 0.9), self.places)
            else:
                hands = self.ball
                self._fly(np.append(hands[:2], BALL_RADIUS), 0.22, self.places)
                self._fly(hands, 0.3, self.places)
        self._hold(server, random.uniform(0.5, 2.5), self.places)
        return server

    def _hold(self, player: int, seconds: float, targets: np.ndarray) -> None:
        way = targets[player] - self.places[player]
        place = self.places[player] + way * min(1, 1.6 * seconds / max(np.hypot(*way), 1e-6))
        self.carry(np.append(place, self.random.uniform(0.9, 1.5)), seconds)
        self.run(seconds, targets, 1.6)

    def _throw(self, receiver: int, targets: np.ndarray) -> None:
        """Lob, bounce or roll the ball to a player, as people do in a break."""
        random = self.random
        targets = targets.copy()
        targets[receiver] = self.places[receiver]
        hands = np.append(self.places[receiver], random.uniform(0.9, 2))
        distance = math.dist(self.ball, hands)
        way = random.choice(["lob", "bounce", "roll"], p=[0.4, 0.35, 0.25])
        if way == "lob":
            self._fly(
                hands, self.over_net(hands, random.uniform(0.5, 1.3) + distance / 15), targets
            )
        elif way == "bounce":
            for hops_left in range(random.integers(2, 5), 1, -1):
                floor = self.ball[:2] + (hands[:2] - self.ball[:2]) / hops_left
                self._fly(np.append(floor, BALL_RADIUS), random.uniform(0.45, 1.2), targets)
            self._fly(hands, random.uniform(0.4, 0.8), targets)
        else:
            self._fly(np.append(self.ball[:2], BALL_RADIUS), 0.3, targets)
            self.carry(np.append(hands[:2], BALL_RADIUS), 0.3 + distance / 4)
            self.run(0.3 + distance / 4, targets, 1.4)

    def _fly(self, target: np.ndarray, seconds: float, targets: np.ndarray) -> None:
        self.hit(target, seconds)
        self.run(seconds, targets, 1.4)

    def warm_up(self, seconds: float) -> "Game":
        """Let a few players at a time keep the ball up, or attack in turn with no defence."""
        random = self.random
        end = self.now + seconds
        while self.now < end:
            targets = random.uniform((-9, -5), (9, 5), self.places.shape)
            group = random.choice(2 * self.size, random.integers(2, 4), replace=False)
            side = random.choice([-1, 1])
            nearest = random.choice([1, -6])  # some drills span the whole gym
            targets[group] = random.uniform((nearest, -4), (10, 4), (len(group), 2)) * side
            self._hold(group[0], random.uniform(2, 6), targets)
            attacks = random.random() < 0.25
            for turn in range(1, random.integers(2, 4) if attacks else random.integers(3, 16)):
                player = group[turn % len(group)]
                skill = random.choice(["pass", "set", "spike"], p=[0.45, 0.35, 0.2])
                jump, crouch, height = self._pose(skill, 1, player)
                is_driven = self.ball[2] > 2.2 and crouch and random.random() < 0.6
                flight = random.uniform(*((0.3, 0.6) if is_driven else (0.7, 1.7)))
                targets = targets + random.normal(0, 0.6, targets.shape)
                if random.random() < 0.2:  # it is bounced over, or a poor touch falls short
                    short = self.places[player] + random.normal(0, 1.5, 2)
                    self._fly(np.append(short, BALL_RADIUS), flight, targets)
                    flight = random.uniform(0.4, 1.3)
                self._fly(np.append(self.places[player], height), flight, targets)
                self.gesture(player, jump * attacks, crouch, arms=0 if crouch else 1)

            landing = self.ball[:2] + random.normal(0, 2, 2)
            if attacks:
                landing = random.uniform((2, -5), (10, 5)) * -side
            target = np.append(landing, BALL_RADIUS)
            self._fly(target, self.over_net(target, random.uniform(0.4, 1.2)), targets)
            self.bounce(targets, 1.4)
            self._roll(random.uniform(0.5, 3), targets)
        return self

    def _formation(self, activity: str, team: int, deep: bool = False) -> tuple[np.ndarray, int]:
        """Draw where each player goes ``[P, 2]`` when ``team`` does this, and who does it."""
        random = self.random
        choices = FORMATIONS[activity]
        if deep:
            choices = choices[choices[:, 0, 0] > 4.5]
        formation = choices[random.integers(len(choices))]
        mirror = (1, random.choice([-1, 1]))
        spots = formation * self._spread * mirror
        spots += random.normal(0, 0.9 - 0.5 * self.level, spots.shape) * (0.7, 1)
        spots[:, 0] = np.abs(spots[:, 0]).clip(min=0.45)

        # A smaller team keeps the deepest place, then the one nearest the net, and so on.
        inwards = np.array([-1, 0, -2, 1, -3, 2])
        mates = 1 + spots[1:6, 0].argsort()[inwards[: self.size - 1]]
        rivals = 6 + spots[6:, 0].argsort()[inwards[: self.size]]
        own = spots[[0, *mates]] * (_sign(team), 1)
        if deep and self.size == 2:
            own[:, 1] = random.normal((-2, 2), 0.4)

        targets = np.empty_like(self.places)
        for side, places in ((1 - team, spots[rivals] * (-_sign(team), 1)), (team, own)):
            players = np.flatnonzero(self.teams == side)
            costs = np.square(places[:, None] - self.places[players]).sum(-1)
            if self.touches:  # nobody touches the ball twice
                costs[0, players == self.touches[-1].player] += 1e4
            goers = players[linear_sum_assignment(costs)[1]]
            targets[goers] = places
        return targets, int(goers[0])


def _sign(team: int) -> int:
    """Return the sign of x in a team's half."""
    return 2 * team - 1
