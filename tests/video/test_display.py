from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from gar.video.display import HLG, PQ, tone_mapped
from gar.video.pyav import PyAVSource
from gar.video.read import open_source
from gar.video.write import write_video
from tests.support import backdrop, encode, numbered


def first_image(path):
    source = PyAVSource(path)
    image = next(source.frames()).image
    assert image.shape == (source.height, source.width, 3)
    return image


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_rotation_and_mirroring_are_applied(tmp_path, degrees, mirror):
    def turn(stream):
        stream.set_display_rotation(degrees, hflip=mirror)

    stored = backdrop()
    path = encode(tmp_path / "turned.mp4", [stored] * 2, prepare=turn)

    expected = np.rot90(stored, degrees // 90)
    if mirror:
        expected = np.fliplr(expected)
    difference = first_image(path).astype(int) - expected
    assert np.abs(difference).mean() < 4
    assert PyAVSource(path).can_be_copied != mirror, "browsers rotate, but do not mirror"


@pytest.mark.parametrize(
    ("pixel_aspect", "width"),
    [(Fraction(3, 2), 144), (Fraction(101, 100), 96)],
    ids=["anamorphic", "an encoder's rounding"],
)
def test_wide_pixels_are_made_square(tmp_path, pixel_aspect, width):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = pixel_aspect

    path = encode(tmp_path / "wide.mp4", [numbered(5, width=96)] * 2, prepare=widen)
    assert first_image(path).shape == (64, width, 3)


def test_interlaced_fields_are_not_combed_together(tmp_path):
    combed = np.zeros((64, 96, 3), np.uint8)
    combed[::2] = 200
    interlaced = {"flags": "+ildct+ilme", "qp": "1"}
    path = encode(tmp_path / "fields.mp4", [combed] * 3, options=interlaced)
    assert np.ptp(first_image(path)) < 10


@pytest.mark.parametrize(
    ("transfer", "grey_card", "white"), [(PQ, 0.38, 0.58), (HLG, 0.38, 0.75)], ids=["PQ", "HLG"]
)
def test_the_reference_levels_of_bt_2408(transfer, grey_card, white):
    """A grey card has 26 nits and white paper 203. Brighter lights must still differ."""
    signal = np.array([[0, grey_card, white, white + 0.1, 1]])
    grey = (signal * 65535).astype(np.uint16)

    black, card, paper, lamp, peak = tone_mapped(grey, transfer)[0].tolist()

    assert (black, card) == (0, pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=2))
    assert 220 < paper < lamp < peak
    colour = tone_mapped(np.dstack([grey] * 3), transfer)
    np.testing.assert_allclose(colour[0].T, [[black, card, paper, lamp, peak]] * 3, atol=1)


def test_a_colour_of_the_wide_gamut_keeps_its_saturation():
    """BT.709's red is at 53%, 33% and 22% in PQ, by ITU-R BT.2111."""
    red = (np.array([[[0.532, 0.327, 0.22]]]) * 65535).astype(np.uint16)
    r, g, b = tone_mapped(red, PQ)[0, 0].tolist()
    assert r > 220
    assert max(g, b) < 20


def test_hdr_footage_is_written_like_its_ordinary_original_and_tagged(real):
    source = open_source(real / "faults/picture/club_pq10.mp4")
    assert not source.can_be_copied
    write_video(Path("video.mp4"), [(0, next(source.frames()).image)], source.fps)

    ordinary = next(open_source(real / "footage/side_club.mp4").frames())
    written = next(open_source(Path("video.mp4")).frames())
    assert np.abs(written.image.astype(int) - ordinary.image).mean() < 15  # unmapped, it is 34
    assert next(source.frames()).grey(320, 180).std() > 0.9 * ordinary.grey(320, 180).std()
    with av.open("video.mp4") as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 6)
