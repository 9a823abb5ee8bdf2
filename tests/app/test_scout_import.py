"""A scout's file is read as its scout meant it, and goes back to them with gar's times."""

import re
from difflib import ndiff
from itertools import pairwise
from pathlib import Path

import datavolley
import pytest

from gar import GarError
from gar.app.corrections import EventEdit, EventState, RallyEdit, TeamsEdit, rebase, with_edit
from gar.app.datavolley import read_dvw
from gar.app.datavolley_export import write_dvw
from gar.app.figures import figures_of
from gar.app.importing import import_file, with_teams
from gar.app.review import Review
from gar.app.scouted_ends import with_teams_kept
from gar.app.teams import Teams
from tests.app.matches import dvw_text, imported, match_of, played, rally

MATCHES = ["match_1", "match_2", *(f"league/match_{number}" for number in range(1, 11))]
FILE = Path("scouted.dvw")
PLAYS = [
    *[("*01SQ-~~~15A", 10), ("a02RQ#", 10), ("a03EH+", 10), ("a04AH#X5", 15), ("*05BH=", 15)],
    *[("ap00:01", 20), ("az6", 20), ("a06SM=", 35), ("*p01:01", 40), ("aT", 41)],
    *[("*07SM#", 60), ("*p02:01", 64), ("**1set", 65), ("a02SM#", 90), ("ap00:01", 95)],
]


def exported(review):
    write_dvw(Path("events.dvw"), review.match)
    return Path("events.dvw").read_bytes()


def differences(review):
    """Return the code and the video time of each line that the export removes or adds."""
    lines = ndiff(FILE.read_text().splitlines(), exported(review).decode().splitlines())
    cells = [line.split(";") for line in lines if line[0] in "+-"]
    return sorted(" ".join([each[0], *each[12:13]]) for each in cells)


def edited(review, *edits):
    corrections = review.corrections
    for edit in edits:
        corrections = with_edit(corrections, edit, review.prediction, review.allowed_labels)
    return Review(review.prediction, with_teams_kept(review, corrections))


def event_edit(review, index, **changes):
    key, event = list(review.events.items())[index]
    before = EventState(time=event.time, label=event.label, checked=True)
    after = before.model_copy(update=changes) if changes else None
    return EventEdit(kind="event", id=key, before=before, after=after)


def rally_edit(review, index, **changes):
    key, before = list(review.rallies.items())[index]
    return RallyEdit(kind="rally", id=key, before=before, after=before.model_copy(update=changes))


def undone(edit):
    return edit.model_copy(update={"before": edit.after, "after": edit.before})


@pytest.fixture
def review():
    FILE.write_text(dvw_text(*PLAYS), newline="\r\n")
    return imported(FILE)


@pytest.mark.parametrize("name", MATCHES)
def test_a_real_match_has_its_files_sets_and_kills_and_goes_back_whole(real, name):
    path = real / "scout" / f"{name}.dvw"
    original = path.read_bytes()

    review = imported(path)

    match = review.match
    listed = re.findall(rb"^True;.*; *(\d+) *- *(\d+);\d+;", original, re.MULTILINE)
    assert [each.points for each in match.sets] == [tuple(map(int, pair)) for pair in listed]
    assert match.sets[-1].sets == read_dvw(path).sets_won
    assert all(each.is_sure for each in match.standings)
    kills = [each.count for each in figures_of(match) if each[::6] == ("Kills", None)]
    assert kills == [
        len(re.findall(rb"^%b\d+A.#" % mark, original, re.MULTILINE)) for mark in (rb"\*", b"a")
    ]
    assert all(first.end < second.start for first, second in pairwise(match.rallies))
    assert all(first.time < second.time for first, second in pairwise(match.events))
    assert exported(review) == re.sub(rb"https://[!-~]*", review.prediction.name.encode(), original)


