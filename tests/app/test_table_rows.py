import pytest

from gar.app.examples import example_prediction
from gar.app.importing import rows_of_video


@pytest.mark.parametrize(
    ("table", "hint"),
    [
        ("time,unit,label\n0.5,min,left_set\n", "unit"),
        ("Minute,time,label\n1,2.5,left_set\n", "Minute"),
        ("Times in minutes\ntime,label\n0.5,left_set\n", "Times in minutes"),
        ("Times in Mins\ntime,label\n0.5,left_set\n", "Times in Mins"),
        ("Times in ms\nvideo,time,label\na.mp4,500,left_set\n", "Times in ms"),
    ],
)
def test_a_unit_outside_the_heading_of_the_times_gets_a_warning(tmp_path, capsys, table, hint):
    path = tmp_path / "labels.csv"
    path.write_text(table)

    rows_of_video(path, example_prediction(rallies=1))

    assert f"'{hint}' is not used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("title", "heading"),
    [("Times in minutes", "time (min)"), ("Times in seconds", "time"), ("Final in US", "time")],
)
def test_a_title_that_agrees_with_the_heading_gets_no_warning(tmp_path, capsys, title, heading):
    path = tmp_path / "labels.csv"
    path.write_text(f"{title}\n{heading},label\n0.5,left_set\n")

    rows_of_video(path, example_prediction(rallies=1))

    assert capsys.readouterr().err == ""
