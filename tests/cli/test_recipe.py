import pytest

from gar.cli.speed_training import clips_through_stages
from gar.training.config import TrainSettings
from tests.support import SMALL_BACKBONE, TINY

SMALL = [*TINY, *SMALL_BACKBONE, "actors.ball={frames: 3}", "actors.detector.height=64"]
SET_SMALL = [f"--set={override}" for override in SMALL]


def test_every_stage_is_timed_and_projected_to_the_real_datasets_size(gar, tmp_path, monkeypatch):
    monkeypatch.setenv("GAR_CACHE", str(tmp_path / "cache"))
    result = gar("speed", "recipe", *SET_SMALL, "--json").json["recipe"]

    clips = {"ball": 4830, "actors": 4830, "latent": 2 * 3493, "classifier": 2 * 3493}
    for stage, count in clips.items():
        seconds = result[f"{stage}_seconds_a_clip"]
        assert seconds > 0
        assert result[f"{stage}_minutes"] == pytest.approx(seconds * count / 60)
    minutes = [result[f"{stage}_minutes"] for stage in clips]
    assert result["total_minutes"] == pytest.approx(sum(minutes))
    assert result["simulated"]
    assert list(tmp_path.rglob("*.*")) == []


def test_a_dataset_is_projected_to_its_own_size_with_only_the_stages_that_run(gar, simulated):
    config = ["--config", "volleyball-boxes+attention", "--set=train.classifier.batch=4"]
    result = gar("speed", "recipe", *config, "--data", simulated, "--json").json["recipe"]
    assert result["clips"] == 24
    assert "ball_minutes" not in result
    assert "latent_minutes" not in result


@pytest.mark.parametrize(
    ("protocol", "clips"), [("select", 6), ("final", 10), ("select+final", 16)]
)
def test_the_protocol_decides_how_many_clips_are_trained_on(protocol, clips):
    settings = TrainSettings(protocol=protocol, classifier={"epochs": 1})
    counts = {"train": 6, "val": 4, "test": 5}
    assert clips_through_stages(settings, counts)["classifier"] == clips
