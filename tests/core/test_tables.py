import tracemalloc
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gar import GarError
from gar.core import limits
from gar.core.tables import (
    Row,
    data_rows,
    iter_rows,
    markdown_table,
    read_rows,
    read_table,
    write_csv,
)

TYPED_FORMS = {
    "commas": "set,1.5,20\nspike,2.5,30",
    "semicolons and decimal commas": "set;1,5;20\nspike;2,5;30",
    "tabs and decimal commas": "set\t1,5\t20\nspike\t2,5\t30",
    "bars": "| set | 1.5 | 20 |\n| spike | 2.5 | 30 |",
    "aligned with spaces": "set    1.5  20\nspike  2.5  30",
    "quoted": '"set","1,5","20"\n"spike","2,5","30"',
    "Excel's delimiter line": "sep=;\nset;1.5;20\nspike;2.5;30",
    "empty rows and columns": ",,,,\n,set,1.5,20,\n\n,spike,2.5,30,\n",
    "pasted code block": "```csv\nset,1.5,20\nspike,2.5,30\n```",
    "invisible characters": "\u200bset,1.5,20\n\ufeffspike,2.5,30",
}

PRINTABLE = st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x17F)

# A leading apostrophe cannot be told from the one that guards a formula.
CELL_TEXT = st.text(PRINTABLE, min_size=1).filter(lambda text: not text.startswith("'"))


def table(text):
    path = Path("table.csv")
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("form", TYPED_FORMS)
def test_a_table_reads_the_same_however_it_was_typed(form):
    rows = read_rows(table(TYPED_FORMS[form]))

    assert [row.text(0, "label") for row in rows] == ["set", "spike"]
    assert [row.number(1, "time") for row in rows] == [1.5, 2.5]
    assert [row.integer(2, "frame") for row in rows] == [20, 30]


def test_rows_keep_the_numbers_of_their_lines():
    rows = read_rows(table("sep=,\na,1\n\nb,2"))
    assert [row.line for row in rows] == [2, 4]


def test_a_comma_in_a_few_lines_is_not_the_delimiter():
    rows = read_rows(table("1 2 3\n4 5,5 6\n7 8 9"))
    assert rows[1].cells == ["4", "5,5", "6"]


def test_a_spaced_format_also_divides_cells_at_spaces():
    path = table("1.jpg\tset 10\t\t20")
    assert read_rows(path)[0].cells == ["1.jpg", "set 10", "", "20"]
    assert read_rows(path, spaced=True)[0].cells == ["1.jpg", "set", "10", "", "20"]


@pytest.mark.parametrize("text", ["1,234;7", "1,234\t0,5"])
def test_the_rest_of_a_table_can_show_that_a_comma_marks_decimals(text):
    (row,) = read_rows(table(text))
    assert row.number(0, "width") == 1.234


def test_a_comma_that_nothing_explains_is_refused():
    (row,) = read_rows(table("1,234\t7"))
    with pytest.raises(GarError, match=r"line 1: .*'1,234'"):
        row.number(0, "width")


def test_data_starts_below_the_titles_and_the_header_and_has_no_comments():
    path = table("Tracks,2024\nframe,id,x\n1,1,10\n# checked,1,2,3\n2,1,11")
    assert [row.line for row in data_rows(path)] == [3, 5]


def test_a_row_that_starts_with_a_frame_is_data_even_without_numbers():
    path = table("frame label\n1.jpg set\n2.jpg spike 10 20 30 40")
    assert [row.line for row in data_rows(path)] == [2, 3]


def test_a_long_table_is_read_without_being_held_in_memory():
    line_count = 20_000
    path = table(f"1,2,{'x' * 1000}\n" * line_count)

    tracemalloc.start()
    rows_read = sum(1 for _ in iter_rows(path))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert rows_read == line_count
    assert peak_bytes < path.stat().st_size / 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_far_down_a_long_table_is_read_rightly(encoding):
    path = Path("table.csv")
    path.write_text(f"1,2,{'x' * 1000}\n" * 1200 + "3,4,Zürich\n", encoding=encoding)
    assert read_rows(path)[-1].cells == ["3", "4", "Zürich"]


