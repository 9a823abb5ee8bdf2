"""Opening a video file with PyAV, choosing its stream, and decoding past damage."""

from collections.abc import Generator
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from gar.core import limits
from gar.core.errors import bad_input, first_line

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
