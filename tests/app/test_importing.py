import re
from pathlib import Path

import pytest

from gar import Prediction
from gar.app.datavolley_export import write_dvw
from gar.app.examples import example_prediction
from gar.app.exports import write_events_csv
from gar.app.importing import read_labelled
from gar.app.teams import Teams
from gar.core.errors import GarError
from gar.core.hashing import content_hash
from gar.core.results import Original
from tests.app.matches import TEAMS, dvw_text, imported, match_of, played, rally

BLANK = example_prediction(0).model_copy(update={"duration": 400, "input": "/cup/day2/Final.mp4"})


def read(text, prediction=BLANK, name="labels.csv", teams=TEAMS):
    Path(name).write_text(text, encoding="utf-8")
    return read_labelled(Path(name), prediction, teams)


def scouted(*plays, prediction=BLANK, teams=TEAMS):
    return read(dvw_text(*plays), prediction, "match.DVW", teams)


@pytest.mark.parametrize(
    "text",
    [
        "time,label\n2,left_set\n1.5,left_pass\n",
        "1.5,left_pass\n2,left_set\n",
        "Cup final\nLabel;Time (ms)\n# first set\nL-pass;1500\nLeft Set;2000\n",
        'video,time,label\n"C:\\gone\\final.MP4",1.5,"left_pass"\nC:/gone/Final.mp4,0:02,left_set\n',
        "video,time,label\nother.mp4,900,goal\nFinal.mp4,1.5,left_pass\nFinal.mp4,2,left_set\n",
        "time,label\n1.5,left_pass\n2,left_set\n2,left_set\n",
    ],
)
def test_tables_of_every_form_give_the_same_events(text):
    assert read(text)[:3] == ([(1.5, "left_pass"), (2, "left_set")], None, None)


def test_of_two_videos_with_one_name_the_rows_of_the_predicted_content_are_used():
    for day in ("day1", "day2"):
        Path(day).mkdir()
        Path(day, "Final.mp4").write_text(day)
    original = Original(name="Final.mp4", hash=content_hash(Path("day2/Final.mp4")))
    prediction = BLANK.model_copy(update={"input": "video.mp4", "original": original})

    labelled = read("day1/Final.mp4,7,left_set\nday2/Final.mp4,1.5,left_pass\n", prediction)

    assert labelled.events == [(1.5, "left_pass")]


def test_a_table_of_one_other_video_is_taken_with_a_notice(capsys):
    assert read("video,time,label\nold.mp4,1,left_set\n").events == [(1, "left_set")]
    assert re.search(r"old\.mp4.* Final\.mp4", capsys.readouterr().err)


def test_the_events_file_reads_back_whatever_its_labels_and_teams():
    marks = [(1, '=<b>"goal"; x'), (2, "left_set"), (3, "left_serve")]
    match = match_of(marks, [rally(1, 5)], Teams(names=('=a;"b"\nc', "Owls")))
    write_events_csv(Path("events.csv"), match)

    assert read_labelled(Path("events.csv"), match.prediction, TEAMS)[:2] == (marks, None)


def test_another_sport_has_its_own_labels_and_no_serves():
    football = Prediction(**{**dict(BLANK), "probabilities": {"goal": 1}, "view": None})

    assert read("time,label\n3,Goal\n", football).events == [(3, "goal")]
    with pytest.raises(GarError, match=r"'left_serve'.* goal"):
        read("time,label\n3,left_serve\n", football)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,label\n1,left_sett\n", "line 2: .*'left_sett'.*'left_set'"),
        ("time,label\n1,near_set\n", "line 2: .*left and right.* --view end"),
        ("time,label\n400.1,left_set\n", "line 2: 400.1 s .* 400 s"),
        ("time,label\n-1,left_set\n", "line 2: '-1'"),
        ("time,label\n1,left_set\n1.0,left_serve\n", "line 3: line 2"),
        ("time,label\n1,5,left_set\n", "line 2: .*cells"),
        ("time,label\n", "no rows"),
        ("when,what\n1,left_set\n", "line 1: .*time and label"),
        ("a.mp4,1,left_set\nb.mp4,1,left_set\n", "2 videos.* Final.mp4"),
        ("a/Final.mp4,1,left_set\nb/Final.mp4,1,left_set\n", "a/Final.mp4, b/Final.mp4"),
    ],
)
def test_a_faulty_table_is_refused(text, message):
    with pytest.raises(GarError, match=message):
        read(text, BLANK.model_copy(update={"events": played("h").events}))


def test_serves_make_rallies():
    rows = ["1,left_spike", "2,left_serve", "3,right_pass", "4,right_winpoint", "20,left_serve"]
    rows += ["30,right_serve", "31,left_pass", "399,left_serve"]

    labelled = read("\n".join(rows))

    assert [time for time, _ in labelled.events] == [1, 3, 4, 31]
    assert labelled.rallies == [
        rally(1, 1.999),
        rally(2, 5.5, "left", "right"),
        rally(20, 21.5, "left"),
        rally(30, 32.5, "right"),
        rally(399, 400, "left"),
    ]


