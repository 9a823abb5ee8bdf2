import numpy as np
import pytest

from gar import GarError
from gar.perception.mot import read_mot, write_mot

MOT = """\
1,7,10,20,30.5,40,1,-1,-1,-1
1,8,50,20,10,40,1,-1,-1,-1
2,7,12,20,30.5,40,0,-1,-1,-1
"""
FROM_FRAME_ZERO = """\
0,7,10,20,30.5,40,1,-1,-1,-1
0,8,50,20,10,40,1,-1,-1,-1
1,7,12,20,30.5,40,0,-1,-1,-1
"""
CROWD = "".join(f"1,{track_id},5,5,9,9\n" for track_id in range(300))

SAVED_AS = {
    "windows": "\ufeff" + MOT.replace("\n", "\r\n\r\n"),
    "spaces": MOT.replace(",", " "),
    "tabs": MOT.replace(",", "\t"),
    "decimal comma": MOT.replace(",", ";").replace(".", ","),
    "title and header": "Tracks of 3 May\nframe,id,left,top,width,height,conf,x,y,z\n" + MOT,
    "frames from zero": FROM_FRAME_ZERO,
}


def read_states(folder, text):
    """The states of a video of two frames, 100 pixels square."""
    path = folder / "mot.txt"
    path.write_bytes(text.encode())
    states, _ = read_mot(path, times=[0.0, 0.04], width=100, height=100)
    return states


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_mot_files_read_the_same_however_they_were_saved(tmp_path, text):
    expected = [state.to_json() for state in read_states(tmp_path, MOT)]
    assert [state.to_json() for state in read_states(tmp_path, text)] == expected


def test_mot_round_trip_keeps_ids_boxes_and_missing_actors(tmp_path):
    write_mot(tmp_path / "out.txt", read_states(tmp_path, MOT), width=100, height=100)
    written = (tmp_path / "out.txt").read_text()
    assert written.splitlines()[2] == "2,7,12.00,20.00,30.50,40.00,0,-1,-1,-1"

    first, second = read_states(tmp_path, written)
    np.testing.assert_allclose(first.boxes[0], [0.1, 0.2, 0.405, 0.6])
    assert second.ids.tolist() == [7, 8]
    assert not second.visible.any()


def test_ground_truth_with_no_visibility_is_missing(tmp_path):
    first, _ = read_states(tmp_path, "1,7,10,20,30,40,1,1,0.5\n1,8,50,20,10,40,1,1,0\n")
    assert first.visible.tolist() == [True, False]


def test_plain_detections_are_tracked(tmp_path):
    detections = "1,-1,10,20,10,40\n1,-1,50,20,10,40\n2,-1,51,20,10,40\n"

    first, second = read_states(tmp_path, detections)
    left_id, right_id = first.ids.tolist()
    assert left_id != right_id
    assert second.ids[second.visible].tolist() == [right_id]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MOT + "2,7,1,1,5,5,1,-1,-1,-1", "line 4: id 7 already has another box"),
        (MOT + "2,9,1,1", "line 4: the line has 4 values"),
        ("#REF!" + MOT[1:], "line 1: the frame '#REF!'"),
        ("1,1,0.1,0.1,0.2,0.3", "fractions of the image"),
        (CROWD, "limit is 256"),
    ],
    ids=["two boxes", "cut short", "spreadsheet error", "fractions", "crowd"],
)
def test_a_bad_mot_file_is_named(tmp_path, text, message):
    with pytest.raises(GarError, match=rf"mot\.txt.*{message}"):
        read_states(tmp_path, text)
