"""What a paper needs: figures by class, hidden actors, sweeps, LaTeX and ``gar explain``."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import gar as api
from gar.models.jacobians import jacobians, reconstruction_r2
from gar.models.store import load_model
from gar.training.evaluate import clip_probabilities, read_split
from gar.training.metrics import by_class
from tests.support import SMALL_BACKBONE, TINY

WITH_ALL_ACTORS = [*TINY, *SMALL_BACKBONE, "data.boxes=annotated", "actors.ball={frames: 3}"]


@pytest.fixture(scope="module")
def image_run(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    changes = [*WITH_ALL_ACTORS, f"data.cache={folder / 'cache'}"]
    return api.train("volleyball", simulated, folder / "run", changes)


def whole_batch(model, data, split="test"):
    clips = read_split(model, Path(data), split).data
    return clips.batch(np.arange(len(clips)))


def test_each_label_has_its_figures_and_an_unanswered_clip_is_a_miss():
    scores = by_class(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, -1, 1]), ["a", "b", "c"])
    assert scores["confusion"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    two_thirds = pytest.approx(200 / 3)
    assert scores["per_class"] == {
        "a": {"clips": 4, "recall": 50, "precision": 100, "f1": two_thirds},
        "b": {"clips": 1, "recall": 100, "precision": 50, "f1": two_thirds},
        "c": {"clips": 0, "recall": None, "precision": None, "f1": None},
    }


def test_the_command_gives_them_and_hides_actors(gar, simulated):
    command = ["test", "--data", simulated, "--labels", "original", "--json"]
    clear = gar(*command).json
    assert list(clear["per_class"]) == api.load().labels
    assert 100 * np.trace(clear["confusion"]) / 6 == pytest.approx(clear["mca"])

    blind = gar(*command, "--hide", 1).json
    assert np.count_nonzero(np.sum(blind["confusion"], axis=0)) == 1  # one answer to every clip
    assert "0.3" in gar(*command, "--hide", 30).error


def test_the_ball_and_the_scene_are_hidden_as_often_as_the_people(image_run, simulated):
    model = load_model(image_run)
    held_out = read_split(model, simulated, "all")
    seen = []
    model.describer.register_forward_hook(lambda *call: seen.append(call[-1].visible.sum((0, 1))))
    model.describer.register_forward_pre_hook(
        lambda _, call: (call[0] | {"ball": torch.full_like(call[0]["ball"], 0.5)},)
    )
    clip_probabilities(model, held_out)
    clip_probabilities(model, held_out, hidden=0.5)
    assert (seen[-1] / seen[0])[-2:].tolist() == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_model_of_images_is_tested_with_the_mirror_image_too(image_run, simulated):
    model = load_model(image_run)
    held_out = read_split(model, simulated, "test")
    clips = held_out.data
    clips.mirror = model.info.mirror
    with torch.no_grad():
        plain, flipped = model(model.describer(clips.batch(np.arange(12)))).split(6)
    expected = ((plain + flipped[:, model.info.mirror]) / 2).softmax(1)
    np.testing.assert_allclose(clip_probabilities(model, held_out), expected, atol=1e-5)


def test_a_sweep_has_a_row_for_each_value_and_a_table_in_latex(gar, simulated):
    Path("my_50%.yaml").write_text("extends: volleyball-boxes")
    options = ["--data", simulated, "--seeds", 1, "--out", "table", "--json"]
    sweep = ["--sweep", "model.latent.size=2,6"]
    rows = gar("benchmark", "my_50%.yaml", *TINY, *sweep, *options).json

    assert [row["swept"] for row in rows] == [{"model.latent.size": 2}, {"model.latent.size": 6}]
    assert rows[0]["parameters"] < rows[1]["parameters"]
    lines = Path("table/benchmark.tex").read_text().splitlines()
    body = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    assert [line.split(" & ")[0] for line in body] == [
        rf"my\_50\%.yaml+model.latent.size={size}" for size in (2, 6)
    ]
    assert f"{rows[0]['mca']:.1f}" in body[0]

    values = {"model.latent.size": np.array([2, 6])}
    assert api.benchmark("my_50%.yaml", simulated, "table", TINY, seeds=1, sweep=values) == rows


def test_explain_draws_the_missing_and_lists_the_mistakes_of_the_test(gar, image_run, simulated):
    options = ["--model", image_run.model, "--data", simulated, "--out", "out"]
    result = gar("explain", *options, "--clip", "4/50", "--mistakes", 1, "--json").json

    assert result["wrong"] == round(6 - 6 * api.evaluate(image_run, simulated)["mca"] / 100) > 1
    page = Path(result["page"]).read_text()
    assert all(mistake["clip"] in page for mistake in result["mistakes"])
    assert list(result["sparsity"]) == ["decoder", "transition", "classifier"]
    assert Path("out/jacobians.png").exists()

    (clip,) = result["clips"]
    assert sum(clip["influence"]) == pytest.approx(1, abs=1e-5)
    is_yellow = (np.asarray(Image.open(clip["picture"]).convert("RGB")) == (255, 215, 0)).all(-1)
    assert is_yellow.mean() > 0.002  # the ball is missing
    assert "--split all" in gar("explain", *options, "--split", "train", "--clip", "4/50").error


def test_a_label_stays_text_on_the_page():
    features = np.random.default_rng(0).normal(size=(40, 2, 3))
    np.savez("own.npz", features=features, label=["<script>a", "$b$&"] * 20)
    run = api.train("features", "own.npz", "run", [*TINY, "train.protocol=final"])
    page = Path(api.explain(run, "own.npz", "out", split="all", mistakes=1)["page"]).read_text()
    assert "&lt;script&gt;a" in page
    assert "<script" not in page
    assert "<script" not in Path("run/README.md").read_text().replace(r"\<", "")


def test_the_jacobians_show_a_latent_that_nothing_uses(box_run, simulated):
    model = load_model(box_run)
    with torch.no_grad():
        model.latent.decoder[0].weight[:, 1] = 0
        model.heads[0].over_time.embed.weight[:, 2] = 0
        model.latent.prior.flow.hidden.weight[:, 3] = 0
        model.latent.prior.flow.skip[:, 3] = 0
    found = jacobians(model, whole_batch(model, simulated))
    unused = {name: np.flatnonzero(~matrix.any(0)).tolist() for name, matrix in found.items()}
    assert unused == {"decoder": [1], "classifier": [2], "transition": [3]}


def test_a_datasets_clip_has_the_latents_and_the_influence_of_explain(image_run, simulated):
    item = api.VolleyballDataset(simulated, "test", frames=2, image_size=(360, 640))[0]
    encoding = api.load(image_run).encode(item)
    model = load_model(image_run)
    batch = whole_batch(model, simulated)
    with torch.no_grad():
        latents = model.encode(model.describer(batch))[0]

    np.testing.assert_allclose(encoding.latents, latents[:, :16], atol=1e-2)
    np.testing.assert_allclose(encoding.scene_latents, latents[:, -1], atol=1e-2)
    assert encoding.ids[0].tolist() == [*range(12), -1, -1, -1, -1]
    assert (encoding.influence > 0).tolist() == encoding.visible.any(0).tolist()


def test_a_saved_model_rebuilds_real_boxes_about_as_well_as_phase_1_did(real):
    data = real / "volleyball"
    changes = [*TINY, "train.protocol=train", "data.split={train: [7, 10, 13]}"]
    changes += ["model.latent={size: 16, width: 64}", "train.latent={epochs: 8, batch: 32}"]
    changes += ["train.classifier={epochs: 10, batch: 32}"]

    def r2(name, *more):
        model = load_model(api.train("volleyball-boxes", data, name, [*changes, *more]))
        return reconstruction_r2(model, whole_batch(model, data, "train"))

    after_phase_1 = r2("still", "train.freeze_encoder=true")
    assert after_phase_1 > 0.7
    assert r2("moved") > after_phase_1 - 0.05


@pytest.mark.parametrize("name", ["bundled", "bundled-boxes"])
def test_a_bundled_models_decoder_rebuilds_real_boxes(real, name):
    model = api.load(name).model
    assert reconstruction_r2(model, whole_batch(model, real / "volleyball", "val")) > 0.75
