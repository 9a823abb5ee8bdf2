from pathlib import Path

import pytest

from gar.datasets.clips import Clip, Dataset
from gar.datasets.opening import assign_splits
from gar.datasets.settings import SplitSettings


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
    assert "data.split names video b, which is not here" in error


def test_a_video_in_two_of_the_datasets_own_splits_is_an_error():
    clips = [clip_of("a", "goal", split="train"), clip_of("a", "foul", split="test")]
    (error,) = divided(clips).errors
    assert "video a is in two splits (test and train)" in error


def test_an_automatic_split_is_the_one_that_release_0_1_made():
    """Otherwise a saved model would be tested on videos that it was trained on."""
    dataset = divided([clip_of(f"game{number}") for number in range(8)])
    held_out = {clip.video: clip.split for clip in dataset.clips if clip.split != "train"}
    assert held_out == {"game5": "test", "game7": "val"}
