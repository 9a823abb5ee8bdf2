"""Benchmarks of prediction: its speed on a video, and its memory as videos grow."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import torch
from av.container import InputContainer

from gar.cli.speed_training import Cost, cost_of, cost_of_process, peak_megabytes
from gar.perception.hub import RANDOM, load_with_transformers
from gar.perception.mot import write_mot
from gar.perception.settings import DetectorSettings
from gar.predict.tracking import TrackedVideo
from gar.video.frames import Source
from gar.video.pyav import PyAVSource, open_container
from gar.video.read import open_source
from gar.volleyball.simulator.match import write_match

# Making a long video out of a short one, quickly, by repeating its packets.


@dataclass(frozen=True)
class _StoredPacket:
    """A compressed frame that can be written many times. Its times are in the stream's ticks."""

    data: bytes
    pts: int
    dts: int
    duration: int | None
    is_keyframe: bool

    def delayed_by(self, ticks: int) -> av.Packet:
        packet = av.Packet(self.data)
        packet.pts = self.pts + ticks
        packet.dts = self.dts + ticks
        packet.duration = self.duration
        packet.is_keyframe = self.is_keyframe
        return packet


def looped(video: Path, path: Path, duration: float) -> Path:
    """Write ``video`` to ``path`` again and again, for at least ``duration`` seconds.

    The frames are copied without being decoded, and the sound is left out.
    """
    with open_container(video) as source, av.open(str(path), "w") as output:
        template = source.streams.video[0]
        stream = output.add_stream_from_template(template)
        tick = template.time_base or Fraction(1)  # seconds

        packets = _read_packets(source)
        first_pts = min(packet.pts for packet in packets)
        loop_ticks = sum(packet.duration or 1 for packet in packets)
        total_ticks = int(duration / tick)

        for loop_start in range(0, total_ticks, loop_ticks):
            for stored in packets:
                packet = stored.delayed_by(loop_start - first_pts)
                packet.stream = stream
                packet.time_base = tick
                output.mux(packet)
    return path


def looped_tracks(tracks: Path, video: Path, path: Path, long_video: Path) -> Path:
    """Write the ``tracks`` of ``video`` to ``path`` again and again, until ``long_video`` ends."""
    source = PyAVSource(video)
    tracked = TrackedVideo.from_file(source, tracks, court=None)
    one_loop = [tracked.players.at(time) for time in tracked.tracks.times]
    states = islice(cycle(one_loop), PyAVSource(long_video).header_frames)
    write_mot(path, states, source.width, source.height)
    return path


def _read_packets(source: InputContainer) -> list[_StoredPacket]:
    """Return the packets that have a decoding time. The empty one that ends a stream has none."""
    return [
        _StoredPacket(
            data=bytes(packet),
            pts=packet.pts or 0,
            dts=packet.dts,
            duration=packet.duration,
            is_keyframe=packet.is_keyframe,
        )
        for packet in source.demux(video=0)
        if packet.dts is not None
    ]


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
