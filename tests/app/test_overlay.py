import numpy as np
import pytest

from gar import Event, Prediction
from gar.app.drawing import MISSING_COLOUR
from gar.app.videos import cut_highlights, event_at, highlight_spans, render
from gar.perception.tracks import TrackerState, Trajectories
from gar.video.read import open_source
from tests.support import beep_time, encode, number_of, with_beep


def event(time):
    return Event(time=time, start=time - 0.5, end=time + 0.5, label="left_set", confidence=0.8)


def write_two_tracks(path):
    """Two players who stand still for 50 frames. The right one is lost in frames 21 to 29."""
    lines = []
    for frame in range(1, 51):
        confidence = 0 if 20 < frame < 30 else 1
        lines.append(f"{frame},0,10,2,25,20,1")
        lines.append(f"{frame},1,55,2,25,20,{confidence}")
    path.write_text("\n".join(lines))


def right_player_has_colour(frame, colour):
    """The video itself is grey, so any tint in it was drawn."""
    pixels = frame.image[:14, 50:].astype(float)
    tint = np.array(colour) - np.mean(colour)
    return (pixels @ tint).max() > 0.3 * tint @ tint


def test_rendering_shows_players_and_missing_actors_and_keeps_the_sound(gar, tmp_path):
    video = with_beep(tmp_path / "v.mp4", seconds=2, beep_at=1.0)
    write_two_tracks(tmp_path / "mot.txt")

    outcome = gar("predict", video, "--tracks", "mot.txt", "--render")

    assert outcome.code == 0
    annotated = tmp_path / "results/v/annotated.mp4"
    frames = list(open_source(annotated).frames())
    assert len(frames) == 50
    assert right_player_has_colour(frames[25], MISSING_COLOUR)
    assert not right_player_has_colour(frames[5], MISSING_COLOUR)
    assert beep_time(annotated) == pytest.approx(1.0, abs=0.05)


def test_a_label_is_written_only_on_the_frames_of_its_event(tmp_path):
    black = np.zeros((180, 320, 3), np.uint8)
    source = open_source(encode(tmp_path / "v.mp4", [black] * 50))
    nobody = Trajectories([TrackerState(time=0.0)], margin=0.0)
    prediction = Prediction(
        input="v.mp4",
        label=None,
        probabilities={},
        events=[event(1.0)],
        warnings=[],
        duration=2,
        width=320,
        height=180,
    )

    render(tmp_path / "annotated.mp4", source, nobody, prediction)

    frames = open_source(tmp_path / "annotated.mp4").frames()
    above_legend = [frame.image[:150] for frame in frames]
    has_text = [image.max() > 128 for image in above_legend]
    assert np.flatnonzero(has_text).tolist() == list(range(13, 38))  # from 0.5 s to 1.5 s


def test_the_ball_is_drawn_where_it_has_just_been(tmp_path):
    black = np.zeros((180, 320, 3), np.uint8)
    source = open_source(encode(tmp_path / "v.mp4", [black] * 50))
    nobody = Trajectories([TrackerState(time=0.0)], margin=0.0)
    ball = [(frame / 25, frame / 50, 0.25) for frame in range(10, 50)]
    prediction = Prediction(
        input="v.mp4",
        label=None,
        probabilities={},
        events=[],
        warnings=[],
        duration=2,
        width=320,
        height=180,
        ball=ball,
    )

    render(tmp_path / "annotated.mp4", source, nobody, prediction)

    frames = open_source(tmp_path / "annotated.mp4").frames()
    drawn = [frame.image[:150].max(axis=-1) > 64 for frame in frames]
    assert not drawn[9].any()
    rows, columns = np.nonzero(drawn[40])
    assert rows.mean() == pytest.approx(45, abs=2)
    assert columns.min() == pytest.approx(160, abs=8)  # where it was 0.6 s before
    assert columns.max() == pytest.approx(256 + 8, abs=2)  # the far side of the ring


def test_an_event_is_under_way_from_its_start_until_its_end():
    events = [event(1.0), event(3.0)]

    assert event_at(events, 0.4) is None
    assert event_at(events, 0.5) == events[0]
    assert event_at(events, 1.5) is None
    assert event_at(events, 3.4) == events[1]


def test_a_highlight_reel_joins_the_right_frames_and_their_sound(tmp_path):
    video = with_beep(tmp_path / "v.mp4", seconds=8, beep_at=6.0)
    spans = highlight_spans([event(0.5), event(6.0), event(7.0)], duration=8.0)
    reel = tmp_path / "reel.mp4"

    cut_highlights(reel, open_source(video), spans)

    numbers = [number_of(frame.image) for frame in open_source(reel).frames()]
    assert numbers == [*range(50), *range(100, 200)]
    assert beep_time(reel) == pytest.approx(4.0, abs=0.05)
