"""The optional reader, built on decord. It reads only files on which it agrees with PyAV."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from gar.core.errors import bad_input
from gar.video.frames import EPSILON, Frame
from gar.video.pyav import PyAVSource, open_container

# Cutting a few frames out of an MP4 file, as a small file in memory, without decoding them.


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


# The codecs for which decord is known to give the same frames as PyAV.
TRUSTED_CODECS = ("h264", "hevc")

# The pixels of the frames that are decoded in one go. They take 96 MiB: 36 frames of 720p.
PIXELS_AT_ONCE = 2**25

# Each batch is decoded from the key frame before it, which is too slow if they are more seconds
# apart than this. Encoders put one at least every 250 frames unless told otherwise.
LONGEST_KEY_INTERVAL = 60


class DecordSource(PyAVSource):
    """A video file whose pixels come from decord, and whose times come from the file's packets.

    decord numbers frames by packet, so it miscounts and seeks wrongly when an edit list hides
    some. It also ignores mirroring and pixel shape. Such files are read with PyAV instead, with a
    warning.

    decord also decodes ahead of its caller without limit, up to the whole file. It is therefore
    given one short excerpt at a time.

    Arguments:
        path: The video file.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            import decord  # noqa: F401
        except ImportError as error:
            fix = "Install gar's 'decord' extra (x86-64 only), or use the pyav reader."
            raise bad_input(path, "the decord reader is not installed", fix) from error

        self._key_times: list[float] = []
        self._times = self._trusted_times()
        if not self._times:
            self.warn("decord cannot be trusted with this file, so PyAV read it")

    def _trusted_times(self) -> list[float]:
        """Return every frame's time, or nothing if the file is not plain enough for decord."""
        is_trusted_format = "mp4" in self.container_name and self.codec in TRUSTED_CODECS
        if not is_trusted_format or not self.as_stored or self.origin != 0:
            return []

        times = self._packet_times()
        if not times:
            return []
        has_every_frame = len(set(times)) == self.header_frames
        starts_at_zero = times[0] == 0 and min(times) == 0
        if not has_every_frame or not starts_at_zero:
            return []
        key_intervals = np.diff([*self._key_times, max(times)])
        if self._key_times[:1] != [0] or key_intervals.max() > LONGEST_KEY_INTERVAL:
            return []
        return sorted(times)

    def _packet_times(self) -> list[float]:
        """Return the packets' times in decoding order, or nothing if any packet is unusual.

        The key frames' times are noted on the way.
        """
        times = []
        with open_container(self.path) as container:
            if len(container.streams.video) > 1:
                return []
            try:
                for packet in container.demux(container.streams.video[0]):
                    if packet.size == 0:
                        continue
                    if packet.pts is None or packet.is_discard or packet.is_corrupt:
                        return []
                    times.append(float(packet.pts * packet.time_base))
                    if packet.is_keyframe:
                        self._key_times.append(times[-1])
            except av.FFmpegError:
                return []
        return times

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        if not self._times:
            yield from super().frames(start)
            return

        import decord

        index = bisect_left(self._times, start - EPSILON)
        try:
            while index < len(self._times):
                for image in self._batch_from(index):
                    yield Frame(self._times[index], partial(np.asarray, image))
                    index += 1
        except (
            decord.DECORDError,
            decord._ffi.base.DECORDLimitReachedError,
            av.FFmpegError,
            RuntimeError,
            IndexError,
        ):
            self.warn("decord failed on this file, so PyAV read it")
            yield from super().frames(self._times[index])

    def _batch_from(self, first: int) -> Iterator[np.ndarray]:
        """Yield the images from the frame ``first`` on, as many as ``PIXELS_AT_ONCE`` allows."""
        import decord

        batch_size = max(1, PIXELS_AT_ONCE // (self.width * self.height))
        stop = min(first + batch_size, len(self._times))
        key_time = self._key_times[bisect_right(self._key_times, self._times[first]) - 1]
        key_index = bisect_left(self._times, key_time)

        file = excerpt(self.path, key_time, self._times[stop - 1], count=stop - key_index)
        reader = decord.VideoReader(file, num_threads=1, fault_tol=0)
        for index in range(first, stop):
            yield reader[index - key_index].asnumpy()
