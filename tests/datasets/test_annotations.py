import pytest

from gar import GarError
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
    ("line", "message"),
    [
        ("last.jpg r_set 1 1 5 5 moving", "'last.jpg' is not a key frame"),
        ("300.jpg r_spiek 1 1 5 5 moving", "unknown label 'r_spiek'. Did you mean 'right_spike'"),
        ("300.jpg r_set 1 1 5 5", "incomplete"),
        ("300.jpg r_set 1 1 five 5 moving", "'five' is not a usable number"),
        ("300.jpg r_set 1 1 0 5 moving", "a box has no area"),
        ("100.jpg r_set 1 1 5 5 moving", "annotated twice"),
        ("100.jpg r_set 0 0 640 360 digging", "annotated twice"),
        ("100.jpg r-pass 1 1 5 5 digging", "annotated twice"),
        pytest.param("300.jpg r_set" + " 1 1 5 5 moving" * 300, "limit is 256", id="crowd"),
    ],
)
def test_a_bad_annotation_is_named_with_its_line(tmp_path, line, message):
    write(tmp_path / ANNOTATIONS, f"{LINES}\n{line}")

    with pytest.raises(GarError, match=rf"annotations\.txt, line 3: .*{message}"):
        read(tmp_path)
