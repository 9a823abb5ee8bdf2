import shutil

import pytest
from PIL import Image

from gar import GarError
from gar.datasets.nba import LABELS
from gar.datasets.opening import open_dataset
from gar.models.store import load_model
from gar.training.config import load_train_config
from tests.datasets.reading import read, read_unchecked, write
from tests.support import TINY, blob_picture

TRAIN_GAME = 21800909
TEST_GAME = 21801058
DFGAR_FRAMES = range(2, 72, 4)


def write_game(root, game, labels=LABELS):
    lines = [f"{number}.mp4\t{label}\n" for number, label in enumerate(labels)]
    write(root / f"videos/{game}/annotations.txt", "".join(lines))


def write_frames(folder, frames):
    folder.mkdir()
    for frame in frames:
        Image.fromarray(blob_picture(frame / 50)).save(folder / f"{frame:06}.jpg")


@pytest.fixture
def nba(tmp_path):
    """Two games, with a clip of each label and no frames."""
    root = tmp_path / "nba"
    write(root / "train_video_ids", f"{TRAIN_GAME},")
    write(root / "test_video_ids", f"{TEST_GAME},")
    write_game(root, TRAIN_GAME)
    write_game(root, TEST_GAME)
    return root


def test_the_nine_labels_keep_their_spelling_and_the_games_their_split(nba, gar):
    report = gar("inspect", nba, "--json").json
    assert report["sport"] == "nba"
    assert report["clips"] == {"train": 9, "val": 0, "test": 9}
    assert report["labels"] == dict.fromkeys(LABELS, 2)
    assert "3p-fail.-def." in report["labels"]
    assert report["blocking"] == 0


def test_the_labels_keep_their_spelling_in_a_table_of_ones_own(tmp_path):
    write(tmp_path / "game.mp4")
    table = write(tmp_path / "l.csv", "video,time,label\ngame.mp4,1,3p-succ.\ngame.mp4,9,2p-succ.")
    assert read_unchecked(table).labels == ["2p-succ.", "3p-succ."]


def test_labels_can_be_merged_by_their_published_names(nba):
    labels = read(nba, merge={"2p-layup-succ.": "2p-succ."}).labels
    assert labels == [label for label in LABELS if label != "2p-layup-succ."]


def test_the_classes_match_the_clips_under_another_sport(nba):
    dataset = read(nba, sport="generic")
    assert len(dataset.labels) == 9
    assert {clip.label for clip in dataset.clips} == set(dataset.labels)


def test_every_sixth_training_game_is_for_validation(nba):
    games = [TRAIN_GAME + offset for offset in range(12)]
    for game in games:
        write_game(nba, game)
    write(nba / "train_video_ids", "".join(f"{game}," for game in reversed(games)))

    val = {int(clip.video) for clip in read(nba).clips if clip.split == "val"}
    assert val == {games[5], games[11]}


@pytest.mark.parametrize("text", ["1,2,", "1,2", "1, 2,\r\n", "1\n2\n", "1,\n2,\n", "\ufeff1 2"])
def test_a_list_of_games_can_be_typed_in_several_ways(nba, text):
    write_game(nba, 1)
    write_game(nba, 2)
    write(nba / "train_video_ids", text)

    dataset = read(nba)
    assert {clip.video for clip in dataset.clips if clip.split == "train"} == {"1", "2"}
    assert str(TRAIN_GAME) in dataset.notes[-1]


def test_the_preset_sees_the_frames_on_which_dfgar_tests(nba):
    write_frames(nba / f"videos/{TRAIN_GAME}/0", range(72))
    config = load_train_config("nba")
    dataset = open_dataset(nba, config.data, config.actors)

    clip = dataset.clips[0]
    assert clip.footage.names == tuple(f"{frame:06}.jpg" for frame in DFGAR_FRAMES)
    assert clip.tracks is None
    assert "8 of 9 clips" in dataset.notes[0]


def test_the_preset_trains_and_tests(nba, gar, blobs):
    for game in (TRAIN_GAME, TEST_GAME):
        write_game(nba, game, ["3p-fail.-def.", "3p-fail.-off."])
        write_frames(nba / f"videos/{game}/0", DFGAR_FRAMES)
        write_frames(nba / f"videos/{game}/1", DFGAR_FRAMES)
    small = [*TINY, "actors.backbone={weights: random, size: [32, 32], stage: 1}"]

    assert gar("train", "nba", "--data", nba, "--out", "run", *small, "--json").json["model"]
    assert load_model("run").info.labels == list(LABELS)
    assert gar("test", "--model", "run", "--data", nba, "--json").json["clips"] == 2


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        ("1.mp4\t3p-fail-def", r"'3p-fail-def'.*'3p-fail\.-def\.'"),
        ("1.mp4", r"12\.mp4"),
        ("one.mp4\t2p-succ.", r"12\.mp4"),
        ("0.mp4\t3p-succ.", "clip 0 "),
    ],
)
def test_a_faulty_annotation_is_named_with_its_line(nba, line, facts):
    write(nba / f"videos/{TRAIN_GAME}/annotations.txt", f"0.mp4\t2p-succ.\n{line}\n")
    with pytest.raises(GarError, match=rf"annotations\.txt, line 2: .*{facts}"):
        read(nba)


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (f"{TEST_GAME},{TRAIN_GAME},", f"game {TRAIN_GAME} .*both"),
        (f"{TEST_GAME},7,", " 7\\b.*data.split"),
        (f"{TEST_GAME},final,", "test_video_ids, line 1: .*final"),
        ("\n", "test_video_ids: "),
    ],
)
def test_a_faulty_list_of_games_is_refused(nba, text, facts):
    write(nba / "test_video_ids", text)
    with pytest.raises(GarError, match=facts):
        read(nba)


def test_without_its_lists_it_is_not_taken_for_volleyball(nba):
    with pytest.raises(GarError, match="train_video_ids"):
        read(nba / "videos")


def test_a_partial_copy_is_read_with_a_split_of_ones_own(nba):
    shutil.rmtree(nba / f"videos/{TEST_GAME}")
    assert read(nba, split={"train": [TRAIN_GAME]}).counts()["train"] == 9


def test_a_game_without_clips_is_noted(nba):
    annotations = write(nba / f"videos/{TEST_GAME}/annotations.txt")
    assert any(str(annotations) in note for note in read(nba).notes)
