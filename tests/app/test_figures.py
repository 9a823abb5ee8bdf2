import csv
import json
from pathlib import Path

import pytest

import gar as api
from gar.app.datavolley import read_dvw
from gar.app.examples import example_prediction
from gar.app.figures import figures_of
from gar.app.teams import Teams
from tests.app.folders import results_folder
from tests.app.matches import dvw_text, imported, match_of, played, rally


def by_title(match, team, player=None):
    return {each.title: each for each in figures_of(match) if each[1::5] == (team, player)}


def test_each_figure_leads_to_its_rallies_or_events():
    marks = [
        *[(2, "right_pass"), (3, "right_spike"), (4, "right_winpoint")],  # a kill
        *[(12, "left_spike"), (13, "right_spike"), (15, "left_pass")],  # dug, and then lost
        (22, "right_spike"),  # out
        (32, "right_spike"),  # not seen to the end
    ]
    rallies = [
        rally(1, 5, "left", "right"),
        rally(11, 16, "right", "right"),
        rally(21, 25, None, "left"),
        rally(31, 35, "left", None),
    ]

    figures = by_title(match_of(marks, rallies), team=1)

    assert figures["Side-outs"][2:5] == (1, 1, [0])
    assert figures["Break points"][2:5] == (1, 2, [1])
    assert (figures["Attacks"].count, figures["Attacks"].events) == (4, [1, 4, 6, 7])
    assert (figures["Kills"][2:4], figures["Kills"].events) == ((1, 4), [1])
    assert figures["Touches in a rally won"][2:5] == (5, 2, [0, 1])
    assert figures["Seconds in a rally won"][2:4] == (6, 2)


def test_a_team_rotates_when_it_wins_the_serve_and_starts_again_in_a_new_set():
    # The first team receives twice in its first rotation, and comes round to it in the 16th rally.
    winners = "vh" + "vh" * 5 + "vvvh" + "h" * 3 + "h"
    match = played(winners, Teams(points_before=(15, 0)), first_server="v")

    figures = by_title(match, team=0)

    assert [each.set_number for each in match.standings[-2:]] == [1, 2]
    assert figures["Side-outs in rotation 1"][2:5] == (3, 6, [1, 15, 19])
    assert [figures[f"Side-outs in rotation {own}"][2:4] for own in range(2, 7)] == [(1, 1)] * 5


def test_a_scouts_players_have_figures_that_agree_with_the_files_lines(real):
    path = real / "scout" / "match_2.dvw"
    codes = [line.split(";")[0] for line in read_dvw(path).lines]

    figures = by_title(imported(path).match, team=1, player="1 Greta Szakmáry")

    for title, skill, grades in [
        ("Kills", "A", "#"),
        ("Aces", "S", "#"),
        ("Attack errors", "A", "=/"),
    ]:
        own = [code for code in codes if code.startswith(f"a01{skill}")]
        assert figures[title][2:4] == (sum(code[5] in grades for code in own), len(own))
    assert figures["Kills"].count > 5


@pytest.fixture
def season():
    """Two matches of the Owls, who are the visitors in one and the home team in the other."""
    plays = [("*01SH-", 1), ("a02RH#", 2), ("a04AH#", 4), ("ap00:01", 5)]
    Path("one.dvw").write_text(dvw_text(*plays, home="=Lions"))
    Path("two.dvw").write_text(dvw_text(*plays, home="Owls").replace("2;Owls", "2;Bears"))
    for name in ("one", "two"):
        results_folder(Path(name), example_prediction(1))
        api.apply_corrections(name, f"{name}.dvw")


def test_a_season_sums_the_figures_by_the_teams_names(season, gar):
    result = gar("stats", "one", "two", "./one", "--json", "--csv", "season.csv").json

    owls = {
        (row["player"], row["figure"]): row for row in result["figures"] if row["team"] == "Owls"
    }
    assert [owls[None, title]["of"] for title in ("Side-outs", "Break points")] == [1, 1]
    assert [owls[None, title]["value"] for title in ("Side-outs", "Break points")] == [100, 0]
    assert owls["4", "Kills"]["count"] == 1
    assert [match["sets"][0]["points"] for match in result["matches"]] == [[0, 1], [0, 1]]
    assert result == json.loads(json.dumps(api.stats(["one", "two"])))

    rows = list(csv.DictReader(Path("season.csv").read_text().splitlines()))
    assert len([row for row in rows if not row["match"]]) == len(result["figures"])
    assert rows[0]["team"] == "'=Lions"
    assert "1 of 1 (100%)" in gar("stats", "one").out
    assert "season.csv" in gar("stats", "one", "--csv", "season.csv").error


def test_teams_without_names_are_not_summed():
    for name in ("one", "two"):
        results_folder(Path(name), example_prediction(1))
    assert len({row["team"] for row in api.stats(["one", "two"])["figures"]}) == 4
