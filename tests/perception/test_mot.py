import numpy as np
import pytest

from gar import GarError, load
from gar.perception.mot import describe_mot, stream_mot, write_mot
from gar.perception.players import PackedStates, keep_players, without_the_departed
from gar.perception.tracks import Trajectories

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


def read_mot(path, times, width, height):
    states, warnings = stream_mot(path, times, width, height)
    return list(states), warnings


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
        (MOT + "2,7,1,1,5,5,1,-1,-1,-1", "line 4: id 7"),
        (MOT + "2,9,1,1", "line 4: .*4 values"),
        ("#REF!" + MOT[1:], "line 1: .*'#REF!'"),
        ("1,1,0.1,0.1,0.2,0.3", "fractions"),
        (CROWD, "256"),
    ],
    ids=["two boxes", "cut short", "spreadsheet error", "fractions", "crowd"],
)
def test_a_bad_mot_file_is_named(tmp_path, text, message):
    with pytest.raises(GarError, match=rf"mot\.txt.*{message}"):
        read_states(tmp_path, text)


FRAMES = 60
TIMES = [frame / 25 for frame in range(FRAMES)]
PLAIN = "{frame},{id},{x},{y},{w},{h}"


def lines(template=PLAIN, frames=range(1, FRAMES + 1), scale=1):
    """Two people who walk to the right, in an image of 200 by 100."""
    text = ""
    for frame in frames:
        for track_id, start in [(1, 20), (2, 120)]:
            x, y, w, h = (scale * value for value in (start + frame / 2, 40, 10, 40))
            others = {"x2": x + w, "y2": y + h, "cx": x + w / 2, "cy": y + h / 2}
            text += template.format(frame=frame, id=track_id, x=x, y=y, w=w, h=h, **others) + "\n"
    return text


def read(folder, text):
    path = folder / "tracks.txt"
    path.write_text(text)
    states, warnings = read_mot(path, TIMES, width=200, height=100)
    return [state.to_json() for state in states], " ".join(warnings)


def ball(class_name):
    return "".join(f"{frame},1,90,10,5,5,1,{class_name},1\n" for frame in range(1, FRAMES + 1))


CORNERS = "{frame},{id},{x},{y},{x2},{y2}"
HEADERS = {
    "frame,id,x1,y1,x2,y2": CORNERS,
    "Final\nFrame,Track ID,X min (px),Y min (px),X max (px),Y max (px)": CORNERS,
    "# frame,id,x0,y0,x1,y1": CORNERS,
    "Bild,Nr,xtl,ytl,xbr,ybr": CORNERS,
    "id,frame,bb_top,bb_left,bb_height,bb_width": "{id},{frame},{y},{x},{h},{w}",
    "frame,id,x (center),y [centre],w,h": "{frame},{id},{cx},{cy},{w},{h}",
    "video,frame,id,x,y,w,h": "final.mp4," + PLAIN,
    "0,1,2,3,4,5": PLAIN,
    ",0,1,2,3,4,5": "7," + PLAIN,
    ",frame,id,cx,cy,w,h": "0,{frame},{id},{cx},{cy},{w},{h}",
    "frame,id,x,y,w,h,team,score,x,y": PLAIN + ",0,0.9,-1,-1",
}


@pytest.mark.parametrize(("header", "template"), HEADERS.items())
def test_a_header_decides_the_columns(tmp_path, header, template):
    assert read(tmp_path, f"{header}\n{lines(template)}") == read(tmp_path, lines())


MENDED = {
    "index": (lines(PLAIN + ",1,0,0") + "1,1,20.5,40,10,40,1,0,2\n", "ninth column"),
    "flat box": (lines() + "3,9,5,5,10,0\n", "line 121"),
    "named ball": (lines(PLAIN + ",1,person,1") + ball("sports ball"), "sports ball"),
    "numbered ball": (lines(PLAIN + ",1,0,1") + ball(32), "60 boxes"),
    "two teams": (lines(PLAIN + ",1,{id},1"), "2 classes"),
    "team column": ("frame,id,x,y,w,h,team\n" + lines(PLAIN + ",0"), "'team'"),
    "unknown names": ("Bild,Nr,links,oben,Breite,Hoehe\n" + lines(), "line 1"),
}


@pytest.mark.parametrize(("text", "warning"), MENDED.values(), ids=MENDED)
def test_what_is_left_out_or_assumed_is_said(tmp_path, text, warning):
    states, warnings = read(tmp_path, text)
    assert (states, "") == read(tmp_path, lines())
    assert warning in warnings


def test_a_confidence_beyond_the_header_still_marks_the_missing(tmp_path):
    states, _ = read(tmp_path, "frame,id,x,y,w,h\n1,1,150,40,10,40,0\n")
    assert states[0]["unseen"][0] > 0


def test_cvat_labels_name_the_classes(tmp_path):
    (tmp_path / "labels.txt").write_text("referee\nvolleyball player\n")
    states, warnings = read(tmp_path, lines(PLAIN + ",1,{id},1"))
    assert states[0]["ids"] == [2]
    assert "referee" in warnings


