"""No command loses a user's file or a finished result, whatever goes wrong."""

import errno
import itertools
import os
import random
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import gar as api
from gar.app.reviewed import ReviewedFolder
from tests.ball_footage import Formation, rally_video
from tests.filming import SIDE_OUT, later
from tests.support import TINY, moving_blobs, packets_of

OUT = Path("out")
LEFT_HALF = "0,0 160,0 160,180 0,180"

NAMES = {
    "predict": "timeline.json events.csv rallies.csv ball.csv events.vtt events.xml tracks.txt "
    "report.html annotated.mp4 video.mp4 highlights-pass.mp4 "
    "movement.jsonl events.dvw corrections.json",
    "train": "run.json model.safetensors checkpoint.safetensors metrics.jsonl "
    "tensorboard/events.out.tfevents.1 benchmark-test.json test/metrics.json",
    "test": "metrics.json predictions.csv confusion.png",
    "benchmark": "benchmark.csv benchmark.md occlusion.png",
    "identify": "latents.npz result.json scatter.png segmentation.png",
}
MAIN_RESULT = {
    "predict": "timeline.json",
    "train": "model.safetensors",
    "test": "metrics.json",
    "benchmark": "benchmark.csv",
    "identify": "result.json",
}
KEEP_EVERY_RESULT = ("test", "benchmark")


class Killed(BaseException):
    pass


@contextmanager
def killed_at_change(number):
    """From this rename or deletion on, none takes place, so that nothing is cleaned up either."""
    changes = 0

    def dying(function):
        def counted(*arguments, **options):
            nonlocal changes
            changes += 1
            if changes >= number:
                raise Killed
            return function(*arguments, **options)

        return counted

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, dying(getattr(Path, name)))
        patch.setattr(shutil, "rmtree", dying(shutil.rmtree))
        yield


@contextmanager
def full_at_write(number):
    """From this written file on, the disk is full. Renaming and deleting still work."""
    writes = 0
    flush = os.fsync

    def counted(descriptor):
        nonlocal writes
        writes += 1
        if writes >= number:
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", counted)
        yield


def shown(folder=OUT):
    """The content of each result."""
    files = [path for path in folder.iterdir() if path.is_file() and path.name != ".lock"]
    return {path.name: path.read_bytes() for path in files}


def held(folder=OUT):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def predict(gar, unfiltered_model, blobs):
    return lambda *arguments: gar("predict", *arguments, "--model", unfiltered_model)


@pytest.fixture
def video():
    return moving_blobs(Path("v.mp4"), seconds=0.4)


@pytest.fixture
def commands(simulated, box_run, unfiltered_model, blobs, video):
    """Each command's arguments, two variations of them, and a wrong option."""
    other = moving_blobs(Path("other.mp4"), seconds=0.6)
    data = ["--data", simulated]
    brief = [*TINY, "train.protocol=final", "train.latent.epochs=0", "train.classifier.epochs=1"]
    return {
        "predict": (
            ["--model", unfiltered_model, "--clips", "pass"],
            [[video, "--render"], [other]],
            ["--court", "0,0"],
        ),
        "train": (
            ["volleyball-boxes", *data, *brief],
            [["--seed", 0], ["--seed", 1]],
            ["data.boxes=detected", "actors.detector.height=0"],
        ),
        "test": (
            ["--model", box_run, *data],
            [["--split", "val"], ["--split", "test"]],
            ["data.lables=original"],
        ),
        "benchmark": (
            ["volleyball-boxes", *data, "--seeds", 1, *brief],
            [["--split", "val"], ["--split", "test"]],
            ["--split", "tset"],
        ),
        "identify": (
            ["fastica", "process.sequences=40"],
            [["--seed", 0], ["--seed", 1]],
            ["--data", "absent.npz"],
        ),
    }