def test_a_tables_rally_is_won_by_the_side_that_serves_next():
    Path("serves.csv").write_text("2,left_serve\n25,left_serve\n50,right_serve\n")
    match = imported(Path("serves.csv")).match
    assert [match.winning_side(index) for index in range(3)] == ["left", "right", None]


def test_the_real_table_gives_the_rows_of_one_video(real):
    prediction = BLANK.model_copy(update={"input": "side_rally.mp4", "duration": 18})

    labelled = read_labelled(real / "footage" / "events.csv", prediction, TEAMS)

    assert len(labelled.events) == 13
    assert labelled.rallies == [rally(0, 18, "left")]


@pytest.mark.parametrize(
    ("winners", "teams", "flags"),
    [
        ("hvv", {"first_starts_left": False}, {}),
        ("hvhv", {"sets_before": (0, 2), "points_before": (24, 20)}, {}),
        ("hhvv", {"points_before": (21, 9)}, {"opens_set": [3]}),
        ("v" + "h" * 10, {"sets_before": (2, 1), "points_before": (3, 24)}, {"swaps_ends": [1]}),
        ("hvhhv", {"points_before": (24, 0)}, {"swaps_ends": [1]}),
        ("vh" + "h" * 8, {"sets_before": (1, 1), "points_before": (6, 6), "best_of": 3}, {}),
    ],
)
def test_a_written_match_is_read_back_whole(winners, teams, flags):
    match = played(winners, Teams(names=("Lions", "Owls"), **teams), **flags)
    write_dvw(Path("match.dvw"), match)

    labelled = read_labelled(Path("match.dvw"), match.prediction, Teams())

    assert labelled.events == [(event.time, event.label) for event in match.events]
    assert labelled.rallies == [
        each.model_copy(update={"opens_set": False}) for each in match.rallies
    ]
    assert labelled.teams == match.teams
    read_back = imported(Path("match.dvw"), match.prediction).match.standings
    assert [each[:6] for each in read_back] == [each[:6] for each in match.standings]


def test_touches_of_one_second_keep_their_order_around_those_that_the_model_has():
    model = match_of([(4.0, "right_spike"), (5.3, "right_pass"), (9, "right_set")], []).prediction

    labelled = scouted(("*01S", 5), ("a02R", 5), ("a03E", 5), ("a04A", 5), prediction=model)

    assert labelled.rallies[0].serve.time == 5
    assert labelled.events == [(5.3, "right_pass"), (5.5, "right_set"), (5.7, "right_spike")]


def test_only_a_point_that_the_scout_confirms_is_kept():
    marks = [(2, "right_pass"), (3, "left_winpoint"), (5, "right_winpoint")]
    model = match_of(marks, []).prediction

    labelled = scouted(("*01S", 1), ("a02R", 2), ("ap00:01", 30), prediction=model)

    assert labelled.events == [(2, "right_pass"), (5, "right_winpoint")]
    assert labelled.rallies == [rally(1, 5, "left", "right")]


def test_without_evidence_the_teams_stay_where_the_analyst_put_them(capsys):
    labelled = scouted(("*01S", 1), teams=Teams(names=("Owls", "Lions")))

    assert (labelled.teams.names, labelled.teams.first_starts_left) == (("Lions", "Owls"), False)
    assert re.search(r"Lions .* right .* guess", capsys.readouterr().err)


def test_what_is_left_out_or_estimated_is_said(capsys):
    plays = [("*01S", 1), ("a02R", ""), ("a03E", 1), ("a04A", 6), ("*05B", 6), ("*06DH=", 7)]

    labelled = scouted(*plays, ("ap00:01", 9), ("ap00:02", 20), ("ap00:04", 30))

    assert labelled.events == [(1.2, "right_pass"), (5, "right_set"), (6, "right_spike")]
    assert [each.start for each in labelled.rallies] == [1, 20, 30]
    notices = capsys.readouterr().err
    for facts in (
        r"2 block.*line 10, 11",
        r"1 touch.*line 7",
        r"1 set.*line 8",
        r"1 score.*line 14",
    ):
        assert re.search(facts, notices)


@pytest.mark.parametrize(
    ("plays", "message"),
    [
        ([], "no touches"),
        ([("*01S", "")], "line 6: .*times"),
        ([("*01S", 410)], "line 6: 410 s"),
        ([("*01S", 300), ("*01S", 3)], "line 7: .*300 s to 3 s"),
    ],
)
def test_a_scouted_match_that_does_not_fit_the_video_is_refused(plays, message):
    with pytest.raises(GarError, match=message):
        scouted(*plays)