@pytest.mark.parametrize(
    ("name", "rallies", "scores", "sets"),
    [
        ("heading_twice", 1, [(0, 1)], (0, 0)),
        ("player_minus_one", 2, [(1, 1)], (0, 0)),
        ("point_without_colon", 7, [(27, 25), (1, 0)], (1, 0)),
        ("score_skips_a_point", 4, [(20, 25), (1, 0)], (0, 1)),
        ("third_set_ends_at_24", 11, [(12, 24)], (0, 3)),
        ("one_rally_untimed", 4, [(2, 2)], (0, 0)),
    ],
)
def test_files_as_scouts_write_them(real, name, rallies, scores, sets):
    path = real / "faults" / "scout" / f"{name}.dvw"

    review = imported(path)

    match = review.match
    assert [each.serve is not None for each in match.rallies] == [True] * rallies
    assert ([each.points for each in match.sets], match.sets[-1].sets) == (scores, sets)
    assert exported(review) == path.read_bytes()


@pytest.mark.parametrize("name", ["names_utf8", "names_utf8_in_1252_file"])
def test_a_name_in_utf_8_is_read_whatever_the_file_states(real, name):
    assert read_dvw(real / "faults" / "scout" / f"{name}.dvw").names == ("Grünmöwen", "Foxes")


def test_a_set_that_was_not_filmed_is_left_out_and_stays_in_the_file(capsys):
    FILE.write_text(dvw_text(("*01S", ""), ("*p25:03", ""), ("**1set", ""), *PLAYS[-2:]))

    review = imported(FILE)

    assert [each[:3] for each in review.match.standings] == [(2, (0, 1), (1, 0))]
    assert "1 rally" in capsys.readouterr().err
    assert differences(review) == []


def test_the_lines_take_gars_times_where_they_match_and_the_video_loses_its_path():
    FILE.write_text(dvw_text(*PLAYS, video="C:\\Users\\anna\\final.mp4"))
    marks = [(12.4, "right_pass"), (16.3, "right_spike"), (17, "left_pass")]
    prediction = match_of(marks, [rally(11.2, 18, "left")]).prediction.model_copy(
        update={"duration": 99}
    )

    review = imported(FILE, prediction)

    expected = ["+ *01SQ-~~~15A 11", "+ Camera0=final.mp4", "+ a02RQ# 12", "+ a04AH#X5 16"]
    assert differences(review)[:4] == expected
    assert len(differences(review)) == 8
    assert "anna" not in review.corrections.model_dump_json()
    plays = datavolley.read_dv("events.dvw")
    assert [(play["player_number"], play["video_time"]) for play in plays[:2]] == [(1, 11), (2, 12)]

    # Neither a second import nor another model turns an estimate into a time of gar's.
    again = Review(prediction, import_file(review, FILE))
    other = match_of([(13, "right_pass")], []).prediction.model_copy(update={"duration": 99})
    assert (
        exported(again)
        == exported(Review(other, rebase(review.corrections, other)))
        == exported(review)
    )


def test_a_correction_rewrites_only_its_own_lines_and_can_be_undone(review):
    added = EventState(time=16, label="left_pass", checked=True)
    for edit, expected in [
        (event_edit(review, 1, time=13.4), ["+ a03EH+ 13", "- a03EH+ 10"]),
        (event_edit(review, 1, label="right_pass"), ["+ a03D~~ 10", "- a03EH+ 10"]),
        (event_edit(review, 1, label="left_set"), ["+ *$$E~~ 10", "- a03EH+ 10"]),
        (event_edit(review, 1), ["- a03EH+ 10"]),
        (EventEdit(kind="event", id="new", before=None, after=added), ["+ *$$D~~ 16"]),
        (
            rally_edit(review, 1, winner="right"),
            ["+ *p01:02 64", "+ ap00:02 40", "- *p01:01 40", "- *p02:01 64"],
        ),
    ]:
        changed = edited(review, edit)
        assert differences(changed) == expected
        assert differences(edited(changed, undone(edit))) == []


def test_a_changed_winner_makes_only_its_own_set_unsure(review):
    sets = edited(review, rally_edit(review, 1, winner="right")).match.sets
    assert [(each.points, each.is_sure) for each in sets] == [((1, 2), False), ((0, 1), True)]


