import numpy as np
import pytest

from gar import Event, GarError
from gar.app.drawing import MISSING_COLOUR
from gar.app.examples import example_prediction
from gar.app.videos import Reel, choose_reels, event_at, provide_video, render, write_reels
from gar.core.sport import GENERIC
from gar.perception.tracks import TrackerState, Trajectories
from gar.video.read import open_source
from gar.volleyball.sport import VOLLEYBALL
from tests.support import beep_time, encode, number_of, numbered, packets_of, with_beep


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


def predicting(duration, **found):
    nothing = {"events": [], "rallies": [], "ball": [], "duration": duration}
    return example_prediction(rallies=1).model_copy(update=nothing | found)


def drawn_on_black(tmp_path, **found):
    """The frames of two seconds in which nobody is seen."""
    black = np.zeros((180, 320, 3), np.uint8)
    source = open_source(encode(tmp_path / "v.mp4", [black] * 50))
    nobody = Trajectories([TrackerState(time=0.0)], margin=0.0)
    render(tmp_path / "annotated.mp4", source, nobody, predicting(2, **found))
    return open_source(tmp_path / "annotated.mp4").frames()


def test_a_label_is_written_only_on_the_frames_of_its_event(tmp_path):
    frames = drawn_on_black(tmp_path, events=[event(1.0)])
    above_legend = [frame.image[:150] for frame in frames]
    has_text = [image.max() > 128 for image in above_legend]
    assert np.flatnonzero(has_text).tolist() == list(range(13, 38))  # from 0.5 s to 1.5 s


def test_the_ball_is_drawn_where_it_has_just_been(tmp_path):
    ball = [(frame / 25, frame / 50, 0.25) for frame in range(10, 50)]
    frames = drawn_on_black(tmp_path, ball=ball)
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
    prediction = predicting(8.0, events=[event(0.5), event(6.0), event(7.0)])
    reels = [Reel("set", ["left_set"]), Reel("spike", ["left_spike"])]

    write_reels(tmp_path, open_source(video), reels, prediction)

    (reel,) = tmp_path.glob("highlights-*")
    numbers = [number_of(frame.image) for frame in open_source(reel).frames()]
    assert numbers == [*range(50), *range(100, 200)]
    assert beep_time(reel) == pytest.approx(4.0, abs=0.05)


def volleyball_reels(names):
    return choose_reels(names, VOLLEYBALL.labels, VOLLEYBALL)


@pytest.mark.parametrize(
    ("names", "name", "labels"),
    [
        (["spike"], "spike", "left_spike right_spike near_spike far_spike"),
        ("spike", "spike", "left_spike right_spike near_spike far_spike"),
        (["near"], "near", "near_set near_spike near_pass near_winpoint"),
        (["Near spike"], "near_spike", "near_spike"),
        (["r-spike", "right_spike"], "right_spike", "right_spike"),
    ],
)
def test_a_name_chooses_its_labels_in_both_views(names, name, labels):
    assert volleyball_reels(names) == [Reel(name, labels.split())]


def test_a_sport_with_one_view_has_no_near_side():
    with pytest.raises(GarError, match="--clips near"):
        choose_reels(["near"], ["left_attack", "right_attack"], GENERIC)


def test_a_whole_label_chooses_itself_alone():
    reels = choose_reels(["shot"], ["shot", "blocked_shot"], GENERIC)
    assert reels == [Reel("shot", ["shot"])]


def test_part_of_a_word_is_refused_with_the_whole_word():
    with pytest.raises(GarError, match=r"--clips spik: .*'spike'"):
        volleyball_reels(["spik"])


def test_a_reel_selects_the_events_with_its_labels():
    labels = ["left_spike", "left_set", "right_spike"]
    events = [Event(time=1, start=0, end=2, label=label, confidence=1) for label in labels]
    (reel,) = volleyball_reels(["spike"])
    assert reel.select(events) == [events[0], events[2]]


def test_any_label_makes_a_short_file_name_in_the_results_folder():
    assert Reel("serve / ace", []).file_name == "highlights-serve_ace.mp4"
    assert len(Reel("x" * 300, []).file_name) < 100


def test_a_video_that_browsers_play_is_copied_and_not_converted(tmp_path):
    video = encode(tmp_path / "match.mp4", map(numbered, range(10)))
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), example_prediction(rallies=1))

    assert packets_of(provided) == packets_of(video)
    assert not provided.samefile(video)


def test_an_interrupted_prediction_does_not_wait_for_a_conversion(tmp_path):
    video = encode(tmp_path / "match.avi", map(numbered, range(10)), codec="mpeg4")
    interrupted = example_prediction(rallies=1).model_copy(update={"complete": False})
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), interrupted)

    assert not provided.exists()
