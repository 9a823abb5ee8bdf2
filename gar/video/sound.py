"""A video's sound, cut to the same spans as its frames.

Positions count samples at ``SAMPLE_RATE`` from the first frame shown.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from fractions import Fraction
from itertools import groupby

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from gar.video.clock import FrameClock, is_new_clock
from gar.video.container import main_stream, open_container
from gar.video.pyav import PyAVSource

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
