"""The default reader of video files, built on PyAV."""

import math
from collections.abc import Generator
from contextlib import closing, suppress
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
from gar.video.display import LUMA_FORMATS, displayed_image, is_hdr, luma_plane, orientation_of
from gar.video.frames import DEFAULT_FPS, EPSILON, Frame, FrameClock, Source

RE_EXPORT = "Check that it plays, and export or copy it again if it does not."


class PyAVSource(Source):
    """A video file, decoded by FFmpeg.

    It applies rotation, mirroring and pixel shape, keeps one field of interlaced frames, tone-maps
    HDR, and reads past damage with a warning.

    Attributes:
        origin: The timestamp of the first frame shown, in seconds. Times count from it.
        as_stored: Whether frames are shown without any of those changes.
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
        rate = stream.average_rate or stream.guessed_rate
        if av.format.Flags.no_timestamps in av.format.Flags(container.format.flags):
            rate = stream.codec_context.framerate  # FFmpeg reports 25 for any bare stream
        if not rate:
            self.warn(f"it states no frame rate, so {DEFAULT_FPS:g} frames a second were assumed")
        self.fps = float(rate or DEFAULT_FPS)
        self.container_name = container.format.name
        # Only these have an index and true timestamps. Any other is always read from its start.
        self.can_seek = "mp4" in self.container_name or "matroska" in self.container_name
        self.codec = stream.codec_context.name
        self.header_frames = stream.frames
        self._time_base = stream.time_base or Fraction(1)
        self._stream_duration = _declared_duration(container, stream)
        self.duration = self._stream_duration or (container.duration or 0) / av.time_base

    def _read_first_frame(self, container: InputContainer, stream: VideoStream) -> None:
        with closing(_decode(container, stream, faults=[])) as frames:
            first = next(frames, None)
        if first is None:
            raise bad_input(self.path, "none of its frames can be decoded", RE_EXPORT)
        self.origin = (first.pts or 0) * self._time_base

        width = first.width
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        if abs(pixel_aspect - 1) >= 0.02:  # less is an encoder's rounding, not anamorphic video
            width = max(1, round(width * pixel_aspect))
        self._size = (width, first.height)
        self.orientation = orientation_of(first)
        is_transposed = self.orientation[0]
        self.width, self.height = self._size[::-1] if is_transposed else self._size

        self.is_hdr = is_hdr(first)
        is_only_turned = width == first.width and not first.interlaced_frame and not self.is_hdr
        self.as_stored = is_only_turned and not any(self.orientation)
        self.can_be_copied = (
            "mp4" in self.container_name
            and self.codec == "h264"
            and first.format.name in ("yuv420p", "yuvj420p")
            and self.origin == 0
            and is_only_turned
            and sum(self.orientation) % 2 == 0  # browsers rotate, but do not mirror
            # An AVCHD camcorder writes its model and GPS position into the stream, after this mark.
            and not any(b"MDPM" in bytes(data) for data in first.side_data.values())
        )

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        # A seek can land after its target, so ever earlier ones are tried, and last the beginning.
        targets = [start - margin for margin in (0, 2, 20) if self.can_seek and start > margin]
        for target in (*targets, None):
            with closing(self._frames_from(target)) as frames:
                first = next(frames, None)
                if first is None or (target is not None and first.time > start + EPSILON):
                    continue
                for frame in chain([first], frames):
                    if frame.time >= start - EPSILON:
                        yield frame
                return

    def key_times(self, times: list[float]) -> list[float]:
        found = []
        with open_container(self.path) as container, suppress(av.FFmpegError, StopIteration):
            stream = main_stream(container, self.path)
            for time in times:
                self._seek(container, stream, time)
                timestamp = next(container.demux(stream)).pts
                if timestamp is not None:
                    found.append(max(0.0, float(timestamp * self._time_base - self.origin)))
        return found

    def _seek(self, container: InputContainer, stream: VideoStream, time: float) -> None:
        timestamp = (Fraction(time + EPSILON) + self.origin) / self._time_base
        container.seek(int(timestamp), stream=stream)

    def _frames_from(self, target: float | None) -> Generator[Frame, None, None]:
        """Yield the frames from the key frame at which a seek lands, and warn of damage."""
        clock = FrameClock(self.fps)
        converter = VideoReformatter()  # PyAV's shared one has threads, and hangs after a fork
        faults: list[str] = []  # those since the last frame
        warned_at = -math.inf

        with open_container(self.path) as container:
            stream = main_stream(container, self.path)
            if target is not None:
                try:
                    self._seek(container, stream, target)
                except av.FFmpegError:
                    return

            for frame in _decode(container, stream, faults):
                previous_time = clock.last_time
                if target is not None and previous_time is None and not frame.key_frame:
                    faults.clear()  # It needs frames from before the seek, so the file is sound.
                    continue
                time = clock.tick(self._timestamp(frame, stream))
                if faults and time > warned_at + 10:  # one warning for each damaged stretch
                    damage = f"damaged at {previous_time or 0:.2f} s ({faults[0]})"
                    self.warn(f"{damage}; the frames that could be read were used")
                    warned_at = time
                faults.clear()

                load = partial(displayed_image, frame, converter, self._size, self.orientation)
                if is_hdr(frame):
                    yield Frame(time, load, partial(load, grey=True))
                elif self.as_stored and frame.format.name in LUMA_FORMATS:
                    yield Frame(time, load, partial(luma_plane, frame))
                else:
                    yield Frame(time, load)

        ends_early = clock.next_time + 0.5 < self._stream_duration
        if clock.last_time is not None and (faults or ends_early):
            self.warn(f"damaged or cut short at {clock.next_time:.2f} s; results stop there")

    def _timestamp(self, frame: av.VideoFrame, stream: VideoStream) -> float | None:
        # AVI has a fixed rate, and its timestamps are in decoding order, which B-frames upset.
        is_out_of_order = self.container_name == "avi" and stream.codec_context.has_b_frames
        if frame.pts is None or is_out_of_order:
            return None
        return float(frame.pts * self._time_base - self.origin)


def open_container(path: Path) -> InputContainer:
    """Open a local file. A playlist inside it cannot send the reader to the network."""
    options = {"protocol_whitelist": "file"}
    try:
        return av.open(f"file:{path.resolve()}", options=options)
    except (av.FFmpegError, OSError) as error:
        cause = f"cannot open it as a video ({first_line(error)})"
        raise bad_input(path, cause, RE_EXPORT) from error


def main_stream(container: InputContainer, path: Path) -> VideoStream:
    """Return the video stream that a player would show. Errors name ``path``."""
    stream = container.streams.best("video")
    cover_art = av.stream.Disposition.attached_pic
    if not isinstance(stream, VideoStream) or stream.disposition & cover_art:
        raise bad_input(path, "it has no video stream", "Give a video file or a folder of frames.")
    is_text_file = container.format.name == "tty"  # FFmpeg would render the text as a video
    if stream.codec_context is None or is_text_file:
        raise bad_input(path, "it holds no video that can be decoded", RE_EXPORT)
    limits.check_image(path, stream.codec_context.width, stream.codec_context.height)
    return stream


def _declared_duration(container: InputContainer, stream: VideoStream) -> float:
    """Return the stream's length in seconds as its header states it, or 0 if it states none."""
    time_base = stream.time_base or 0
    if container.format.name == "avi":
        # FFmpeg shortens the duration of a truncated AVI to fit, but not its count of frames.
        return float(stream.frames * time_base)
    if stream.duration and time_base:
        return float(stream.duration * time_base)
    try:  # Matroska states the time at which the stream ends, in a tag such as "00:01:15.500".
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return 0.0
    return hours * 3600 + minutes * 60 + seconds - float((stream.start_time or 0) * time_base)


def _decode(
    container: InputContainer, stream: VideoStream, faults: list[str]
) -> Generator[av.VideoFrame, None, None]:
    """Yield every frame that decodes, and append each fault that is met to ``faults``."""
    # Frame threads would swallow errors, and the frames near them.
    stream.codec_context.thread_type = "SLICE"
    failures_in_a_row = 0
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                faults.append(first_line(error))
                failures_in_a_row += 1
                if failures_in_a_row > 2000:  # the rest is not video
                    return
                continue

            failures_in_a_row = 0
            for frame in frames:
                if isinstance(frame, av.VideoFrame):
                    if frame.is_corrupt:
                        faults.append("part of a frame is lost")
                    yield frame
    except (av.FFmpegError, IndexError) as error:
        faults.append(first_line(error))