def test_a_first_column_that_is_filled_only_far_down_is_not_a_margin():
    rows = read_rows(table(",1,2\n" * 300 + "note,3,4"))
    assert rows[0].cells == ["", "1", "2"]
    assert rows[-1].cells == ["note", "3", "4"]


@pytest.mark.parametrize(
    "rest",
    [
        'b,2,"set\nc,3,spike\nd,4,pass\n',
        'b,2,"set\nc,3,"spike"\nd,4,pass\n',
        'b,2,"set\nc,0:03,spike"\nd,4,pass\n',
        '",2,set\n",3,spike\nd,4,pass\n',
        'b,2,"set\n' + "c,3,spike\n" * 20_000,
    ],
    ids=["to the end", "to a quoted cell", "to a second stray", "ditto marks", "a long file"],
)
def test_an_unclosed_quote_is_refused_at_its_own_line(rest):
    with pytest.raises(GarError, match=r"line 2: .*quotation"):
        read_rows(table(f"a,1,pass\n{rest}"))


def test_a_quoted_note_may_have_several_lines():
    rows = read_rows(table('a,1,"late, high,\nand wide"\nb,2,good'))
    assert [row.cells[2] for row in rows] == ["late, high,\nand wide", "good"]
    assert [row.line for row in rows] == [1, 3]


def test_a_quote_left_open_on_the_last_line_loses_nothing():
    rows = read_rows(table('a,1,set\nb,2,"spike\n\n'))
    assert [row.cells[2] for row in rows] == ["set", "spike"]


def test_an_oversized_table_is_refused_unread(tmp_path):
    path = tmp_path / "big.csv"
    with path.open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(GarError, match=r"big\.csv.*limit"):
        read_rows(path)


@given(CELL_TEXT)
@example("final; set 2")
@example("Poland | Italy")
def test_text_survives_a_csv_and_never_starts_a_formula(tmp_path, text):
    path = tmp_path / "table.csv"
    write_csv(path, ["name", "value"], [[text, -1.5]])

    _, row = read_rows(path)

    assert row.cells[0][0] not in "=+-@"
    assert row.text(0, "name") == text
    assert row.number(1, "value") == -1.5


def test_a_formula_is_guarded_and_a_negative_number_is_not(tmp_path):
    path = tmp_path / "table.csv"
    write_csv(path, ["name", "value"], [["=1+1", -1.5]])
    assert path.read_text() == "name,value\n'=1+1,-1.5\n"


@pytest.mark.parametrize(("name", "start"), [("Owls", b"team"), ("Grünmöwen", b"\xef\xbb\xbfteam")])
def test_a_table_with_accents_gets_the_mark_that_excel_needs(tmp_path, name, start):
    path = tmp_path / "teams.csv"
    write_csv(path, ["team", "points"], [[name, 25]])
    assert path.read_bytes().startswith(start)
    assert [row.cells[0] for row in read_rows(path)] == ["team", name]


@pytest.mark.parametrize(
    ("line", "count"), [("1,2\n", limits.TABLE_LINES + 1), ("1,2\r", 2 * 10**6), ("1,", 2**20)]
)
def test_a_table_of_too_many_lines_or_too_long_ones_is_refused(tmp_path, line, count):
    path = tmp_path / "table.csv"
    path.write_text(line * count, newline="")
    with pytest.raises(GarError, match="line"):
        read_rows(path)


def row_of(cell):
    return Row(Path("events.csv"), line=7, cells=[cell], decimal_comma=False)


