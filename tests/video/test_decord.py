import json

import numpy as np
import pytest

from gar.video.decord import DecordSource
from gar.video.pyav import PyAVSource
from tests.support import encode, number_of, numbered

decord = pytest.importorskip("decord")


def numbers(source):
    return [number_of(frame.image) for frame in source.frames()]


def mean_difference(first, second):
    """Compare every fourth row and column, which is enough to tell two frames apart."""
    difference = first[::4, ::4].astype(int) - second[::4, ::4]
    return np.abs(difference).mean()


def test_decord_never_gives_another_frame_than_pyav(real):
    folder = real / "formats"
    expected_by_name = json.loads((folder / "expected.json").read_text())
    video_names = [name for name, expected in expected_by_name.items() if expected]

    for name in video_names:
        reference = PyAVSource(folder / name)
        source = DecordSource(folder / name)
        if source.warnings:
            assert "PyAV read it" in source.warnings[0]
            continue
        for start in (0, reference.duration / 2):
            for expected, frame in zip(reference.frames(start), source.frames(start), strict=True):
                assert frame.time == pytest.approx(expected.time), name
                assert mean_difference(frame.image, expected.image) < 5, name


def test_hdr_is_left_to_pyav_which_maps_its_tones(real):
    path = real / "faults/picture/club_pq10.mp4"
    assert (next(DecordSource(path).frames()).image == next(PyAVSource(path).frames()).image).all()


def test_a_plain_file_is_not_handed_to_pyav(tmp_path):
    source = DecordSource(encode(tmp_path / "plain.mp4", map(numbered, range(30))))
    assert numbers(source) == list(range(30))
    assert source.warnings == []


def test_an_edit_list_hides_frames_and_decord_steps_aside(tmp_path):
    path = encode(tmp_path / "trimmed.mp4", map(numbered, range(30)), stamps=range(-5, 25))
    source = DecordSource(path)
    assert numbers(source) == list(range(5, 30))
    assert "PyAV" in source.warnings[0]


def test_pyav_carries_on_from_the_frame_at_which_decord_fails(tmp_path, monkeypatch):
    class FailingReader(decord.VideoReader):
        def __getitem__(self, index):
            if index == 17:
                raise decord.DECORDError("cannot decode")
            return super().__getitem__(index)

    monkeypatch.setattr(decord, "VideoReader", FailingReader)
    source = DecordSource(encode(tmp_path / "plain.mp4", map(numbered, range(30))))

    assert numbers(source) == list(range(30))
    assert "PyAV" in source.warnings[0]


@pytest.mark.parametrize("open_gop", [0, 1])
def test_decord_is_never_given_more_than_a_batch_to_decode_ahead(tmp_path, monkeypatch, open_gop):
    frames_ahead = []

    class WatchedReader(decord.VideoReader):
        def __getitem__(self, index):
            frames_ahead.append(len(self) - index)
            return super().__getitem__(index)

    monkeypatch.setattr(decord, "VideoReader", WatchedReader)
    monkeypatch.setattr("gar.video.decord.PIXELS_AT_ONCE", 7 * 96 * 64)
    options = {"g": "12", "bf": "2", "x264-params": f"open-gop={open_gop}:b-adapt=0:scenecut=0"}
    source = DecordSource(encode(tmp_path / "a.mp4", map(numbered, range(60)), options=options))

    assert numbers(source) == list(range(60))
    assert source.warnings == []
    assert max(frames_ahead) <= 7 + 2  # a B-frame needs frames that are shown after it
