import pickle

import numpy as np
import pytest

from gar import GarError
from gar.datasets.volleyball import TRACK_FOLDER, TRACK_PICKLE
from gar.datasets.volleyball_files import read_ball_text, read_track_text
from gar.datasets.volleyball_labels import ACTIONS
from gar.perception.tracks import NO_ACTION
from tests.datasets.reading import read, write

ANNOTATIONS = "videos/4/annotations.txt"
LINES = (
    "200.jpg l_set 128 72 128 144 setting 640 360 64 72 standing \n"
    "100.jpg r-pass 0 0 640 360 digging"
)

ACTIONS_FIRST = (
    "200.jpg l_set setting 128 72 128 144 standing 640 360 64 72\n"
    "100.jpg r_pass digging 0 0 640 360"
)

SAVED_AS = {
    "byte-order mark": LINES.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "blank windows lines": LINES.replace("\n", "\r\n\r\n"),
    "tabs": LINES.replace(" ", "\t"),
    "decimal comma": LINES.replace(" ", ";").replace(";128;", ";128,0;"),
    "title and header": "Match of 3 May\nframe activity x y w h action\n" + LINES,
    "capitals": LINES.upper(),
    "label of two words": LINES.replace("r-pass", "Right pass"),
    "actions first": ACTIONS_FIRST,
    "pasted twice": f"{LINES}\n{LINES}",
}

TRACKS = """\
0 0 72 64 144 99 0 1 0 moving
0 0 72 64 144 100 0 1 0 moving
0 0 72 64 144 101 0 1 0 moving
1 128 72 256 144 99 0 1 0 moving
1 128 72 256 144 100 0 1 0 moving
1 128 72 256 144 101 1 1 0 moving
"""

BALL_LINES = [f"{10 * number + 10} 360" for number in range(41)]
SIZE = (1000, 720)
Y_FIRST = [0.2, 0.1, 0.4, 0.3]
X_FIRST_WITH_SCORE = [0.1, 0.2, 0.3, 0.4, 0.9]
TWO_PLAYERS = "100.jpg r-pass 0 0 128 72 digging 640 360 128 72 setting"
DIGGER = [0.0, 0.0, 0.1, 0.1]
SETTER = [0.5, 0.5, 0.6, 0.6]
STRANGER = [0.8, 0.8, 0.9, 0.9]


def summary(clip):
    tracks = clip.tracks
    players = [tracks.boxes.tolist(), tracks.visible.tolist(), tracks.actions.tolist()]
    return clip.name, clip.label, clip.split, players


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_annotations_read_the_same_however_they_were_saved(tmp_path, content):
    write(tmp_path / "clean" / ANNOTATIONS, LINES)
    write(tmp_path / "é b" / ANNOTATIONS, content)

    expected = [summary(clip) for clip in read(tmp_path / "clean").clips]
    assert [summary(clip) for clip in read(tmp_path / "é b").clips] == expected


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        ("last.jpg r_set 1 1 5 5 moving", "'last.jpg'"),
        ("300.jpg r_spiek 1 1 5 5 moving", "'r_spiek'.*'right_spike'"),
        ("300.jpg r_set 1 1 5 5", "incomplete"),
        ("300.jpg r_set 1 1 five 5 moving", "'five'"),
        ("300.jpg r_set 1 1 0 5 moving", "area"),
        ("100.jpg r_set 1 1 5 5 moving", "100 .*twice"),
        ("100.jpg r_set 0 0 640 360 digging", "100 .*twice"),
        ("100.jpg r-pass 1 1 5 5 digging", "100 .*twice"),
        pytest.param("300.jpg r_set" + " 1 1 5 5 moving" * 300, "256", id="crowd"),
    ],
)
def test_a_bad_annotation_is_named_with_its_line(tmp_path, line, facts):
    write(tmp_path / ANNOTATIONS, f"{LINES}\n{line}")

    with pytest.raises(GarError, match=rf"annotations\.txt, line 3: .*{facts}"):
        read(tmp_path)


