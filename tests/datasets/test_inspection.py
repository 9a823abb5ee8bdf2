import shutil

import pytest

from tests.datasets.reading import write
from tests.support import encode, numbered


def test_inspect_lists_every_kind_of_problem(simulated, tmp_path, gar):
    root = shutil.copytree(simulated, tmp_path / "data")
    assert gar("inspect", root, "--json").json["problems"] == []

    (root / "videos/1/25/24.jpg").unlink()
    write(root / "volleyball_tracking_annotation/1/50/50.txt", "0 1 1 9 9 50 0 0 0 moving")
    with (root / "videos/3/annotations.txt").open("a") as file:
        file.write("900.jpg l_serve 1 1 5 5 moving\n")
        file.write("925.jpg l_set 630 1 50 50 moving\n")

    result = gar("inspect", root, "data.split={train: [1, 3], test: [3]}", "--json").json
    problems = "\n".join(result["problems"])
    assert "missing 1 of its 10 frames" in problems
    assert "shorter than the window" in problems
    assert "unknown label 'l_serve'" in problems
    assert "outside the picture" in problems
    assert "video 3 is in two splits" in problems
    assert result["blocking"] == 2

    refused = gar("train", "volleyball-boxes", "--data", root, "--out", "run")
    assert "line 7: unknown label" in refused.error
    assert not (tmp_path / "run").exists()


def test_inspect_notes_a_copy_that_is_too_short_for_following_the_ball(simulated, gar):
    problems = gar("inspect", simulated, "--config", "volleyball", "--json").json["problems"]
    assert len(problems) == 24
    assert "is missing 20 of its 31 frames for following the ball" in problems[0]


@pytest.mark.parametrize(
    ("label", "overrides", "sport"),
    [
        ("r-spike", [], "volleyball"),
        ("goal", [], "generic"),
        ("right_spike", ["data.sport=generic"], "generic"),
    ],
)
def test_inspect_names_the_sport(tmp_path, gar, label, overrides, sport):
    write(tmp_path / "a.mp4")
    write(tmp_path / "labels.csv", f"a.mp4,1,{label}\n")
    assert gar("inspect", "labels.csv", *overrides, "--json").json["sport"] == sport


def test_inspect_lists_a_broken_video_once_and_a_clip_past_the_end(tmp_path, gar):
    write(tmp_path / "broken.mp4", "not a video")
    encode(tmp_path / "short.mp4", map(numbered, range(25)))
    rows = "broken.mp4,1,a\nbroken.mp4,2,a\nshort.mp4,0.5,a\nshort.mp4,3,a\n"
    write(tmp_path / "labels.csv", rows)

    broken, past_the_end = gar("inspect", "labels.csv", "--json").json["problems"]
    assert "broken.mp4" in broken
    assert "the clip at 3.0 s; it ends at 1.00 s" in past_the_end


@pytest.fixture
def table(tmp_path):
    encode(tmp_path / "a.mp4", map(numbered, range(25)))
    rows = "Cup final\nvideo,time (ms),label,note\na.mp4,500,goal,late\na.mp4,500,goal\n"
    return write(tmp_path / "labels.csv", rows)


def test_inspect_says_what_it_read_and_what_it_skipped(table, gar):
    write(table.parent / "Folder.jpg")
    result = gar("inspect", table.parent, "--json").json

    assert result["read"] == {
        "layout": "a table of labels, labels.csv",
        "columns": ["video", "time (ms)", "label"],
        "time_unit": "milliseconds",
        "encoding": "utf_8",
        "skipped": [
            "1 column(s): note",
            "1 line(s) of titles or comments: 1",
            "1 line(s) that repeat an earlier one: 4",
        ],
        "warnings": [],
    }
    assert (result["videos"], result["problems"]) == (1, [])
    assert "times in milliseconds" in gar("inspect", table).out


def test_an_unknown_label_to_merge_is_a_warning(table, gar):
    result = gar("inspect", table, "data.merge={gaol: shot}", "--json").json
    (problem,) = result["problems"]
    assert "data.merge names 'gaol'" in problem
    assert "Did you mean 'goal'?" in problem
    assert result["blocking"] == 0


def test_an_override_without_an_effect_is_a_warning(table, gar):
    result = gar("inspect", table, "dta.labels=x", "data.sport=generic", "--json")
    assert result.json["labels"] == {"goal": 1}
    assert "'dta.labels' has no effect" in result.err
    assert "Did you mean 'data'?" in result.err
    assert "data.sport" not in result.err
