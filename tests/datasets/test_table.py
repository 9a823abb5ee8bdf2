import pytest

from gar import GarError
from tests.datasets.reading import read, read_unchecked, write
from tests.support import encode, number_of, numbered

VIDEO = "finale été.mp4"
ROWS = f"{VIDEO},75.5,right_pass\n{VIDEO},2,left_set\n"
TABLE = "video,time,label\n" + ROWS
SEMICOLONS = TABLE.replace(",", ";")

SAVED_AS = {
    "plain": TABLE,
    "windows": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "cp1252": TABLE.encode("cp1252"),
    "decomposed accents": TABLE.replace("é", "e\u0301"),
    "tabs in utf-16": TABLE.replace(",", "\t").encode("utf-16"),
    "decimal comma": SEMICOLONS.replace("75.5", "75,5"),
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "title and blank rows": "Cup final, labelled\n,,\n" + TABLE.replace("\n", "\n\n"),
    "typed by hand": "Video , TIME,Label\n" + ROWS.replace("right_pass", "Right pass"),
    "unit in the header": "video,Time (s),label\n" + ROWS,
    "clock times": TABLE.replace("75.5", "1:15.5").replace(",2,", ",0:00:02,"),
    "other column order": f"label,video,time\nr-pass,{VIDEO},75.5\nl_set,{VIDEO},2\n",
    "no header": ROWS,
    "pasted twice": TABLE + TABLE,
    "header sorted to the end": ROWS + "video,time,label\n",
    "header in the middle": ROWS.replace("pass\n", "pass\nvideo,time,label\n"),
    "joined with other columns": (
        f"video,time,label\n{VIDEO},2,left_set\nLabel,Time (ms),Video\nright_pass,75500,{VIDEO}"
    ),
    "milliseconds": TABLE.replace("time", "time (ms)").replace(".5", "500").replace(",2", ",2000"),
    "time_ms": TABLE.replace("time", "time_ms").replace(".5", "500").replace(",2", ",2000"),
    "minutes": (
        TABLE.replace("time", "Time [min]").replace("75.5", "1:15.5").replace(",2,", f",{2 / 60},")
    ),
    "days": (
        TABLE.replace("time", "time (days)")
        .replace(",2,", f",{2 / 86400},")
        .replace("75.5", str(75.5 / 86400))
    ),
    "a clock's format in the header": TABLE.replace("time", "time (mm:ss.ms)"),
    "comment with commas": TABLE + "# checked, twice, on Monday\n",
    "comment": TABLE + "# checked on Monday\n",
    "video in capitals": TABLE.replace(VIDEO, VIDEO.upper()),
    "path from another computer": TABLE.replace(VIDEO, f"C:\\footage\\{VIDEO}"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_label_table_reads_the_same_however_it_was_saved(tmp_path, content):
    write(tmp_path / VIDEO)
    write(tmp_path / "labels.csv", content)

    clips = [(clip.video, clip.time, clip.label) for clip in read(tmp_path).clips]
    assert clips == [(VIDEO, 2, "left_set"), (VIDEO, 75.5, "right_pass")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'{VIDEO},"1,234",left_set', "'1,234'"),
        (f"{VIDEO},75,5,left_set", "cells"),
        (f"{VIDEO},1:75,left_set", "'1:75'"),
        (f"{VIDEO},2,left_pass", "another label"),
        (f"{VIDEO},3,", "label"),
        ("other.mp4,3,left_set", "'other.mp4'"),
    ],
)
def test_an_ambiguous_row_is_named(tmp_path, line, message):
    write(tmp_path / VIDEO)
    table = write(tmp_path / "labels.csv", TABLE + line)

    with pytest.raises(GarError, match=rf"labels\.csv, line 4: .*{message}"):
        read(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,when,what\n" + ROWS, "video, time and label"),
        ("video,time,label,time\n" + ROWS, "'time'"),
        ("video,time (frames),label\n" + ROWS, r"'time \(frames\)'"),
        ("video,time (hh:mm),label\n" + ROWS, "hh:mm"),
        (ROWS + "video,time (ms),label\n", "unit"),
    ],
)
def test_an_unusable_header_is_named(tmp_path, content, message):
    with pytest.raises(GarError, match=rf"labels\.csv, line 1: .*{message}"):
        read(write(tmp_path / "labels.csv", content))


@pytest.mark.parametrize(
    "times", [("0.000873843", "2.31E-05"), ("0.052083333", "0.520833333"), ("0.000873843", "75")]
)
def test_fractions_of_a_day_are_not_read_as_seconds(tmp_path, times):
    rows = [f"{VIDEO},{time},goal\n" for time in times]
    table = write(tmp_path / "labels.csv", "video,time,label\n" + "".join(rows))
    with pytest.raises(GarError, match=rf"line 2: .*'{times[0]}'.*'time \(days\)'"):
        read(table)


