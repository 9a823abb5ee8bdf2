import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar import GarError
from gar.video.read import open_source
from tests.support import encode, number_of, numbered

# The arguments with which each kind of file is encoded.
ENCODINGS = {
    "b-frames.mp4": {},
    "open-gop.mkv": {"options": {"x264-params": "open-gop=1:keyint=12:bframes=3"}},
    "stream.ts": {},
    "b-frames.avi": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "vp8.webm": {"codec": "libvpx"},
    "ten-bit.mp4": {"pix_fmt": "yuv420p10le"},
    "late-start.mkv": {"stamps": range(500, 560)},
    "interlaced.mp4": {"options": {"flags": "+ildct+ilme"}},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
}

# Where a byte lies, as a share of the file's length, and its new value.
CHANGED_BYTE = st.tuples(st.floats(0, 0.999), st.integers(0, 255))


def test_every_format_file_agrees_with_its_expected_values(real, gar):
    folder = real / "formats"
    expected_by_name = json.loads((folder / "expected.json").read_text())
    assert len(expected_by_name) == 22

    for name, expected in expected_by_name.items():
        outcome = gar("inspect", folder / name, "--json")
        if expected is None:
            assert "no video stream" in outcome.error
            continue
        assert {key: outcome.json[key] for key in expected} == expected, name
        assert outcome.json["warnings"] == [], name

        shapes = [frame.image.shape for frame in open_source(folder / name).frames()]
        expected_shape = (expected["height"], expected["width"], 3)
        assert shapes == [expected_shape] * expected["frames"], name


@pytest.mark.parametrize("reader", ["pyav", "decord"])
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_seek_gives_the_frames_that_reading_in_order_gives(tmp_path, name, reader):
    if reader == "decord":
        pytest.importorskip("decord")
    path = encode(tmp_path / name, map(numbered, range(60)), **ENCODINGS[name])
    source = open_source(path, reader)

    times = [frame.time for frame in source.frames()]
    assert times == pytest.approx([number / 25 for number in range(60)], abs=1e-3)

    # There is a key frame every 12 frames.
    for first in (0, 1, 11, 12, 13, 35, 59):
        numbers = [number_of(frame.image) for frame in source.frames(first / 25)]
        assert numbers == list(range(first, 60))

    before, *inside, after = source.frames_at([-1.0, 0.0, 1.01, 1.03, 9.0])
    assert before is None
    assert [number_of(frame.image) for frame in inside] == [0, 25, 26]
    assert after is None


@given(
    changes=st.lists(CHANGED_BYTE, max_size=30),
    name=st.sampled_from(["a.mp4", "a.mkv", "a.ts"]),
)
def test_any_damage_gives_frames_or_an_error_that_names_the_file(tmp_path, changes, name):
    path = encode(tmp_path / name, map(numbered, range(8)))
    raw = bytearray(path.read_bytes())
    for share, value in changes:
        raw[int(share * len(raw))] = value
    path.write_bytes(raw)

    try:
        source = open_source(path)
        frames = list(source.frames())
    except GarError as error:
        assert name in str(error)  # noqa: PT017 - an error is one of two right outcomes
        return

    times = [frame.time for frame in frames]
    assert times == sorted(times)
    for frame in frames:
        assert frame.image.shape == (source.height, source.width, 3)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(GarError, match=r"final\.mp4"):
        open_source(tmp_path / "final.mp4")
