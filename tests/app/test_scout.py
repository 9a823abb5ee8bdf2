from pathlib import Path

import pytest

from gar import GarError
from gar.app.datavolley_export import write_dvw
from gar.app.importing import read_labelled
from gar.app.score import Scorer
from gar.app.scout import ScoutedVideo
from gar.app.teams import Teams
from gar.volleyball.sport import VOLLEYBALL
from tests.app.matches import played

FILE = Path("match.dvw")
SCORER = Scorer(VOLLEYBALL.labels, VOLLEYBALL, tolerance=2)


def written(winners, sets_before=(0, 0), **flags):
    """Return a match whose first rally ends a set, and write its file."""
    teams = Teams(names=("Lions", "Owls"), sets_before=sets_before, points_before=(24, 0))
    match = played(winners, teams, **flags)
    write_dvw(FILE, match)
    return match


@pytest.mark.parametrize(
    ("home", "f1", "right"), [("left", 100, 3), ("Left, right", 100, 3), ("right", 0, 0)]
)
def test_the_sides_are_as_told_and_never_those_that_fit_the_prediction(home, f1, right):
    match = written("hvh")

    scores = ScoutedVideo.open(FILE, Path("v.mp4"), home).score(SCORER, match.prediction)

    assert scores["f1"] == f1
    assert scores["winners"] == {"right": right, "wrong": 3 - right, "unknown": 0}


@pytest.mark.parametrize(
    ("home", "sets_before"),
    [(None, (0, 0)), ("left,far", (0, 0)), ("left,right,left", (0, 0)), ("left", (1, 2))],
    ids=["not given", "two views", "too many", "before a toss"],
)
def test_sides_that_do_not_settle_every_set_are_refused(home, sets_before):
    written("hvh", sets_before)
    with pytest.raises(GarError, match="--home"):
        ScoutedVideo.open(FILE, Path("v.mp4"), home)


@pytest.mark.parametrize(("rallies", "is_overruled"), [(2, False), (3, True)])
def test_an_import_overrules_the_change_of_ends_only_on_clear_evidence(rallies, is_overruled):
    match = written("h" + "v" * rallies, swaps_ends=[1])
    assert read_labelled(FILE, match.prediction, Teams()).rallies[1].swaps_ends == is_overruled