def test_a_rally_that_is_added_or_removed_changes_its_sets_lines(review):
    key, first = next(iter(review.rallies.items()))
    removal = [RallyEdit(kind="rally", id=key, before=first, after=None)]
    removal += [event_edit(review, index) for index in range(3)]
    addition = RallyEdit(kind="rally", id="new", before=None, after=rally(45, 50, "left", "right"))

    fewer = edited(review, *removal)
    more = edited(review, addition)

    assert [each[1::6] for each in fewer.match.sets] == [((2, 0), False), ((0, 1), True)]
    assert [each[1::6] for each in more.match.sets] == [((2, 2), False), ((0, 1), True)]
    assert differences(fewer)[:2] == ["+ *p01:00 40", "+ *p02:00 64"]
    assert len(differences(fewer)) == 2 + 2 + 6
    assert {"+ *$$S~~ 45", "+ ap01:02 50", "+ *p02:02 64"} < set(differences(more))
    assert differences(edited(fewer, *map(undone, removal))) == []


def test_a_rally_that_the_scout_has_missed_takes_its_point_and_its_place():
    FILE.write_text(dvw_text(("*01SM#", 10), ("*p01:00", 12), ("*01SM#", 60), ("*p03:00", 62)))
    new = rally(30, 35, "left", "left")

    review = edited(imported(FILE), RallyEdit(kind="rally", id="new", before=None, after=new))

    assert [each.points for each in review.match.standings] == [(1, 0), (2, 0), (3, 0)]
    codes = re.findall(rb"^\*(?:..S|p)[^;]*", exported(review), re.MULTILINE)
    assert codes == [b"*01SM#", b"*p01:00", b"*$$S~~", b"*p02:00", b"*01SM#", b"*p03:00"]


def test_correcting_the_ends_changes_the_sides_and_keeps_the_teams(review):
    teams = review.corrections.teams
    other_start = teams.model_copy(update={"first_starts_left": False})
    for edit in (
        TeamsEdit(kind="teams", before=teams, after=other_start),
        rally_edit(review, 0, swaps_ends=True),
    ):
        changed = edited(review, edit)

        assert [each.label for each in changed.match.events] == [
            "left_pass",
            "left_set",
            "left_spike",
        ]
        assert [each.serve.side for each in changed.match.rallies] == [
            "right",
            "left",
            "right",
            "right",
        ]
        assert [each.points for each in changed.match.sets] == [(2, 1), (0, 1)]
        assert differences(changed) == []
        assert edited(changed, undone(edit)).corrections == review.corrections


def test_a_table_of_the_same_events_keeps_the_scouts_players(review):
    Path("events.csv").write_text("10.3,right_pass\n15,right_spike\n")

    later = Review(review.prediction, import_file(review, Path("events.csv")))

    assert [event["scouted"] for event in later.for_page()["events"]] == [
        {"player": "2", "grade": "#"},
        {"player": "4", "grade": "#"},
    ]


def test_every_rally_that_is_followed_by_another_ends_with_a_point():
    rallies = [rally(10, 15, "left"), rally(35, 40), rally(60, 65), rally(85, 90, "right")]
    marks = [(each.start + 1, "right_pass") for each in rallies]
    write_dvw(FILE, match_of(marks, rallies))

    skills = [play["skill"] for play in datavolley.read_dv(str(FILE)) if play["skill"]]

    assert [skill == "Point" for skill in skills if skill != "Serve"] == [False, True] * 3 + [False]


def test_a_video_that_starts_in_the_third_set_follows_the_ends_of_two():
    write_dvw(FILE, played("h", Teams(sets_before=(1, 1))))

    codes = [line.split(";")[0] for line in FILE.read_text().partition("[3SCOUT]")[2].split()]
    assert codes[:3] == ["**1set", "**2set", "a$$S~~"]
    assert imported(FILE).match.sets[0].set_number == 3


def test_final_scores_are_refused_beside_a_scouts(review):
    with pytest.raises(GarError, match="scout"):
        with_teams(review, {"set_scores": [(25, 20)]})
