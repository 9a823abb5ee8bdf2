"""HDR video is read and written as a person would expect to see it."""

from pathlib import Path

import av
import numpy as np
import pytest

from gar.app.examples import example_prediction
from gar.app.report import provide_video
from gar.video.display import HLG, PQ, tone_mapped
from gar.video.read import open_source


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


@pytest.mark.parametrize("reader", ["pyav", "decord"])
def test_hdr_footage_is_written_like_its_ordinary_original_and_tagged(real, reader):
    if reader == "decord":
        pytest.importorskip("decord")
    source = open_source(real / "faults/picture/club_pq10.mp4", reader)
    provide_video(Path("video.mp4"), source, example_prediction(rallies=1))

    ordinary = next(open_source(real / "footage/side_club.mp4").frames())
    written = next(open_source(Path("video.mp4")).frames())
    assert np.abs(written.image.astype(int) - ordinary.image).mean() < 15  # unmapped, it is 34
    assert next(source.frames()).grey(320, 180).std() > 0.9 * ordinary.grey(320, 180).std()
    with av.open("video.mp4") as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 6)
