"""From a tracked video to events and their players."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gar.core.results import Event, Rally
from gar.core.sport import Decoded, Play
from gar.models.store import load_model
from gar.predict.job import MIXED_VIEWS, NO_BALL, analyse, analyse_rallies
from gar.predict.tracking import TrackedVideo
from gar.predict.windows import Windows
from gar.video.read import open_source
from gar.volleyball.simulator.match import write_match

SECONDS = 3
PLAY_BEGINS = 2.0


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    folder = tmp_path_factory.mktemp("match")
    write_match(folder / "match.mp4", folder / "match.txt", seed=0, events=SECONDS)
    source = open_source(folder / "match.mp4")
    return TrackedVideo.from_file(source, folder / "match.txt", court=None)


@pytest.fixture(scope="module")
def prediction(model, match):
    return analyse(model, match, torch.float32)


def test_an_events_players_have_their_own_influence_and_the_greatest_is_first(
    model, match, prediction
):
    event = prediction.events[0]
    window, (ids,) = Windows(model, match, torch.float32).batch([event.time])
    label = torch.tensor([model.info.labels.index(event.label)])
    (shares,) = model.influence(window, label).tolist()
    expected = dict(zip(ids.tolist(), shares, strict=True))

    influence_of = {player.id: player.influence for player in event.players}

    assert influence_of == pytest.approx(expected, abs=1e-3)
    assert event.players[0].id == max(expected, key=expected.get)
    assert list(influence_of.values()) == sorted(influence_of.values(), reverse=True)


def test_there_are_events_only_while_the_sport_sees_play(model, match, prediction):
    assert prediction.events[0].time < PLAY_BEGINS
    assert prediction.warnings == []
    play = Play(in_play=np.array(match.players.times) >= PLAY_BEGINS)

    with_a_break = analyse(model, replace(match, play=play), torch.float32)

    assert with_a_break.events
    assert all(event.time >= PLAY_BEGINS for event in with_a_break.events)
    (warning,) = with_a_break.warnings
    assert warning.startswith("there is no play at the middle of the input")


def with_events(model, video, *events):
    """Analyse a video in which the decoder finds these events, as one rally from the side."""
    rallies = [Rally(start=0, end=video.duration)] if events else []
    decoded = Decoded("side", rallies, list(events))
    return analyse_rallies(model, video, torch.float32, lambda *_: decoded)


def touch(time, label, confidence=0.9):
    return Event(time=time, start=time - 0.3, end=time + 0.3, label=label, confidence=confidence)


def test_rallies_in_two_views_give_a_warning(model, match):
    from_the_side = touch(1.0, "left_set")
    assert with_events(model, match, from_the_side).warnings == []
    assert with_events(model, match, from_the_side, touch(3.0, "far_set")).warnings == [MIXED_VIEWS]


def test_an_interrupted_run_does_not_say_that_the_video_has_no_ball(model, match):
    assert with_events(model, match).warnings == [NO_BALL]
    interrupted = replace(match, tracks=replace(match.tracks, complete=False))
    (warning,) = with_events(model, interrupted).warnings
    assert warning.startswith("stopped at")


@pytest.mark.parametrize("label", ["left_spike", "right_pass"])
@pytest.mark.parametrize("confidence", [0.9, 0.01])
def test_a_clips_label_is_that_of_the_event_at_its_middle(model, match, label, confidence):
    clip = replace(match, tracks=replace(match.tracks, times=match.tracks.times[:41]))
    prediction = with_events(model, clip, touch(clip.duration / 2, label, confidence))
    assert prediction.label == label
    assert prediction.probabilities[label] == max(prediction.probabilities.values())
    assert sum(prediction.probabilities.values()) == pytest.approx(1)
