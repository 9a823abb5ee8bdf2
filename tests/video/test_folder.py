import pytest
from PIL import Image

from gar import GarError
from gar.video.folder import FolderSource
from tests.support import number_of, numbered


def save_frame(path, number, width=96):
    Image.fromarray(numbered(number, width)).save(path)


def numbers(frames):
    return [number_of(frame.image) for frame in frames]


def test_frames_are_sorted_by_number_and_other_files_are_skipped(tmp_path):
    for number, suffix in [(9, "JPG"), (10, "png"), (11, "jpeg"), (100, "jpg")]:
        save_frame(tmp_path / f"frame{number}.{suffix}", number)
    for name in (".DS_Store", "._frame9.JPG", "notes.txt", "frame50.jpg"):
        (tmp_path / name).write_bytes(b"\0\5")
    source = FolderSource(tmp_path)

    assert numbers(source.frames()) == [9, 10, 11, 100]
    assert "frame50.jpg, at 1.64 s" in source.warnings[-1]


@pytest.mark.parametrize(("start", "first"), [(-1, 0), (0.15, 2), (0.1 + 0.2, 3)])
def test_reading_starts_at_the_first_frame_that_is_not_earlier(tmp_path, start, first):
    for number in range(5):
        save_frame(tmp_path / f"{number}.png", number)
    frames = FolderSource(tmp_path, fps=10).frames(start)
    assert numbers(frames) == list(range(first, 5))


def test_every_frame_has_the_size_of_the_first_readable_one(tmp_path):
    (tmp_path / "1.png").write_bytes(b"")
    save_frame(tmp_path / "2.png", 2, width=96)
    save_frame(tmp_path / "3.png", 3, width=192)

    shapes = [frame.image.shape for frame in FolderSource(tmp_path).frames()]

    assert shapes == [(64, 96, 3), (64, 96, 3)]


def test_an_enormous_image_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (20_000, 8)).save(tmp_path / "1.png")
    with pytest.raises(GarError, match=r"1\.png.*20000x8.*16384"):
        FolderSource(tmp_path)


NAMINGS = {
    "plain": ("1.png 2.png 3.png", "", [0, 1, 2], None),
    "missing": ("f1.png f2.png f5.png", "", [0, 1, 4], "2 of 5 frames"),
    "two formats": ("1.jpg 2.jpg 3.jpg", "1.png 2.png", [0, 1, 2], "1.png, 2.png"),
    "cover": ("1.png 2.png 3.png", "0_cover.png", [0, 1, 2], "0_cover.png"),
    "decimal": ("0.png 0.25.png 0.5.png 1.0.png", "", [0, 1, 2, 4], "rise by 0.25"),
    "every fifth": ("0.png 5.png 10.png", "", [0, 1, 2], "rise by 5"),
    "milliseconds": ("0.png 33.png 67.png 100.png 167.png", "", [0, 1, 2, 3, 5], "rise by 33"),
    "dotted counter": ("v1.1.png v1.2.png v1.10.png", "", [0, 1, 2], "order of name"),
    "two parts": ("a1.png a2.png a3.png b1.png b2.png b3.png", "", range(6), "order of name"),
    "new count": ("1.png 2.png 900000.png", "", [0, 1, 2], "900000.png"),
}


@pytest.mark.parametrize(("names", "others", "times", "warning"), NAMINGS.values(), ids=NAMINGS)
def test_the_names_decide_the_frames_and_their_times(tmp_path, names, others, times, warning):
    for number, name in enumerate(names.split()):
        save_frame(tmp_path / name, number)
    for name in others.split():
        save_frame(tmp_path / name, 99)
    source = FolderSource(tmp_path, fps=1)

    assert [frame.time for frame in source.frames()] == list(times)
    assert numbers(source.frames()) == list(range(len(times)))
    assert numbers(source.frames(start=times[-1] - 0.5)) == [len(times) - 1]
    assert source.duration == times[-1] + 1
    if warning is None:
        assert source.warnings == []
    else:
        assert warning in source.warnings[0]


def test_frames_among_their_masks_are_refused(tmp_path):
    for number in range(3):
        save_frame(tmp_path / f"{number}.jpg", number)
        save_frame(tmp_path / f"{number}_mask.png", number)
    with pytest.raises(GarError, match=r"0\.jpg and 0_mask\.png"):
        FolderSource(tmp_path)


def test_frames_in_a_format_that_is_not_read_get_a_warning(tmp_path):
    for name in ("0.tif", "1.tif", "2.jpg", "2.tif", "3.jpg"):
        save_frame(tmp_path / name, 0)

    (warning,) = FolderSource(tmp_path).warnings

    assert "0.tif, 1.tif," in warning


def test_a_last_frame_after_a_gap_lasts_for_one_interval(tmp_path):
    for number in (0, 1, 2, 49):
        save_frame(tmp_path / f"{number}.jpg", 0)

    assert FolderSource(tmp_path, fps=25).info().duration == 2.0
