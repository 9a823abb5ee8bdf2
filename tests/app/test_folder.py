import json
import shutil
from pathlib import Path

import pytest

from gar import Event, GarError, Prediction
from gar.app.folder import ResultsFolder, folders_for
from gar.app.videos import Reel
from gar.predict.tracking import TrackedVideo
from gar.video.read import open_source
from tests.support import moving_blobs, packets_of

OUT = Path("out")
VERSION_1 = Path(__file__).parents[1] / "stored/v1/timeline.json"
MOT = "1,7,20,60,16,40\n2,7,22,60,16,40\n"
REELS = [Reel("walk", ["walk"]), Reel("run", ["run"])]
ALWAYS_WRITTEN = {
    "timeline.json",
    "events.csv",
    "rallies.csv",
    "ball.csv",
    "events.vtt",
    "events.xml",
    "tracks.txt",
    "movement.jsonl",
    "report.html",
    "video.mp4",
}


@pytest.fixture
def video():
    OUT.mkdir()
    return moving_blobs(Path("v.mp4"), seconds=0.4)


def write(video, tracks=Path("mot.txt"), complete=True, **options):
    """Write the results of a video in which somebody walks and nobody runs."""
    tracks.write_text(MOT)
    prediction = Prediction(
        input=str(video.resolve()),
        label="walk",
        probabilities={"walk": 0.9, "run": 0.1},
        events=[Event(time=0.2, start=0.1, end=0.3, label="walk", confidence=0.9)],
        warnings=[],
        duration=0.4,
        width=320,
        height=180,
        complete=complete,
    )
    tracked = TrackedVideo.from_file(open_source(video), tracks, court=None)
    ResultsFolder(OUT, [tracks]).write_prediction(tracked, prediction, **options)


def check(video, overwrite=False, inputs=(), **options):
    ResultsFolder(OUT, inputs).check_for(open_source(video), overwrite, **options)


def written():
    return {file.name for file in OUT.iterdir() if file.is_file()}


def test_the_report_plays_the_input(video):
    write(video)

    assert written() == ALWAYS_WRITTEN
    assert packets_of(OUT / "video.mp4") == packets_of(video)
    assert '"video": "video.mp4"' in (OUT / "report.html").read_text()
    assert (OUT / "tracks.txt").read_text().startswith("1,7,20.00,60.00,16.00,40.00,1,")


def test_a_video_is_rendered_and_a_reel_is_cut_for_each_label_that_occurs(video):
    write(video, annotate=True, reels=REELS)

    assert written() == ALWAYS_WRITTEN | {"annotated.mp4", "highlights-walk.mp4"}
    assert '"video": "video.mp4"' in (OUT / "report.html").read_text()


def test_after_ctrl_c_no_video_is_encoded(video):
    write(video, annotate=True, reels=REELS, complete=False)

    assert written() == ALWAYS_WRITTEN
    assert '"video": "video.mp4"' in (OUT / "report.html").read_text()


def test_inputs_that_have_the_names_of_their_own_results_are_left_alone(video):
    own_video = Path(shutil.copy(video, OUT / "video.mp4"))
    own_tracks = OUT / "tracks.txt"
    own_tracks.write_text(MOT)

    check(own_video, inputs=[own_tracks])
    write(own_video, own_tracks)

    assert own_video.read_bytes() == video.read_bytes()
    assert own_tracks.read_text() == MOT


@pytest.mark.parametrize("name", ["annotated.mp4", "highlights-walk.mp4"])
def test_a_video_is_never_replaced_by_its_results(video, name):
    with pytest.raises(GarError, match=f"{name}: .*input"):
        check(video.rename(OUT / name), overwrite=True, annotate=True, reels=REELS)


def test_a_track_file_is_never_replaced_by_its_results(video):
    with pytest.raises(GarError, match=r"events\.csv: .*input"):
        check(video, overwrite=True, inputs=[OUT / "events.csv"])


@pytest.mark.parametrize(
    "name", [*sorted(ALWAYS_WRITTEN), "highlights-walk.mp4", "corrections.json"]
)
def test_a_file_of_the_users_is_replaced_only_when_asked(video, name):
    (OUT / name).write_text("my own")
    with pytest.raises(GarError, match=f"{name}: .*--overwrite"):
        check(video, reels=REELS)
    check(video, overwrite=True, reels=REELS)


@pytest.mark.parametrize("name", ["ball.csv", "rallies.csv"])
def test_a_file_of_the_users_beside_results_of_version_1_is_replaced_only_when_asked(video, name):
    facts = {"input": str(video.resolve()), "width": 320, "height": 180, "duration": 0.4}
    stored = json.loads(VERSION_1.read_text()) | facts
    (OUT / "timeline.json").write_text(json.dumps(stored))
    (OUT / "events.csv").write_text("what release 0.1 wrote")
    check(video)

    (OUT / name).write_text("my own")
    with pytest.raises(GarError, match=f"{name}: .*--overwrite"):
        check(video)
    check(video, overwrite=True)


def test_only_the_same_input_may_replace_results_unasked(video):
    write(video)
    check(video.resolve())
    check(video)
    with pytest.raises(GarError, match=r"v\.mp4.*--overwrite"):
        check(moving_blobs(Path("other.mp4"), seconds=0.8))


@pytest.mark.parametrize("original_is_there", [True, False])
def test_the_last_copy_of_another_video_is_set_aside(video, original_is_there):
    write(video)
    if not original_is_there:
        video.unlink()
    write(moving_blobs(Path("other.mp4"), seconds=0.8))
    assert (OUT / "earlier-1/video.mp4").exists() != original_is_there


def test_a_timeline_that_lacks_a_key_is_named_with_a_way_out_that_works(video):
    write(video)
    shutil.rmtree(OUT / ".gar")  # as in a folder of release 0.1
    timeline = OUT / "timeline.json"
    stored = json.loads(timeline.read_text())
    del stored["label"]
    timeline.write_text(json.dumps(stored))

    with pytest.raises(GarError, match=r"timeline\.json: 'label'.*--overwrite"):
        check(video)
    check(video, overwrite=True)
    write(video)
    assert Prediction.load(timeline).label == "walk"
    assert json.loads((OUT / "earlier-1/timeline.json").read_text()) == stored


@pytest.mark.parametrize(
    ("inputs", "out", "needed", "folders"),
    [
        (["a.mp4"], None, False, [None]),
        (["a.mp4"], None, True, [Path("results/a")]),
        (["a.mp4"], OUT, False, [OUT]),
        (["a.mp4", "b.mp4"], OUT, False, [OUT / "a", OUT / "b"]),
        (["a.mp4", "A.mov", "a-2.mp4"], OUT, False, [OUT / "a", OUT / "A-2", OUT / "a-2-2"]),
    ],
)
def test_each_input_gets_a_folder_of_its_own(inputs, out, needed, folders):
    assert folders_for([Path(name) for name in inputs], out, needed) == folders
