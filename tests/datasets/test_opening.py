import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gar as api
from gar.datasets.clips import Clip, Dataset
from gar.datasets.opening import assign_splits, mirror_indices
from gar.datasets.settings import SplitSettings
from tests.datasets.reading import write
from tests.support import encode, numbered


def clip_of(video, label="goal", split=None):
    return Clip(f"{video}/{label}", video, time=0.0, label=label, split=split)


def divided(clips, **videos_by_split):
    dataset = Dataset(Path("data"), clips)
    assign_splits(dataset, SplitSettings(**videos_by_split))
    return dataset


@pytest.mark.parametrize(
    ("videos", "train", "val", "test"),
    [(1, 1, 0, 0), (2, 1, 0, 1), (3, 1, 1, 1), (20, 14, 3, 3)],
)
def test_an_automatic_split_always_leaves_a_video_to_train_on(videos, train, val, test):
    dataset = divided([clip_of(f"game{number}") for number in range(videos)])
    assert dataset.counts() == {"train": train, "val": val, "test": test}


def test_a_rare_label_reaches_every_split():
    goals = [clip_of(f"goal{number}") for number in range(20)]
    fouls = [clip_of(f"foul{number}", label="foul") for number in range(3)]
    divided(goals + fouls)
    assert {clip.split for clip in fouls} == {"train", "val", "test"}


def test_the_config_replaces_the_datasets_split_and_leaves_unnamed_videos_out():
    dataset = divided([clip_of("a", split="train"), clip_of("b", split="train")], test=["a"])
    assert [clip.split for clip in dataset.clips] == ["test", None]
    assert dataset.errors == []


def test_a_video_that_is_not_there_is_an_error():
    (error,) = divided([clip_of("a")], train=["a", "b"]).errors
    assert "data.split" in error
    assert "video b" in error


def test_a_video_in_two_of_the_datasets_own_splits_is_an_error():
    clips = [clip_of("a", "goal", split="train"), clip_of("a", "foul", split="test")]
    (error,) = divided(clips).errors
    assert "video a" in error
    assert "test and train" in error


def test_an_automatic_split_never_changes():
    """Otherwise a saved model would be tested on videos that it was trained on."""
    dataset = divided([clip_of(f"game{number}") for number in range(8)])
    held_out = {clip.video: clip.split for clip in dataset.clips if clip.split != "train"}
    assert held_out == {"game5": "test", "game7": "val"}


def test_a_side_without_a_declared_partner_turns_flipping_off():
    labels = ["attack_left", "attack_right", "pause"]
    assert mirror_indices(labels, []) is None
    assert mirror_indices(labels, [("attack_left", "attack_right")]) == [1, 0, 2]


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
    assert "1 of its 10 frames" in problems
    assert "50.txt" in problems
    assert "'l_serve'" in problems
    assert "3/925" in problems
    assert "video 3 " in problems
    assert result["blocking"] == 2

    refused = gar("train", "volleyball-boxes", "--data", root, "--out", "run")
    assert "line 7" in refused.error
    assert not (tmp_path / "run").exists()


def test_inspect_notes_a_copy_that_is_too_short_for_following_the_ball(simulated, gar):
    problems = gar("inspect", simulated, "--config", "volleyball", "--json").json["problems"]
    assert len(problems) == 24
    assert "20 of its 31 frames" in problems[0]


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
    assert "3.0 s" in past_the_end
    assert "1.00 s" in past_the_end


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
    assert "'gaol'" in problem
    assert "'goal'" in problem
    assert result["blocking"] == 0


def test_an_override_without_an_effect_is_a_warning(table, gar):
    result = gar("inspect", table, "dta.labels=x", "data.sport=generic", "--json")
    assert result.json["labels"] == {"goal": 1}
    assert "'dta.labels'" in result.err
    assert "'data'" in result.err
    assert "data.sport" not in result.err


def test_a_table_and_an_npz_are_inspected_without_torch(table):
    np.savez("f.npz", features=np.ones((2, 3, 4)), label=["r_set", "l_set"])
    script = """
import sys, pathlib
from gar.datasets.opening import inspect_dataset, inspection_settings
for path in sys.argv[1:]:
    print(inspect_dataset(pathlib.Path(path), inspection_settings(None, []))["sport"])
print("torch" in sys.modules)
"""
    paths = [table, Path("f.npz").resolve()]
    checkout = Path(api.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], cwd=checkout)
    assert printed.split() == [b"generic", b"volleyball", b"False"]
