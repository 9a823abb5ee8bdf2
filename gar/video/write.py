"""Writing H.264 video that browsers and phones play."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from gar.core.files import atomic_write, cannot_write
from gar.video.frames import FrameClock, Source, is_new_clock
from gar.video.pyav import PyAVSource, main_stream, open_container

# A video's sound, cut to the same spans as its frames.
#
# Positions count samples at ``SAMPLE_RATE`` from the first frame shown.


# All sound is converted to stereo at this many samples a second, as planar float32.
SAMPLE_RATE = 48_000
LAYOUT = "stereo"
SAMPLE_FORMAT = "fltp"

# Timestamps may wander by this many samples (20 ms) before silence is added or sound is dropped.
DRIFT_TOLERANCE = SAMPLE_RATE // 50

# Decoding starts this many seconds before the sound that is wanted.
SEEK_MARGIN = 2

# A start and an end, in seconds.
Span = tuple[float, float]


def has_sound(source: PyAVSource) -> bool:
    """Tell whether the video has an audio stream that can be decoded."""
    with open_container(source.path) as container:
        return main_sound(container) is not None


def main_sound(container: InputContainer) -> AudioStream | None:
    """Return the stream that a player would play: the default one, or else the first."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    defaults = [stream for stream in streams if stream.disposition & av.stream.Disposition.default]
    return next(iter(defaults or streams), None)


def sound_of(source: PyAVSource, spans: Sequence[Span]) -> Generator[av.AudioFrame, None, None]:
    """Yield the sound of each span in turn, as one track that is timed from zero."""
    span_position = 0  # where the span starts in the new track
    for start, end in spans:
        first = round(start * SAMPLE_RATE)
        stop = round(end * SAMPLE_RATE)
        position = span_position
        for samples in _samples_between(source, first, stop):
            yield _audio_frame(samples, position)
            position += samples.shape[1]
        span_position += stop - first


def _audio_frame(samples: np.ndarray, position: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), SAMPLE_FORMAT, LAYOUT)
    frame.sample_rate = SAMPLE_RATE
    frame.time_base = Fraction(1, SAMPLE_RATE)
    frame.pts = position
    return frame


def _samples_between(source: PyAVSource, first: int, stop: int) -> Iterator[np.ndarray]:
    """Yield blocks ``[2, S]`` from position ``first`` up to ``stop``, or until the sound ends.

    Gaps in the file's sound are filled with silence.
    """
    position = first
    for block_start, samples in _decode_blocks(source, first / SAMPLE_RATE):
        if position >= stop:
            return

        has_drifted = abs(block_start - position) > DRIFT_TOLERANCE
        if position == first or has_drifted:
            gap_end = min(block_start, stop)
            yield from _silence(gap_end - position)
            position = max(position, gap_end)
            overlap = max(0, position - block_start)
            samples = samples[:, overlap:]

        samples = samples[:, : stop - position]
        if samples.size:
            yield samples
            position += samples.shape[1]


def _silence(length: int) -> Iterator[np.ndarray]:
    """Yield ``length`` samples of silence, in blocks ``[2, S]`` of at most a second."""
    for done in range(0, length, SAMPLE_RATE):
        block_length = min(SAMPLE_RATE, length - done)
        yield np.zeros((2, block_length), np.float32)


