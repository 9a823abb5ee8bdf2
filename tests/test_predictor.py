"""Predicting the timeline of a video, from Python and from the command line."""

import json
from pathlib import Path

import pytest

import gar as api
from gar import GarError
from tests.support import BLOBS, backdrop, encode, moving_blobs

LEFT_HALF = "0,0 150,0 150,180 0,180"
"""A court that holds three of the six blobs."""


@pytest.fixture
def predict(gar, unfiltered_model, blobs):
    """Runs ``gar predict`` with a model and a detector that take the blobs for players."""

    def run(*arguments):
        return gar("predict", *arguments, "--model", unfiltered_model)

    return run


@pytest.fixture
def video():
    return moving_blobs(Path("v.mp4"), seconds=1)


def track_ids(folder):
    lines = Path(folder, "tracks.txt").read_text().splitlines()
    return {line.split(",")[1] for line in lines}


def test_the_same_footage_gives_the_same_events_at_any_frame_rate(unfiltered_model, blobs):
    predictor = api.load(unfiltered_model)
    expected = predictor.predict(moving_blobs(Path("25.mp4"), seconds=4, fps=25)).events
    labels = [event.label for event in expected]
    times = [event.time for event in expected]
    assert expected

    for fps in (30, 60):
        events = predictor.predict(moving_blobs(Path(f"{fps}.mp4"), seconds=4, fps=fps)).events
        assert [event.label for event in events] == labels
        assert [event.time for event in events] == pytest.approx(times, abs=0.1)


def test_ctrl_c_keeps_the_events_so_far_and_running_again_carries_on(predict, blobs):
    video = moving_blobs(Path("v.mp4"), seconds=6)
    whole = predict(video, "--json", "--out", "whole").json
    calls_for_the_whole = blobs.calls

    blobs.calls = 0
    blobs.interrupt_at = 9
    stopped = predict(video, "--json", "--out", "parts")

    assert stopped.code == 130
    assert json.loads(stopped.out)["complete"] is False
    partial = api.Prediction.load("parts/timeline.json")
    assert not partial.complete
    assert partial.events
    assert partial.duration == pytest.approx(2.8, abs=0.1)

    with next(Path("parts/.gar").glob("*.jsonl")).open("a") as log:
        log.write('{"states": [{"ti')  # as a kill would leave it
    resumed = predict(video, "--json", "--out", "parts").json

    assert resumed["events"] == whole["events"]
    assert blobs.calls == calls_for_the_whole + 1
    assert Path("parts/tracks.txt").read_text() == Path("whole/tracks.txt").read_text()


def test_one_bad_input_does_not_stop_the_rest(predict, video):
    Path("bad.mp4").write_text("not a video")
    Path("other").mkdir()
    namesake = moving_blobs(Path("other/v.mp4"), seconds=2)

    outcome = predict(video, "bad.mp4", namesake, "--out", "out", "--json")

    assert outcome.code == 2
    first, bad, last = json.loads(outcome.out)
    assert first["duration"] == 1
    assert bad["error"].startswith("bad.mp4: ")
    assert last["duration"] == 2
    folders = [report.parent.name for report in Path("out").glob("*/report.html")]
    assert sorted(folders) == ["v", "v-2"]


def test_another_videos_results_are_replaced_only_when_asked(predict, video):
    other = moving_blobs(Path("other.mp4"), seconds=0.4)
    video_before = video.read_bytes()
    assert predict(video, "--out", "out").code == 0

    assert "v.mp4" in predict(other, "--out", "out").error
    assert predict(other, "--out", "out", "--overwrite").code == 0

    assert api.Prediction.load("out/timeline.json").original.name == "other.mp4"
    assert video.read_bytes() == video_before, "the report's video was a link to it"


def test_results_never_replace_an_input_or_a_file_of_the_users(predict, video):
    annotated = moving_blobs(Path("annotated.mp4"), seconds=0.4)
    assert "replace this input" in predict(annotated, "--out", ".", "--render").error
    assert "replace this file" in predict(video, "--out", ".", "--render").error


def test_a_court_decides_who_plays_and_does_not_stick_to_the_next_call(
    unfiltered_model, blobs, video
):
    predictor = api.load(unfiltered_model)

    predictor.predict(video, out="out", court=LEFT_HALF)
    assert len(track_ids("out")) == 3

    predictor.predict(video, out="out")
    assert len(track_ids("out")) == BLOBS


def test_footage_with_nobody_in_it_has_no_label_and_no_events(blobs, gar):
    empty = encode(Path("empty.mp4"), [backdrop()] * 20)

    result = gar("predict", empty, "--json").json

    assert result["label"] is None
    assert result["events"] == []
    assert result["warnings"] == ["no volleyball play seen from the side was found"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"render": True}, "out="),
        ({"clips": ["spike"]}, "out="),
        ({"reader": "decrod"}, "'decrod'.*'decord'"),
        ({"view": "sied"}, "'sied'.*'side'"),
        ({"fps": -25}, "fps=-25"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(GarError, match=message):
        api.load().predict("v.mp4", **arguments)


def test_real_footage_of_a_rally_and_of_a_park(real, gar):
    videos = [real / "footage/side_club.mp4", real / "footage/not_volleyball.mp4"]

    # The default precision is integers, which each kind of CPU rounds in its own way.
    club, park = gar("predict", *videos, "--precision", "fp32", "--json").json

    assert club["events"][-1]["label"] == "right_winpoint"
    assert park["events"] == []
    assert len(park["warnings"]) == 1


def test_step_seconds_is_the_time_between_the_steps_of_an_encoding(unfiltered_model, blobs, video):
    predictor = api.load(unfiltered_model)
    first, second, *_ = predictor.encode(video).times
    assert predictor.step_seconds == pytest.approx(second - first)


def test_a_frame_rate_for_a_video_gets_a_warning(predict, video):
    (warning,) = predict(video, "--fps", 50, "--json").json["warnings"]
    assert "--fps" in warning
