import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gar import GarError
from gar.actors.court import Court
from gar.actors.detector import People, without_fragments
from gar.actors.finder import ActorFinder, track_outward
from gar.actors.mot import read_mot, write_mot
from gar.actors.motion import carry, grey
from gar.actors.settings import DetectorSettings
from gar.actors.tracker import Sighting, advance
from gar.actors.tracks import Tracks
from gar.actors.trajectories import Trajectories, keep_players
from gar.actors.view import checked_view
from gar.video.source import Frame
from tests.support import backdrop, blob_picture

MOT = "1,7,10,20,30.5,40,1,-1,-1,-1\n1,8,50,20,10,40,1,-1,-1,-1\n2,7,12,20,30.5,40,0,-1,-1,-1\n"


def track(frames, playing=None):
    last, sightings = Sighting(-0.2), []
    for step, lefts in enumerate(frames):
        boxes = np.reshape([[x, 0.4, x + 0.04, 0.6] for x in lefts], (-1, 4))
        last = advance(last, step * 0.2, boxes, np.array(playing[step] if playing else np.ones(len(boxes))), 16 / 9)
        sightings.append(last)
    return sightings


def test_a_blocker_who_merges_with_another_is_missing_and_keeps_an_identity():
    sightings = keep_players(track([[0.45, 0.5], [0.48, 0.5], *[[0.5]] * 8, [0.47, 0.5]]), 12)
    assert sightings[5].ids[~sightings[5].visible].tolist() == [1]
    assert (sightings[-1].ids.tolist(), sightings[-1].visible.all()) == ([1, 2], True)


def test_someone_who_leaves_is_neither_missing_nor_confused_with_a_newcomer():
    sightings = keep_players(track([[0.1, 0.5], *[[0.5]] * 6, [0.1, 0.5]]), 12)
    assert [sightings[1].ids.tolist(), sightings[-1].ids.tolist()] == [[2], [3, 2]]


def test_one_odd_frame_neither_drops_a_player_nor_admits_a_referee():
    playing = [[3, -3]] * 3 + [[-9, 9]] + [[3, -3]] * 3
    assert [s.ids.tolist() for s in keep_players(track([[0.2, 0.8]] * 7, playing), 12)] == [[1]] * 7


def test_boxes_are_interpolated_and_nobody_is_there_outside_the_video():
    tracked = Trajectories(track([[0.2], [0.24]]), margin=0.1)
    assert tracked.at(0.05).boxes[0, 0] == pytest.approx(0.21)
    tracks, ids = tracked.window([-0.4, 0.0, 0.2], 2)
    assert (tracks.visible.tolist(), ids.tolist()) == ([[False, False], [True, False], [True, False]], [1, -1])


BOX = st.lists(st.floats(-0.5, 1.5, width=32), min_size=4, max_size=4)


@given(st.lists(st.lists(BOX, max_size=6), min_size=1, max_size=6))
def test_any_detections_give_unique_ids_and_are_all_kept(frames):
    last = Sighting(-1.0)
    for step, boxes in enumerate(frames):
        last = advance(last, step / 5, np.reshape(boxes, (-1, 4)), np.ones(len(boxes)), 1.5)
        assert len(set(last.ids)) == len(last.ids)
        assert last.boxes[last.visible].tolist() == boxes
        assert Sighting.from_json(last.to_json()).to_json() == last.to_json()


def test_flow_follows_a_pan_and_notices_a_cut():
    before, box = backdrop(), np.array([[0.4, 0.3, 0.5, 0.7]])
    pan = carry(grey(before), grey(np.roll(before, 4, axis=1)), box)
    np.testing.assert_allclose(pan.boxes, box + [4 / 320, 0, 4 / 320, 0], atol=1e-3)
    assert (pan.cut, carry(grey(before), grey(backdrop(1)), box).cut) == (False, True)


