"""The optional reader, built on decord. It reads only files on which it agrees with PyAV."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from gar.core.errors import bad_input
from gar.video.frames import EPSILON, Frame
from gar.video.pyav import PyAVSource, open_container

PIXELS_AT_ONCE = 2**25
"""The pixels of the frames that are decoded in one go. They take 96 MiB: 36 frames of 720p."""

LONGEST_KEY_INTERVAL = 60
"""Seconds. Each batch is decoded from the key frame before it, so rarer ones are too slow."""


class DecordSource(PyAVSource):
    """A video file whose pixels come from decord, and whose times come from the file's packets.

    decord numbers frames by packet, so it miscounts and seeks wrongly when an edit list hides
    some. It also ignores mirroring and pixel shape. PyAV reads such files, with a warning.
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
        """Return every frame's time and note the key frames', if the file is plain enough."""
        is_known_format = "mp4" in self.container_name and self.codec in ("h264", "hevc")
        if not is_known_format or not self.as_stored or self.origin != 0:
            return []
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

        starts_at_zero = self._key_times[:1] == [0] and times[0] == min(times) == 0
        if not starts_at_zero or len(set(times)) != self.header_frames:
            return []
        if np.diff([*self._key_times, max(times)]).max() > LONGEST_KEY_INTERVAL:
            return []
        return sorted(times)

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        if not self._times:
            yield from super().frames(start)
            return

        import decord

        failures = (decord.DECORDError, decord._ffi.base.DECORDLimitReachedError, av.FFmpegError)
        index = bisect_left(self._times, start - EPSILON)
        try:
            while index < len(self._times):
                for image in self._batch_from(index):
                    yield Frame(self._times[index], partial(np.asarray, image))
                    index += 1
        except (*failures, RuntimeError, IndexError):
            self.warn("decord failed on this file, so PyAV read it")
            yield from super().frames(self._times[index])

    def _batch_from(self, first: int) -> Iterator[np.ndarray]:
        """decord decodes ahead without limit, so it is given one short excerpt at a time."""
        import decord

        batch_size = max(1, PIXELS_AT_ONCE // (self.width * self.height))
        stop = min(first + batch_size, len(self._times))
        key_time = self._key_times[bisect_right(self._key_times, self._times[first]) - 1]
        key_index = bisect_left(self._times, key_time)

        file = _excerpt(self.path, key_time, self._times[stop - 1], count=stop - key_index)
        reader = decord.VideoReader(file, num_threads=1, fault_tol=0)
        for index in range(first, stop):
            yield reader[index - key_index].asnumpy()


def _excerpt(path: Path, key_time: float, last_time: float, count: int) -> io.BytesIO:
    """Return an MP4 file that starts with the ``count`` frames from a key frame to ``last_time``.

    The few later frames on which these depend follow them. Only the first is marked as a key
    frame, as decord seeks wrongly to an open one.
    """
    file = io.BytesIO()
    with open_container(path) as container, av.open(file, "w", format="mp4") as output:
        stream = container.streams.video[0]
        copy = output.add_stream_from_template(stream)
        key_ticks = round(key_time / (stream.time_base or 1))
        container.seek(key_ticks, stream=stream)
        for packet in container.demux(stream):
            if packet.pts is None or packet.pts < key_ticks:
                continue
            if packet.pts * packet.time_base <= last_time + EPSILON:
                count -= 1
            packet.is_keyframe = packet.pts == key_ticks
            packet.pts -= key_ticks
            packet.dts = (packet.dts or 0) - key_ticks
            packet.stream = copy
            output.mux(packet)
            if count == 0:
                break
    file.seek(0)
    return file
