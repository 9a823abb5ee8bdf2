"""``gar predict`` and ``gar score``."""

import json
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import gar as api
from gar import Event, Prediction, Predictor, Rally, Serve
from gar.app.datavolley_export import write_dvw
from gar.app.teams import Teams
from gar.core.results import Interrupted
from tests.app.matches import dvw_text, played
from tests.support import moving_blobs

TABLE = """video,time,label
v.mp4,0.5,far_serve
v.mp4,1.0,near_pass
v.mp4,2.0,near_set
v.mp4,3.0,near_spike
"""
SCOUTED = [("a04SQ+", 0), ("*13RQ+", 2), ("*07ET+", 4), ("*09AT#", 4), ("*p01:00", 9)]
SEEN = Prediction(
    input="v.mp4",
    label="near_pass",
    probabilities={"near_pass": 0.75, "near_set": 0.25},
    events=[
        Event(time=1.1, start=1, end=2, label="near_pass", confidence=0.75, player=4),
        Event(time=2.3, start=2, end=3, label="near_set", confidence=0.5),
    ],
    warnings=["a frame is damaged"],
    duration=4,
    width=8,
    height=8,
    view="end",
    rallies=[
        Rally(start=0.25, end=3, serve=Serve(time=0.5, side="far"), winner="near"),
        Rally(start=3.5, end=4),
    ],
)


@pytest.fixture
def calls(monkeypatch):
    """Writes ``TABLE``, makes every prediction ``SEEN``, and lists the keywords of each."""
    keywords = []

    def predict(self, path, **options):
        keywords.append({"path": path, **options})
        return SEEN

    monkeypatch.setattr(Predictor, "predict", predict)
    Path("v.mp4").touch()
    Path("events.csv").write_text(TABLE)
    return keywords


def words_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.usefixtures("calls")
def test_the_text_of_a_prediction_names_the_view_the_players_and_the_rallies(gar):
    assert words_of(gar("predict", "v.mp4").out)[1:6] == [
        "View: from behind the end line",
        "1.10 s near_pass 75% track 4",
        "2.30 s near_set 50%",
        "Rally 1: 0.25 s to 3.00 s; far serves at 0.50 s; near wins",
        "Rally 2: 3.50 s to 4.00 s; serve not seen; winner not seen",
    ]


@pytest.mark.usefixtures("calls")
def test_the_text_has_the_table_the_misses_and_the_extras(gar):
    lines = words_of(gar("score", "events.csv").out)

    assert "all 2 2 1 66.7 50.0 57.1 0.05 0.05 +0.05" in lines
    assert "touches 1 2 1 50.0 33.3 40.0 0.10 0.10 +0.10" in lines
    assert "near_spike 0 1 0 - 0.0 0.0 - - -" in lines
    assert any(line.startswith("end view 2 2 1") for line in lines)
    assert any(line.startswith("v.mp4 (end) 2 2 1") for line in lines)
    assert lines[-6:] == [
        "Missed:",
        "v.mp4 2.00 s near_set (gar gave near_set at 2.30 s)",
        "v.mp4 3.00 s near_spike (gar gave near_set at 2.30 s)",
        "Extra:",
        "v.mp4 2.30 s near_set",
        "Warning: v.mp4: a frame is damaged",
    ]


@pytest.mark.usefixtures("calls")
def test_the_function_returns_what_the_command_prints(gar):
    printed = gar("score", "events.csv", "--tolerance", 0.3, "--json").json

    assert printed["found"] == 3
    assert api.score(None, "events.csv", tolerance=0.3) == printed


def test_the_options_reach_each_prediction(gar, calls):
    gar("score", "events.csv", "--out", "results", "--court", "0,0 1,0 1,1", "--fps", 30)

    (options,) = calls
    assert options["out"] == Path("results/v")
    assert options["court"] == "0,0 1,0 1,1"
    assert options["fps"] == 30


def test_a_table_among_the_results_is_never_replaced(gar, calls):
    Path("results/v").mkdir(parents=True)
    table = shutil.copy("events.csv", "results/v")

    outcome = gar("score", table, "--out", "results", "--overwrite")

    assert "events.csv" in outcome.error
    assert calls == []


def test_one_tracks_file_cannot_serve_several_videos(gar, calls):
    Path("w.mp4").touch()
    Path("events.csv").write_text(TABLE + "w.mp4,1,left_set")

    assert "t.txt" in gar("score", "events.csv", "--tracks", "t.txt").error
    assert calls == []


