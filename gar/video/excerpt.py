"""Cutting a few frames out of an MP4 file, as a small file in memory, without decoding them."""

import io
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from gar.video.container import open_container
from gar.video.source import EPSILON


def excerpt(path: Path, key_time: float, last_time: float, count: int) -> io.BytesIO:
    """Return an MP4 file that starts with the ``count`` frames from ``key_time`` to ``last_time``.

    There must be a key frame at ``key_time``. The few later frames on which the wanted ones depend
    follow them. Only the first is marked as a key frame, as decord seeks wrongly to an open one.
    """
    file = io.BytesIO()
    with open_container(path) as container, av.open(file, "w", format="mp4") as output:
        stream = container.streams.video[0]
        copy = output.add_stream_from_template(stream)
        key_ticks = round(key_time / (stream.time_base or 1))
        for packet in _packets_from(container, stream, key_ticks):
            ticks = packet.pts or 0
            if ticks * packet.time_base <= last_time + EPSILON:
                count -= 1
            packet.pts = ticks - key_ticks
            packet.dts = (packet.dts or 0) - key_ticks
            packet.is_keyframe = ticks == key_ticks
            packet.stream = copy
            output.mux(packet)
            if count == 0:
                break
    file.seek(0)
    return file


def _packets_from(
    container: InputContainer, stream: VideoStream, ticks: int
) -> Iterator[av.Packet]:
    """Yield in decoding order the packets of the frames that are shown from a key frame on."""
    container.seek(ticks, stream=stream)
    for packet in container.demux(stream):
        if packet.pts is not None and packet.pts >= ticks:
            yield packet
