"""Writing H.264 video that browsers and phones play, with its sound cut to the same spans."""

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

from gar.core.files import atomic_write, cannot_write
from gar.video.frames import FrameClock, Source, is_new_clock
from gar.video.joined import JoinedSource
from gar.video.pyav import PyAVSource, main_stream, open_container

Span = tuple[float, float]  # a start and an end, in seconds
WHOLE_VIDEO = ((0.0, 1e7),)

TIME_BASE = Fraction(1, 90_000)  # MPEG's usual clock

SAMPLE_RATE = 48_000
"""Sound is converted to stereo at this rate. A position counts its samples from the first frame."""


def write_video(
    path: Path,
    frames: Iterable[tuple[float, np.ndarray]],
    fps: float,
    sound: Source | None = None,
    spans: Sequence[Span] = WHOLE_VIDEO,
) -> None:
    """Write RGB images ``uint8 [H, W, 3]``, each at its own time, as an MP4 file, atomically.

    If the video ``sound`` has any sound, its ``spans`` play one after another.
    """
    with _open_mp4(path) as output:
        rate = Fraction(fps).limit_denominator(1001)  # NTSC's is 30000/1001
        video = output.add_stream("libx264", rate, {"preset": "superfast"})
        codec = video.codec_context
        codec.pix_fmt = "yuv420p"
        codec.time_base = TIME_BASE
        codec.max_b_frames = 0  # reordering would spoil a variable-rate video's length
        codec.colorspace = 6  # BT.601, by which FFmpeg converts RGB to YUV
        codec.color_primaries = codec.color_trc = 1  # BT.709, as in ordinary video
        codec.color_range = 1  # 16 to 235

        audio = None
        if sound is not None and _has_sound(sound):
            audio = _AudioTrack(output, sound_of(sound, spans))

        timestamp = -1
        for time, image in frames:
            height, width = image.shape[:2]
            if height % 2 or width % 2:  # H.264 needs even sides
                image = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            timestamp = max(timestamp + 1, round(time / TIME_BASE))
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = timestamp
            frame.time_base = TIME_BASE
            if not codec.is_open:
                codec.width = frame.width
                codec.height = frame.height
            end = (frame.time or 0.0) + 1 / fps
            output.mux(video.encode(frame))
            if audio is not None:
                audio.write_until(end)

        output.mux(video.encode())
        if audio is not None:
            audio.flush()


def _files_of(source: Source) -> list[tuple[PyAVSource, float, float]]:
    """Return each video file of a source, with the times at which it starts and ends."""
    spans = source.spans() if isinstance(source, JoinedSource) else [(source, *WHOLE_VIDEO[0])]
    return [(part, start, end) for part, start, end in spans if isinstance(part, PyAVSource)]


def _has_sound(source: Source) -> bool:
    for file, _, _ in _files_of(source):
        with open_container(file.path) as container:
            if _main_sound(container) is not None:
                return True
    return False


def can_be_copied(source: Source) -> bool:
    """Say whether ``copy_video`` gives a video that browsers show as gar reads it."""
    files = [file for file, _, _ in _files_of(source) if file.can_be_copied]
    if len(files) < len(source.paths):
        return False
    codings = set()
    for index, file in enumerate(files):
        with open_container(file.path) as container:
            stream = main_stream(container, file.path)
            codings.add((stream.codec_context.extradata, stream.time_base, file.orientation))
            if index > 0 and next(container.demux(stream)).pts != 0:
                return False  # it was trimmed, and the frames that it hides would be shown
    return len(codings) == 1


def copy_video(path: Path, source: Source) -> None:
    """Copy a video's picture and sound, with its rotation and its colour tags.

    All else stays behind, since cameras note the place, the date and their model in a file's tags
    and in streams of their own.
    """
    files = _files_of(source)
    with open_container(source.path) as first, _open_mp4(path) as output:
        copies: dict[str, Stream] = {}
        copies["video"] = output.add_stream_from_template(main_stream(first, source.path))
        sound = _main_sound(first)
        converted = None
        # Browsers play no other codec in an MP4 file, and copied sound would drift at each join.
        if len(files) == 1 and sound and sound.codec_context.codec.canonical_name in ("aac", "mp3"):
            copies["audio"] = output.add_stream_from_template(sound)
        elif _has_sound(source):
            converted = _AudioTrack(output, sound_of(source, WHOLE_VIDEO))

        for kind, packet in _whole_packets(files, with_sound="audio" in copies):
            if converted is not None:
                converted.write_until(float((packet.dts or 0) * packet.time_base))
            packet.stream = copies[kind]
            output.mux(packet)
        if converted is not None:
            converted.write_until(source.duration)
            converted.flush()


@contextmanager
def _open_mp4(path: Path) -> Iterator[OutputContainer]:
    options = {"movflags": "faststart"}  # so that a browser can play the file while it loads
    with atomic_write(path) as partial:
        try:
            with av.open(f"file:{partial.resolve()}", "w", "mp4", options) as output:
                yield output
        except av.FFmpegError as error:
            raise cannot_write(path, error) from error


