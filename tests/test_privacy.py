"""What a user sends on tells nobody their name, their folders or where they filmed."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest

import gar as api
from gar.models.store import load_model, save_model
from gar.video.read import open_source
from tests.support import (
    BRIEF,
    TINY,
    beep_time,
    blob_picture,
    leaks,
    moving_blobs,
    number_of,
    numbered,
    packets_of,
    with_beep,
)

PRIVATE = "anna-muster"
PLACE = "+47.3769+008.5417/"
PHONE = "Pocket Phone 7"


def filmed(path, rotation=0, picture=lambda index: blob_picture(index / 25), sound=None):
    """A second of video with a phone's tags. ``sound`` is a codec for a tone from 0.5 s on."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"}) as output:
        output.metadata.update({"location": PLACE, "com.apple.quicktime.model": PHONE})
        stream = output.add_stream("libx264", 25)
        stream.codec_context.height, stream.codec_context.width = picture(0).shape[:2]
        stream.metadata["handler_name"] = PHONE
        stream.codec_context.color_primaries = stream.codec_context.color_trc = 1
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            audio = output.add_stream(sound, 44_100, layout="mono")
            with av.open(str(with_beep(Path("beep.mp4"), 1, beep_at=0.5))) as beep:
                blocks = list(beep.decode(audio=0))
        for index in range(25):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture(index), format="rgb24")))
        output.mux(stream.encode())
        for block in [*blocks, None] if sound else []:
            output.mux(audio.encode(block))
    return path.resolve()


@pytest.fixture
def predict(gar, unfiltered_model, blobs):
    return lambda *arguments: gar("predict", *arguments, "--model", unfiltered_model)


def test_a_results_folder_reveals_nothing_and_works_where_it_is_moved(
    gar, predict, unfiltered_model
):
    video = filmed(Path(PRIVATE, "final.mp4"))
    assert leaks(video.parent, PLACE) == [video]
    out = video.parent / "out"
    assert predict(video, "--out", out, "--render", "--clips", "left", "--clips", "right").code == 0
    assert leaks(out, PRIVATE, PLACE, PHONE) == []

    moved = out.rename("moved")
    original = video.rename("renamed.mp4")
    shutil.rmtree(PRIVATE)
    model = ["--model", unfiltered_model, "--json"]
    assert gar("score", moved / "events.csv", *model).json["f1"] == 100
    imported = gar("review", moved, "--import", moved / "events.csv", "--render")
    assert (imported.code, "Warning" in imported.err) == (0, False)
    assert gar("adapt", moved, *BRIEF, "--out", "adapted", *model).json["learned"]["events"] > 0
    options = ["--data", moved / "events.csv", "--init", unfiltered_model, "--out", "run"]
    assert gar("train", "adapt", *BRIEF, *options).code == 0

    for source in (moved / "video.mp4", original):
        assert predict(source, "--out", moved).code == 0
        assert (moved / "corrections.json").exists()
        assert not (moved / "video-copy.mp4").exists()
    assert api.Prediction.load(moved / "timeline.json").original.name == "renamed.mp4"
    assert leaks(moved, PRIVATE, PLACE, PHONE, str(Path.cwd())) == []


def test_the_events_of_two_folders_can_be_joined_beside_their_originals(gar, predict):
    tables = []
    for seed, name in enumerate(["a", "b"]):
        assert predict(moving_blobs(Path(f"{name}.mp4"), 1, seed=seed), "--out", name).code == 0
        tables.append(Path(name, "events.csv").read_text())
    Path("season.csv").write_text("".join(tables))

    described = gar("inspect", "season.csv", "--json").json

    assert (described["videos"], described["problems"]) == (2, [])


def test_footage_called_video_mp4_gets_a_clean_copy_for_the_page(predict):
    video = filmed(Path("out/video.mp4"))
    assert predict(video, "--out", "out").code == 0
    assert leaks(video.parent, PLACE) == [video]
    assert api.Prediction.load("out/timeline.json").input == "video-copy.mp4"


@pytest.mark.parametrize(("name", "sound"), [("a.mp4", "aac"), ("a.mov", "pcm_s16le")])
def test_the_copy_keeps_its_frames_its_rotation_its_colours_and_its_sound(predict, name, sound):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    video = filmed(
        Path(PRIVATE, name), 90, lambda index: np.rot90(numbered(index), -1).copy(), sound
    )
    assert predict(video, "--out", "out").code == 0

    copy = Path("out/video.mp4")
    assert packets_of(copy) == packets_of(video)
    assert [number_of(frame.image) for frame in open_source(copy).frames()] == list(range(25))
    assert beep_time(copy) == pytest.approx(0.5, abs=0.05)
    with av.open(str(copy)) as container:
        assert container.streams.video[0].codec_context.color_trc == 1
        assert container.streams.audio[0].codec_context.name == "aac"
    assert leaks(copy.parent, PLACE, PHONE) == []


def test_a_camcorder_s_notes_inside_the_picture_stream_are_left_behind(predict):
    video = moving_blobs(Path("v.mp4"), seconds=0.4)
    notes = b"MDPM" + PLACE.encode()
    video.write_bytes(video.read_bytes().replace(b"H.264/MPEG-4 AVC codec", notes))
    assert notes in packets_of(video)[0]

    assert predict(video, "--out", "out").code == 0
    assert leaks(Path("out"), PLACE) == []


def test_a_model_holds_no_path_and_finds_its_tracks_while_it_is_in_its_run(gar, simulated):
    tracks = shutil.copytree(simulated / "volleyball_tracking_annotation", Path(PRIVATE, "mine"))
    options = [f"data.tracks={tracks.resolve()}", f"actors.detector.name={tracks.resolve()}-detr"]
    api.train("volleyball-boxes", simulated, "run", [*TINY, *options])
    Path("sent").mkdir()
    shutil.copy("run/model.safetensors", "sent")

    assert leaks(Path("sent"), PRIVATE) == []
    assert api.evaluate("run", simulated)["box_sources"] == {"track_files": 6}
    assert "mine" in gar("test", "--model", "sent", "--data", simulated).error
    save_model(load_model("run"), Path("sent/again.safetensors"))
    assert leaks(Path("sent"), PRIVATE) == []


def test_a_model_does_not_name_the_folders_of_its_videos(blobs):
    Path(PRIVATE).mkdir()
    Path("work").mkdir()
    video = moving_blobs(Path(PRIVATE, "final.mp4"), seconds=1).resolve()
    Path("work/labels.csv").write_text(f"video,time,label\n{video},0.3,goal\n{video},0.6,foul\n")

    api.train("volleyball-boxes", "work/labels.csv", "run", TINY)

    assert load_model("run").info.trained_on == ["final.mp4"]
    assert leaks(Path("run"), PRIVATE) == []


def test_a_model_does_not_keep_the_paths_that_name_videos_in_an_npz():
    videos = [f"/home/{PRIVATE}/{number // 2}.mp4" for number in range(8)]
    features = np.random.default_rng(0).normal(size=(8, 2, 3))
    np.savez("data.npz", features=features, label=["goal", "foul"] * 4, video=videos)

    api.train("features", "data.npz", "run", TINY)

    assert leaks(Path("run"), PRIVATE) == []
