"""A model, a run and a timeline of version 2, and files of their time. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from gar import Prediction, Rally, Serve
from gar.app.reviewed import ReviewedFolder
from gar.core.outputs import Origin, OutputFolder
from gar.models.store import load_model
from tests.support import REFITTED, weight_gap

STORED = Path(__file__).with_name("v2")
TRAIN = ["train", STORED / "config.yaml", "--data", STORED / "features.npz", "--out", "run"]


@pytest.fixture
def unfinished(tmp_path):
    return shutil.copytree(STORED / "run", tmp_path / "run")


def test_a_model_gives_the_probabilities_it_gave():
    stored = json.loads((STORED / "model-output.json").read_text())
    batch = {name: torch.tensor(stored[name]) for name in ("appearance", "visible")}
    expected = torch.tensor(stored["probabilities"])

    probabilities = load_model(STORED).probabilities(batch)
    torch.testing.assert_close(probabilities, expected, atol=1e-4, rtol=0)


def test_a_model_keeps_its_own_sport():
    info = load_model(STORED).info
    assert info.sport == "generic"
    assert info.labels == ["corner_kick", "goal", "l_pass"]


@pytest.mark.usefixtures("unfinished")
def test_an_unfinished_run_resumes_to_the_model_it_would_have_made(gar):
    outcome = gar(*TRAIN, "--json")
    assert "Resuming" in outcome.err
    assert "final/latent" not in outcome.err

    model = outcome.json["model"]
    assert weight_gap(model, STORED, but=REFITTED) < 1e-3
    added = {"annotations", "videos", "arrays"}
    assert load_model(model).info.model_dump(exclude=added) == load_model(STORED).info.model_dump(
        exclude=added
    )
    assert load_model(model).info.annotations == ["labels", "unknown"]


def test_a_newer_run_is_refused_and_kept(gar, unfinished):
    run_file = unfinished / "run.json"
    stored = json.loads(run_file.read_text())
    assert stored["version"] == 2
    run_file.write_text(json.dumps({**stored, "version": 99}))

    assert "Upgrade gar" in gar(*TRAIN).error
    assert (unfinished / "checkpoint.safetensors").exists()


def test_a_timeline():
    stored = json.loads((STORED / "timeline.json").read_text())
    assert stored.pop("format") == "gar-timeline"
    assert stored.pop("version") == 2

    prediction = Prediction.load(STORED / "timeline.json")
    assert prediction.model_dump(mode="json", exclude_unset=True) == stored
    assert prediction.view == "end"
    assert prediction.events[0].player == 3
    assert prediction.ball[0] == (0.2, 0.5, 0.25)
    assert prediction.rallies == [
        Rally(start=0.1, end=1.6, serve=Serve(time=0.2, side="far"), winner="near"),
        Rally(start=1.8, end=2.0, serve=None, winner=None),
    ]


def test_corrections_and_movement_open():
    folder = ReviewedFolder(STORED)
    match = folder.match()
    assert match.teams.names == ("Lions", "Owls")
    assert [event.time for event in match.events if event.confidence == 1] == [1.5]
    assert len(match.events) == len(match.prediction.events)
    assert (match.rallies[0].winner, match.rallies[0].opens_set) == ("near", True)
    assert folder.players().at(0.2).boxes[0] == pytest.approx([0.1, 0.2, 0.3, 0.6])


def test_a_record_of_outputs_opens():
    Path(".gar").mkdir()
    shutil.copy(STORED / "outputs.json", ".gar")
    Path("metrics.json").write_text("{}")
    assert OutputFolder(Path(), Origin(command="test"), []).earlier_origin().input == "data"
