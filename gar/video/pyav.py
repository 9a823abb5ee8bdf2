"""The default reader of video files, built on PyAV."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from gar.core import limits
from gar.core.errors import bad_input
from gar.video.clock import FrameClock
from gar.video.container import (
    RE_EXPORT,
    declared_duration,
    declared_rate,
    decode_frames,
    main_stream,
    open_container,
)
from gar.video.display import (
    LUMA_PIXEL_FORMATS,
    Orientation,
    displayed_image,
    is_hdr,
    luma_plane,
    square_pixel_size,
)
from gar.video.source import DEFAULT_FPS, EPSILON, Frame, Source

# Containers with an index and true timestamps. Any other is always read from its start.
SEEKABLE_CONTAINERS = ("mp4", "matroska")

# A seek can land after its target. It is tried this many seconds early, one after another.
SEEK_MARGINS = (0, 2, 20)

# A video that ends more than this many seconds before its header says is reported as cut short.
SHORTFALL_SECONDS = 0.5

# After a warning about damage, further damage within this many seconds of video gets none.
WARNING_INTERVAL = 10

# The pixel formats of H.264 that browsers play: 8 bits, with 4:2:0 chroma.
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")

# An AVCHD camcorder writes its model and its GPS position into the video stream, after this mark.
CAMCORDER_NOTES = b"MDPM"


class PyAVSource(Source):
    """A video file, decoded by FFmpeg.

    It applies rotation, mirroring and pixel shape, keeps one field of interlaced frames, tone-maps
    HDR, and reads past damage with a warning.

    Arguments:
        path: The video file.

    Attributes:
        container_name: FFmpeg's names for the file's format, joined by commas.
        codec: FFmpeg's name for the video codec.
        header_frames: The number of frames that the header states, or 0.
        origin: The timestamp of the first frame shown, in seconds. Times count from it.
        as_stored: Whether frames are shown as they are stored, without any of the changes above.
        is_hdr: Whether the frames have a high dynamic range.
        can_be_copied: Whether a browser shows the video stream with the same pixels and times, and
            the stream holds nothing else.

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> from gar.video.writer import write_video
        >>> black = np.zeros((64, 96, 3), np.uint8)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "clip.mp4")
        ...     write_video(path, [(0.0, black), (0.04, black), (0.08, black)], fps=25)
        ...     [(frame.time, frame.image.shape) for frame in PyAVSource(path).frames(start=0.04)]
        [(0.04, (64, 96, 3)), (0.08, (64, 96, 3))]
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings = []
        with open_container(path) as container:
            stream = main_stream(container, path)
            self._read_header(container, stream)
            self._read_first_frame(container, stream)
        limits.check_image(path, self.width, self.height)

    def _read_header(self, container: InputContainer, stream: VideoStream) -> None:
        rate = declared_rate(container, stream)
        if rate is None:
            self.warn(f"it states no frame rate, so {DEFAULT_FPS:g} frames a second were assumed")
        self.fps = rate or DEFAULT_FPS
        self.container_name = container.format.name
        self.can_seek = any(name in self.container_name for name in SEEKABLE_CONTAINERS)
        self.codec = stream.codec_context.name
        self.header_frames = stream.frames
        self._stream_duration = declared_duration(container, stream)
        container_duration = (container.duration or 0) / av.time_base
        self.duration = self._stream_duration or container_duration

    def _read_first_frame(self, container: InputContainer, stream: VideoStream) -> None:
        """Take the origin of time, the size and the orientation from the first frame."""
        with closing(decode_frames(container, stream, faults=[])) as frames:
            first = next(frames, None)
        if first is None:
            raise bad_input(self.path, "none of its frames can be decoded", RE_EXPORT)

        self.origin = (first.pts or 0) * _time_base(stream)
        self._orientation = Orientation.of(first)
        self._size = square_pixel_size(first, stream)
        if self._orientation.transpose:
            self.height, self.width = self._size
        else:
            self.width, self.height = self._size

        self.is_hdr = is_hdr(first)
        has_square_pixels = self._size == (first.width, first.height)
        is_only_turned = has_square_pixels and not first.interlaced_frame and not self.is_hdr
        self.as_stored = is_only_turned and self._orientation == Orientation()
        self.can_be_copied = (
            "mp4" in self.container_name
            and self.codec == "h264"
            and first.format.name in BROWSER_PIXEL_FORMATS
            and self.origin == 0
            and is_only_turned
            and not self._orientation.mirrors
            and not any(CAMCORDER_NOTES in bytes(data) for data in first.side_data.values())
        )

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        for target in self._seek_targets(start):
            with closing(self._frames_from(target)) as frames:
                first = next(frames, None)
                if first is None:
                    continue
                landed_late = target is not None and first.time > start + EPSILON
                if landed_late:
                    continue
                for frame in chain([first], frames):
                    if frame.time >= start - EPSILON:
                        yield frame
                return

    def _seek_targets(self, start: float) -> Iterator[float | None]:
        """Yield ever earlier times to seek to, and last None, which is the start of the file."""
        if self.can_seek:
            for margin in SEEK_MARGINS:
                if start > margin:
                    yield start - margin
        yield None

    def _frames_from(self, target: float | None) -> Generator[Frame, None, None]:
        """Yield the frames from the key frame at which a seek to ``target`` lands."""
        with open_container(self.path) as container:
            stream = main_stream(container, self.path)
            if target is not None:
                timestamp = (Fraction(target) + self.origin) / _time_base(stream)
                try:
                    container.seek(int(timestamp), stream=stream)
                except av.FFmpegError:
                    return
            yield from self._timed_frames(container, stream, after_seek=target is not None)

    def _timed_frames(
        self, container: InputContainer, stream: VideoStream, after_seek: bool
    ) -> Iterator[Frame]:
        """Decode from the container's position, give each frame its time, and warn of damage."""
        clock = FrameClock(self.fps)
        converter = VideoReformatter()  # PyAV's shared one has threads, and hangs after a fork
        faults: list[str] = []  # those since the last frame
        warned_at = -math.inf

        for frame in decode_frames(container, stream, faults):
            previous_time = clock.last_time
            if after_seek and previous_time is None and not frame.key_frame:
                # It depends on frames from before the seek, so its faults are not the file's.
                faults.clear()
                continue

            time = clock.tick(self._timestamp(frame, stream))
            if faults and time > warned_at + WARNING_INTERVAL:
                self.warn(
                    f"damaged at {previous_time or 0:.2f} s ({faults[0]}); "
                    "the frames that could be read were used"
                )
                warned_at = time
            faults.clear()

            load = partial(displayed_image, frame, converter, self._size, self._orientation)
            load_grey = None
            if is_hdr(frame):
                load_grey = partial(load, grey=True)
            elif self.as_stored and frame.format.name in LUMA_PIXEL_FORMATS:
                load_grey = partial(luma_plane, frame)
            yield Frame(time, load, load_grey)

        end = clock.next_time
        ends_early = end + SHORTFALL_SECONDS < self._stream_duration
        if clock.last_time is not None and (faults or ends_early):
            self.warn(f"damaged or cut short at {end:.2f} s; results stop there")

    def _timestamp(self, frame: av.VideoFrame, stream: VideoStream) -> float | None:
        """Return the frame's timestamp in seconds from the origin, if it has a usable one."""
        # AVI has a fixed rate, and its timestamps are in decoding order, which B-frames upset.
        is_out_of_order = self.container_name == "avi" and stream.codec_context.has_b_frames
        if frame.pts is None or is_out_of_order:
            return None
        return float(frame.pts * _time_base(stream) - self.origin)


def _time_base(stream: VideoStream) -> Fraction:
    """Return the seconds in one unit of the stream's timestamps."""
    return stream.time_base or Fraction(1)
