import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from gar import GarError
from gar.identify.reading import read_series

X = np.random.default_rng(0).normal(size=(4, 10, 2))


def read_arrays(**arrays):
    np.savez("series.npz", **arrays)
    return read_series(Path("series.npz"))


def test_recordings_are_padded_to_the_longest(recordings):
    series = read_arrays(**recordings)

    assert series.names == ("mouse2", "mouse10")
    assert series.lengths == (90, 55)
    np.testing.assert_array_equal(series.x[0], recordings["mouse2"])
    np.testing.assert_array_equal(series.x[1, :55], recordings["mouse10"])
    assert not series.visible[1, 55:].any()


def test_hdf5_gives_what_npz_gives_in_the_order_of_the_names_numbers(recordings):
    with h5py.File("scores.h5", "w") as file:
        for name, values in recordings.items():
            file[f"scores/{name}"] = values

    series = read_series(Path("scores.h5"))

    assert series.names == ("mouse2", "mouse10")
    np.testing.assert_array_equal(series.x, read_arrays(**recordings).x)


def test_a_single_sequence_and_its_truth_gain_a_batch_axis():
    sequence = X.reshape(40, 2)
    zeros_and_ones = (sequence > 0).astype(int)

    series = read_arrays(x=sequence, z=sequence, support=zeros_and_ones)

    assert series.x.shape == series.z.shape == (1, 40, 2)
    assert series.support.dtype == bool
    np.testing.assert_array_equal(series.support[0], zeros_and_ones)


def test_the_truth_may_be_nan_where_it_is_not_scored():
    x = X.copy()
    x[0, 0] = np.nan
    support = X > 0
    series = read_arrays(x=x, z=np.where(support, x, np.nan), support=support)
    assert series.visible.sum() == 39


def test_bytes_are_read_as_numbers_and_not_as_images():
    assert not read_arrays(x=np.ones(X.shape, np.uint8)).holds_images


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "no recordings"),
        ({"x": X.ravel()}, r"\(80,\)"),
        ({"x": X, "z": X[:, 1:]}, "'z'"),
        ({"x": X, "regime": X}, "'regime'"),
        ({"first": X[0], "second": X[1, :, :1]}, r"'second' .*\(10, 1\)"),
        ({"x": X, "z": np.where(X > 1, np.nan, X)}, "'z' .*step"),
        ({"x": X, "regime": np.full((4, 10), np.nan)}, "'regime'.*NaN"),
        ({"x": X, "z": X, "support": np.ones((4, 10, 3))}, "'support'.* 3 .* 2"),
        ({"x": X[:2]}, "20 complete steps"),
    ],
)
def test_arrays_that_cannot_be_fitted_are_named(arrays, message):
    with pytest.raises(GarError, match=rf"series\.npz: .*{message}"):
        read_arrays(**arrays)


def test_hdf5_without_scores_is_named():
    with h5py.File("scores.h5", "w") as file:
        file["x"] = X
    with pytest.raises(GarError, match="'scores'"):
        read_series(Path("scores.h5"))


HEADER = "recording,frame,pc1,pc2,pc3"

RETYPED = {
    "plain": lambda text: text,
    "saved on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "a title and tabs": lambda text: "Open field\n\n" + text.replace(",", "\t"),
    "blanks for NaN": lambda text: text.replace("nan", ""),
    "a row of units": lambda text: text.replace("pc3\n", "pc3\n,,mm,mm,mm\n"),
    "a column of notes": lambda text: text.replace("\n", ",a note\n"),
    "two files joined": lambda text: text.replace("mouse10,0,", f"{HEADER}\nmouse10,0,"),
    "a subject's number": lambda text: text.replace("recording", "Subject ID").replace("mouse", ""),
    "values named like other columns": lambda text: text.replace("pc1,pc2,pc3", "T (°F),steps,run"),
    "gaps in place of NaN": lambda text: re.sub(r".*nan\n", "", text),
    "a time of another name": lambda text: re.sub(r".*nan\n", "", text).replace("frame", "Bild"),
    "blank rows, with frame numbers": lambda text: text.replace("\nmouse2,7", "\n\nmouse2,7"),
    "the last row first": lambda text: re.sub(
        r"(?s)(mouse2,0,.*)(mouse2,89,[^\n]*\n)", r"\2\1", text
    ),
}