def read_text(folder, text, frames=(99, 100, 101)):
    path = write(folder / "100.txt", text)
    return read_track_text(path, np.array(frames), size=(1280, 720))


def test_boxes_are_scaled_to_the_image_and_lost_means_missing(tmp_path):
    tracks, _ = read_text(tmp_path, TRACKS)
    assert tracks.visible.tolist() == [[True, True], [True, True], [True, False]]
    np.testing.assert_allclose(tracks.boxes[0, 1], [0.1, 0.1, 0.2, 0.2])


def test_grouping_is_never_read(tmp_path):
    grouped, _ = read_text(tmp_path, TRACKS)
    ungrouped, _ = read_text(tmp_path, TRACKS.replace(" 1 0 moving", " 0 0 moving"))
    np.testing.assert_array_equal(ungrouped.boxes, grouped.boxes)
    np.testing.assert_array_equal(ungrouped.visible, grouped.visible)
    np.testing.assert_array_equal(ungrouped.actions, grouped.actions)


def test_frames_that_the_file_lacks_are_missing_and_counted(tmp_path):
    tracks, absent_frames = read_text(tmp_path, TRACKS, frames=(97, 98, 99))
    assert tracks.visible.any(axis=1).tolist() == [False, False, True]
    assert absent_frames == 2


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("", "no tracks"),
        (TRACKS + "2 0 72 64 144 99", "line 7.* 6 "),
        (TRACKS + "0 5 72 64 144 99 0 1 0 moving", "line 7"),
    ],
    ids=["empty", "cut short", "two boxes"],
)
def test_a_bad_track_file_is_named(tmp_path, text, facts):
    with pytest.raises(GarError, match=rf"100\.txt.*{facts}"):
        read_text(tmp_path, text)