def test_a_cut_resets_the_tracks(blobs):
    frames = (Frame(n / 25, lambda n=n: blob_picture(n / 25, seed=n // 23)) for n in range(46))
    sightings = list(
        ActorFinder(DetectorSettings(players="everyone"), torch.device("cpu"), torch.float32).in_video(frames)
    )
    assert [(s.shot, sorted(s.ids.tolist())) for s in sightings] == [(0, [1, 2, 3, 4, 5, 6])] * 5 + [
        (1, [7, 8, 9, 10, 11, 12])
    ] * 5
    assert blobs.calls == 10
    assert Trajectories(sightings, 0.2).window([0.6, 0.8, 1.0], 12)[0].visible.sum(1).tolist() == [6, 6, 0]


def test_someone_who_stands_still_under_a_panning_camera_is_less_likely_to_play(blobs):
    class Undecided:
        def judge(self, image, people):
            return np.full(len(people.boxes), 0.5), (1.0, 0.0, 0.0)

    def picture(frame):
        image, shirt = backdrop(), cv2.resize(backdrop(1)[..., 0], (20, 40))
        for left, top in ((30, 40 + frame), (90, 80 - frame), (150, 40 + frame), (210, 130)):
            image[top : top + 40, left : left + 20] = np.stack([np.full_like(shirt, 255), shirt // 2, shirt], axis=2)
        return np.roll(image, frame, axis=1)

    finder = ActorFinder(DetectorSettings(), torch.device("cpu"), torch.float32)
    finder.filter = Undecided()
    sightings = list(finder.in_video(Frame(n / 25, lambda n=n: picture(n)) for n in range(21)))
    assert len(sightings[-1].ids) == 4
    assert (keep_players(sightings, 12)[-1].boxes[:, 1] < 0.5).tolist() == [True] * 3


def test_key_frame_boxes_are_tracked_outward():
    images = [None, *(np.roll(backdrop(), 3 * step, axis=1) for step in range(-1, 3))]
    tracks = track_outward(Tracks.on_key_frame(np.array([[0.4, 0.3, 0.5, 0.7]]), 5), images)
    assert tracks.visible[:, 0].tolist() == [False, True, True, True, True]
    np.testing.assert_allclose(tracks.boxes[1:, 0, 0], 0.4 + np.arange(-1, 3) * 3 / 320, atol=2e-3)


@pytest.mark.parametrize(("teams", "growth", "expected"), [("sides", 0.02, 0), ("ends", 0.02, 1), ("sides", 0.3, 2)])
def test_shirts_and_sizes_correct_the_view(teams, growth, expected):
    image, boxes = np.zeros((100, 100, 3), np.uint8), []
    for column, row in np.ndindex(4, 2):
        left, top, bottom = 5 + 24 * column, 5 + 40 * row, 25 + 40 * row + round(100 * growth * row)
        image[top:bottom, left : left + 10] = (255, 0, 0) if (column > 1 if teams == "sides" else row) else (0, 0, 255)
        boxes.append([left, top, left + 10, bottom])
    assert np.argmax(checked_view(image, np.array(boxes) / 100, (0.9, 0.05, 0.05))) == expected


def test_half_a_body_is_not_another_person_but_a_sure_neighbour_is():
    boxes = np.array([[0.1, 0.1, 0.2, 0.5], [0.1, 0.1, 0.2, 0.3], [0.12, 0.2, 0.2, 0.5]])
    assert without_fragments(People(boxes, np.array([0.995, 0.8, 0.99]))).scores.tolist() == [0.995, 0.99]


@pytest.mark.parametrize("text", ["20,50 80,50 90,90 10,90", "[[0.2, 0.5], [0.8, 0.5], [0.9, 0.9], [0.1, 0.9]]"])
def test_a_court_holds_who_stands_on_it_or_jumps_above_it(text):
    boxes = np.array([[0.4, 0.5, 0.5, 0.7], [0.4, 0.25, 0.5, 0.45], [0.4, 0.75, 0.5, 0.95], [0.0, 0.4, 0.05, 0.6]])
    assert Court.parse(text).holds(boxes, 100, 100).tolist() == [True, True, False, False]


def read(tmp_path, text):
    (tmp_path / "mot.txt").write_bytes(text.encode())
    return read_mot(tmp_path / "mot.txt", [0.0, 0.04], 100, 100)[0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MOT.replace("\n", "\r\n\r\n"),
        MOT.replace(",", " "),
        MOT.replace(",", "\t"),
        MOT.replace(",", ";").replace(".", ","),
        "Tracks of 3 May\nframe,id,left,top,width,height,conf,x,y,z\n" + MOT,
        "0" + MOT[1:].replace("\n1,", "\n0,").replace("\n2,", "\n1,"),
    ],
)
def test_mot_files_read_the_same_however_they_were_saved(tmp_path, text):
    assert [s.to_json() for s in read(tmp_path, text)] == [s.to_json() for s in read(tmp_path, MOT)]


def test_mot_round_trip_keeps_ids_boxes_and_missing_actors(tmp_path):
    write_mot(tmp_path / "out.txt", read(tmp_path, MOT), 100, 100)
    assert (tmp_path / "out.txt").read_text().splitlines()[2] == "2,7,12.00,20.00,30.50,40.00,0,-1,-1,-1"
    first, second = read(tmp_path, (tmp_path / "out.txt").read_text())
    np.testing.assert_allclose(first.boxes[0], [0.1, 0.2, 0.405, 0.6])
    assert (second.ids.tolist(), second.visible.any()) == ([7, 8], False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MOT + "2,7,1,1,5,5,1,-1,-1,-1", "line 4: id 7 already has another box"),
        (MOT + "2,9,1,1", "line 4: the line has 4 values"),
        ("#REF!" + MOT[1:], "line 1: the frame '#REF!'"),
        ("1,1,0.1,0.1,0.2,0.3", "fractions of the picture"),
        ("".join(f"1,{i},5,5,9,9\n" for i in range(300)), "limit is 256"),
    ],
)
def test_a_bad_mot_file_is_named(tmp_path, text, message):
    with pytest.raises(GarError, match=rf"mot\.txt.*{message}"):
        read(tmp_path, text)