@pytest.fixture
def text(recordings):
    lines = [HEADER]
    for name, steps in recordings.items():
        for frame, values in enumerate(steps):
            cells = [name, frame, *values]
            lines.append(",".join(str(cell) for cell in cells))
    return "\n".join(lines)


def read_csv(text):
    path = Path("scores.csv")
    path.write_bytes(text.encode())
    return read_series(path)


@pytest.mark.parametrize("form", RETYPED)
def test_a_csv_gives_what_npz_gives_however_it_was_typed(recordings, text, form):
    np.savez("scores.npz", **recordings)
    stored = read_series(Path("scores.npz"))

    typed = read_csv(RETYPED[form](text))

    assert typed.lengths == stored.lengths == (90, 55)
    np.testing.assert_array_equal(typed.x, stored.x)


def test_bare_numbers_are_one_recording_named_after_the_file(recordings):
    np.savetxt("open-field.txt", recordings["mouse2"])

    series = read_series(Path("open-field.txt"))

    assert series.names == ("open-field",)
    np.testing.assert_array_equal(series.x[0], recordings["mouse2"])


CLOCKS = {
    "timestamp": lambda step: 1_700_000_000_000 + round(step * 1000 / 30),
    "Time (s)": lambda step: round(step / 30, 2),
    "datetime": lambda step: f"2024-05-01T10:{step // 60:02}:{step % 60:02}Z",
    "Unnamed: 0": lambda step: step,
    "": lambda step: step,
}


@pytest.mark.parametrize("heading", CLOCKS)
def test_shuffled_rows_with_a_gap_are_placed_by_their_times(recordings, heading):
    steps = recordings["mouse2"]
    complete = np.flatnonzero(np.isfinite(steps).all(1))
    lines = [f"{heading},0,1,2" if not heading else f"{heading},a,b,c"]
    for step in np.random.default_rng(0).permutation(complete).tolist():
        lines.append(",".join(map(str, [CLOCKS[heading](step), *steps[step]])))

    np.testing.assert_array_equal(read_csv("\n".join(lines)).x[0], steps)


@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
@pytest.mark.parametrize("blank", ["", ",,"])
def test_without_times_a_blank_row_is_a_dropped_step(recordings, capsys, blank, line_end):
    steps = recordings["mouse2"]
    lines = [",".join(map(str, values)).replace("nan,nan,nan", blank) for values in steps]

    series = read_csv(line_end.join(["a,b,c", "", *lines, "", ""]))

    np.testing.assert_array_equal(series.x[0], steps)
    assert "3 dropped" in capsys.readouterr().err


def test_subjects_and_sessions_both_divide_the_rows(text):
    text = text.replace("recording", "session,subject").replace("mouse", "1,")
    assert read_csv(text).names == ("1/2", "1/10")


def test_a_word_among_numbers_is_named(text):
    with pytest.raises(GarError, match=r"scores\.csv, line 22: the value 'lost'"):
        read_csv(text.replace("nan", "lost", 1))


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("Total,,1,2,3", "'Total'"),
        ("mouse10,mean,1,2,3", "time"),
        ("mouse10,55,1,2,3,4", "6 cells"),
        ("mouse10,54,1,2,3", "'frame'.* line 146"),
        ("mouse10,5400,1,2,3", "'frame'.* 5,346"),
    ],
)
def test_a_line_that_is_not_a_step_is_named(text, last_line, message):
    with pytest.raises(GarError, match=rf"scores\.csv, line 147: .*{message}"):
        read_csv(f"{text}\n{last_line}")


@pytest.mark.parametrize("comments", ["# ", "#"])
def test_the_header_that_numpy_writes_as_a_comment_is_read(recordings, comments):
    steps = recordings["mouse10"]
    backwards = np.column_stack([np.arange(len(steps)), steps])[::-1]
    np.savetxt("scores.txt", backwards, header="frame a b c", comments=comments)
    np.testing.assert_array_equal(read_series(Path("scores.txt")).x[0], steps)
