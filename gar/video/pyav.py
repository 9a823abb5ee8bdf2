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
from gar.core.errors import bad_input, first_line
from gar.video.display import (
    LUMA_PIXEL_FORMATS,
    Orientation,
    displayed_image,
    is_hdr,
    luma_plane,
    square_pixel_size,
)
from gar.video.frames import DEFAULT_FPS, EPSILON, Frame, FrameClock, Source

# Opening a video file with PyAV, choosing its stream, and decoding past damage.


# Decoding gives up when more packets than this fail one after another.
MAX_DAMAGED_PACKETS = 2000

# The advice that ends an error about a broken video.
RE_EXPORT = "Check that it plays, and export or copy it again if it does not."


def open_container(path: Path) -> InputContainer:
    """Open a local file. A playlist inside it cannot send the reader to the network."""
    try:
        return av.open(
            f"file:{path.resolve()}",
            options={"protocol_whitelist": "file"},
            metadata_errors="replace",
        )
    except (av.FFmpegError, OSError) as error:
        cause = f"cannot open it as a video ({first_line(error)})"
        raise bad_input(path, cause, RE_EXPORT) from error


def main_stream(container: InputContainer, path: Path) -> VideoStream:
    """Return the video stream that a player would show. Errors name ``path``."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or _is_cover_art(stream):
        raise bad_input(path, "it has no video stream", "Give a video file or a folder of frames.")

    is_text_file = container.format.name == "tty"  # FFmpeg would render the text as a video
    if stream.codec_context is None or is_text_file:
        raise bad_input(path, "it holds no video that can be decoded", RE_EXPORT)

    limits.check_image(path, stream.codec_context.width, stream.codec_context.height)
    return stream


def _is_cover_art(stream: VideoStream) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def declared_rate(container: InputContainer, stream: VideoStream) -> float | None:
    """Return the frame rate that the file states, if it states one."""
    rate = stream.average_rate or stream.guessed_rate
    is_bare_stream = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
    if is_bare_stream:
        # With no container to ask, FFmpeg reports 25 for the stream. Only the codec knows better.
        rate = stream.codec_context.framerate
    return float(rate) if rate else None


def declared_duration(container: InputContainer, stream: VideoStream) -> float:
    """Return the stream's length in seconds as its header states it, or 0 if it states none."""
    time_base = stream.time_base or 0
    if container.format.name == "avi":
        # FFmpeg shortens the duration of a truncated AVI to fit, but not its count of frames.
        return float(stream.frames * time_base)
    if stream.duration and time_base:
        return float(stream.duration * time_base)

    # Matroska states the time at which the stream ends, in a tag such as "00:01:15.500".
    tag = stream.metadata.get("DURATION", "")
    try:
        hours, minutes, seconds = tag.split(":")
        end = float(hours) * 3600 + float(minutes) * 60 + float(seconds)
    except ValueError:
        return 0.0
    start = (stream.start_time or 0) * time_base
    return end - float(start)


def decode_frames(
    container: InputContainer, stream: VideoStream, faults: list[str]
) -> Generator[av.VideoFrame, None, None]:
    """Yield every frame that decodes, and append each fault that is met to ``faults``."""
    stream.thread_type = "SLICE"  # frame threads would swallow errors, and the frames near them
    failures_in_a_row = 0
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                faults.append(first_line(error))
                failures_in_a_row += 1
                if failures_in_a_row > MAX_DAMAGED_PACKETS:
                    return
                continue

            failures_in_a_row = 0
            for frame in frames:
                if not isinstance(frame, av.VideoFrame):
                    continue
                if frame.is_corrupt:
                    faults.append("part of a frame is lost")
                yield frame
    except (av.FFmpegError, IndexError) as error:
        faults.append(first_line(error))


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
