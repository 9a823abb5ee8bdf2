"""Matches for the tests of the score and of DataVolley files."""

from gar import Event, Serve
from gar.app.examples import example_prediction
from gar.app.importing import import_file
from gar.app.match import Match
from gar.app.review import Review
from gar.app.sets import Set
from gar.app.teams import ReviewedRally, Teams, with_point

SIDES = ("left", "right")
TEAMS = Teams(names=("Lions", "Owls"))


def match_of(marks, rallies, teams=TEAMS):
    """Return a match whose prediction is right."""
    events = [Event.rounded(time, time, time + 0.1, label, 1) for time, label in marks]
    duration = 10 * len(rallies) + 60
    update = {"events": events, "rallies": rallies, "duration": duration}
    prediction = example_prediction(0).model_copy(update=update)
    return Match(prediction, events, rallies, teams, keeps_score=True)


def rally(start, end, server=None, winner=None):
    serve = None if server is None else Serve(time=start, side=server)
    return ReviewedRally(start=start, end=end, serve=serve, winner=winner)


def played(winners, teams=TEAMS, opens_set=(), swaps_ends=(), first_server="v"):
    """Return a match in which each rally is a serve, and its winner's pass, set and kill.

    ``winners`` has a letter for each rally: h for the first team, and v for the second.
    """
    own = Set.of(teams, teams.first_set)
    points = own.before
    swapped = 0
    marks = []
    rallies = []
    for index, letter in enumerate(winners):
        flags = {"opens_set": index in opens_set, "swaps_ends": index in swaps_ends}
        team = "hv".index(letter)
        if own.lacking(points) <= 0 or index in opens_set:
            own, points = Set.of(teams, own.number + 1), (0, 0)
        swapped ^= index in swaps_ends
        left_team = own.left_team(points) ^ swapped
        server = "hv".index(winners[index - 1] if index and any(points) else first_server)
        points = with_point(points, team)
        winner = SIDES[team != left_team]
        start = 10 * index + 1.25
        for delay, skill in enumerate(["pass", "set", "spike"], start=1):
            marks.append((start + delay, f"{winner}_{skill}"))
        rallies.append(
            rally(start, start + 4.5, SIDES[server != left_team], winner).model_copy(update=flags)
        )
    return match_of(marks, rallies, teams)


def imported(path, prediction=None):
    """Return the review after an import, into a long video in which the model has found nothing."""
    prediction = prediction or example_prediction(0).model_copy(update={"duration": 12_000})
    return Review(prediction, import_file(Review.of(prediction), path))


def dvw_text(*plays, video=None, home="Lions"):
    """Return a file with a line for each code and video time."""
    lines = ["[3DATAVOLLEYSCOUT]", "[3TEAMS]", f"1;{home};0;", "2;Owls;0;"]
    if video:
        lines += ["[3VIDEO]", f"Camera0={video}"]
    lines.append("[3SCOUT]")
    lines += [f"{code};;;;;;;;1;;;1;{time};" for code, time in plays]
    return "\n".join(lines) + "\n"
