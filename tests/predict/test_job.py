"""Prediction with a model that sees the ball, from pixels to events and their players."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch

import gar
from gar.core.results import Event, Interrupted, Rally
from gar.core.sport import Decoded, Play
from gar.datasets.volleyball_labels import LABELS
from gar.models.store import load_model
from gar.perception import passages
from gar.perception.mot import write_mot
from gar.predict.job import MIXED_VIEWS, NO_BALL, analyse, analyse_rallies
from gar.predict.tracking import TrackedVideo
from gar.predict.windows import Windows
from gar.video.read import open_source
from gar.volleyball.simulator.match import write_match
from tests.ball_footage import Formation, rally_video
from tests.filming import SIDE_OUT, SIZE, Bend, Camera, film_rally, later, swapped

FIRST = later(SIDE_OUT, -1.6)  # served at 0.4 s
SECOND = later(swapped(SIDE_OUT), 12.0)
TOUCHES = ["right_pass", "right_set", "right_spike", "left_pass", "left_set", "left_spike"]


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    bounce = Bend(5.4, -11.0, 3.5, 0.1)  # a ball that vanished at the floor might have been dug
    scripts = [[*FIRST, bounce], SECOND]
    return rally_video(tmp_path_factory.mktemp("ball") / "match.mp4", 19.0, scripts)


@pytest.fixture(scope="module")
def rally(tmp_path_factory):
    return rally_video(tmp_path_factory.mktemp("ball") / "rally.mp4", 5.0, [FIRST])


@pytest.fixture
def formation(monkeypatch):
    """Replaces gar's own detector."""
    detector = Formation()
    monkeypatch.setattr("gar.perception.hub.HubDetector", lambda *_: detector)
    return detector


def load(**settings):
    return gar.load(device="cpu", players="everyone", **settings)


def touches_of(prediction):
    return [event.label for event in prediction.events if "winpoint" not in event.label]


def test_a_match_has_rallies_and_nobody_is_detected_in_its_break(match, formation, tmp_path):
    prediction = load().predict(match, out=tmp_path)

    assert touches_of(prediction) == TOUCHES
    assert [rally.serve.side for rally in prediction.rallies] == ["left", "right"]
    assert prediction.rallies[0].winner == "right"
    assert (prediction.view, prediction.label) == ("side", None)
    assert list(prediction.probabilities) == list(LABELS)
    assert formation.calls <= 18  # a fixed rate would take 48

    # People are kept for 2.75 s after the bounce, and from 1.75 s before the next serve.
    frames = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")[:, 0]
    assert not np.any((frames > 8.2 * 25) & (frames < 12.2 * 25))
    with (tmp_path / "ball.csv").open(encoding="utf-8-sig") as lines:
        assert len(list(csv.DictReader(lines))) == len(prediction.ball) > 200

    calls = formation.calls
    assert load().predict(match, out=tmp_path) == prediction
    assert formation.calls == calls


def test_ctrl_c_keeps_the_rallies_so_far_and_the_rest_follows(match, formation, monkeypatch):
    monkeypatch.setattr(passages, "LOOK_EVERY", 2.0)
    whole = load().predict(match)
    calls = formation.calls

    formation.interrupt_at = 2 * calls - 2
    with pytest.raises(Interrupted) as stop:
        load().predict(match, out="out")
    assert touches_of(stop.value.prediction) == TOUCHES[:3]
    assert not stop.value.prediction.complete

    formation.calls = 0
    resumed = load().predict(match, out="out")
    assert 0 < formation.calls < calls
    assert (resumed.events, resumed.rallies) == (whole.events, whole.rallies)
    assert resumed.duration == whole.duration


def test_the_label_is_that_of_the_touch_at_the_middle(rally, formation):
    prediction = load().predict(rally)
    assert prediction.label == "right_set"
    assert prediction.probabilities["right_set"] == prediction.events[1].confidence
    assert sum(prediction.probabilities.values()) == pytest.approx(1)


def test_a_given_rate_detects_more_often(rally, formation):
    load(rate=4).predict(rally)
    assert formation.calls >= 4 * 4.5


