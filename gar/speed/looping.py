"""Making a long video out of a short one, quickly, by repeating its packets."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
from av.container import InputContainer

from gar.timeline.tracked_video import TrackedVideo
from gar.tracking.mot import write_mot
from gar.video.container import open_container
from gar.video.pyav import PyAVSource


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