def test_the_middle_line_is_the_key_frame_and_the_rest_is_out_of_sight(tmp_path):
    path = write(tmp_path / "1.txt", "\n".join([*BALL_LINES[:21], "0 0", "0 72", *BALL_LINES[23:]]))

    centres = read_ball_text(path, np.array([-21, -20, -0.4, 1, 1.6, 20, 21]), SIZE)

    unseen = [np.nan, np.nan]
    expected = [unseen, [0.01, 0.5], [0.21, 0.5], unseen, [0, 0.1], [0.41, 0.5], unseen]
    np.testing.assert_allclose(centres, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("lines", "facts"),
    [
        ([], "0 lines.*41"),
        (BALL_LINES[1:], "40 lines.*41"),
        (["1 2 3", *BALL_LINES[1:]], "3 values"),
        ([*BALL_LINES[1:], "1 high"], "high"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, lines, facts):
    path = write(tmp_path / "1.txt", "\n".join(lines))

    with pytest.raises(GarError, match=facts):
        read_ball_text(path, np.zeros(1), SIZE)


def read_with_pickle(root, rows_by_frame, protocol=None):
    """The tracks of a dataset's only clip, whose frames are 99 to 101."""
    write(root / "videos/4/annotations.txt", "100.jpg r-pass 0 0 640 360 digging")
    write(root / "tracks_normalized.pkl", pickle.dumps({(4, 100): rows_by_frame}, protocol))
    (clip,) = read(root).clips
    return clip.tracks


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("row", [Y_FIRST, X_FIRST_WITH_SCORE])
def test_both_kinds_of_pickled_tracks(tmp_path, protocol, row):
    rows_by_frame = {100: np.array([row]), 101: np.array([row, row])}

    tracks = read_with_pickle(tmp_path, rows_by_frame, protocol)
    assert tracks.visible.tolist() == [[False, False], [True, False], [True, True]]
    np.testing.assert_allclose(tracks.boxes[1, 0], [0.1, 0.2, 0.3, 0.4])


def test_a_row_of_zeros_or_nan_is_a_missing_person(tmp_path):
    rows = np.array([Y_FIRST, [0] * 4, [np.nan] * 4])

    tracks = read_with_pickle(tmp_path, {100: rows})
    assert tracks.visible[1].tolist() == [True, False, False]
    assert np.isfinite(tracks.boxes).all()


@pytest.mark.parametrize(
    ("rows_by_frame", "facts"),
    [
        (7, "4/100.*dict"),
        ({100: np.ones((2, 3))}, "4/100.*4 or 5"),
        ({100: np.array(["text"])}, "numbers"),
    ],
)
def test_a_pickle_of_something_else_is_named(tmp_path, rows_by_frame, facts):
    with pytest.raises(GarError, match=rf"tracks_normalized\.pkl.*{facts}"):
        read_with_pickle(tmp_path, rows_by_frame)


def test_pickled_tracks_cannot_run_code(tmp_path):
    evidence = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return evidence.touch, ()

    with pytest.raises(GarError, match=r"tracks_normalized\.pkl"):
        read_with_pickle(tmp_path, Trap())
    assert not evidence.exists()


def read_one_clip(root, pickled, **data):
    write(root / "videos/4/annotations.txt", TWO_PLAYERS)
    write(root / TRACK_PICKLE, pickle.dumps(pickled))
    return read(root, **data)


@pytest.mark.parametrize(
    "pickled",
    [
        {},
        {(4, 100): {}},
        {(4, 100): {100: np.zeros((0, 4))}},
        {(4, 100): {100: np.zeros((2, 4))}},
        {(4, 100): {500: np.array([DIGGER])}},
    ],
    ids=["no clip", "no frames", "no rows", "rows of zeros", "other frames"],
)
def test_a_clip_with_no_boxes_in_the_pickle_has_nobody_in_it(tmp_path, pickled):
    dataset = read_one_clip(tmp_path, pickled)
    assert not dataset.clips[0].tracks.visible.any()
    assert "1 of 1 clips have nobody" in dataset.notes[-1]


def test_a_clip_whose_track_file_has_lost_everyone_has_nobody_in_it(tmp_path):
    write(tmp_path / TRACK_FOLDER / "4/100/100.txt", "0 0 0 128 72 100 1 0 0 moving")
    (clip,) = read_one_clip(tmp_path, {(4, 100): {100: np.array([DIGGER])}}).clips
    assert not clip.tracks.visible.any()


def test_a_pickle_in_pixels_is_refused(tmp_path):
    with pytest.raises(GarError, match=r"\.pkl.*4/100.*0\.\.1"):
        read_one_clip(tmp_path, {(4, 100): {100: np.array([[360, 640, 432, 768]])}})


@pytest.mark.parametrize(
    ("rows", "actions"),
    [
        ([DIGGER, SETTER], ["digging", "setting"]),
        ([SETTER, DIGGER], ["setting", "digging"]),
        ([STRANGER, STRANGER], ["digging", "setting"]),
        ([STRANGER, SETTER, DIGGER], [None, "setting", "digging"]),
        ([SETTER], ["setting"]),
    ],
    ids=["in order", "in another order", "in order but displaced", "one more", "one fewer"],
)
def test_the_pickle_s_rows_take_the_annotated_actions(tmp_path, rows, actions):
    (clip,) = read_one_clip(tmp_path, {(4, 100): {100: np.array(rows)}}).clips
    expected = [ACTIONS.index(action) if action else NO_ACTION for action in actions]
    assert clip.tracks.actions.tolist() == expected


def test_a_pickle_with_x_and_y_swapped_is_refused(tmp_path):
    write(tmp_path / ANNOTATIONS, "100.jpg r-pass 128 360 128 72 digging")
    x_first = np.array([[0.1, 0.5, 0.2, 0.6]])
    write(tmp_path / TRACK_PICKLE, pickle.dumps({(4, 100): {100: x_first}}))
    with pytest.raises(GarError, match=r"\.pkl.*4/100.*y1 x1 y2 x2"):
        read(tmp_path)
