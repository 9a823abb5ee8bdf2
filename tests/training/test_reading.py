"""Training a reader with ``gar train``."""

import json

import numpy as np
import pytest
import torch

import gar
from gar.datasets.settings import DataSettings
from gar.models.store import load_model
from gar.training.config import ReaderTraining
from gar.training.reading import new_reader
from gar.volleyball.reading import read_passages
from gar.volleyball.sights import Sights, dataset_recordings
from tests.filming import film_rally

SMALL = {
    "data.labels": "original",
    "reader.model": {"width": 32, "dilations": [1, 2]},
    "reader.sights": 96,
    "reader.steps": 40,
    "reader.people": 12,
    "reader.real": 0.2,
    "reader.classifier.epochs": 3,
    "reader.classifier.lr": 0.005,
    "reader.classifier.batch": 4,
}


def test_both_phases_learn_and_the_classifier_of_clips_is_kept(simulated, tmp_path):
    run = gar.train("volleyball-reader", simulated, tmp_path, overrides=SMALL)

    log = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [record["stage"] for record in log] == ["reader/latent"] + ["reader/classifier"] * 3
    assert log[-1]["val_loss"] < log[1]["val_loss"]  # the sights of val are always the same
    assert log[-1]["latent"] < 0.5 * log[0]["loss"]

    trained, bundled = load_model(run), load_model()
    assert trained.reader.settings.width == 32
    torch.testing.assert_close(trained.heads.state_dict(), bundled.heads.state_dict())
    torch.testing.assert_close(trained.latent.state_dict(), bundled.latent.state_dict())


def test_a_reader_with_a_backbone_learns_from_frames_and_reads_them(simulated, tmp_path):
    backbone = {"weights": "random", "size": [64, 96]}
    changes = {"reader.model.backbone": backbone, "reader.sights": 32, "reader.real": 1}
    run = gar.train("volleyball-reader", simulated, tmp_path / "run", overrides=SMALL | changes)
    reader = load_model(run).reader
    untrained = new_reader(reader.settings, seed=0)
    assert not torch.equal(reader.appearance.weight, untrained.appearance.weight)
    torch.testing.assert_close(reader.backbone.state_dict(), untrained.backbone.state_dict())

    passage, players = film_rally()
    image = np.random.default_rng(0).integers(255, size=(90, 160, 3), dtype=np.uint8)
    (seeing,) = read_passages(reader, [passage], players, reader.looks_in(lambda _: image))
    (blind,) = read_passages(reader, [passage], players, reader.looks_in(lambda _: None))
    assert np.isfinite(blind.skill).all()
    assert not np.allclose(seeing.skill, blind.skill, atol=1e-4)


def test_a_reader_needs_a_sport_that_simulates_matches(simulated, tmp_path):
    with pytest.raises(gar.GarError, match="cannot simulate matches"):
        gar.train(
            "volleyball-reader", simulated, tmp_path, overrides=SMALL | {"data.sport": "generic"}
        )


def test_a_real_touch_keeps_its_side_in_a_mirror(real):
    split = {"train": ["10"]}
    recordings = dataset_recordings(
        real / "volleyball", DataSettings(split=split), load_model().reader
    )
    batch = Sights(ReaderTraining(real=1), recordings).batch(1000 + np.arange(24))

    # The Volleyball dataset's setters and passers are on their own side of the players' middle.
    is_known = (batch["skill"] == 2) & batch["ball"][:, 1::3, 0].isfinite()
    x = batch["boxes"][..., 0].masked_fill(batch["ids"] < 0, torch.nan).nanmean(2)
    is_right = (batch["ball"][:, 1::3, 0] > x)[is_known]
    assert (is_right == batch["team"][..., 0][is_known]).float().mean() > 0.85
    assert (batch["skill"] < 0).float().mean() > 0.5, "the time between clips is not labelled"