def test_times_of_frames_with_many_decimals_are_seconds(tmp_path):
    write(tmp_path / "a.mp4")
    table = write(tmp_path / "labels.csv", "a.mp4,0.033333,goal\na.mp4,1.266667,goal\n")
    assert [clip.time for clip in read(table).clips] == [0.033333, 1.266667]


def test_videos_of_one_name_on_two_cards_stay_apart(tmp_path):
    write(tmp_path / "card1/STREAM/00000.MTS")
    write(tmp_path / "card2/STREAM/00000.MTS")
    rows = "../card1/STREAM/00000.MTS,1,goal\n../card2/STREAM/00000.MTS,1,goal\n"

    clips = read(write(tmp_path / "project/labels.csv", rows)).clips
    assert [clip.video for clip in clips] == ["card1/STREAM/00000.MTS", "card2/STREAM/00000.MTS"]


@pytest.mark.parametrize(("first", "faulty_lines"), [("a.mp4", [2]), ("D:/first/a.mp4", [1, 2])])
def test_one_file_never_stands_for_two_videos_of_its_name(tmp_path, first, faulty_lines):
    write(tmp_path / "a.mp4")
    write(tmp_path / "b.mp4")
    rows = f"{first},1,goal\nE:/second/a.mp4,2,goal\nb.mp4,1,goal\n"
    table = write(tmp_path / "labels.csv", rows)

    errors = read_unchecked(table).errors
    for error, line in zip(errors, faulty_lines, strict=True):
        assert error.startswith(f"{table}, line {line}: the video")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("E:/cup/a.mp4,1,goal", "'E:/cup/a.mp4'"),
        ("video,time (ticks),label\na.mp4,1,goal", "'time (ticks)'"),
        ("a.mp4,1,smeč".encode("cp1250"), "smeè"),
    ],
)
def test_a_guess_comes_with_a_warning(tmp_path, content, warning):
    write(tmp_path / "a.mp4")
    (message,) = read(write(tmp_path / "labels.csv", content)).reading.warnings
    assert warning in message


def test_the_real_faulty_tables(real):
    two_cards = read(real / "faults/labels/two_cards/project/labels.csv")
    assert (len(two_cards.clips), two_cards.video_count()) == (3, 2)
    with pytest.raises(GarError, match=r"line 3: the video"):
        read(real / "faults/labels/unplugged/labels.csv")


def test_a_split_column_fixes_the_split(tmp_path):
    write(tmp_path / "a.mp4")
    write(tmp_path / "b.mp4")
    content = "video,time,label,split\na.mp4,1,goal,Validation\nb.mp4,1,goal,training\n"
    table = write(tmp_path / "labels.csv", content)
    assert [clip.split for clip in read(table).clips] == ["val", "train"]

    write(table, content + "b.mp4,2,goal,tset\n")
    with pytest.raises(GarError, match=r"line 4: .*'tset'.*'test'"):
        read(table)


def test_a_path_may_start_two_folders_above_the_table(tmp_path):
    video = write(tmp_path / "footage/day1/a.mp4")
    table = write(tmp_path / "notes/may/labels.csv", "footage/day1/a.mp4,1,goal\n")

    (clip,) = read(table).clips
    assert clip.footage.path == video.resolve()
    assert clip.name == "day1/a.mp4@1.000"


def frame_numbers(clip):
    images = clip.footage.read()
    return [None if image is None else number_of(image) for image in images]


def test_a_row_gives_the_frames_round_its_time_and_none_before_the_start(tmp_path):
    encode(tmp_path / "v.mp4", map(numbered, range(50)))
    write(tmp_path / "labels.csv", "video,time,label\nv.mp4,0.04,a\nv.mp4,1,b\n")

    at_the_start, after_a_second = read(tmp_path, stride=2).clips
    assert frame_numbers(at_the_start) == [None, 1, 3]
    assert frame_numbers(after_a_second) == [23, 25, 27]


def test_two_rows_milliseconds_apart_get_a_warning(tmp_path):
    write(tmp_path / VIDEO)
    table = write(tmp_path / "labels.csv", TABLE + f"{VIDEO},2.004,left_pass\n")
    (warning,) = read(table).reading.warnings
    assert "left_set at 2.0 s and left_pass at 2.004 s" in warning


def test_a_row_above_the_header_may_name_a_folder_of_frames(tmp_path):
    write(tmp_path / "frames/1.jpg")
    table = write(tmp_path / "labels.csv", "Cup,2024,final\nframes,1,goal\nvideo,time,label\n")
    assert [clip.name for clip in read(table).clips] == ["frames@1.000"]