REFUSED = {
    "larger copy": (lines(scale=2), "200x100"),
    "bare corners": (lines(CORNERS), "x1,y1,x2,y2"),
    "renumbered": (lines(frames=range(1, 31)), "one frame in 2"),
    "double rate": (lines(frames=range(1, 121)), "2 times"),
    "seconds": ("time,id,x,y,w,h\n" + lines(), "line 1: .*frame"),
    "no box": ("id,frame,a,b,c,d\n" + lines(), "line 1: .*box"),
    "thousands": ("1,1,20,40,10,40\n1,2,1.026,40,10,40\n", "line 2: .*'1.026'"),
    "all flat": (lines("{frame},{id},{x},{y},0,{h}"), "line 1: .*area"),
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_right_is_refused(tmp_path, text, cause):
    with pytest.raises(GarError, match=rf"tracks\.txt.*{cause}"):
        read(tmp_path, text)


DOUBTFUL = {
    "smaller copy": (lines(scale=0.5), "smaller copy"),
    "one outside": (lines() + "1,9,300,40,10,40\n", "line 121"),
    "ends early": (lines(frames=range(1, 28)), "frame 27"),
    "some without id": (lines() + "1,-1,80,40,10,40\n", "line 121"),
}


@pytest.mark.parametrize(("text", "warning"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_doubtful_file_gets_a_warning(tmp_path, text, warning):
    assert warning in read(tmp_path, text)[1]


def test_tracks_that_end_half_way_are_read_once_the_last_frame_is_marked(tmp_path):
    states, _ = read(tmp_path, lines(frames=range(1, 31)) + "60,1,20,40,10,40,0\n")
    assert len(states) == FRAMES


def test_boxes_on_every_tenth_frame_are_interpolated_and_none_are_invented_at_the_ends(tmp_path):
    path = tmp_path / "tracks.txt"
    path.write_text(lines(frames=range(5, FRAMES, 10)))
    players = Trajectories(read_mot(path, TIMES, 200, 100)[0], margin=0.02)

    in_sight = [players.at(time).visible.sum() for time in TIMES]
    assert in_sight == [0] * 4 + [2] * 51 + [0] * 5
    lefts = [200 * players.at(time).boxes[0, 0] for time in TIMES[4:55]]
    np.testing.assert_allclose(lefts, 20 + np.arange(5, 56) / 2, atol=1e-4)


def test_packed_states_keep_whom_the_player_filter_keeps(tmp_path):
    random = np.random.default_rng(0)
    path = tmp_path / "tracks.txt"
    with path.open("w") as file:
        for frame, track_id in np.argwhere(random.random((100, 5)) < 0.3):
            file.write(f"{frame},{track_id},{frame},40,10,40,{int(random.random() < 0.3)}\n")
    states, _ = read_mot(path, [frame / 5 for frame in range(100)], 200, 100)

    expected = keep_players(states, count=5)
    packed = PackedStates(without_the_departed(PackedStates(states)))

    assert sum(len(state.ids) for state in expected) < sum(len(state.ids) for state in states)
    for ours, theirs in zip(packed, expected, strict=True):
        assert ours.to_json() == theirs.to_json() | {"next_id": 1}


def test_a_track_file_is_described_without_its_video(tmp_path):
    path = tmp_path / "tracks.txt"
    path.write_text("frame,id,x1,y1,x2,y2\n" + lines(CORNERS, frames=[2, 4, 6]))
    assert describe_mot(path) == {
        "columns": {"frame": 1, "left": 3, "top": 4, "right": 5, "bottom": 6},
        "has_header": True,
        "boxes": 6,
        "missing": 0,
        "tracks": 2,
        "first_frame": 2,
        "last_frame": 6,
        "frame_step": 2,
        "extent": [133, 80],
        "warnings": [],
    }


def test_every_tenth_frame_of_a_real_rally_gives_the_labels_of_all_its_frames(real, tmp_path):
    folder = real / "faults" / "mot"
    rows = np.loadtxt(folder / "clean.txt", delimiter=",")
    last_boxed_frame = 191
    np.savetxt(tmp_path / "all.txt", rows[rows[:, 0] <= last_boxed_frame], "%g", ",")

    predictor = load("bundled-boxes")
    for tracks in (tmp_path / "all.txt", folder / "every_tenth_frame.txt"):
        events = predictor.predict(folder / "blank.mp4", tracks=tracks).events
        skills = [event.label.removeprefix("right_") for event in events]
        assert skills == ["pass", "set", "spike", "pass", "set"]


def test_nobody_is_there_outside_the_times_of_packed_states(tmp_path):
    path = tmp_path / "tracks.txt"
    path.write_text(lines())
    players = Trajectories(PackedStates(read_mot(path, TIMES, 200, 100)[0]), margin=0.02)
    assert [len(players.at(time).ids) for time in (-0.1, 1.01, TIMES[-1] + 0.1)] == [0, 2, 0]


def test_the_boxes_of_two_videos_are_refused(tmp_path):
    text = "video,frame,id,x,y,w,h\n" + lines("a.mp4," + PLAIN) + lines("b.mp4," + PLAIN)

    with pytest.raises(GarError, match=r"line 122: .*'a\.mp4'.*'b\.mp4'"):
        read(tmp_path, text)


def test_a_file_in_which_every_box_is_missing_gets_a_warning(tmp_path):
    _, warnings = read(tmp_path, lines(PLAIN + ",0"))

    assert "confidence" in warnings


@pytest.mark.parametrize("header", ["", "Frame,ID,Left,Top,Width,Height\n"])
def test_inspect_knows_tracks_that_are_saved_as_csv(gar, tmp_path, header):
    path = tmp_path / "tracks.csv"
    path.write_text(header + lines())

    assert gar("inspect", path, "--json").json["boxes"] == 2 * FRAMES


def test_a_coordinate_like_a_thousand_is_a_decimal_among_other_decimals(tmp_path):
    first, _ = read_states(tmp_path, "1,7,1.026,20,30,40\n2,7,2.5,20,30,40\n")
    assert first.boxes[0, 0] == pytest.approx(0.01026)


@pytest.mark.parametrize(("track_id", "kept"), [(1, 1), (-1, 0)])
def test_an_absent_person_is_kept_longer_if_the_file_gives_ids(tmp_path, track_id, kept):
    states, _ = read(tmp_path, f"1,{track_id},150,40,10,40\n")
    assert len(states[50]["ids"]) == kept  # two seconds later
