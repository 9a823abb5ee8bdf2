import re
from pathlib import Path

import numpy as np
import pytest

from gar import GarError
from gar.identify.reading import read_series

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
    assert "blank rows count as 3 dropped step(s)" in capsys.readouterr().err


def test_subjects_and_sessions_both_divide_the_rows(text):
    text = text.replace("recording", "session,subject").replace("mouse", "1,")
    assert read_csv(text).names == ("1/2", "1/10")


def test_a_word_among_numbers_is_named(text):
    with pytest.raises(GarError, match=r"scores\.csv, line 22: the value 'lost'"):
        read_csv(text.replace("nan", "lost", 1))


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("Total,,1,2,3", "this is the only step"),
        ("mouse10,mean,1,2,3", "this line has a word for its time"),
        ("mouse10,55,1,2,3,4", "the line has 6 cells for 5 columns"),
        ("mouse10,54,1,2,3", "its 'frame' is the same as that of line 146"),
        ("mouse10,5400,1,2,3", "its 'frame' comes 5,346 steps after the one before"),
    ],
)
def test_a_line_that_is_not_a_step_is_named(text, last_line, message):
    with pytest.raises(GarError, match=rf"scores\.csv, line 147: {message}"):
        read_csv(f"{text}\n{last_line}")