@pytest.mark.parametrize(
    ("cell", "value"),
    [("12", 12), (".5", 0.5), ("1.5E3", 1500), ("12,5", 12.5), ("\u22123", -3), ("'-3", -3)],
)
def test_a_number_is_read_however_it_was_typed(cell, value):
    assert row_of(cell).number(0, "width") == value


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "1e10", "1_000", "1,234.5", "12px"])
def test_an_unusable_number_is_refused_with_its_line(cell):
    with pytest.raises(GarError, match=rf"events\.csv, line 7: .*width '{cell}'"):
        row_of(cell).number(0, "width")


def test_a_whole_number_may_have_a_decimal_point_but_no_fraction():
    assert row_of("3.0").integer(0, "frame") == 3
    with pytest.raises(GarError, match=r"frame '3\.5'"):
        row_of("3.5").integer(0, "frame")


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [("0", 0), ("75.5", 75.5), ("1:15,5", 75.5), ("90:00", 5400), ("2:01:15.5", 7275.5)],
)
def test_a_time_is_read_as_seconds(cell, seconds):
    assert row_of(cell).seconds(0, "time") == seconds


@pytest.mark.parametrize("cell", ["-1", "1:75", "soon"])
def test_what_is_not_a_time_is_refused(cell):
    with pytest.raises(GarError, match=f"line 7: '{cell}'"):
        row_of(cell).seconds(0, "time")


@pytest.mark.parametrize("column", [0, 1], ids=["empty", "past the end"])
def test_a_missing_cell_is_named(column):
    with pytest.raises(GarError, match=r"line 7: .*label"):
        row_of("").text(column, "label")


def test_a_spreadsheet_error_is_not_a_comment():
    assert row_of("# first set").is_comment
    assert not row_of("#REF!").is_comment


def moments(text):
    records = read_table(table(text), ("video", "time", "label"), optional=["video"]).records
    return [(record.cell("video"), record.seconds(), record.text("label")) for record in records]


@pytest.mark.parametrize(
    ("text", "video"),
    [
        ("Final\nLabel,Time (min)\nset,0.5\n# good, and late\nspike,1:30", ""),
        ("time,label\n30,set\nlabel,time_ms\nspike,90000", ""),
        ("30,set\ntime,label\n90,spike", ""),
        ("30,set\n90,spike", ""),
        ("a,30,set\na,90,spike", "a"),
        ("video,time_ms,time,label\n#1,5,30,set\n#1,6,90,spike", "#1"),
    ],
)
def test_columns_are_found_by_name_and_times_are_in_their_unit(text, video):
    assert moments(text) == [(video, 30, "set"), (video, 90, "spike")]


def test_a_faulty_row_of_a_video_whose_name_starts_like_a_comment_is_not_skipped():
    with pytest.raises(GarError, match="line 2: 'soon'"):
        moments("video,time,label\n#1.mp4,soon,set")


def test_a_clock_time_under_hours_needs_all_its_parts():
    assert moments("time (h),label\n0:01:15,set") == [("", 75, "set")]
    with pytest.raises(GarError, match=r"line 2: .*'1:15'"):
        moments("time (h),label\n1:15,set")


@pytest.mark.parametrize(
    ("top", "hint"),
    [
        ("time,label,unit", "unit"),
        ("time,label,Minute", "Minute"),
        ("Times in minutes\ntime,label", "Times in minutes"),
        ("Times in Mins\ntime,label", "Times in Mins"),
        ("Times in ms\ntime,label", "Times in ms"),
        ("Times in minutes\ntime (min),label", None),
        ("Times in seconds\ntime,label", None),
        ("Final in US\ntime,label", None),
    ],
)
def test_only_a_unit_that_is_not_used_gets_a_warning(capsys, top, hint):
    moments(f"{top}\n0.5,set")
    warning = capsys.readouterr().err
    assert f"'{hint}'" in warning if hint else warning == ""


def test_markdown_in_a_cell_stays_text():
    text = markdown_table(["a", "b"], [["x|*y", None]])
    assert text == "| a | b |\n| --- | --- |\n| x\\|\\*y |  |\n"