def test_the_end_view_never_says_left_or_right(rally, formation):
    prediction = load().predict(rally, view="end")
    assert prediction.view == "end"
    names = [*prediction.probabilities, *(event.label for event in prediction.events)]
    assert {name.partition("_")[0] for name in names} == {"near", "far"}


def test_an_unknown_view_is_refused(rally):
    with pytest.raises(gar.GarError, match=r"view 'ends'.*'end'"):
        load().predict(rally, view="ends")


def test_given_tracks_are_used_with_the_ball(rally, tmp_path):
    _, players = film_rally(FIRST)
    write_mot(tmp_path / "own.txt", map(players.at, np.arange(125) / 25), *SIZE)
    prediction = load().predict(rally, tracks=tmp_path / "own.txt")
    assert touches_of(prediction) == TOUCHES[:3]
    assert all(event.player is not None for event in prediction.events)


@pytest.mark.parametrize("view", ["side", "end"])
def test_given_tracks_tell_the_view_when_there_is_no_ball(view, tmp_path):
    _, players = film_rally(FIRST, Camera(view))
    write_mot(tmp_path / "own.txt", map(players.at, np.arange(50) / 25), *SIZE)
    clip = rally_video(tmp_path / "clip.mp4", 2.0, scripts=[])

    prediction = load().predict(clip, tracks=tmp_path / "own.txt")
    assert prediction.view == view
    assert (prediction.label in LABELS) == (view == "side")
    assert view == "side" or prediction.events == []


@pytest.mark.parametrize("seed", [0, 1])
def test_a_narrow_side_view_with_given_tracks_keeps_its_events(seed, tmp_path):
    video, tracks = tmp_path / "match.mp4", tmp_path / "match.txt"
    write_match(video, tracks, seed=seed, seconds=2)

    prediction = load().predict(video, tracks=tracks)
    assert prediction.view != "end"
    assert prediction.events
    assert all(event.label in LABELS for event in prediction.events)


def test_footage_without_a_ball_has_no_play_and_costs_no_detection(formation, tmp_path):
    prediction = load().predict(rally_video(tmp_path / "still.mp4", 4.0, scripts=[]))
    assert (prediction.label, prediction.events, prediction.view) == (None, [], None)
    assert "bundled-boxes" in prediction.warnings[0]
    assert formation.calls == 0


def test_a_short_clip_without_a_ball_is_named_from_its_players(formation, tmp_path):
    clip = rally_video(tmp_path / "clip.mp4", 1.0, scripts=[])
    assert load().predict(clip).label in LABELS

    from_the_end = load().predict(clip, view="end")
    assert (from_the_end.label, from_the_end.events) == (None, [])
    assert "near_pass" in from_the_end.probabilities


def test_a_run_of_the_box_model_changes_no_later_result(rally, formation, tmp_path):
    box_model = gar.load("bundled-boxes", device="cpu", players="everyone")
    box_model.predict(rally, out=tmp_path)
    assert load().predict(rally, out=tmp_path) == load().predict(rally)

    calls = formation.calls
    box_model.predict(rally, out=tmp_path)
    assert formation.calls == calls, "its own detections were kept"


def test_an_encoding_has_the_ball_as_an_actor(rally, formation):
    encoding = load().encode(rally)
    flies = (encoding.times > 0.5) & (encoding.times < 4.6)
    assert np.isfinite(encoding.ball[flies]).all()
    assert np.abs(encoding.ball_latents[flies]).sum(1).min() > 0
    assert np.isnan(encoding.ball[0]).all()
    assert not encoding.ball_latents[0].any()


def test_real_footage_from_both_views_has_its_labelled_touches(real, tmp_path):
    header, *rows = (real / "footage" / "events.csv").read_text().splitlines()
    chosen = [row for row in rows if row.startswith(("side_broadcast", "end_line_gym_1"))]
    table = tmp_path / "events.csv"
    table.write_text("\n".join([header, *(f"{real}/footage/{row}" for row in chosen)]))

    result = gar.score(None, table, tolerance=0.3)
    assert sorted(video["view"] for video in result["videos"]) == ["end", "side"]
    assert result["found"] >= len(chosen) - 1
    assert result["extra"] <= 1


