import numpy as np
import pytest
import torch
from torch.testing import assert_close

import gar
from gar.models.features import collate, sample_of
from gar.models.recogniser import ClipClassifier
from gar.perception.tracks import Tracks
from tests.models.helpers import fill_missing, small_model
from tests.support import SMALL_BACKBONE, random_batch

ASPECT = 16 / 9


def window_of(boxes, visible, steps):
    """The ``Tracks`` of ``steps`` steps around the key frame of one clip."""
    tracks = Tracks.empty(steps, visible.shape[1])
    for step in range(steps):
        source = len(visible) // 2 + step - steps // 2
        if 0 <= source < len(visible):
            tracks.boxes[step] = boxes[source]
            tracks.visible[step] = visible[source]
    return tracks


def classify(model, batch):
    classifier = ClipClassifier(model)
    return classifier(**{name: batch[name] for name in classifier.input_names})


@pytest.fixture(scope="module")
def predictor():
    return gar.load(device="cpu")


@pytest.fixture
def clip():
    batch = random_batch(clips=1)
    return {"boxes": batch["boxes"][0], "visible": batch["visible"][0], "aspect": ASPECT}


@pytest.mark.parametrize("window", [3, 4])
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 9, 40])
@pytest.mark.parametrize("actors", [2, 5, 40])
def test_a_clip_of_any_size_is_cut_as_training_cuts_it(window, steps, actors):
    model = small_model("volleyball-boxes+mlp-head", f"actors.frames={window}")
    batch = random_batch(clips=4, steps=steps, count=actors)
    batch["visible"][:, steps // 2] &= torch.rand(4, actors) < 3 / actors  # leaves slots to win
    batch["visible"][:, steps // 2, 0] = True

    samples = []
    for boxes, visible in zip(batch["boxes"].numpy(), batch["visible"].numpy(), strict=True):
        tracks = window_of(boxes, visible, window).with_count(5)
        samples.append(sample_of(tracks, ASPECT))

    assert_close(classify(model, batch), model.probabilities(collate(samples)))


def test_an_actor_seen_only_in_the_key_frame_beats_those_seen_at_every_other_step():
    model = small_model("volleyball-boxes", "actors.count=1")
    batch = random_batch(clips=1, count=2)
    batch["visible"] = torch.tensor([[[True, False], [False, True], [True, False]]])
    second_alone = {name: batch[name][:, :, 1:] for name in ("boxes", "visible")}
    assert_close(classify(model, batch), model.probabilities(batch | second_alone))


def test_an_actor_s_appearance_goes_with_its_box():
    model = small_model("volleyball", *SMALL_BACKBONE, "actors.count=8")
    batch = random_batch(steps=2, count=8)
    batch["appearance"] = torch.randn(3, 2, 8, model.describer.appearance_size)
    batch["scene"] = torch.randn(3, 2, model.describer.appearance_size)
    batch["ball"] = torch.rand(3, 31, 2)
    assert_close(classify(model, batch), model.probabilities(batch))


def test_ready_made_features_keep_their_slots():
    features = ["actors.precomputed=6", "actors.geometry=false"]
    model = small_model("volleyball-boxes+mlp-head", *features, mirror=None)
    batch = {"visible": random_batch()["visible"], "appearance": torch.randn(3, 3, 5, 6)}
    assert ClipClassifier(model).input_names == ["visible", "appearance"]
    assert_close(classify(model, batch), model.probabilities(batch))


def test_a_clip_with_nobody_in_the_window_is_uniform():
    batch = random_batch(clips=2, steps=9)
    batch["visible"][0, 3:6] = False
    empty, other = classify(small_model(), batch)
    assert_close(empty, torch.full((8,), 1 / 8))
    assert other.std() > 0


def test_a_missing_actor_s_box_may_be_nan(predictor, clip):
    expected = predictor.classify(**clip)
    clip["boxes"] = fill_missing(clip["boxes"], clip["visible"], torch.nan)
    assert np.array_equal(predictor.classify(**clip), expected)


def test_arrays_lists_and_batches_of_any_dtype_give_the_same(predictor, clip):
    expected = predictor.classify(**clip)
    boxes = clip["boxes"].double().numpy()
    mask = clip["visible"].numpy() * np.uint8(255)

    from_lists = predictor.classify(boxes.tolist(), mask.tolist(), ASPECT)
    from_batch = predictor.classify(np.stack([boxes, boxes]), np.stack([mask, mask]), ASPECT)

    assert expected.shape == (8,)
    assert_close(from_lists, expected)
    assert_close(from_batch, np.stack([expected, expected]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"visible": np.ones(5)}, r"visible must be \[T, N\] or \[B, T, N\]"),
        ({"visible": np.ones((0, 5))}, r"its shape is \[0, 5\]"),
        ({"boxes": np.ones((3, 4, 4))}, r"boxes must have the shape \[3, 5, 4\], not \[3, 4, 4\]"),
        ({"boxes": np.full((3, 5, 4), np.nan)}, "boxes must be finite"),
        ({"boxes": np.tile([320, 200, 380, 400], (3, 5, 1))}, "seem to be in pixels"),
        ({"boxes": np.tile([1, 2, 4, 8], (3, 5, 1))}, "seem to be in pixels"),
        ({"boxes": np.tile([-3, 0.2, 0.2, 0.6], (3, 5, 1))}, r"far outside 0\.\.1"),
        ({"boxes": np.tile([0.5, 0.1, 0.1, 0.3], (3, 5, 1))}, "ends before it begins.*x1 y1 x2 y2"),
        ({"boxes": np.tile([0.1, 0.5, 0.2, 0.3], (3, 5, 1))}, "ends before it begins"),
        ({"aspect": None}, "This model needs aspect"),
        ({"aspect": [1280, 720]}, "one number or one for each clip"),
        ({"aspect": 0}, "width over its height"),
    ],
)
def test_a_mistake_is_explained(predictor, clip, change, message):
    with pytest.raises(ValueError, match=message):
        predictor.classify(**clip | change)


def test_a_box_may_stick_out_of_the_image_and_a_missing_one_may_be_anything(predictor, clip):
    clip["boxes"][:] = torch.tensor([-0.2, 0.7, 0.1, 1.3])
    clip["boxes"][~clip["visible"]] = torch.tensor([640.0, 360.0, 0.0, 0.0])
    assert predictor.classify(**clip).sum() == pytest.approx(1)


def test_a_ball_in_pixels_is_refused(clip):
    predictor = gar.load("bundled", device="cpu")
    ball = np.full((predictor.model.info.actors.ball.frames, 2), np.nan)
    ball[0] = (640, 120)
    with pytest.raises(ValueError, match="ball must be in fractions of the image"):
        predictor.classify(**clip, ball=ball)