def _decode_blocks(source: PyAVSource, start: float) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's position and samples ``[2, S]``, from a little before ``start`` seconds.

    A damaged packet is skipped. Any other fault ends the sound.
    """
    with (
        open_container(source.path) as container,
        closing(_offsets_after_joins(source)) as later_offsets,
        suppress(av.FFmpegError, ValueError),
    ):
        if source.can_seek and start > SEEK_MARGIN:
            seek_time = start - SEEK_MARGIN + source.origin
            container.seek(int(seek_time * av.time_base))

        offset = 0.0  # seconds added to timestamps, to bridge the joins so far
        last_end = None
        for block in _resampled(_decode_frames(container)):
            timestamp = float((block.time or 0) - source.origin)
            if last_end is not None and is_new_clock(last_end, timestamp + offset):
                offset = next(later_offsets, last_end - timestamp)
            time = timestamp + offset
            last_end = time + block.samples / SAMPLE_RATE
            yield round(time * SAMPLE_RATE), block.to_ndarray()


def _offsets_after_joins(source: PyAVSource) -> Generator[float, None, None]:
    """Yield the seconds by which the frames of each later recording in a joined file are shifted.

    Its sound is shifted by as much, and so stays with its frames.
    """
    clock = FrameClock(source.fps)
    offset = 0.0
    with open_container(source.path) as container:
        for packet in container.demux(main_stream(container, source.path)):
            if packet.dts is None:
                continue
            timestamp = float(packet.dts * packet.time_base)
            last_time = clock.last_time
            time = clock.tick(timestamp)
            if last_time is not None and is_new_clock(last_time, timestamp + offset):
                offset = time - timestamp
                yield offset


def _resampled(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    # A broadcast can switch from stereo to surround, and a resampler takes one kind of sound.
    for _, alike in groupby(frames, key=_kind_of_sound):
        resampler = av.AudioResampler(SAMPLE_FORMAT, LAYOUT, SAMPLE_RATE)
        for frame in alike:
            yield from resampler.resample(frame)


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    stream = main_sound(container)
    if stream is None:
        return
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):
            yield from packet.decode()


def _kind_of_sound(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


# The unit of the written timestamps, in seconds. It is MPEG's usual 90 kHz clock.
TIME_BASE = Fraction(1, 90_000)

# One span that is longer than any video, so that all the sound is kept.
WHOLE_VIDEO: tuple[Span] = ((0.0, 1e7),)

# The frame rate is written as a fraction. This denominator allows NTSC's 30000/1001.
MAX_RATE_DENOMINATOR = 1001

# FFmpeg's number for the BT.601 colour space, by which RGB images are converted to YUV.
BT601 = 6

# Its number for BT.709's primaries and transfer curve, which are those of ordinary video.
BT709 = 1

# Its number for the range of 16 to 235.
LIMITED_RANGE = 1

# Sound in these codecs is copied. Browsers play no other in an MP4 file.
BROWSER_SOUND = ("aac", "mp3")


def write_video(
    path: Path,
    frames: Iterable[tuple[float, np.ndarray]],
    fps: float,
    sound: Source | None = None,
    spans: Sequence[Span] = WHOLE_VIDEO,
) -> None:
    """Write an MP4 file atomically.

    Arguments:
        path: The file to write.
        frames: Each frame's time in seconds and its RGB image, ``uint8 [H, W, 3]``. An odd height
            or width gains one repeated row or column, as H.264 needs even ones.
        fps: The nominal frame rate. Each frame is shown at its own time.
        sound: The video whose sound is copied, if it has any.
        spans: The parts of that sound to play, one after another.
    """
    with _open_mp4(path) as output:
        video = _add_video_stream(output, fps)
        audio = None
        if isinstance(sound, PyAVSource) and has_sound(sound):
            audio = _AudioTrack(output, sound_of(sound, spans))
        _encode(output, video, audio, frames, fps)


def copy_video(path: Path, source: PyAVSource) -> None:
    """Copy a video's picture and sound, with its rotation and its colour tags.

    All else stays behind, since cameras note the place, the date and their model in a file's tags
    and in streams of their own.
    """
    with open_container(source.path) as original, _open_mp4(path) as output:
        video = main_stream(original, source.path)
        copies: dict[Stream, Stream] = {video: output.add_stream_from_template(video)}
        sound = main_sound(original)
        converted = None
        if sound is not None and sound.codec_context.codec.canonical_name in BROWSER_SOUND:
            copies[sound] = output.add_stream_from_template(sound)
        elif sound is not None:
            converted = _AudioTrack(output, sound_of(source, WHOLE_VIDEO))

        for packet in _whole_packets(original, list(copies)):
            if converted is not None:
                converted.write_until(float((packet.dts or 0) * packet.time_base))
            packet.stream = copies[packet.stream]
            output.mux(packet)
        if converted is not None:
            converted.write_until(source.duration)
            converted.flush()


def _whole_packets(container: InputContainer, streams: list[Stream]) -> Iterator[av.Packet]:
    """Yield the streams' packets as far as the file can be read, with rising decoding times."""
    last_ticks: dict[int, int] = {}
    with suppress(av.FFmpegError):
        for packet in container.demux(streams):
            if packet.dts is None or packet.pts is None or packet.is_corrupt:
                continue
            packet.dts = max(packet.dts, last_ticks.get(packet.stream_index, packet.dts - 1) + 1)
            packet.pts = max(packet.pts, packet.dts)
            last_ticks[packet.stream_index] = packet.dts
            yield packet


