import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from kloppy import sportscode

import gar as api
from gar.actors.settings import ActorSettings
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.recognition.store import load_model, save_model
from gar.timeline.outputs import write_tables
from gar.timeline.overlay import MISSING, cut_highlights, highlight_spans
from gar.training.phases import train
from gar.training.recipe import load_recipe
from gar.video.opening import open_source
from tests.support import SMALL_BACKBONE, TINY, backdrop, beep_time, encode, moving_blobs, number_of, with_beep

HOSTILE = '=cmd|<b>&"x"-->\n'


@pytest.fixture
def model(box_run, tmp_path):
    """The bundled weights, taking everyone detected for a player."""
    bundled = load_model()
    bundled.info = bundled.info.model_copy(update={"actors": load_model(box_run).info.actors})
    save_model(bundled, tmp_path / "everyone.safetensors")
    return tmp_path / "everyone.safetensors"


def test_the_same_footage_gives_the_same_events_at_any_frame_rate(model, blobs, tmp_path):
    slow, *others = (
        api.load(model).predict(moving_blobs(tmp_path / f"{fps}.mp4", 4, fps)).events for fps in (25, 30, 60)
    )
    assert slow
    for events in others:
        assert [event.label for event in events] == [event.label for event in slow]
        assert [event.time for event in events] == pytest.approx([event.time for event in slow], abs=0.1)


def test_ctrl_c_keeps_the_events_so_far_and_running_again_carries_on(model, blobs, gar, tmp_path):
    command = ("predict", moving_blobs(tmp_path / "v.mp4", 6), "--model", model, "--json", "--out")
    whole, calls = gar(*command, "whole").json, blobs.calls
    blobs.calls, blobs.interrupt_at = 0, 9
    stopped = gar(*command, "parts")
    partial = api.Prediction.load("parts/timeline.json")
    assert (stopped.code, partial.complete, json.loads(stopped.out)["complete"]) == (130, False, False)
    assert partial.events
    assert partial.duration == pytest.approx(2.8, abs=0.1)
    with (tmp_path / "parts/sightings.jsonl").open("a") as log:
        log.write('{"sighting": {"ti')  # as a kill would leave it
    assert gar(*command, "parts").json["events"] == whole["events"]
    assert blobs.calls == calls + 1
    assert (tmp_path / "parts/tracks.txt").read_text() == (tmp_path / "whole/tracks.txt").read_text()


def test_one_bad_input_does_not_stop_the_rest(model, blobs, gar, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "bad.mp4").write_text("not a video")
    inputs = [moving_blobs(tmp_path / "v.mp4", 1), "bad.mp4", moving_blobs(tmp_path / "other/v.mp4", 2)]
    outcome = gar("predict", *inputs, "--model", model, "--out", "out", "--json")
    first, bad, last = json.loads(outcome.out)
    assert (outcome.code, first["duration"], last["duration"]) == (2, 1, 2)
    assert bad["error"].startswith("bad.mp4: cannot open it as a video")
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/report.html")) == ["v", "v-2"]


def test_results_never_replace_other_files_unasked(model, blobs, gar, tmp_path):
    first, second = moving_blobs(tmp_path / "a.mp4", 1), moving_blobs(tmp_path / "annotated.mp4", 1)
    assert gar("predict", first, "--model", model, "--out", "out").code == 0
    assert "holds the results of" in gar("predict", second, "--model", model, "--out", "out").error
    before = first.read_bytes()
    assert gar("predict", second, "--model", model, "--out", "out", "--overwrite").code == 0
    assert first.read_bytes() == before, "the report's video was a link to it"
    assert "replace this input" in gar("predict", second, "--model", model, "--out", ".", "--render").error
    assert "replace this file" in gar("predict", first, "--model", model, "--out", ".").error


def test_a_court_decides_who_plays(model, blobs, gar, tmp_path):
    assert (
        gar(
            "predict",
            moving_blobs(tmp_path / "v.mp4", 1),
            "--model",
            model,
            "--out",
            "out",
            "--court",
            "0,0 150,0 150,180 0,180",
        ).code
        == 0
    )
    assert len({line.split(",")[1] for line in (tmp_path / "out/tracks.txt").read_text().splitlines()}) == 3


def test_footage_with_nobody_in_it_has_no_label_and_no_events(blobs, gar, tmp_path):
    result = gar("predict", encode(tmp_path / "empty.mp4", [backdrop()] * 20), "--json").json
    assert (result["label"], result["events"], result["warnings"]) == (
        None,
        [],
        ["no volleyball play seen from the side was found"],
    )


