"""The benchmarks of prediction."""

from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
import pytest
import torch

from gar.cli import speed_video as video
from gar.cli.speed_training import Cost
from tests.support import encode, number_of, numbered


@pytest.fixture
def one_second(tmp_path):
    return encode(tmp_path / "short.mp4", map(numbered, range(25)), rate=25)


@pytest.fixture
def plain_network(monkeypatch):
    """Stands in for the detector. Every job in this process takes 2 s, and 4 s of the CPU."""
    network = Mock()
    processor = Mock()
    processor.return_value.to.return_value = {}

    def fixed_cost(job):
        job()
        return Cost(2.0, 4.0)

    monkeypatch.setattr(video, "load_with_transformers", lambda name: (network, processor))
    monkeypatch.setattr(video, "cost_of", fixed_cost)
    return network


def test_a_new_process_is_compared_with_decoding_and_the_plain_pipeline(
    tmp_path, plain_network, monkeypatch
):
    footage = encode(tmp_path / "short.mp4", map(numbered, range(50)), rate=25)
    process = Mock(return_value=Cost(5.0, 8.0))
    monkeypatch.setattr(video, "cost_of_process", process)

    result = video.video_speed(footage, torch.device("cpu"))

    process.assert_called_once_with(["-m", "gar", "predict", "--device=cpu", "--", str(footage)])
    assert plain_network.call_count == 2 * video.PLAIN_FRAMES
    assert result == pytest.approx(
        {
            "video_seconds": 2,
            "seconds": 5,
            "plain_seconds": 25,
            "ratio": 5,
            "cpu_seconds": 8,
            "cpu_seconds_per_second": 4,
            "decoding_cpu_seconds": 4,
            "times_decoding": 2,
            "plain_cpu_seconds": 50,
            "cpu_ratio": 6.25,
        }
    )


def test_cpu_seconds_that_the_system_does_not_tell_are_null(one_second, plain_network, monkeypatch):
    monkeypatch.setattr(video, "cost_of_process", lambda arguments: Cost(5.0, 0.0))
    result = video.video_speed(one_second, torch.device("cpu"))
    unknown = {name for name, value in result.items() if value is None}
    assert unknown == {"cpu_seconds", "cpu_seconds_per_second", "times_decoding", "cpu_ratio"}


def test_memory_is_compared_between_a_video_and_a_tenth_of_it(one_second, monkeypatch):
    def a_megabyte_for_each_frame(arguments):
        assert arguments[:3] == ["-m", "gar", "predict"]
        assert {"--render", "--rate=1"} <= set(arguments)
        with av.open(arguments[3]) as container:
            return container.streams.video[0].frames

    monkeypatch.setattr(video, "peak_megabytes", a_megabyte_for_each_frame)
    result = video.video_memory(one_second, minutes=0.5, options=["--rate=1"])
    assert result == {"minutes": 0.5, "short_megabytes": 75, "long_megabytes": 750, "ratio": 10}


def test_with_random_weights_a_simulated_video_is_timed_and_nothing_is_fetched(gar, monkeypatch):
    process = Mock(return_value=Cost(5.0, 8.0))
    monkeypatch.setattr(video, "cost_of_process", process)
    monkeypatch.setattr(video, "load_with_transformers", Mock(side_effect=AssertionError))
    monkeypatch.setattr(video, "SIMULATED_SECONDS", 1)
    monkeypatch.setattr(video, "PLAIN_FRAMES", 1)

    result = gar("speed", "video", "--random-weights", "--json").json["video"]

    assert result["video_seconds"] == pytest.approx(1)
    assert result["plain_seconds"] > 0
    assert "--detector=random" in process.call_args.args[0]


def test_the_memory_benchmark_loops_a_track_file_and_passes_on_the_reader(
    gar, one_second, tmp_path, monkeypatch
):
    def a_megabyte_for_each_box(arguments):
        assert "--reader=decord" in arguments
        looped_tracks = Path(arguments[-1].removeprefix("--tracks="))
        return len(looped_tracks.read_text().splitlines())

    tracks = tmp_path / "tracks.txt"
    tracks.write_text("".join(f"{frame},1,70,20,10,40\n" for frame in range(1, 26)))
    monkeypatch.setattr(video, "peak_megabytes", a_megabyte_for_each_box)
    options = ["--video", one_second, "--tracks", tracks, "--reader", "decord", "--minutes", "0.5"]

    result = gar("speed", "memory", *options, "--json").json["memory"]

    assert (result["short_megabytes"], result["long_megabytes"]) == (75, 750)


FPS = 25
FRAMES = 20


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])  # a transport stream starts after time 0
def test_a_looped_video_repeats_whole_at_an_even_pace(tmp_path, suffix):
    images = map(numbered, range(FRAMES))
    short = encode(tmp_path / f"short{suffix}", images, FPS)
    long = video.looped(short, tmp_path / "long.mp4", duration=2)

    with av.open(str(long)) as container:
        frames = list(container.decode(video=0))
    numbers = [number_of(frame.to_ndarray(format="rgb24")) for frame in frames]
    assert numbers == list(range(FRAMES)) * 3
    assert [frame.time for frame in frames] == pytest.approx(np.arange(3 * FRAMES) / FPS)
