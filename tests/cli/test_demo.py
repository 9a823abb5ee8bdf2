from pathlib import Path
from unittest.mock import Mock

from gar import GarError
from gar.cli import demo
from gar.video.read import open_source
from tests.support import SMALL_BACKBONE


def test_the_demo_says_that_it_is_simulated_and_makes_a_video(gar, monkeypatch):
    monkeypatch.setattr(demo, "VIDEOS_BY_SPLIT", (1, 1, 1))
    monkeypatch.setattr(demo, "CLIPS_PER_VIDEO", 4)
    monkeypatch.setattr(demo, "MATCH_SECONDS", 1)
    outcome = gar("demo", *SMALL_BACKBONE, "train.classifier.epochs=1", "--json")

    assert "simulated" in outcome.err
    assert outcome.json["simulated"] is True
    assert outcome.json["clips"] == 4
    video = open_source(Path(outcome.json["video"]))
    assert video.info().frames == 25

    first_model = Path(outcome.json["model"]).read_bytes()
    monkeypatch.setattr("gar.train", Mock(side_effect=GarError("stopped")))
    assert "Set aside in" in gar("demo").err
    assert Path("results/demo/earlier-1/run/model.safetensors").read_bytes() == first_model


def test_the_demo_leaves_a_folder_of_other_files_alone(gar, tmp_path):
    own_file = tmp_path / "mine/cache/notes.txt"
    own_file.parent.mkdir(parents=True)
    own_file.touch()

    assert "not an earlier demo's" in gar("demo", "--out", "mine").error
    assert own_file.exists()
