"""The ball as an actor of a recogniser, from the batch to the exported graph."""

import numpy as np
import pytest
import torch

import gar
from gar.models.features import mirrored
from gar.models.onnx import export_onnx
from gar.models.recogniser import ClipClassifier, ModelInfo, Recogniser
from gar.models.store import save_model
from tests.models.helpers import needs_export

CLIPS = 4
PLAYERS = 5
POINTS = 31


def make_model(head="attention", ball=True):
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
    model = make_model(head)
    unseen = {**batch, "ball": torch.full_like(batch["ball"], torch.nan)}

    missing = model.logits(without_ball(batch))

    assert torch.equal(model.logits(unseen), missing)
    assert not torch.allclose(model.logits(batch), missing)


def test_the_ball_has_the_last_slot_and_changes_no_player(batch):
    actors = make_model().describer(batch)
    players = make_model(ball=False).describer(batch)
    size = players.features.shape[-1]

    assert actors.kind.tolist() == [0] * PLAYERS + [1]
    assert torch.equal(actors.features[:, :, :PLAYERS, :size], players.features)
    assert not actors.features[:, :, :PLAYERS, size:].any()


def test_the_latent_model_is_told_which_actor_is_the_ball(batch):
    model = make_model()
    actors = model.describer(batch)

    as_players = model.latent.encode(actors.features, actors.visible)

    assert not torch.allclose(model.encode(actors)[:, :, -1], as_players[:, :, -1])


def test_a_mirrored_clip_gets_the_mirrored_answer(batch):
    model = make_model()
    flipped = {**batch, **mirrored(batch)}

    torch.testing.assert_close(flipped["ball"][:, 0, 0], 1 - batch["ball"][:, 0, 0])
    torch.testing.assert_close(model.logits(flipped)[:, [1, 0, 2]], model.logits(batch))


def test_influence_is_shared_among_the_players_alone(batch):
    shares = make_model().influence(batch, torch.zeros(CLIPS, dtype=torch.long))

    assert shares.shape == (CLIPS, PLAYERS)
    torch.testing.assert_close(shares.sum(1), torch.ones(CLIPS))


def test_a_crowd_cannot_take_the_slot_of_the_ball(batch):
    model = make_model()
    boxes = batch["boxes"].repeat(1, 1, 3, 1)
    visible = batch["visible"].repeat(1, 1, 3)

    crowded = ClipClassifier(model)(visible, boxes, batch["aspect"], ball=batch["ball"])

    torch.testing.assert_close(crowded, model.probabilities(batch))


def test_a_predictor_classifies_with_and_without_the_ball(batch, tmp_path):
    model = make_model()
    save_model(model, tmp_path / "model.safetensors")
    predictor = gar.load(tmp_path, device="cpu")
    clip = (batch["boxes"][0].numpy(), batch["visible"][0].numpy(), 16 / 9)
    with torch.no_grad():
        expected = model.probabilities(batch)[0]
        expected_without = model.probabilities(without_ball(batch))[0]

    assert np.allclose(predictor.classify(*clip, ball=batch["ball"][0]), expected, atol=1e-6)
    assert np.allclose(predictor.classify(*clip), expected_without, atol=1e-6)
    with pytest.raises(ValueError, match=r"ball must have the shape \[31, 2\]"):
        predictor.classify(*clip, ball=np.zeros((41, 2)))


def test_only_a_model_with_a_ball_has_that_input():
    assert "ball" not in ClipClassifier(make_model(ball=False)).input_names


@needs_export
def test_the_exported_graph_takes_a_ball_that_may_be_unseen(batch, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = make_model()
    batch["ball"][0] = torch.nan

    facts = export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {name: values.numpy() for name, values in batch.items()})

    assert facts["inputs"] == ["visible", "boxes", "aspect", "ball"]
    assert len(facts["ball_seconds"]) == POINTS
    assert np.allclose(exported, model.probabilities(batch).detach(), atol=1e-5)
