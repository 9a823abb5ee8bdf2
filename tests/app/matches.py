"""Matches for the tests of the score and of DataVolley files."""

from gar import Event, Serve
from gar.app.datavolley import VolleyballMatchRules
from gar.app.examples import example_prediction
from gar.app.match import Match, ReviewedRally, Teams
from gar.app.scoreboard import Scoreboard

SIDES = ("left", "right")
TEAMS = Teams(names=("Lions", "Owls"))


def match_of(marks, rallies, teams=TEAMS):
    """Return a match whose prediction is right."""
    events = [Event.rounded(time, time, time + 0.1, label, 1) for time, label in marks]
    duration = 10 * len(rallies) + 60
    update = {"events": events, "rallies": rallies, "duration": duration}
    prediction = example_prediction(0).model_copy(update=update)
    return Match(prediction, events, rallies, teams, VolleyballMatchRules())


def rally(start, end, server=None, winner=None):
    serve = None if server is None else Serve(time=start, side=server)
    return ReviewedRally(start=start, end=end, serve=serve, winner=winner)


def played(winners, teams=TEAMS, opens_set=(), swaps_ends=()):
    """Return a match in which each rally is a serve by its loser, a pass, a set and a kill.

    ``winners`` has a letter for each rally: h for the first team, and v for the second.
    """
    board = Scoreboard(teams)
    marks = []
    rallies = []
    for index, letter in enumerate(winners):
        flags = {"opens_set": index in opens_set, "swaps_ends": index in swaps_ends}
        team = "hv".index(letter)
        is_left = board.begin_rally(**flags) == team
        board.end_rally(None, team)
        winner, loser = SIDES if is_left else SIDES[::-1]
        start = 10 * index + 1.25
        for delay, skill in enumerate(["pass", "set", "spike"], start=1):
            marks.append((start + delay, f"{winner}_{skill}"))
        rallies.append(rally(start, start + 4.5, loser, winner).model_copy(update=flags))
    return match_of(marks, rallies, teams)


def dvw_text(*plays, video=None, home="Lions"):
    """Return a file with a line for each code and video time."""
    lines = ["[3DATAVOLLEYSCOUT]", "[3TEAMS]", f"1;{home};0;", "2;Owls;0;"]
    if video:
        lines += ["[3VIDEO]", f"Camera0={video}"]
    lines.append("[3SCOUT]")
    lines += [f"{code};;;;;;;;1;;;1;{time};" for code, time in plays]
    return "\n".join(lines) + "\n"
