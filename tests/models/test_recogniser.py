from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.testing import assert_close

import gar
from gar.models.features import collate, mirrored, sample_of
from gar.models.geometry import mirror_boxes
from gar.models.recogniser import ClipClassifier, ModelInfo, Recogniser, stable_argsort
from gar.models.store import load_model, save_model
from gar.perception.tracks import Tracks
from tests.models.helpers import BOX_PRESETS, JUNK, MIRROR, fill_missing, small_model
from tests.support import SMALL_BACKBONE, random_batch


@pytest.mark.parametrize("preset", BOX_PRESETS)
def test_a_missing_actor_s_features_change_no_logit_and_get_no_gradient(preset):
    model = small_model(preset, "actors.precomputed=6")
    actors = model.describer(random_batch() | {"appearance": torch.randn(3, 3, 5, 6)})
    expected = model(actors)

    for junk in JUNK:
        spoilt = fill_missing(actors.features, actors.visible, junk).requires_grad_()
        logits = model(replace(actors, features=spoilt))
        (gradient,) = torch.autograd.grad(logits.sum(), spoilt)
        assert torch.equal(logits, expected)
        assert not gradient[~actors.visible].any()


@pytest.mark.parametrize("preset", BOX_PRESETS)
def test_the_order_of_the_actors_does_not_matter(preset):
    model = small_model(preset).double()
    batch = random_batch(dtype=torch.float64)
    order = [3, 0, 4, 1, 2]
    shuffled = {name: batch[name][:, :, order] for name in ("boxes", "visible")}
    assert_close(model.logits(batch | shuffled), model.logits(batch))


def test_spare_slots_do_not_change_the_attention_model():
    model = small_model()
    batch = random_batch()
    padded = dict(batch)
    for name in ("boxes", "visible"):
        padded[name] = torch.cat([batch[name], torch.zeros_like(batch[name])], dim=2)
    assert_close(model.logits(padded), model.logits(batch))


def test_a_mirrored_clip_gets_the_mirrored_label():
    model = load_model()
    batch = random_batch(count=12)
    flipped = model.probabilities(batch | {"boxes": mirror_boxes(batch["boxes"])})
    assert_close(flipped[:, MIRROR], model.probabilities(batch), atol=1e-4, rtol=0)


def test_the_temperature_divides_the_logits():
    model = small_model(temperature=2.5)
    batch = random_batch()
    expected = torch.softmax(model.logits(batch) / 2.5, dim=-1)
    assert_close(model.probabilities(batch), expected)


def test_influence_is_shared_among_the_visible_only():
    batch = random_batch()
    shares = load_model().influence(batch, batch["label"])
    assert_close(shares.sum(1), torch.ones(3))
    assert torch.equal(shares > 0, batch["visible"].any(1))


def test_influence_is_each_actor_s_share_of_the_gradient_of_the_log_odds():
    model = small_model()
    batch = random_batch(clips=1)
    actors = model.describer(batch)
    label = 5

    def log_odds(z):
        (logits,) = model.classify(z, actors).logits.mean(0)
        return logits[label] - logits.mean()

    gradient = jacobian(log_odds, model.encode(actors))
    norms = torch.linalg.vector_norm(gradient, dim=(1, 3))
    assert_close(model.influence(batch, torch.tensor([label])), norms / norms.sum())


def test_the_stable_sort_keeps_ties_in_their_order():
    keys = torch.randint(4, (20, 30)).float()
    keys[keys == 3] = torch.inf
    assert torch.equal(stable_argsort(keys), keys.argsort(stable=True))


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
        ({"visible": np.ones(5)}, r"visible .*\[5\]"),
        ({"visible": np.ones((0, 5))}, r"visible .*\[0, 5\]"),
        ({"boxes": np.ones((3, 4, 4))}, r"boxes .*\[3, 5, 4\].*\[3, 4, 4\]"),
        ({"boxes": np.full((3, 5, 4), np.nan)}, "boxes .*finite"),
        ({"boxes": np.tile([320, 200, 380, 400], (3, 5, 1))}, "boxes .*pixels"),
        ({"boxes": np.tile([1, 2, 4, 8], (3, 5, 1))}, "boxes .*pixels"),
        ({"boxes": np.tile([-3, 0.2, 0.2, 0.6], (3, 5, 1))}, r"0\.\.1"),
        ({"boxes": np.tile([0.5, 0.1, 0.1, 0.3], (3, 5, 1))}, "x1 y1 x2 y2"),
        ({"boxes": np.tile([0.1, 0.5, 0.2, 0.3], (3, 5, 1))}, "x1 y1 x2 y2"),
        ({"aspect": None}, "aspect"),
        ({"aspect": [1280, 720]}, "aspect .*2"),
        ({"aspect": 0}, "aspect .*0"),
    ],
)
def test_a_mistake_is_explained(predictor, clip, change, message):
    with pytest.raises(ValueError, match=message):
        predictor.classify(**clip | change)


