"""A reviewed folder keeps to its own video, and loses none of the analyst's work."""

import shutil
from pathlib import Path

import pytest

from gar import Prediction
from gar.app.examples import example_prediction
from gar.app.reviewed import ReviewedFolder
from tests.app.folders import results_folder
from tests.support import moving_blobs, packets_of

OUT = Path("out")
VIDEO = Path("v.mp4")


@pytest.fixture
def predict(gar, blobs, unfiltered_model):
    moving_blobs(VIDEO, seconds=1.0)
    Path("table.csv").write_text("time,label\n0.5,left_winpoint\n")
    return lambda *options: gar(
        "predict", VIDEO, "--model", unfiltered_model, "--out", OUT, *options
    )


@pytest.fixture
def released(predict):
    """The folder as release 0.1 leaves it: no record, no movement, and a link to the video."""
    assert predict().code == 0
    shutil.rmtree(OUT / ".gar")
    for name in ("movement.jsonl", "video.mp4"):
        (OUT / name).unlink()
    (OUT / "video.mp4").hardlink_to(VIDEO)
    stored = Prediction.load(OUT / "timeline.json")
    with_path = {"input": str(VIDEO.resolve()), "original": None}
    stored.model_copy(update=with_path).save(OUT / "timeline.json")


def record_again(in_place=False):
    """Put another recording of the same size and length at the video's path."""
    if not in_place:
        VIDEO.unlink()
    other = moving_blobs(Path("other.mp4"), seconds=1.04)
    VIDEO.write_bytes(other.read_bytes())


def test_a_released_folder_refuses_a_new_recording_of_its_length(predict, released):
    record_again()
    assert "another video" in predict().error


def test_a_review_unlinks_a_released_folder_from_its_video(gar, predict, released):
    recording = packets_of(VIDEO)
    assert gar("review", OUT, "--import", "table.csv").code == 0

    record_again(in_place=True)

    assert packets_of(OUT / "video.mp4") == recording
    assert "another video" in predict().error


def test_a_released_folder_has_its_players_between_its_events(released):
    players = ReviewedFolder(OUT).players()
    assert all(len(players.at(time).ids) for time in (0.1, 0.5, 0.9))


def test_the_last_copy_of_a_recording_is_set_aside_with_its_review(gar, predict):
    assert predict().code == 0
    assert gar("review", OUT, "--import", "table.csv").code == 0
    recording = packets_of(VIDEO)
    record_again()

    assert predict("--overwrite").code == 0

    assert packets_of(OUT / "earlier-1/video.mp4") == recording
    (event,) = ReviewedFolder(OUT / "earlier-1").match().events
    assert event.label == "left_winpoint"


def test_render_makes_a_first_annotated_video_and_never_draws_over_one(gar, predict):
    assert predict().code == 0
    assert gar("review", OUT, "--render").code == 0
    annotated = (OUT / "annotated.mp4").read_bytes()
    VIDEO.unlink()
    (OUT / "video.mp4").unlink()

    assert "no clean copy" in gar("review", OUT, "--render").error
    assert (OUT / "annotated.mp4").read_bytes() == annotated


def marks():
    return [(event.time, event.label) for event in ReviewedFolder(OUT).match().events]


def test_an_import_is_taken_back_by_importing_what_it_set_aside(gar):
    results_folder(OUT, example_prediction(rallies=1))
    for label in ("left_set", "right_pass"):
        Path("table.csv").write_text(f"time,label\n0.5,{label}\n")
        assert gar("review", OUT, "--import", "table.csv").code == 0

    assert gar("review", OUT, "--import", OUT / "earlier-1/corrections.json").code == 0
    assert marks() == [(0.5, "left_set")]


def test_a_scout_file_keeps_the_times_that_the_analyst_gave(gar):
    results_folder(OUT, example_prediction(rallies=1))
    moved = [(round(time + 0.137, 3), label) for time, label in marks()]
    rows = [f"{time},{label}" for time, label in moved]
    Path("table.csv").write_text("\n".join(["time,label", *rows]))
    assert gar("review", OUT, "--import", "table.csv").code == 0
    shutil.copy(OUT / "events.dvw", "scout.dvw")

    outcome = gar("review", OUT, "--import", "scout.dvw")

    assert marks() == moved
    assert "Warning" not in outcome.err


def test_a_scout_file_of_another_video_gets_a_warning(gar):
    prediction = example_prediction(rallies=1)
    results_folder(Path("other"), prediction.model_copy(update={"input": "final.mp4"}))
    results_folder(OUT, prediction)

    outcome = gar("review", OUT, "--import", "other/events.dvw")

    assert "it names another video" in outcome.err
