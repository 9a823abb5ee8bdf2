import pytest

from gar.volleyball.match.table_rows import rows_of_video


@pytest.mark.parametrize(
    ("table", "hint"),
    [
        ("time,unit,label\n0.5,min,left_set\n", "unit"),
        ("Minute,time,label\n1,2.5,left_set\n", "Minute"),
        ("Times in minutes\ntime,label\n0.5,left_set\n", "Times in minutes"),
        ("Times in ms\nvideo,time,label\na.mp4,500,left_set\n", "Times in ms"),
    ],
)
def test_a_unit_outside_the_heading_of_the_times_gets_a_warning(tmp_path, capsys, table, hint):
    path = tmp_path / "labels.csv"
    path.write_text(table)

    rows_of_video(path, "a.mp4")

    assert f"'{hint}' is not used" in capsys.readouterr().err


def test_a_title_that_agrees_with_the_heading_gets_no_warning(tmp_path, capsys):
    path = tmp_path / "labels.csv"
    path.write_text("Times in minutes\ntime (min),label\n0.5,left_set\n")

    rows_of_video(path, "a.mp4")

    assert capsys.readouterr().err == ""
