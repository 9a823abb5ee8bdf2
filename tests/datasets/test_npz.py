import numpy as np
import pytest

from gar import GarError
from tests.datasets.reading import read, write

TWO_CLIPS = {"features": np.ones((2, 3, 4, 5)), "label": ["Goal", "idle"]}


def test_ready_made_features_are_learned_from(tmp_path, gar):
    random = np.random.default_rng(0)
    classes = np.arange(200) % 2
    class_means = 100 + 2 * classes.reshape(-1, 1, 1, 1)
    features = class_means + random.normal(size=(200, 4, 3, 5))
    missing = random.random((200, 4, 3)) < 0.2
    features[missing] = np.nan
    labels = np.array(["idle", "goal"])[classes]
    np.savez(tmp_path / "f.npz", features=features, label=labels, video=np.arange(200) // 10)
    options = ["--data", "f.npz", "--json"]

    trained = gar("train", "features", "--out", "run", "train.latent.epochs=2", *options)
    assert trained.json["val_mca"] > 90
    assert gar("test", "--model", "run", *options).json["mca"] > 90
    assert "video" in gar("predict", "any.mp4", "--model", "run").error


def test_frame_features_take_their_labels_from_the_annotations(real):
    dataset = read(real / "volleyball", features="frame_features.npz")
    assert dataset.counts()["test"] == 1337
    assert dataset.clips[0].features.shape == (9, 1, 128)


def test_features_without_labels_are_matched_to_annotated_clips_by_name(tmp_path):
    lines = "100.jpg l_set 1 1 5 5 moving\n200.jpg r_set 1 1 5 5 moving\n"
    write(tmp_path / "videos/4/annotations.txt", lines)
    features = np.reshape([7, 8], (2, 1, 1))
    np.savez(tmp_path / "f.npz", features=features, video=[9, 4], clip=[100, 200])

    (clip,) = read(tmp_path, features="f.npz").clips
    assert (clip.name, clip.label) == ("4/200", "right_set")
    assert clip.features.tolist() == [[[8]]]


@pytest.mark.parametrize(
    ("change", "facts"),
    [
        ({"features": np.ones((2, 3))}, "'features'"),
        ({"visible": np.ones((2, 3))}, "'visible'"),
        ({"video": ["only one"]}, "'video'.* 2 "),
        ({"split": ["train", "dev"]}, "'dev'"),
        ({"visible": np.ones((2, 4, 3))}, r"\[2, 4, 3\]"),
        ({"visible": np.full((2, 3, 4), np.nan)}, "'visible'.*NaN"),
        ({"label": [1, np.nan]}, "'label'.*index 1"),
        ({"label": ["goal", np.nan]}, "'label'.*index 1"),
        ({"videos": [np.nan, 1]}, "'videos'.*index 0"),
        ({"label": [b"goal", b"\xe9"]}, "'label'.*UTF-8"),
    ],
)
def test_an_unusable_array_is_named(tmp_path, change, facts):
    np.savez(tmp_path / "f.npz", **(TWO_CLIPS | change))

    with pytest.raises(GarError, match=rf"f\.npz: .*{facts}"):
        read(tmp_path / "f.npz")


def test_an_actor_who_is_not_visible_has_nan_for_features(tmp_path):
    visible = np.ones((2, 3, 4), bool)
    visible[1, 2, 0] = False
    np.savez(tmp_path / "f.npz", visible=visible, **TWO_CLIPS)

    features = np.stack([clip.features for clip in read(tmp_path / "f.npz").clips])
    assert np.isnan(features[~visible]).all()
    assert (features[visible] == 1).all()


def test_plural_names_and_byte_strings_are_read_and_other_arrays_are_listed(tmp_path):
    np.savez(
        tmp_path / "f.npz",
        features=TWO_CLIPS["features"],
        labels=["réception".encode(), b"idle"],
        videos=[b"a", b"b"],
        splits=[b"test", b"train"],
        mask=np.ones((2, 3, 4)),
    )

    dataset = read(tmp_path / "f.npz")
    clips = [(clip.label, clip.video, clip.split) for clip in dataset.clips]
    assert clips == [("réception", "a", "test"), ("idle", "b", "train")]
    assert dataset.reading.skipped == ["1 array(s): mask"]


@pytest.mark.parametrize("shape", [(2, 12), (24,), (2, 3, 4, 1)])
def test_the_mask_may_be_flattened(tmp_path, shape):
    visible = np.arange(24) != 13
    np.savez(tmp_path / "f.npz", visible=visible.reshape(shape), **TWO_CLIPS)
    assert np.isnan(read(tmp_path / "f.npz").clips[1].features[0, 1]).all()
