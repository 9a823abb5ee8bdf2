"""Benchmarks of prediction: its speed on a video, and its memory as videos grow."""

from collections.abc import Sequence
from contextlib import closing
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import torch

from gar.cli.speed_training import Cost, cost_of, cost_of_process, peak_megabytes
from gar.core.tables import write_csv
from gar.perception.given_ball import read_ball
from gar.perception.hub import RANDOM, load_with_transformers
from gar.perception.mot import write_mot
from gar.perception.settings import DetectorSettings
from gar.predict.tracking import TrackedVideo
from gar.video.frames import Source
from gar.video.pyav import PyAVSource, open_container
from gar.video.read import open_source
from gar.volleyball.simulator.match import write_match

PLAIN_FRAMES = 4  # the plain pipeline is timed on only a few, since each costs the same
SIMULATED_SECONDS = 12


def video_speed(video: Path, device: torch.device, random_weights: bool = False) -> dict[str, Any]:
    """Time ``gar predict`` against decoding alone, and against the plain pipeline.

    ``gar predict`` runs in a new process, so its start-up counts. The plain pipeline is the
    detector alone, run as it was published: at its default size, in float32, on every frame. Its
    start-up does not count.

    ``ratio`` and ``cpu_ratio`` say how many times cheaper gar is than the plain pipeline, and
    ``times_decoding`` how many times dearer than decoding. CPU figures are None where the system
    does not tell them.
    """
    source = open_source(video)
    info = source.info()
    decoding = cost_of(source.info)
    # This comes before gar's turn, so that a first download of the detector is not timed.
    plain = _plain_cost(source, device, info.frames, random_weights)
    options = predict_options(device, random_weights)
    ours = cost_of_process(["-m", "gar", "predict", *options, "--", str(video)])

    cpu_seconds = ours.cpu_seconds or None
    return {
        "video_seconds": info.duration,
        "seconds": ours.seconds,
        "plain_seconds": plain.seconds,
        "ratio": plain.seconds / ours.seconds,
        "cpu_seconds": cpu_seconds,
        "cpu_seconds_per_second": _ratio(cpu_seconds, info.duration),
        "decoding_cpu_seconds": decoding.cpu_seconds,
        "times_decoding": _ratio(cpu_seconds, decoding.cpu_seconds),
        "plain_cpu_seconds": plain.cpu_seconds,
        "cpu_ratio": _ratio(plain.cpu_seconds, cpu_seconds),
    }


def _ratio(first: float | None, second: float | None) -> float | None:
    return first / second if first and second else None


def _plain_cost(
    source: Source, device: torch.device, frame_count: int, random_weights: bool
) -> Cost:
    """Measure the plain pipeline on a few frames, and scale that to ``frame_count``."""
    if random_weights:
        import transformers

        config = transformers.DetrConfig(
            backbone_config=transformers.ResNetConfig(out_features=["stage4"]),
            backbone=None,
            use_timm_backbone=False,
            use_pretrained_backbone=False,
        )
        network = transformers.DetrForObjectDetection(config).eval()
        processor = transformers.DetrImageProcessor()
    else:
        network, processor = load_with_transformers(DetectorSettings().name)
    network.to(device)
    with closing(source.frames()) as frames:
        images = [frame.image for frame in islice(frames, PLAIN_FRAMES)]

    @torch.inference_mode()
    def detect_in_each() -> None:
        for image in images:
            inputs = processor(image, return_tensors="pt").to(device)
            outputs = network(**inputs)
            processor.post_process_object_detection(outputs)

    detect_in_each()  # to warm up
    cost = cost_of(detect_in_each)
    scale = frame_count / len(images)
    return Cost(cost.seconds * scale, cost.cpu_seconds * scale)


def video_memory(
    video: Path,
    minutes: float,
    options: Sequence[str],
    tracks: Path | None = None,
    ball: Path | None = None,
) -> dict[str, Any]:
    """Measure the peak memory of ``gar predict --render`` over ``minutes``, and a tenth of that.

    The video, its ``tracks`` and its ``ball`` are looped. ``ratio`` is 1 if memory does not grow.
    """

    def megabytes(duration: float) -> float:
        with TemporaryDirectory() as folder:
            footage = looped(video, Path(folder, "long.mp4"), duration)
            command = ["predict", str(footage), "--render", f"--out={folder}/out", *options]
            if tracks is not None:
                source = PyAVSource(video)
                tracked = TrackedVideo.from_file(source, tracks, court=None)
                one_loop = [tracked.players.at(time) for time in tracked.tracks.times]
                states = islice(cycle(one_loop), PyAVSource(footage).header_frames)
                long_tracks = Path(folder, "long.txt")
                write_mot(long_tracks, states, source.width, source.height)
                command.append(f"--tracks={long_tracks}")
            if ball is not None:
                source = PyAVSource(video)
                passages, _ = read_ball(ball, source)
                rows = [row for passage in passages for row in passage.ball_path().tolist()]
                starts = np.arange(0, duration, source.duration).tolist()
                long_rows = [(start + time, x, y) for start in starts for time, x, y in rows]
                write_csv(Path(folder, "long.csv"), ("time", "x", "y"), long_rows)
                command.append(f"--ball={folder}/long.csv")
            return peak_megabytes(["-m", "gar", *command])

    short = megabytes(60 * minutes / 10)
    long = megabytes(60 * minutes)
    return {
        "minutes": minutes,
        "short_megabytes": short,
        "long_megabytes": long,
        "ratio": long / short,
    }


def looped(video: Path, path: Path, duration: float) -> Path:
    """Copy the frames of ``video`` to ``path`` again and again, for ``duration`` s or more."""
    with open_container(video) as source, av.open(str(path), "w") as output:
        template = source.streams.video[0]
        stream = output.add_stream_from_template(template)
        tick = template.time_base or Fraction(1)  # seconds

        # The empty packet that ends a stream has no decoding time.
        originals = [packet for packet in source.demux(video=0) if packet.dts is not None]
        first_pts = min(packet.pts or 0 for packet in originals)
        loop_ticks = sum(packet.duration or 1 for packet in originals)
        for loop_start in range(0, int(duration / tick), loop_ticks):
            for original in originals:
                packet = av.Packet(bytes(original))
                packet.pts = (original.pts or 0) + loop_start - first_pts
                packet.dts = (original.dts or 0) + loop_start - first_pts
                packet.duration = original.duration
                packet.is_keyframe = original.is_keyframe
                packet.stream = stream
                packet.time_base = tick
                output.mux(packet)
    return path


def simulate(video: Path) -> None:
    """Write a simulated rally, to stand in for footage."""
    write_match(video, video.with_suffix(".txt"), 0, SIMULATED_SECONDS, ball=True)


def predict_options(
    device: torch.device, random_weights: bool, rate: float | None = None
) -> list[str]:
    """Return the options with which a benchmark runs ``gar predict``."""
    options = [f"--device={device}"]
    if random_weights:
        options.append(f"--detector={RANDOM}")
    if rate:
        options.append(f"--rate={rate}")
    return options
