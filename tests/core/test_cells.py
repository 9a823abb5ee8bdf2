from pathlib import Path

import pytest

from gar import GarError
from gar.core.tables import Row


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
    with pytest.raises(GarError, match=r"events\.csv, line 7: the width .* not a usable number"):
        row_of(cell).number(0, "width")


def test_a_whole_number_may_have_a_decimal_point_but_no_fraction():
    assert row_of("3.0").integer(0, "frame") == 3
    with pytest.raises(GarError, match="not a whole number"):
        row_of("3.5").integer(0, "frame")


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [("0", 0), ("75.5", 75.5), ("1:15,5", 75.5), ("90:00", 5400), ("2:01:15.5", 7275.5)],
)
def test_a_time_is_read_as_seconds(cell, seconds):
    assert row_of(cell).seconds(0, "time") == seconds


@pytest.mark.parametrize("cell", ["-1", "1:75", "soon"])
def test_what_is_not_a_time_is_refused(cell):
    with pytest.raises(GarError, match="is not a time"):
        row_of(cell).seconds(0, "time")


@pytest.mark.parametrize("column", [0, 1], ids=["empty", "past the end"])
def test_a_missing_cell_is_named(column):
    with pytest.raises(GarError, match="the label is missing"):
        row_of("").text(column, "label")


def test_a_spreadsheet_error_is_not_a_comment():
    assert row_of("# first set").is_comment
    assert not row_of("#REF!").is_comment