@pytest.mark.parametrize("command", NAMES)
def test_random_sequences_of_commands_lose_nothing(gar, commands, command):
    rng = random.Random(command)
    precious = set()
    for name in " ".join(NAMES.values()).split():
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text(f"my {name}")
        precious.add(f"my {name}".encode())
    base, variations, wrong_option = commands[command]
    main = OUT / MAIN_RESULT[command]

    before = {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}
    assert "--out" in gar(command, *base, *variations[0], "--out", OUT).error
    assert {path: path.read_bytes() for path in before} == before

    steps = [
        "finish",
        *rng.sample(["wrong", "edit", "finish", "plain", "full", *3 * ["kill"]], 8),
        "finish",
    ]
    finished = None
    for number, step in enumerate(steps):
        arguments = [command, *base, *rng.choice(variations), "--out", OUT]
        if step == "edit":
            for name in NAMES[command].split()[1:]:
                if name.endswith((".csv", ".txt", ".png", "metrics.jsonl")):
                    with suppress(FileNotFoundError):
                        precious.discard((OUT / name).read_bytes())
                    (OUT / name).write_text(f"my edit {number} of {name}")
                    precious.add((OUT / name).read_bytes())
        elif step == "wrong":
            before = shown()
            assert gar(*arguments, "--overwrite", *wrong_option).code == 2
            assert shown() == before
        elif step == "kill":
            with killed_at_change(rng.randint(1, 16)):
                gar(*arguments, "--overwrite")
            assert main.exists() or finished in held()  # the new result, or else the old
        elif step == "full":
            with full_at_write(rng.randint(1, 8)):
                assert gar(*arguments, "--overwrite").code in (0, 2)
            assert main.exists() or finished in held()
        elif step == "plain":
            assert gar(*arguments).code in (0, 2)
        else:
            assert gar(*arguments, "--overwrite").code == 0

        if main.exists():
            finished = main.read_bytes()
        if command in KEEP_EVERY_RESULT:
            precious.add(finished)
        assert precious <= held(), (number, step)


