from importlib.metadata import version
from pathlib import Path

import datavolley
import pytest

from gar.app.datavolley import read_dvw
from gar.app.datavolley_export import write_dvw
from gar.app.teams import Teams
from gar.core.errors import GarError
from tests.app.matches import dvw_text, match_of, played, rally

FILE = Path("match.dvw")

pytestmark = pytest.mark.skipif(
    version("openvolley-pydatavolley").startswith("0."),
    reason="these files are read by pydatavolley 1.0, which needs pydantic 2.12",
)


def plays_of(match):
    write_dvw(FILE, match)
    plays = datavolley.read_dv(str(FILE), validation_mode="strict")
    return [play for play in plays if play["skill"]]


def test_pydatavolley_reads_the_same_touches_teams_and_times():
    marks = [(2.2, "right_pass"), (3.7, "right_spike"), (4.1, "left_pass"), (6, "right_pass")]
    marks += [(7, "right_set"), (8, "right_spike"), (9, "right_winpoint")]

    plays = plays_of(match_of(marks, [rally(1, 10, "left", "right")]))

    assert [(play["team"], play["skill"], play["video_time"]) for play in plays] == [
        ("Lions", "Serve", 1),
        ("Owls", "Reception", 2),
        ("Owls", "Attack", 4),
        ("Lions", "Dig", 4),
        ("Owls", "Freeball", 6),
        ("Owls", "Set", 7),
        ("Owls", "Attack", 8),
        ("Owls", "Point", 10),
    ]
    assert [play["evaluation_code"] for play in plays[:-1]] == list("~~~~~~#")
    assert {play["point_won_by"] for play in plays} == {"Owls"}


def test_a_track_id_is_not_a_shirt_number():
    match = played("h")
    match.events[0] = match.events[0].model_copy(update={"player": 14})

    reception = plays_of(match)[1]

    assert (reception["code"], reception["player_number"]) == ("*$$R~~", None)


def test_the_teams_and_the_scores_follow_a_change_of_ends():
    plays = plays_of(played("hvh", Teams(names=("Lions", "Owls"), points_before=(24, 9))))

    attacks = [(play["team"], int(play["set_number"])) for play in plays if "A" in play["code"]]
    assert attacks == [("Lions", 1), ("Owls", 2), ("Lions", 2)]
    assert list(datavolley.load_dvw(str(FILE))["set_scores"].values()) == [25, 9, 1, 1]
    assert (read_dvw(FILE).sets_won, read_dvw(FILE).ended_sets) == ((1, 0), {1})


@pytest.mark.parametrize(
    ("marks", "rallies", "expected"),
    [
        ([], [], []),
        ([(2, "left_set")], [], [("Set", 2)]),
        ([], [rally(1, 5)], []),
        (
            [(0, "left_set"), (2, "right_spike"), (7, "left_pass"), (20, "left_spike")],
            [rally(1, 5, "left"), rally(10, 12, winner="left")],
            [
                *[("Set", 0), ("Serve", 1), ("Attack", 2), ("Point", 5)],
                *[("Dig", 7), ("Point", 12), ("Attack", 20)],
            ],
        ),
    ],
)
def test_whatever_is_known_is_written_in_order(marks, rallies, expected):
    plays = plays_of(match_of(marks, rallies))

    assert [(play["skill"], play["video_time"]) for play in plays] == expected


def test_the_comment_owns_up_to_what_is_missing():
    write_dvw(FILE, match_of([(2, "timeout"), (3, "left_winpoint")], [rally(1, 5)]))

    comment = datavolley.load_dvw(str(FILE))["comments"]
    assert "1 rally" in comment
    assert "1 event(s)" in comment


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ('=1+1 <b>"Lions"</b>', '=1+1 <b>"Lions"</b>'),
        ("a;b\r\n[3SCOUT]\n*01SH#", "a,b  [ 3SCOUT] *01SH#"),
        ("Зенит 東京 🏐", "Зенит 東京 🏐"),
    ],
)
def test_a_name_stays_text(name, plain):
    plays = plays_of(played("v", Teams(names=(name, "Owls")), first_server="h"))

    assert [play["team"] for play in plays] == [plain, "Owls", "Owls", "Owls", "Owls"]
    assert read_dvw(FILE).names == (name, "Owls")


def test_the_same_match_gives_the_same_bytes_and_no_date():
    write_dvw(FILE, played("hv"))
    write_dvw(Path("again.dvw"), played("hv"))

    assert FILE.read_bytes() == Path("again.dvw").read_bytes()
    assert b"\r\nGENERATOR-DAY: \r\n" in FILE.read_bytes()


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Genève", "cp1252"), ("Зенит Казань", "cp1251"), ("東京", "utf-8-sig"), ("Łódź", "utf-16")],
)
def test_a_file_is_read_in_its_encoding(name, encoding):
    stated = "1251" if encoding == "cp1251" else "1"
    text = f"[3MATCH]\n;;;;;;;;{stated};1;Z;0;\n" + dvw_text(("*01SH+", 3), home=name)
    FILE.write_text(text, encoding=encoding, newline="\r\n")

    assert read_dvw(FILE).names == (name, "Owls")


def test_only_touches_and_points_are_play():
    codes = ["*P04>LUp", "az6", "*4SQ!~~~76A", "a$$R", "a$$&H=", "*p01:00B", "aT", "*c03:11", "???"]
    FILE.write_text(dvw_text(*[(code, 5) for code in codes]))

    match = read_dvw(FILE)

    (only,) = match.rallies
    assert [touch[:3] for touch in only.touches] == [(0, "S", "!"), (1, "R", "")]
    assert (only.winner, only.points, match.unread_lines) == (0, (1, 0), [14])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,label\n", "match.dvw: .*3TEAMS"),
        (dvw_text(("*01SH+", "soon")), "line 6: .*'soon'"),
        (dvw_text() * 2, "line 6: .* twice"),
    ],
)
def test_a_faulty_file_is_refused(text, message):
    FILE.write_text(text)

    with pytest.raises(GarError, match=message):
        read_dvw(FILE)