def test_a_prediction_scores_fully_against_its_own_events_and_is_not_detected_again(
    gar, blobs, unfiltered_model
):
    moving_blobs(Path("v.mp4"), seconds=2)
    model = ["--model", unfiltered_model, "--json"]
    events = gar("predict", "v.mp4", "--out", "results/v", *model).json["events"]
    shutil.copy("results/v/events.csv", "labels.csv")
    detections = blobs.calls

    result = gar("score", "labels.csv", "--out", "results", "--tolerance", 0, *model).json

    assert result["found"] == len(events) > 0
    assert result["f1"] == 100
    assert blobs.calls == detections


@pytest.mark.usefixtures("calls")
def test_a_scouted_match_is_scored_loosely(gar):
    Path("v.dvw").write_text(dvw_text(*SCOUTED))

    result = gar("score", "v.dvw", "--home", "near", "--json").json
    lines = gar("score", "v.dvw", "--home", "near").out.splitlines()

    assert (result["tolerance"], result["found"], result["extra"]) == (2, 3, 0)
    assert [miss["label"] for miss in result["misses"]] == ["near_spike"]
    assert "Winners of rallies: 1 right, 0 wrong, 0 unknown" in lines
    assert "Assumed: Lions (home) begins set 1 on the near side, as given" in lines


@pytest.mark.usefixtures("calls")
def test_the_user_gives_the_toss_of_a_deciding_set(gar):
    write_dvw(Path("v.dvw"), played("h" * 25 + "v" * 25 + "h" * 15, Teams(best_of=3)))
    assert "set 3" in gar("score", "v.dvw", "--video", "v.mp4", "--home", "near").error

    for sides in (["near", "far", "far"], ["far", "far", "near"]):
        result = gar("score", "v.dvw", "--video", "v.mp4", "--home", ",".join(sides), "--json").json
        assert re.findall(r"on the (\w+) side", " ".join(result["assumptions"])) == sides


def test_the_side_that_is_given_holds_and_implies_the_view(gar, calls):
    Path("v.dvw").write_text(dvw_text(*SCOUTED))

    result = gar("score", "v.dvw", "--home", "far", "--json").json

    assert (result["found"], result["winners"]["wrong"], calls[0]["view"]) == (0, 1, "end")
    assert "on the far side, as given" in result["assumptions"][0]


@pytest.mark.parametrize(
    ("named", "arguments", "video"),
    [
        ("films\\w.mp4", [], "films/w.mp4"),
        ("D:\\cup\\V.MP4", [], "v.mp4"),
        ("D:\\cup\\gone.mp4", [], "final.MOV"),
        ("v.mp4", ["--video", "films/w.mp4"], "films/w.mp4"),
    ],
)
def test_the_video_of_a_scouted_match_is_found(gar, calls, named, arguments, video):
    Path("films").mkdir()
    Path("films/w.mp4").touch()
    Path("final.MOV").touch()
    Path("final.dvw").write_text(dvw_text(*SCOUTED, video=named))

    gar("score", "final.dvw", "--home", "left", *arguments)

    assert calls[0]["path"] == Path(video)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["final.dvw"], "--video"),
        (["v.dvw", "--home", "left", "--view", "end"], "near or far"),
        (["v.dvw"], "--home"),
        (["v.dvw", "--home", "left,far"], "--home"),
        (["v.dvw", "--home", "left,right"], "2 sets"),
        (["events.csv", "--home", "left"], "--home"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_prediction(gar, calls, arguments, message):
    for name in ("final.dvw", "v.dvw"):
        Path(name).write_text(dvw_text(*SCOUTED))

    assert message in gar("score", *arguments).error
    assert calls == []


def test_a_bad_input_does_not_stop_the_rest_but_ctrl_c_does(gar, monkeypatch):
    unfinished = SEEN.model_copy(update={"complete": False})
    outcomes = [api.GarError("a.mp4 is bad"), SEEN, Interrupted(unfinished), SEEN]
    monkeypatch.setattr(Predictor, "predict", Mock(side_effect=outcomes))
    stopped = gar("predict", "a.mp4", "b.mp4", "c.mp4", "d.mp4", "--json")
    assert stopped.code == 130
    assert [result.get("complete") for result in json.loads(stopped.out)] == [None, True, False]

    monkeypatch.setattr(Predictor, "predict", Mock(side_effect=outcomes))
    finished = gar("predict", "a.mp4", "b.mp4", "--json")
    assert finished.code == 2
    assert json.loads(finished.out)[0] == {"input": "a.mp4", "error": "a.mp4 is bad"}