def _whole_packets(
    files: list[tuple[PyAVSource, float, float]], with_sound: bool
) -> Iterator[tuple[str, av.Packet]]:
    """Yield each packet that can be read, after its kind, with rising decoding times."""
    last_ticks: dict[str, int] = {}
    for file, start, _ in files:
        with open_container(file.path) as container, suppress(av.FFmpegError):
            streams: list[Stream] = [main_stream(container, file.path)]
            if with_sound and (sound := _main_sound(container)):
                streams.append(sound)
            for packet in container.demux(*streams):
                if packet.dts is None or packet.pts is None or packet.is_corrupt:
                    continue
                kind = container.streams[packet.stream_index].type
                shift = round(start / packet.time_base)
                ticks = packet.dts + shift
                packet.dts = last_ticks[kind] = max(ticks, last_ticks.get(kind, ticks - 1) + 1)
                packet.pts = max(packet.pts + shift, packet.dts)
                yield kind, packet


class _AudioTrack:
    """The output's sound, which is encoded a little at a time to keep pace with the video."""

    def __init__(self, output: OutputContainer, blocks: Iterator[av.AudioFrame]) -> None:
        self._output = output
        self._stream = output.add_stream("aac", SAMPLE_RATE, layout="stereo")
        self._blocks = blocks
        self._written_until = 0.0

    def write_until(self, time: float) -> None:
        while self._written_until < time and (block := next(self._blocks, None)) is not None:
            self._written_until = (block.time or 0) + block.samples / SAMPLE_RATE
            self._output.mux(self._stream.encode(block))

    def flush(self) -> None:
        self._output.mux(self._stream.encode())


def sound_of(source: Source, spans: Sequence[Span]) -> Iterator[av.AudioFrame]:
    """Yield the sound of each span in turn, as one track that is timed from zero."""
    span_position = 0  # where the span starts in the new track
    for start, end in spans:
        first = round(start * SAMPLE_RATE)
        stop = round(end * SAMPLE_RATE)
        position = span_position
        for samples in _samples_between(source, first, stop):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
            frame.sample_rate = SAMPLE_RATE
            frame.time_base = Fraction(1, SAMPLE_RATE)
            frame.pts = position
            yield frame
            position += samples.shape[1]
        span_position += stop - first


def _samples_between(source: Source, first: int, stop: int) -> Iterator[np.ndarray]:
    """Yield blocks ``[2, S]`` from position ``first`` up to ``stop``, with silence in any gaps."""
    position = first
    for block_start, samples in _joined_blocks(source, first / SAMPLE_RATE):
        if position >= stop:
            return
        has_drifted = abs(block_start - position) > SAMPLE_RATE // 50  # timestamps wander by 20 ms
        if position == first or has_drifted:
            while position < min(block_start, stop):
                silence = min(SAMPLE_RATE, block_start - position, stop - position)
                yield np.zeros((2, silence), np.float32)
                position += silence
            samples = samples[:, max(0, position - block_start) :]

        samples = samples[:, : stop - position]
        if samples.size:
            yield samples
            position += samples.shape[1]


def _joined_blocks(source: Source, start: float) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the blocks of each file that ends after ``start``, on the source's clock."""
    for file, begins, ends in _files_of(source):
        if ends <= start:
            continue
        for position, samples in _placed_blocks(file, start - begins):
            position += round(begins * SAMPLE_RATE)
            room = round(ends * SAMPLE_RATE) - position
            if room <= 0:
                break
            yield position, samples[:, :room]


def _placed_blocks(source: PyAVSource, start: float) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's position and samples, from before ``start`` until the end or a fault."""
    with (
        open_container(source.path) as container,
        closing(_offsets_after_joins(source)) as later_offsets,
        suppress(av.FFmpegError, ValueError),
    ):
        if source.can_seek and start > 2:
            container.seek(int((start - 2 + source.origin) * av.time_base))
        offset = 0.0  # seconds added to timestamps, to bridge the joins so far
        last_end = None
        for block in _decoded_blocks(container):
            timestamp = float((block.time or 0) - source.origin)
            if last_end is not None and is_new_clock(last_end, timestamp + offset):
                offset = next(later_offsets, last_end - timestamp)
            time = timestamp + offset
            last_end = time + block.samples / SAMPLE_RATE
            yield round(time * SAMPLE_RATE), block.to_ndarray()


def _offsets_after_joins(source: PyAVSource) -> Generator[float, None, None]:
    """Yield the shift of each later recording's frames in a joined file. Its sound follows them."""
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


def _decoded_blocks(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yield the sound as stereo at ``SAMPLE_RATE``, and skip any damaged packet."""
    stream = _main_sound(container)
    if stream is None:
        return

    def frames() -> Iterator[av.AudioFrame]:
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):
                yield from packet.decode()

    # A broadcast can switch from stereo to surround, and a resampler takes one kind of sound.
    kinds = groupby(frames(), lambda frame: (frame.format.name, frame.layout.name, frame.rate))
    for _, alike in kinds:
        resampler = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
        for frame in alike:
            yield from resampler.resample(frame)


def _main_sound(container: InputContainer) -> AudioStream | None:
    """Return the stream that a player would play: the default one, or else the first."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    defaults = [stream for stream in streams if stream.disposition & av.stream.Disposition.default]
    return next(iter(defaults or streams), None)