@pytest.mark.parametrize("seed", range(3))
def test_no_correction_is_lost_and_a_folder_equals_a_fresh_one(gar, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("gar.perception.hub.HubDetector", lambda *_: Formation())
    video = rally_video(Path("rally.mp4"), 4.0, [later(SIDE_OUT, -1.6)])
    models = itertools.cycle(rng.sample(["bundled", "bundled-boxes"], 2))
    usual = [video, "--court", "0,0 1,0 1,1 0,1", "--view", "side"]
    assert gar("predict", *usual, "--model", next(models), "--out", OUT, "--fps", 5).code == 0
    corrected = None

    for number, step in enumerate(rng.sample(3 * ["import", "predict"], 6), start=1):
        if step == "import":
            Path("table.csv").write_text(f"time,label\n{number / 2},left_spike\n")
            command = ["review", OUT, "--import", "table.csv"]
        else:
            options = [*usual, "--model", next(models), *rng.choice([[], ["--clips", "spike"]])]
            command = ["predict", *options, "--out", OUT]

        before = shown()
        with full_at_write(rng.randint(1, 7)):
            assert "space" in gar(*command).error
        assert shown() == before
        with killed_at_change(rng.randint(1, 24)):
            gar(*command)
        assert corrected is None or marks() in (corrected, [(number / 2, "left_spike")])

        assert gar(*command).code == 0
        corrected = [(number / 2, "left_spike")] if step == "import" else corrected
        assert corrected in (None, marks())
        if step == "predict":
            fresh = Path(f"fresh-{number}")
            fresh.mkdir()
            if corrected:
                shutil.copy(OUT / "corrections.json", fresh)
            assert gar("predict", *options, "--out", fresh).code == 0
            assert shown() == shown(fresh)


def marks():
    return [(event.time, event.label) for event in ReviewedFolder(OUT).match().events]


def test_an_import_on_a_full_disk_takes_effect_whole_or_not_at_all(gar, predict, video):
    assert predict(video, "--out", OUT, "--render").code == 0
    for label in ("left_set", "right_pass"):
        Path("table.csv").write_text(f"time,label\n0.2,{label}\n")
        before = shown()
        for number in itertools.count(1):
            with full_at_write(number):
                if gar("review", OUT, "--import", "table.csv").code == 0:
                    break
            assert shown() == before
            assert not list(OUT.glob("earlier-*"))
        assert number > 8
        assert label in (OUT / "events.csv").read_text()
        assert marks() == [(0.2, label)]


def test_a_locked_file_is_named_and_the_others_are_written(gar, predict, video):
    assert predict(video, "--out", OUT).code == 0
    Path("table.csv").write_text("time,label\n0.2,left_winpoint\n")
    replace = Path.replace

    def as_on_windows(path, target):
        if target == OUT / "events.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert "events.csv" in gar("review", OUT, "--import", "table.csv").error
    for name in ("events.xml", "events.vtt", "corrections.json"):
        assert "left_winpoint" in (OUT / name).read_text()

    assert gar("review", OUT, "--import", "table.csv").code == 0
    assert "left_winpoint" in (OUT / "events.csv").read_text()
    assert not list(OUT.glob("earlier-*"))


def test_videos_stay_only_while_they_show_the_folder_s_match(predict, video):
    assert predict(video, "--out", OUT, "--render").code == 0
    reel = OUT / ReviewedFolder(OUT).cut_reel([(0.0, 0.2)])

    assert predict(video, "--out", OUT).code == 0
    assert (OUT / "annotated.mp4").exists()
    assert predict(video, "--out", OUT, "--court", LEFT_HALF).code == 0
    assert not (OUT / "annotated.mp4").exists()
    assert reel.exists(), "the analyst chose its parts"


def test_a_kill_at_any_change_leaves_a_folder_that_the_same_command_completes(predict, video):
    assert predict(video, "--out", OUT).code == 0
    for change in range(1, 36, 3):
        with killed_at_change(change):
            predict(video, "--out", OUT, "--court", LEFT_HALF)
        api.Prediction.load(OUT / "timeline.json")
        assert predict(video, "--out", OUT).code == 0
    assert not list(OUT.glob("earlier-*"))


def test_footage_called_video_mp4_outlives_the_results_of_another_video(predict, video):
    own = moving_blobs(Path("video.mp4"), seconds=0.6)
    footage = own.read_bytes()
    assert predict(own, "--out", ".").code == 0
    assert predict(video, "--out", ".", "--overwrite").code == 0
    assert predict(video, "--out", ".").code == 0

    assert own.read_bytes() == footage
    assert packets_of("video-copy.mp4") == packets_of(video)
    assert "video-copy.mp4" in Path("report.html").read_text()


def test_a_new_video_at_an_old_path_is_another_video(predict, video):
    assert predict(video, "--out", OUT, "--render").code == 0
    moving_blobs(video, seconds=0.8)

    assert "another video called v.mp4" in predict(video, "--out", OUT).error
    assert predict(video, "--out", OUT, "--overwrite").code == 0
    assert not (OUT / "annotated.mp4").exists()


def test_a_renamed_video_keeps_its_folder(predict, video):
    assert predict(video, "--out", OUT).code == 0
    assert predict(video.rename("final.mp4"), "--out", OUT).code == 0


def test_a_wrong_court_does_not_erase_the_detections(predict, video, blobs):
    assert predict(video, "--out", OUT).code == 0
    assert predict(video, "--out", OUT, "--court", LEFT_HALF).code == 0
    blobs.calls = 0
    assert predict(video, "--out", OUT).code == 0
    assert blobs.calls == 0


def test_ctrl_c_does_not_replace_complete_results(predict, video, blobs):
    assert predict(video, "--out", OUT).code == 0
    blobs.interrupt_at = blobs.calls + 1
    outcome = predict(video, "--out", OUT, "--court", LEFT_HALF)

    assert "earlier results" in outcome.out
    assert api.Prediction.load(OUT / "timeline.json").complete


def test_a_folder_without_a_record_is_rewritten_and_its_corrections_are_kept(predict, video):
    assert predict(video, "--out", OUT).code == 0
    shutil.rmtree(OUT / ".gar")
    (OUT / "events.csv").write_text("corrected")

    assert predict(video, "--out", OUT).code == 0
    assert [path.read_text() for path in (OUT / "earlier-1").iterdir()] == ["corrected"]


def test_a_table_called_predictions_csv_is_not_replaced_by_its_test(gar):
    Path("predictions.csv").write_text("video,time,label\n")
    outcome = gar("test", "--data", "predictions.csv", "--out", ".", "--overwrite")
    assert "would replace this input" in outcome.error


def test_the_model_that_a_run_starts_from_is_not_replaced(gar, simulated, box_run):
    shutil.copytree(box_run, OUT)
    options = ["--data", simulated, "--init", OUT, "--out", OUT, "--overwrite"]
    assert "would replace this input" in gar("train", "adapt", *options).error


def test_a_killed_replacement_leaves_the_earlier_run_whole_and_resumes(gar, simulated, box_run):
    shutil.copytree(box_run, OUT)
    earlier = {path: path.read_bytes() for path in OUT.iterdir() if path.is_file()}
    command = ["train", "volleyball-boxes", "--data", simulated, "--out", OUT, "--seed", 1, *TINY]
    with killed_at_change(8):
        gar(*command, "--overwrite")
    assert {path: path.read_bytes() for path in earlier} == earlier

    assert "Resuming" in gar(*command).err
    assert (OUT / "model.safetensors").read_bytes() != earlier[OUT / "model.safetensors"]
    assert "finished run" in gar(*command).error
    assert "resume it without --overwrite" in gar(*command, "--overwrite").err