class _AudioTrack:
    """The output's sound, which is encoded a little at a time to keep pace with the video."""

    def __init__(self, output: OutputContainer, blocks: Iterator[av.AudioFrame]) -> None:
        self._output = output
        self._stream = output.add_stream("aac", SAMPLE_RATE, layout=LAYOUT)
        self._blocks = blocks
        self._written_until = 0.0

    def write_until(self, time: float) -> None:
        while self._written_until < time:
            block = next(self._blocks, None)
            if block is None:
                return
            block_start = block.time or 0
            self._written_until = block_start + block.samples / SAMPLE_RATE
            self._output.mux(self._stream.encode(block))

    def flush(self) -> None:
        self._output.mux(self._stream.encode())


@contextmanager
def _open_mp4(path: Path) -> Iterator[OutputContainer]:
    # "faststart" puts the index first, so that a browser can play the file while it loads.
    options = {"movflags": "faststart"}
    with atomic_write(path) as partial:
        try:
            with av.open(f"file:{partial.resolve()}", "w", "mp4", options) as output:
                yield output
        except av.FFmpegError as error:
            raise cannot_write(path, error) from error


def _add_video_stream(output: OutputContainer, fps: float) -> VideoStream:
    rate = Fraction(fps).limit_denominator(MAX_RATE_DENOMINATOR)
    stream = output.add_stream("libx264", rate, {"preset": "superfast"})
    stream.pix_fmt = "yuv420p"
    stream.codec_context.time_base = TIME_BASE
    stream.codec_context.max_b_frames = 0  # reordering would spoil a variable-rate video's length
    stream.codec_context.colorspace = BT601
    stream.codec_context.color_primaries = BT709
    stream.codec_context.color_trc = BT709
    stream.codec_context.color_range = LIMITED_RANGE
    return stream


def _encode(
    output: OutputContainer,
    video: VideoStream,
    audio: _AudioTrack | None,
    frames: Iterable[tuple[float, np.ndarray]],
    fps: float,
) -> None:
    """Encode each frame followed by the sound that plays during it, then flush the encoders."""
    for frame in _video_frames(frames):
        if not video.codec_context.is_open:
            video.width = frame.width
            video.height = frame.height
        frame_end = (frame.time or 0.0) + 1 / fps
        output.mux(video.encode(frame))
        if audio is not None:
            audio.write_until(frame_end)

    output.mux(video.encode())
    if audio is not None:
        audio.flush()


def _video_frames(frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[av.VideoFrame]:
    """Turn timed images into PyAV frames whose timestamps strictly rise."""
    timestamp = -1
    for time, image in frames:
        timestamp = max(timestamp + 1, round(time / TIME_BASE))
        frame = av.VideoFrame.from_ndarray(_pad_to_even(image), format="rgb24")
        frame.pts = timestamp
        frame.time_base = TIME_BASE
        yield frame


def _pad_to_even(image: np.ndarray) -> np.ndarray:
    extra_rows = image.shape[0] % 2
    extra_columns = image.shape[1] % 2
    if not extra_rows and not extra_columns:
        return image
    padding = ((0, extra_rows), (0, extra_columns), (0, 0))
    return np.pad(image, padding, mode="edge")