SECONDS = 3
PLAY_BEGINS = 2.0


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("match")
    write_match(folder / "match.mp4", folder / "match.txt", seed=0, seconds=SECONDS)
    source = open_source(folder / "match.mp4")
    return TrackedVideo.from_file(source, folder / "match.txt", court=None)


@pytest.fixture(scope="module")
def prediction(model, tracked):
    return analyse(model, tracked, torch.float32)


def test_an_events_players_have_their_own_influence_and_the_greatest_is_first(
    model, tracked, prediction
):
    event = prediction.events[0]
    window, (ids,) = Windows(model, tracked, torch.float32).batch([event.time])
    label = torch.tensor([model.info.labels.index(event.label)])
    (shares,) = model.influence(window, label).tolist()
    expected = dict(zip(ids.tolist(), shares, strict=True))

    influence_of = {player.id: player.influence for player in event.players}

    assert influence_of == pytest.approx(expected, abs=1e-3)
    assert event.players[0].id == max(expected, key=expected.get)
    assert list(influence_of.values()) == sorted(influence_of.values(), reverse=True)


def test_there_are_events_only_while_the_sport_sees_play(model, tracked, prediction):
    assert prediction.events[0].time < PLAY_BEGINS
    assert prediction.warnings == []
    play = Play(in_play=np.array(tracked.players.times) >= PLAY_BEGINS)

    with_a_break = analyse(model, replace(tracked, play=play), torch.float32)

    assert with_a_break.events
    assert all(event.time >= PLAY_BEGINS for event in with_a_break.events)
    (warning,) = with_a_break.warnings
    assert warning.startswith("there is no play at the middle of the input")


def with_events(model, video, *events):
    """Analyse a video in which the decoder finds these events, as one rally from the side."""
    rallies = [Rally(start=0, end=video.duration)] if events else []
    decoded = Decoded("side", rallies, list(events))
    return analyse_rallies(model, video, torch.float32, lambda *_: decoded)[1]


def touch(time, label, confidence=0.9):
    return Event(time=time, start=time - 0.3, end=time + 0.3, label=label, confidence=confidence)


def test_rallies_in_two_views_give_a_warning(model, tracked):
    from_the_side = touch(1.0, "left_set")
    assert with_events(model, tracked, from_the_side).warnings == []
    assert with_events(model, tracked, from_the_side, touch(3.0, "far_set")).warnings == [
        MIXED_VIEWS
    ]


def test_play_that_gives_no_rally_is_named_with_its_times(model, tracked):
    decoded = Decoded("side", [Rally(start=0, end=1)], [], unread=[(62.5, 70.1), (3700, 3725)])
    _, prediction = analyse_rallies(model, tracked, torch.float32, lambda *_: decoded)
    (warning,) = prediction.warnings
    assert "from 0:01:02 to 0:01:10, from 1:01:40 to 1:02:05" in warning


def test_an_interrupted_run_does_not_say_that_the_video_has_no_ball(model, tracked):
    assert with_events(model, tracked).warnings == [NO_BALL]
    interrupted = replace(tracked, tracks=replace(tracked.tracks, complete=False))
    (warning,) = with_events(model, interrupted).warnings
    assert warning.startswith("stopped at")


@pytest.mark.parametrize("label", ["left_spike", "right_pass"])
@pytest.mark.parametrize("confidence", [0.9, 0.01])
def test_a_clips_label_is_that_of_the_event_at_its_middle(model, tracked, label, confidence):
    clip = replace(tracked, tracks=replace(tracked.tracks, times=tracked.tracks.times[:41]))
    prediction = with_events(model, clip, touch(clip.duration / 2, label, confidence))
    assert prediction.label == label
    assert prediction.probabilities[label] == max(prediction.probabilities.values())
    assert sum(prediction.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["bundled", "bundled-boxes"])
def test_a_video_without_play_has_no_label(tracked, name):
    no_play = Play(in_play=np.zeros(len(tracked.players.times), bool))
    prediction = analyse(load_model(name), replace(tracked, play=no_play), torch.float32)
    assert prediction.label is None
    assert set(prediction.probabilities.values()) == {1 / 8}
