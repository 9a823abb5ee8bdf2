"""``VolleyballDataset``, the Volleyball dataset for a plain ``DataLoader``."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from gar import GarError, VolleyballDataset
from gar.volleyball.simulator.match import simulate_clips, write_dataset
from tests.datasets.reading import write

# Boxes are x y width height, in an image of 1280 by 720.
ANNOTATIONS = """100.jpg r-pass 0 0 640 360 digging
200.jpg l_set 128 72 128 144 setting 640 360 64 72 standing
"""

NO_ACTION = -100


@pytest.fixture(scope="module")
def clips(simulated):
    """Twelve clips of three steps, with small images."""
    return VolleyballDataset(str(simulated), "train", frames=3, stride=2, image_size=(18, 32))


def assert_same(item, expected):
    torch.testing.assert_close(item, expected, atol=0, rtol=0)


def test_an_item_by_hand(tmp_path):
    write(tmp_path / "videos/4/annotations.txt", ANNOTATIONS)
    clips = VolleyballDataset(tmp_path, "test", frames=3, actors=3)
    assert clips.names == ["4/100", "4/200"]

    item = clips[1]
    assert item.keys() == {"boxes", "visible", "label", "actions", "aspect"}
    assert clips.labels[item["label"]] == "left_set"
    assert item["aspect"] == pytest.approx(16 / 9)
    assert item["visible"].tolist() == [[False] * 3, [True, True, False], [False] * 3]
    expected_boxes = [[0.1, 0.1, 0.2, 0.3], [0.5, 0.5, 0.55, 0.6]]
    np.testing.assert_allclose(item["boxes"][1, :2], expected_boxes, atol=1e-6)

    *players, spare = item["actions"].tolist()
    assert [clips.actions[action] for action in players] == ["setting", "standing"]
    assert spare == NO_ACTION


@pytest.mark.parametrize(
    ("split", "videos"),
    [("train", {"1", "3"}), ("val", {"0"}), ("test", {"4"}), ("all", {"0", "1", "3", "4"})],
)
def test_a_split_holds_its_official_videos(simulated, split, videos):
    names = VolleyballDataset(simulated, split).names
    assert {name.split("/")[0] for name in names} == videos


def test_a_shuffling_loader_gives_every_clip_once(clips):
    batches = list(DataLoader(clips, batch_size=5, shuffle=True))
    assert batches[0]["boxes"].shape == (5, 3, 12, 4)
    assert batches[0]["images"].shape == (5, 3, 3, 18, 32)

    shuffled = torch.cat([batch["boxes"] for batch in batches]).tolist()
    in_order = [item["boxes"].tolist() for item in clips]
    assert shuffled != in_order
    assert sorted(shuffled) == sorted(in_order)


def test_a_loader_s_worker_gives_the_same_batches(clips):
    copy = pickle.loads(pickle.dumps(clips))  # which is what a spawned worker gets
    in_worker = DataLoader(copy, 5, num_workers=1)
    assert_same(list(in_worker), list(DataLoader(clips, 5)))


@pytest.mark.parametrize("index", [12, 23, -13])
def test_an_index_out_of_range_raises(clips, index):
    with pytest.raises(IndexError, match=f"{index} .* 12"):
        clips[index]


def test_iteration_ends_after_the_last_clip(clips):
    items = iter(clips)
    for _ in range(len(clips)):
        next(items)
    assert next(items, None) is None


@pytest.mark.parametrize("index", [-2, np.int64(10), torch.tensor(10), torch.tensor(-2)], ids=repr)
def test_an_index_may_be_negative_or_a_tensor(clips, index):
    assert_same(clips[index], clips[10])


@pytest.mark.parametrize("index", [1.0, "1", slice(2)], ids=repr)
def test_an_index_must_be_a_whole_number(clips, index):
    with pytest.raises(TypeError):
        clips[index]


def test_changing_an_item_does_not_change_the_dataset(clips):
    for tensor in clips[0].values():
        tensor.zero_()
    assert clips[0]["visible"].any()
    assert clips[0]["boxes"].any()


def test_images_are_the_clip_s_own_frames_in_rgb(simulated):
    with Image.open(simulated / "videos/4/50/48.jpg") as image:
        two_frames_early = np.array(image)
    size = two_frames_early.shape[:2]
    clips = VolleyballDataset(simulated, "test", frames=3, stride=2, image_size=size)

    images = clips[clips.names.index("4/50")]["images"]
    assert images.dtype == torch.uint8
    np.testing.assert_allclose(images[0].permute(1, 2, 0).int(), two_frames_early, atol=2)


def test_a_step_without_its_frame_is_black_and_shows_nobody(simulated, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    (data / "videos/4/25/24.jpg").unlink()

    item = VolleyballDataset(data, "test", frames=3, image_size=(18, 32))[0]
    assert item["images"].flatten(1).any(1).tolist() == [False, True, True]
    assert item["visible"].any(1).tolist() == [False, True, True]

    without_images = VolleyballDataset(data, "test", frames=3)[0]
    assert without_images["visible"][0].any()


@pytest.mark.parametrize(
    ("arguments", "facts"),
    [
        ({"split": "tset"}, "split=tset.*test"),
        ({"frames": 0}, "frames=0"),
        ({"frames": 2.5}, "frames=2.5"),
        ({"stride": -1}, "stride=-1"),
        ({"actors": 0}, "actors=0"),
        ({"actors": 10**6}, "count"),
        ({"labels": "fixed"}, "labels=fixed: .*corrected"),
        ({"labels": "corrected"}, "annotations_corrected"),
        ({"image_size": 224}, r"image_size=224: .*\(height, width\)"),
        ({"image_size": (3, 224, 224)}, r"image_size=.*\(height, width\)"),
        ({"image_size": (0, 224)}, r"image_size=.*\(height, width\)"),
        ({"image_size": (22.5, 40)}, r"image_size=.*\(height, width\)"),
    ],
)
def test_a_bad_argument_is_named_at_once(simulated, arguments, facts):
    with pytest.raises(GarError, match=facts):
        VolleyballDataset(simulated, **arguments)


@pytest.mark.parametrize("root", ["absent", ".", "notes.txt"])
def test_a_path_that_is_not_the_dataset_is_refused(tmp_path, root):
    write(tmp_path / "notes.txt")
    with pytest.raises(GarError, match=r"videos/1/annotations\.txt"):
        VolleyballDataset(root)


def test_what_a_partial_copy_lacks_is_named(tmp_path):
    write(tmp_path / "videos/4/annotations.txt", ANNOTATIONS)
    with pytest.raises(GarError, match="no train clips"):
        VolleyballDataset(tmp_path, "train")
    with pytest.raises(GarError, match=r"4/100.*image_size"):
        VolleyballDataset(tmp_path, "test", image_size=(18, 32))


def test_every_clip_of_the_real_dataset_loads(real):
    clips = VolleyballDataset(real / "volleyball", "all", labels="corrected")
    count = 4821
    assert len(clips) == count

    (everything,) = DataLoader(clips, batch_size=count)
    assert everything["boxes"].shape == (count, 10, 12, 4)
    assert everything["boxes"].isfinite().all()
    assert everything["visible"].flatten(1).any(1).all()
    assert everything["label"].unique().tolist() == list(range(8))


def test_videos_narrows_the_split(simulated):
    every_name = VolleyballDataset(simulated, "all").names
    expected = [name for name in every_name if name.startswith(("3/", "4/"))]
    assert VolleyballDataset(simulated, "all", videos=[4, "3"]).names == expected
    assert len(VolleyballDataset(simulated, videos=np.array([3]))) == 6


@pytest.mark.parametrize(
    ("videos", "facts"),
    [
        ([1, 4], "video 4 .*'train'.*split='all'"),
        ([99], "99.*0, 1, 3, 4"),
        ("13", "videos='13'.*list"),
        (1, "videos=1.*list"),
        ([], r"videos=\[\].*list"),
    ],
)
def test_videos_that_cannot_be_had_are_refused(simulated, videos, facts):
    with pytest.raises(GarError, match=facts):
        VolleyballDataset(simulated, videos=videos)


def test_the_dataset_gives_the_ball_only_when_asked(tmp_path):
    root = tmp_path / "data"
    write_dataset(root, videos=(0, 0, 1), clips=2, offsets=[], pillars=0, ball=True)
    (root / "volleyball_ball_annotation/4/50.txt").unlink()

    first, second = VolleyballDataset(root, "test", ball=True)
    scene, (event, _) = simulate_clips(seed=4, clips=2, pillars=0, ball=True)
    (expected,) = scene.ball_at(np.array([event.time + 3 / 25]))

    assert np.allclose(first["ball"][23].numpy() * (640, 360), expected, atol=0.51)
    assert second["ball"].shape == (41, 2)
    assert second["ball"].isnan().all()
    assert "ball" not in VolleyballDataset(root, "test")[0]


def test_the_dataset_names_a_ball_folder_that_is_not_there(simulated):
    with pytest.raises(GarError, match="volleyball_ball_annotation"):
        VolleyballDataset(simulated, ball=True)
