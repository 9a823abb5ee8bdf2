import csv

import pytest
from kloppy import sportscode

from gar import Event, Prediction, Rally, Serve
from gar.app import exports
from gar.app.match import Match
from gar.app.teams import ReviewedRally, Teams

HOSTILE = '=cmd|<b>&"x"-->\n'
PREDICTION = Prediction(
    input="@v.mp4",
    label=None,
    probabilities={},
    events=[
        Event(time=1, start=0.5, end=1.25, label="left_set", confidence=0.5, player=7),
        Event(time=3700, start=3699.5, end=3700.25, label=HOSTILE, confidence=0.5),
    ],
    warnings=[],
    duration=4000,
    width=8,
    height=8,
    view="side",
    rallies=[
        Rally(start=0, end=2, serve=Serve(time=0, side="right"), winner="left"),
        Rally(start=3699, end=3701),
    ],
    ball=[(0.04, 0.5, 0.25), (0.08, 0.52, -0.01)],
)


def write_all(folder, prediction, keeps_score=False, names=("Lions", "Owls")):
    rallies = [ReviewedRally(**dict(rally)) for rally in prediction.rallies]
    match = Match(prediction, prediction.events, rallies, Teams(names=names), keeps_score)
    exports.write_events_csv(folder / "events.csv", match)
    exports.write_rallies_csv(folder / "rallies.csv", match)
    exports.write_ball_csv(folder / "ball.csv", prediction)
    exports.write_webvtt(folder / "events.vtt", match)
    exports.write_sportscode(folder / "events.xml", match)
    return folder


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    """The exports of a sport that has no teams."""
    return write_all(tmp_path, PREDICTION)


def test_kloppy_reads_the_sportscode_file(folder):
    codes = sportscode.load(folder / "events.xml").codes

    assert [code.code.strip() for code in codes] == ["left_set", HOSTILE.strip()]
    assert [code.timestamp.total_seconds() for code in codes] == [0.5, 3699.5]
    assert [code.end_timestamp.total_seconds() for code in codes] == [1.25, 3700.25]
    assert [code.labels for code in codes] == [{"rally": 1}, {"rally": 2}]


def test_a_label_cannot_be_markup_in_the_subtitles(folder):
    assert (folder / "events.vtt").read_text() == (
        "WEBVTT\n"
        "\n"
        "1\n"
        "00:00:00.500 --> 00:00:01.250\n"
        "left_set\n"
        "\n"
        "2\n"
        "01:01:39.500 --> 01:01:40.250\n"
        '=cmd|&lt;b&gt;&amp;"x"--&gt; \n'
    )


def test_a_name_cannot_be_a_formula_in_the_csv(folder):
    with (folder / "events.csv").open(newline="") as file:
        header, _, hostile_row = csv.reader(file)

    assert ",".join(header) == "video,time,label,start,end,confidence,team,rally,original"
    assert hostile_row == [
        "'@v.mp4",
        "3700.0",
        "'" + HOSTILE,
        "3699.5",
        "3700.25",
        "0.5",
        "",
        "2",
        "'@v.mp4",
    ]


def test_a_rally_is_a_row_with_empty_cells_for_what_was_not_seen(folder):
    assert (folder / "rallies.csv").read_text().splitlines() == [
        "video,start,end,serve_time,serve_side,winner,rally,serving_team,winning_team,set,"
        "first_team,second_team,first_points,second_points,score_is_sure,original,doubt",
        "'@v.mp4,0.0,2.0,0.0,right,left,1,,,,,,,,,'@v.mp4,",
        "'@v.mp4,3699.0,3701.0,,,,2,,,,,,,,,'@v.mp4,",
    ]


def test_each_position_of_the_ball_is_a_row(folder):
    assert (folder / "ball.csv").read_text() == "time,x,y\n0.04,0.5,0.25\n0.08,0.52,-0.01\n"


def test_the_teams_and_the_score_are_in_the_tables(tmp_path):
    write_all(tmp_path, PREDICTION, keeps_score=True)

    assert (tmp_path / "rallies.csv").read_text().splitlines()[1:] == [
        "'@v.mp4,0.0,2.0,0.0,right,left,1,Owls,Lions,1,Lions,Owls,1,0,yes,'@v.mp4,",
        "'@v.mp4,3699.0,3701.0,,,,2,Lions,,1,Lions,Owls,1,0,no,'@v.mp4,"
        "The winner of this rally is not known.",
    ]
    events = rows_of(tmp_path / "events.csv")
    assert [(row["team"], row["rally"]) for row in events] == [("Lions", "1"), ("", "2")]


def test_kloppy_reads_the_same_touches_teams_and_times(tmp_path):
    outside = Event(time=9, start=8.5, end=9.5, label="right_pass", confidence=1)
    prediction = PREDICTION.model_copy(update={"events": [PREDICTION.events[0], outside]})
    write_all(tmp_path, prediction, keeps_score=True)

    first, second = sportscode.load(tmp_path / "events.xml").codes

    assert (first.code, first.timestamp.total_seconds()) == ("left_set", 0.5)
    assert first.labels == {
        "team": "Lions",
        "rally": 1,
        "set": 1,
        "serving_team": "Owls",
        "winning_team": "Lions",
    }
    assert (second.code, second.timestamp.total_seconds()) == ("right_pass", 8.5)
    assert second.labels == {"team": "Owls"}


def test_a_team_cannot_be_markup_or_a_formula(tmp_path):
    name = '=1;"</text>&\nЖ'
    write_all(tmp_path, PREDICTION, keeps_score=True, names=(name, "Owls"))

    assert rows_of(tmp_path / "events.csv")[0]["team"] == "'" + name
    assert rows_of(tmp_path / "rallies.csv")[0]["winning_team"] == "'" + name
    code = sportscode.load(tmp_path / "events.xml").codes[0]
    assert code.labels["team"] == '=1;"</text>& Ж'