def test_rendering_shows_players_and_missing_actors_and_keeps_the_sound(gar, tmp_path):
    boxes = (
        f"{frame},{i},{10 + 45 * i},2,25,20,{int(not (i and 20 < frame < 30))}"
        for frame in range(1, 51)
        for i in (0, 1)
    )
    (tmp_path / "mot.txt").write_text("\n".join(boxes))
    assert gar("predict", with_beep(tmp_path / "v.mp4", 2, 1.0), "--tracks", "mot.txt", "--render").code == 0
    frames = list(open_source(tmp_path / "results/v/annotated.mp4").frames())

    def shows(frame, colour):
        pixels, tint = frames[frame].image[:14, 50:].astype(float), np.array(colour) - np.mean(colour)
        return (pixels @ tint).max() > 0.3 * tint @ tint  # the video itself is grey, so it has no tint

    assert (len(frames), shows(25, MISSING), shows(5, MISSING)) == (50, True, False)
    assert beep_time(tmp_path / "results/v/annotated.mp4") == pytest.approx(1.0, abs=0.05)


def test_a_highlight_reel_joins_the_right_frames_and_their_sound(tmp_path):
    spans = highlight_spans([SimpleNamespace(time=time) for time in (0.5, 6.0, 7.0)], 8.0)
    cut_highlights(tmp_path / "reel.mp4", open_source(with_beep(tmp_path / "v.mp4", 8, 6.0)), spans)
    assert [number_of(frame.image) for frame in open_source(tmp_path / "reel.mp4").frames()] == [
        *range(50),
        *range(100, 200),
    ]
    assert beep_time(tmp_path / "reel.mp4") == pytest.approx(4.0, abs=0.05)


def test_exports_read_back_with_hostile_names_as_text(tmp_path):
    events = [
        api.Event(time=time, start=time - 0.5, end=time + 0.25, label=label, confidence=0.5)
        for time, label in ((1, "left_set"), (3700, HOSTILE))
    ]
    prediction = api.Prediction(
        input="@v.mp4", label=None, probabilities={}, events=events, warnings=[], duration=4000, width=8, height=8
    )
    write_tables(tmp_path, prediction)
    assert api.Prediction.load(tmp_path / "timeline.json") == prediction
    codes = [
        (code.code, code.timestamp.total_seconds(), code.end_timestamp.total_seconds())
        for code in sportscode.load(tmp_path / "events.xml").codes
    ]
    assert [(code.strip(), start, end) for code, start, end in codes] == [
        ("left_set", 0.5, 1.25),
        (HOSTILE.strip(), 3699.5, 3700.25),
    ]
    assert (
        (tmp_path / "events.vtt")
        .read_text()
        .endswith('2\n01:01:39.500 --> 01:01:40.250\n=cmd|&lt;b&gt;&amp;"x"--&gt; \n')
    )
    with (tmp_path / "events.csv").open(newline="") as file:
        assert list(csv.reader(file))[2][:3] == ["'@v.mp4", "3700.0", "'" + HOSTILE]


@pytest.mark.parametrize("preset", ["volleyball-boxes", "volleyball-crops", "volleyball-tracks"])
def test_prediction_and_testing_share_one_path(simulated, gar, tmp_path, preset):
    """A clip's folder with its tracks gets the probabilities that gar test gives the same clip."""
    changes = [*TINY, *SMALL_BACKBONE * (preset != "volleyball-boxes"), "actors.frames=3", "actors.stride=2"]
    train(load_recipe(preset, changes), simulated, tmp_path / "run")
    assert gar("test", "--model", "run", "--data", simulated).code == 0
    with (tmp_path / "run/test/predictions.csv").open() as file:
        tested = next(csv.DictReader(file))
    tracks = open_dataset(simulated, DataSettings(), ActorSettings(frames=11)).clips
    tracks = next(clip for clip in tracks if clip.name == tested["clip"]).tracks
    pixels = np.concatenate([tracks.boxes[..., :2], tracks.boxes[..., 2:] - tracks.boxes[..., :2]], -1) * [
        640,
        360,
        640,
        360,
    ]
    (tmp_path / "mot.txt").write_text(
        "".join(f"{t + 1},{n},{','.join(map(str, pixels[t, n].round()))}\n" for t, n in np.argwhere(tracks.visible))
    )
    predicted = api.load(tmp_path / "run").predict(simulated / "videos" / tested["clip"], tracks=tmp_path / "mot.txt")
    assert predicted.probabilities == pytest.approx(
        {label: float(tested[label]) for label in predicted.probabilities}, abs=2e-3
    )


def test_real_footage_of_a_rally_and_of_a_park(real, gar, tmp_path):
    videos = real / "footage/side_club.mp4", real / "footage/not_volleyball.mp4"
    club, park = gar("predict", *videos, "--precision", "fp32", "--json").json  # integers round by the kind of CPU
    assert club["events"][-1]["label"] == "right_winpoint"
    assert (park["events"], len(park["warnings"])) == ([], 1)
