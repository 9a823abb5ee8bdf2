"""The benchmarks of training. Times are not asserted, only that the right work is timed."""

import os
import time
from functools import partial
from types import SimpleNamespace

import pytest

from gar import GarError
from gar.cli import speed_training
from gar.cli.speed_training import clips_through_stages
from gar.training.config import TrainSettings
from gar.video.jpeg import has_decoder
from tests.support import SMALL_BACKBONE, TINY

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs Linux or macOS")


def test_the_time_is_the_median_without_the_first_run(monkeypatch):
    clock = SimpleNamespace(now=0)
    durations = [100, 1, 9, 2]

    def job():
        clock.now += durations.pop(0)

    monkeypatch.setattr(
        speed_training,
        "time",
        SimpleNamespace(perf_counter=lambda: clock.now, process_time=lambda: 0),
    )
    assert speed_training.seconds(job, repeats=3) == 2
    assert durations == []


@needs_posix
def test_the_peak_is_that_of_the_new_process_in_megabytes():
    """It takes in nothing of this process's own memory, which is more, with torch loaded."""
    peak = speed_training.peak_megabytes(["-c", "print('working'); b'x' * (50 * 2**20)"])
    assert 50 < peak < 100


@needs_posix
def test_a_process_that_fails_is_not_measured():
    with pytest.raises(GarError, match="failed"):
        speed_training.peak_megabytes(["-c", "raise SystemExit(1)"])


def test_waiting_costs_seconds_but_no_cpu_seconds():
    cost = speed_training.cost_of(lambda: time.sleep(0.2))
    assert cost.seconds >= 0.2
    assert cost.cpu_seconds < 0.1


@needs_posix
def test_each_process_is_charged_its_own_cpu_seconds():
    busy = speed_training.cost_of_process(
        ["-c", "import time\nwhile time.process_time() < 0.3: pass"]
    )
    idle = speed_training.cost_of_process(["-c", "import time; time.sleep(0.3)"])
    assert busy.cpu_seconds > 0.25
    assert idle.seconds >= 0.3
    assert idle.cpu_seconds < 0.2


def test_a_process_that_fails_has_no_cost_and_its_message_is_shown(capsys):
    with pytest.raises(GarError, match="failed"):
        speed_training.cost_of_process(["-c", "raise SystemExit('no such video')"])
    assert "no such video" in capsys.readouterr().err


@pytest.fixture
def untimed(monkeypatch):
    """For the tests that check only that both sides do the same work."""
    monkeypatch.setattr("gar.cli.speed_training.seconds", lambda job, repeats=1: 1.0)


def test_the_fast_backbone_gives_the_plain_one_s_features(gar, monkeypatch, untimed):
    one_frame = partial(speed_training.feature_speed, frames=1)
    monkeypatch.setattr(speed_training, "feature_speed", one_frame)
    result = gar("speed", "features", "--random-weights", "--json").json
    assert result["features"]["least_cosine"] > 0.99


def test_the_fast_prior_gives_the_plain_one_s_density(gar, untimed):
    result = gar("speed", "prior", "--json").json
    assert result["prior"]["largest_difference"] < 1e-5


def test_an_epoch_is_timed_and_its_memory_is_measured_at_two_sizes(monkeypatch):
    def a_megabyte_for_each_clip(arguments):
        *_, device, clips = arguments
        speed_training.time_epochs(device, int(clips), trained=2)
        return float(clips)

    monkeypatch.setattr(speed_training, "peak_megabytes", a_megabyte_for_each_clip)
    result = speed_training.epoch_speed("cpu", clips=7)

    assert result["latent_seconds"] > 0
    assert result["classifier_seconds"] > 0
    assert result["peak_megabytes"] == 7
    assert result["memory_ratio_at_ten_times"] == 10


@pytest.mark.skipif(not has_decoder(), reason="this torchvision decodes no batches")
def test_both_ways_of_decoding_are_compared_with_a_plain_loader(gar, simulated):
    settings = ["--data", simulated, "--set=actors.backbone.size=[36,64]", "--json"]
    result = gar("speed", "loader", *settings).json["loader"]
    assert result["frames_a_clip"] == 5
    assert result["plain_cpu_seconds_a_clip"] > 0
    assert result["share_with_host_decoding"] > 0
    assert result["share_with_device_decoding"] > 0


def test_a_config_that_reads_no_frames_is_refused(gar, simulated):
    outcome = gar("speed", "loader", "--config", "volleyball-boxes", "--data", simulated)
    assert "volleyball-boxes" in outcome.error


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
    ("protocol", "clips"), [("select", 6), ("train", 6), ("final", 10), ("select+final", 16)]
)
def test_the_protocol_decides_how_many_clips_are_trained_on(protocol, clips):
    settings = TrainSettings(protocol=protocol, classifier={"epochs": 1})
    counts = {"train": 6, "val": 4, "test": 5}
    assert clips_through_stages(settings, counts)["classifier"] == clips
