"""Benchmarks of prediction: its speed on a video, and its memory as videos grow."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from gar.detection.published import RANDOM, load_with_transformers
from gar.detection.settings import DetectorSettings
from gar.speed.looping import looped, looped_tracks
from gar.speed.measuring import Cost, cost_of, cost_of_process, peak_megabytes
from gar.video.opening import open_source
from gar.video.source import Source
from gar.volleyball.simulator.writing import write_match

PLAIN_FRAMES = 4
"""The frames that the plain pipeline is timed on. A few do, since each costs the same."""

LENGTH_RATIO = 10
"""How many times longer the memory benchmark's long video is than its short one."""

SIMULATED_SECONDS = 12
"""The length of the match that stands in for a video. It has one event a second."""


@contextmanager
def given_or_simulated(video: Path | None) -> Iterator[Path]:
    """Yield ``video``, or else a simulated match that is deleted afterwards."""
    if video is not None:
        yield video
        return
    with TemporaryDirectory() as folder:
        match = Path(folder, "simulated.mp4")
        write_match(match, Path(folder, "tracks.txt"), 0, SIMULATED_SECONDS, ball=True)
        yield match


def video_speed(video: Path, device: torch.device, random_weights: bool = False) -> dict[str, Any]:
    """Time ``gar predict`` against decoding alone, and against the plain pipeline.

    ``gar predict`` runs in a new process, so its start-up counts. The plain pipeline is the
    detector alone, run as it was published: at its default size, in float32, on every frame. Its
    start-up does not count.

    Returns:
        The video's length, and the seconds and CPU-seconds of each. ``ratio`` and ``cpu_ratio``
        say how many times cheaper gar is than the plain pipeline, and ``times_decoding`` how many
        times dearer than decoding. Gar's CPU figures are None if the system does not tell them.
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


def _random_plain_detector() -> tuple[Any, Any]:
    """Return transformers' DETR of the published size, and its image processor."""
    import transformers

    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(
        backbone_config=backbone,
        backbone=None,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
    )
    return transformers.DetrForObjectDetection(config).eval(), transformers.DetrImageProcessor()


def _ratio(first: float | None, second: float | None) -> float | None:
    return first / second if first and second else None


def _plain_cost(
    source: Source, device: torch.device, frame_count: int, random_weights: bool
) -> Cost:
    """Measure the plain pipeline on a few frames, and scale that to ``frame_count``."""
    if random_weights:
        network, processor = _random_plain_detector()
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
    video: Path, minutes: float, options: Sequence[str], tracks: Path | None = None
) -> dict[str, Any]:
    """Measure the peak memory of ``gar predict --render`` on a long video and on a short one.

    Arguments:
        video: The footage, which is looped to make both.
        minutes: The length of the long video. The short one is a tenth of it.
        options: More options for ``gar predict``.
        tracks: A track file of the footage, which is looped with it and replaces the detector.

    Returns:
        Both peaks in megabytes, and their ``ratio``. It is 1 if memory does not grow with length.
    """
    long_seconds = 60 * minutes
    short_megabytes = _prediction_megabytes(video, long_seconds / LENGTH_RATIO, options, tracks)
    long_megabytes = _prediction_megabytes(video, long_seconds, options, tracks)
    return {
        "minutes": minutes,
        "short_megabytes": short_megabytes,
        "long_megabytes": long_megabytes,
        "ratio": long_megabytes / short_megabytes,
    }


def _prediction_megabytes(
    video: Path, duration: float, options: Sequence[str], tracks: Path | None
) -> float:
    """Return the peak memory of a prediction on ``video``, looped to ``duration`` seconds."""
    with TemporaryDirectory() as folder:
        footage = looped(video, Path(folder, "long.mp4"), duration)
        out = Path(folder, "out")
        command = ["predict", str(footage), "--render", "--out", str(out), *options]
        if tracks is not None:
            long_tracks = looped_tracks(tracks, video, Path(folder, "long.txt"), footage)
            command.append(f"--tracks={long_tracks}")
        return peak_megabytes(["-m", "gar", *command])
