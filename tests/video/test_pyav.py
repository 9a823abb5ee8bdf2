from fractions import Fraction

import av
import pytest

from gar import GarError
from gar.video.pyav import PyAVSource
from tests.support import encode, number_of, numbered


def numbers(source):
    return [number_of(frame.image) for frame in source.frames()]


def overwrite_packets(path, indices):
    with av.open(str(path)) as container:
        packets = list(container.demux(video=0))
    raw = bytearray(path.read_bytes())
    for index in indices:
        packet = packets[index]
        raw[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(raw)


def key_frames_only(path, count, muxer=None):
    """A video in which damage to one frame spoils no other."""
    return encode(path, map(numbered, range(count)), options={"g": "1"}, muxer=muxer)


def test_a_variable_frame_rate_keeps_true_times(tmp_path):
    stamps = [0, 1, 2, 10, 11, 30, 31, 32]
    path = encode(tmp_path / "variable.mkv", map(numbered, range(8)), stamps=stamps)

    times = [frame.time for frame in PyAVSource(path).frames()]

    assert times == pytest.approx([stamp / 25 for stamp in stamps])


def test_a_leap_in_the_clock_does_not_become_days_of_video(tmp_path):
    stamps = [0, 1, 10**7, 10**7 + 1]
    source = PyAVSource(encode(tmp_path / "leap.mkv", map(numbered, range(4)), stamps=stamps))
    assert source.info().duration < 4 / source.fps + 1e-3


def test_the_ntsc_rate_does_not_drift_over_an_hour(tmp_path):
    every_thousandth_frame = range(0, 108_001, 1000)
    path = encode(
        tmp_path / "ntsc.mp4",
        map(numbered, range(len(every_thousandth_frame))),
        rate=Fraction(30000, 1001),
        stamps=every_thousandth_frame,
        options={"bf": "0"},
    )

    last_frame = next(PyAVSource(path).frames(start=3603))

    assert last_frame.time == pytest.approx(3603.6, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "muxer"), [("cut.mp4", {"movflags": "faststart"}), ("cut.mkv", {}), ("cut.avi", {})]
)
def test_a_truncated_file_gives_its_start_and_a_warning_with_the_time(tmp_path, name, muxer):
    path = key_frames_only(tmp_path / name, 300, muxer)
    raw = path.read_bytes()
    path.write_bytes(raw[: len(raw) * 2 // 3])
    source = PyAVSource(path)

    read = numbers(source)

    assert 100 < len(read) < 300
    whole_frames = read[:-1]  # the cut may run through the last one
    assert whole_frames == list(range(len(whole_frames)))
    assert f"{len(read) / 25:.2f} s" in source.warnings[-1]


def test_damage_is_read_past_and_reported_once_for_each_stretch(tmp_path):
    damaged = [50, 60, 350]
    path = key_frames_only(tmp_path / "damaged.mp4", 400)
    overwrite_packets(path, damaged)
    source = PyAVSource(path)

    assert numbers(source) == [number for number in range(400) if number not in damaged]
    first_warning, second_warning = source.warnings
    assert "1.96 s" in first_warning
    assert "13.96 s" in second_warning


@pytest.mark.parametrize(
    ("name", "encoding", "plays"),
    [
        ("plain.mp4", {}, True),
        ("plain.mkv", {}, False),
        ("mpeg4.mp4", {"codec": "mpeg4"}, False),
        ("ten-bit.mp4", {"pix_fmt": "yuv420p10le"}, False),
        ("late-start.mp4", {"stamps": range(50, 53)}, False),
        ("interlaced.mp4", {"options": {"flags": "+ildct+ilme"}}, False),
    ],
)
def test_only_a_plain_mp4_plays_in_browsers(tmp_path, name, encoding, plays):
    path = encode(tmp_path / name, map(numbered, range(3)), **encoding)
    assert PyAVSource(path).can_be_copied == plays


def test_a_bare_stream_has_the_rate_that_its_codec_states(tmp_path):
    source = PyAVSource(encode(tmp_path / "bare.h264", map(numbered, range(30)), rate=30))
    assert source.info().duration == pytest.approx(1)
    assert source.warnings == []


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    def set_title(stream):
        stream.metadata["title"] = "HalleXsud"

    path = encode(tmp_path / "titled.mkv", map(numbered, range(3)), prepare=set_title)
    before, after = path.read_bytes().split(b"HalleXsud")
    path.write_bytes(before + "Halleüsud".encode("latin-1") + after)
    assert numbers(PyAVSource(path)) == [0, 1, 2]


def add_video_stream(output, width):
    stream = output.add_stream("libx264", 25)
    stream.codec_context.width = width
    stream.codec_context.height = 64
    return stream


def write_frames(output, stream):
    for number in range(5):
        image = numbered(number, stream.codec_context.width)
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        output.mux(stream.encode(frame))
    output.mux(stream.encode())


def test_the_main_stream_is_read_when_it_is_not_the_first(tmp_path):
    path = tmp_path / "two.mkv"
    with av.open(str(path), "w") as output:
        preview = add_video_stream(output, width=24)
        main = add_video_stream(output, width=96)
        main.disposition = av.stream.Disposition.default.value
        write_frames(output, preview)
        write_frames(output, main)

    assert PyAVSource(path).width == 96


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_the_declared_duration_is_found_in_each_container(tmp_path, suffix):
    path = encode(tmp_path / f"clip{suffix}", map(numbered, range(50)))
    assert PyAVSource(path).duration == pytest.approx(2.0)


def test_a_text_file_is_not_rendered_as_a_video(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("The second set starts at 12:30.\n" * 100)
    with pytest.raises(GarError, match=r"notes\.txt"):
        PyAVSource(path)
