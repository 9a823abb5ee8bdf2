"""Several files that are read as one match."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gar.core.errors import GarError
from gar.video.joined import JoinedSource, recordings_among
from gar.video.read import open_source
from gar.video.write import write_video
from tests.support import (
    beep_time,
    encode,
    moving_blobs,
    number_of,
    numbered,
    packets_of,
    with_beep,
)


def joined(*paths):
    return JoinedSource([open_source(Path(path)) for path in paths])


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("start", [0, 1.0, 1.2, 1.6])
def test_the_frames_follow_each_other_on_one_clock(suffix, start):
    first = encode(f"a.{suffix}", map(numbered, range(30)))
    second = encode("b.mp4", map(numbered, range(30, 50)))
    frames = list(joined(first, second).frames(start))
    expected = range(round(start * 25), 50)
    assert [number_of(frame.image) for frame in frames] == list(expected)
    assert [frame.time for frame in frames] == pytest.approx([number / 25 for number in expected])


def test_files_of_two_sizes_or_one_file_twice_are_refused():
    encode("a.mp4", [numbered(0)])
    encode("b.mp4", [numbered(0, height=32)])
    with pytest.raises(GarError, match=r"b\.mp4.*96x32.*a\.mp4 is 96x64"):
        joined("a.mp4", "b.mp4")
    with pytest.raises(GarError, match="twice"):
        joined("a.mp4", "a.mp4")


def test_only_a_gopros_successive_chapters_belong_together():
    names = "GP010007.MP4 GOPR0007.MP4 GX010042.MP4 GX010043.MP4 GX020042.MP4 GX040042.MP4 a.mp4"
    recordings = recordings_among([Path(name) for name in names.split()])
    assert [" ".join(path.stem for path in paths) for paths in recordings] == [
        "GOPR0007 GP010007",
        "GX010042 GX020042",
        "GX010043",
        "GX040042",
        "a",
    ]


def test_the_sound_of_a_later_file_keeps_its_time_after_a_silent_one():
    source = joined(encode("a.mp4", map(numbered, range(50))), with_beep("b.mp4", 6, beep_at=4))
    frames = [(index / 25, numbered(0)) for index in range(50)]
    write_video(Path("reel.mp4"), frames, 25, source, spans=[(0, 0.5), (5.5, 7)])
    assert beep_time("reel.mp4") == pytest.approx(1.0, abs=0.05)


@pytest.mark.parametrize(
    ("names", "flags"), [(["b.mp4", "a.mp4"], ["--join"]), (["GX010042.MP4", "GX020042.MP4"], [])]
)
def test_a_joined_match_has_one_folder_whose_videos_hold_all_of_it(gar, blobs, names, flags):
    with_beep(names[0], 2, beep_at=9)
    with_beep(names[1], 3, beep_at=1)

    result = gar("predict", *names, *flags, "--out", "out", "--render", "--json").json

    assert result["duration"] == 5
    assert packets_of("out/video.mp4")[:50] == packets_of(names[0])[:50]
    for name in ("video.mp4", "annotated.mp4"):
        video = open_source(Path("out", name))
        assert [frame.time for frame in video.frames()] == pytest.approx(
            [n / 25 for n in range(125)]
        )
        assert beep_time(video.path) == pytest.approx(3, abs=0.05)
    assert gar("review", "out", "--render").code == 0
    assert "holds the results of" in gar("predict", names[0], "--out", "out").error


def test_a_lone_chapter_says_that_there_is_more(gar, blobs):
    for name in ("GX010042.MP4", "GX020042.MP4"):
        encode(name, [numbered(0)])
    assert "GX020042.MP4" in gar("predict", "GX010042.MP4", "--json").json["warnings"][0]


def test_under_torchrun_the_videos_are_shared_and_one_process_prints_them_all():
    for seconds in (4, 5):
        moving_blobs(Path(f"{seconds}.mp4"), seconds, fps=5)
    Path("bad.mp4").write_text("not a video")
    Path("gar_with_rank.py").write_text(
        "import os, gar.cli\nos.chdir(os.environ['RANK'])\ngar.cli.main()\n"
    )
    for rank in "01":
        Path(rank).mkdir()
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["predict", "../4.mp4", "../5.mp4", "../bad.mp4", "--out=out", "--json"]
    command += ["--detector=random", "--detector-height=64", "--device=cpu"]
    launch = [sys.executable, *torchrun, "--nproc-per-node=2", "gar_with_rank.py", *command]

    done = subprocess.run(launch, capture_output=True, text=True, timeout=180)

    first, second, bad = json.loads(done.stdout)
    assert (first["duration"], second["duration"]) == (4, 5)
    assert "bad.mp4" in bad["error"]
    assert done.returncode != 0
    assert sorted(path.parent.as_posix() for path in Path().glob("*/out/*/report.html")) == [
        "0/out/4",
        "1/out/5",
    ]