def test_a_box_may_stick_out_of_the_image_and_a_missing_one_may_be_anything(predictor, clip):
    clip["boxes"][:] = torch.tensor([-0.2, 0.7, 0.1, 1.3])
    clip["boxes"][~clip["visible"]] = torch.tensor([640.0, 360.0, 0.0, 0.0])
    assert predictor.classify(**clip).sum() == pytest.approx(1)


def test_a_ball_in_pixels_is_refused(predictor, clip):
    ball = np.full((predictor.model.info.actors.ball.frames, 2), np.nan)
    ball[0] = (640, 120)
    with pytest.raises(ValueError, match=r"ball .*pixels"):
        predictor.classify(**clip, ball=ball)


CLIPS = 4
PLAYERS = 5
POINTS = 31


def ball_model(head="attention", ball=True):
    torch.manual_seed(0)
    info = ModelInfo(
        actors={"frames": 3, "stride": 5, "count": PLAYERS, "ball": {} if ball else None},
        model={"latent": {"size": 4}, "head": {"kind": head, "width": 8, "depth": 1}},
        labels=["left", "right", "pause"],
        mirror=[1, 0, 2],
    )
    return Recogniser(info).eval()


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(1)
    corners = 0.7 * torch.rand(CLIPS, 3, PLAYERS, 2, generator=generator)
    ball = torch.rand(CLIPS, POINTS, 2, generator=generator)
    ball[:, 3:9] = torch.nan
    return {
        "boxes": torch.cat([corners, corners + torch.tensor([0.05, 0.2])], dim=-1),
        "visible": torch.ones(CLIPS, 3, PLAYERS, dtype=torch.bool),
        "aspect": torch.full((CLIPS,), 16 / 9),
        "ball": ball,
    }


def without_ball(batch):
    return {name: values for name, values in batch.items() if name != "ball"}


@pytest.mark.parametrize("head", ["attention", "mlp"])
def test_the_ball_counts_and_a_batch_without_one_has_it_missing(batch, head):
    model = ball_model(head)
    unseen = {**batch, "ball": torch.full_like(batch["ball"], torch.nan)}

    missing = model.logits(without_ball(batch))

    assert torch.equal(model.logits(unseen), missing)
    assert not torch.allclose(model.logits(batch), missing)


def test_the_latent_model_is_told_which_actor_is_the_ball(batch):
    model = ball_model()
    actors = model.describer(batch)

    as_players = model.latent.encode(actors.features, actors.visible)

    assert not torch.allclose(model.encode(actors)[:, :, -1], as_players[:, :, -1])


def test_a_mirrored_clip_gets_the_mirrored_answer(batch):
    model = ball_model()
    flipped = {**batch, **mirrored(batch)}

    torch.testing.assert_close(flipped["ball"][:, 0, 0], 1 - batch["ball"][:, 0, 0])
    torch.testing.assert_close(model.logits(flipped)[:, [1, 0, 2]], model.logits(batch))


def test_influence_is_shared_among_the_players_alone(batch):
    shares = ball_model().influence(batch, torch.zeros(CLIPS, dtype=torch.long))

    assert shares.shape == (CLIPS, PLAYERS)
    torch.testing.assert_close(shares.sum(1), torch.ones(CLIPS))


def test_a_crowd_cannot_take_the_slot_of_the_ball(batch):
    model = ball_model()
    boxes = batch["boxes"].repeat(1, 1, 3, 1)
    visible = batch["visible"].repeat(1, 1, 3)

    crowded = ClipClassifier(model)(visible, boxes, batch["aspect"], ball=batch["ball"])

    torch.testing.assert_close(crowded, model.probabilities(batch))


def test_a_predictor_classifies_with_and_without_the_ball(batch, tmp_path):
    model = ball_model()
    save_model(model, tmp_path / "model.safetensors")
    predictor = gar.load(tmp_path, device="cpu")
    clip = (batch["boxes"][0].numpy(), batch["visible"][0].numpy(), 16 / 9)
    with torch.no_grad():
        expected = model.probabilities(batch)[0]
        expected_without = model.probabilities(without_ball(batch))[0]

    assert np.allclose(predictor.classify(*clip, ball=batch["ball"][0]), expected, atol=1e-6)
    assert np.allclose(predictor.classify(*clip), expected_without, atol=1e-6)
    with pytest.raises(ValueError, match=r"ball .*\[31, 2\]"):
        predictor.classify(*clip, ball=np.zeros((41, 2)))


def test_only_a_model_with_a_ball_has_that_input():
    assert "ball" not in ClipClassifier(ball_model(ball=False)).input_names
