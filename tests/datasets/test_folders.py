import pytest

from gar import GarError
from tests.datasets.reading import read, write
from tests.support import SMALL_BACKBONE, TINY, moving_blobs


def test_clips_of_one_video_stay_in_one_split(tmp_path):
    for label in ("Goal", "corner kick"):
        for video in range(8):
            write(tmp_path / label / f"game{video}__0.mp4")
            write(tmp_path / label / f"game{video}__1.mp4")

    dataset = read(tmp_path)
    assert dataset.labels == ["corner_kick", "goal"]
    assert dataset.counts() == {"train": 24, "val": 4, "test": 4}
    assert len({(clip.video, clip.split) for clip in dataset.clips}) == 8


def test_a_clip_names_its_video_by_a_folder_or_a_double_underscore(tmp_path):
    write(tmp_path / "goal/alone.mp4")
    write(tmp_path / "goal/game1__0412.mp4")
    write(tmp_path / "goal/game2/first half/0031.mp4")
    write(tmp_path / "goal/game3__frames/1.jpg")
    write(tmp_path / "goal/notes.txt")

    videos = {clip.name: clip.video for clip in read(tmp_path).clips}
    assert videos == {
        "goal/alone.mp4": "goal/alone.mp4",
        "goal/game1__0412.mp4": "game1",
        "goal/game2/first half/0031.mp4": "game2",
        "goal/game3__frames": "game3",
    }


def test_folders_named_after_splits_fix_the_split(tmp_path):
    write(tmp_path / "Training/goal/a.mp4")
    write(tmp_path / "valid/corner/b.mp4")

    clips = [(clip.label, clip.split) for clip in read(tmp_path).clips]
    assert clips == [("goal", "train"), ("corner", "val")]


def test_a_folder_beside_the_splits_does_not_turn_them_into_labels(tmp_path):
    write(tmp_path / "train/goal/a.mp4")
    write(tmp_path / "test/corner/b.mp4")
    write(tmp_path / "notes/plan.txt")

    dataset = read(tmp_path)
    clips = [(clip.label, clip.split) for clip in dataset.clips]
    assert clips == [("corner", "test"), ("goal", "train")]
    assert dataset.reading.skipped[0].endswith(": notes")

    write(tmp_path / "extra/goal/c.mp4")
    with pytest.raises(GarError, match=r"extra: .*split"):
        read(tmp_path)


def test_a_folder_of_a_few_unnumbered_images_is_not_a_clip(tmp_path):
    write(tmp_path / "goal/a.mp4")
    write(tmp_path / "runs/first/confusion.png")
    assert read(tmp_path).labels == ["goal"]


def test_training_can_be_a_label(tmp_path):
    write(tmp_path / "training/day1/a.mp4")
    write(tmp_path / "match/day2/b.mp4")
    assert read(tmp_path).labels == ["match", "training"]


@pytest.mark.parametrize("stray", ["Folder.jpg", "team photo.png", "1.jpg"])
def test_a_stray_image_does_not_hide_a_folder_s_videos(tmp_path, stray):
    write(tmp_path / "goal/game1/1.mp4")
    write(tmp_path / "goal/game1/2.mp4")
    write(tmp_path / "goal/game1" / stray)

    dataset = read(tmp_path)
    assert [clip.name for clip in dataset.clips] == ["goal/game1/1.mp4", "goal/game1/2.mp4"]
    assert dataset.reading.skipped[0].endswith(f": goal/game1/{stray}")


def test_frames_beside_the_video_that_they_came_from_are_one_clip(tmp_path):
    for name in ("source.mp4", *(f"{frame}.jpg" for frame in range(10))):
        write(tmp_path / "goal/a" / name)

    dataset = read(tmp_path)
    assert [clip.name for clip in dataset.clips] == ["goal/a"]
    assert dataset.reading.skipped[0].endswith(": goal/a/source.mp4")


@pytest.fixture
def days(tmp_path):
    write(tmp_path / "day1/a.mp4")
    write(tmp_path / "day2/b.mp4")
    return tmp_path


def test_a_table_of_the_folders_videos_gives_the_labels(days):
    write(days / "labels.csv", "video,time,label\nday1/a.mp4,1,goal\nday2/b.mp4,1,corner\n")
    write(days / "players.csv", "name,number\nAnn,7\n")
    assert read(days).labels == ["corner", "goal"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("video,time,label\nc.mp4,1,goal\n", "labels.csv.* folders"),
        ("file,when,what\nday1/a.mp4,1,goal\n", "labels.csv, line 1"),
    ],
)
def test_folders_do_not_stand_in_for_an_unusable_table(days, content, message):
    write(days / "labels.csv", content)
    with pytest.raises(GarError, match=message):
        read(days)


@pytest.mark.parametrize("content", ["video,time,label\nlong.mp4,1,day1\n", "day1\nday2\n"])
def test_folders_whose_labels_a_table_repeats_are_read_with_a_warning(days, content):
    write(days / "labels.csv", content)
    dataset = read(days)
    assert dataset.labels == ["day1", "day2"]
    assert "labels.csv" in dataset.reading.warnings[0]


def test_the_custom_preset_trains_on_folders_and_starts_from_a_saved_model(tmp_path, gar, blobs):
    for index in range(6):
        folder = tmp_path / "clips" / f"label{index % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        moving_blobs(folder / f"{index}.mp4", seconds=0.5 + index / 10)
    options = ["--data", "clips", "--json"]

    trained = gar("train", "custom", "--out", "first", *TINY, *SMALL_BACKBONE, *options)
    assert trained.json["model"]
    assert gar("test", "--model", "first", *options).json["clips"] == 2

    (tmp_path / "clips/label1").rename(tmp_path / "clips/new")
    one_epoch = "train.classifier.epochs=1"
    adapted = gar("train", "adapt", "--init", "first", "--out", "second", one_epoch, *options)
    assert adapted.json["model"]
    result = gar("predict", "clips/new/1.mp4", "--model", "second", "--json").json
    assert list(result["probabilities"]) == ["label0", "new"]
