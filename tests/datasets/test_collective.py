import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gar import GarError
from gar.datasets.extraction import CacheFiller, stored_tracks
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.perception.pipeline import Plugins
from tests.datasets.reading import read, write
from tests.support import SMALL_BACKBONE, TINY, blob_picture
from tests.training.runs import killed_at_first_classifier_step

NO_ACTION, CROSSING, WAITING, QUEUEING, WALKING, TALKING = range(1, 7)

ACTIONS_BY_FRAME = {
    1: [CROSSING, CROSSING, WALKING, WALKING, WAITING, WAITING, WAITING],
    2: [TALKING],
    11: [NO_ACTION, NO_ACTION, NO_ACTION, QUEUEING],
}


def write_sequence(folder, actions_by_frame, frames=12):
    """Frames of 320x180, in which people of 20x40 pixels stand 30 pixels apart."""
    lines = []
    for frame, actions in actions_by_frame.items():
        for person, action in enumerate(actions):
            lines.append(f"{frame}\t{30 * person}\t60\t20\t40\t{action}\t1\n")
    write(folder / "annotations.txt", "".join(lines))

    for frame in range(1, frames + 1):
        image = Image.fromarray(blob_picture(frame / 25))
        image.save(folder / f"frame{frame:04}.jpg")


@pytest.fixture
def collective(tmp_path):
    write_sequence(tmp_path / "data/seq01", ACTIONS_BY_FRAME)
    write_sequence(tmp_path / "data/seq05", ACTIONS_BY_FRAME)
    return tmp_path / "data"


def read_centred(path):
    return read(path, collective_protocol="centred")


def as_version_2(run_file):
    """That version left out the protocol centred, which was its default."""
    stored = json.loads(run_file.read_text()) | {"version": 2, "first_version": 2}
    del stored["recipe"]["data"]["collective_protocol"]
    run_file.write_text(json.dumps(stored))


def test_the_default_protocol_is_the_published_one(collective):
    assert read(collective).clips[0].label == "waiting"
    assert read_centred(collective).clips[0].label == "moving"


def test_every_tenth_frame_is_a_clip_with_its_most_common_activity(collective):
    clips = [(clip.name, clip.label, clip.split) for clip in read_centred(collective).clips]
    assert clips == [
        ("1/1", "moving", "train"),
        ("1/11", "queueing", "train"),
        ("5/1", "moving", "test"),
        ("5/11", "queueing", "test"),
    ]


def test_the_collective_preset_trains_and_tests(collective, gar):
    options = ["--data", collective, "--json"]
    trained = gar("train", "collective", "--out", "run", *TINY, *SMALL_BACKBONE, *options)
    assert trained.json["model"]
    assert gar("test", "--model", "run", *options).json["clips"] == 1  # 5/11 runs past the end


def test_a_run_that_began_before_the_preset_followed_din_keeps_its_protocol(collective, gar):
    command = ["train", "collective", "--out", "run", *TINY, *SMALL_BACKBONE, "--data", collective]
    with killed_at_first_classifier_step():
        gar(*command, "data.collective_protocol=centred")
    as_version_2(Path("run/run.json"))

    resumed = gar(*command)
    assert "by the protocol 'centred'" in resumed.err
    assert "final/latent" not in resumed.err
    assert gar("test", "--model", "run", "--data", collective, "--json").json["clips"] == 2


def test_a_benchmark_scores_an_earlier_run_by_its_own_protocol(collective, gar):
    command = ["benchmark", "collective", "--out", "runs", "--seeds", 1, "--data", collective]
    assert gar(*command, *TINY, *SMALL_BACKBONE, "data.collective_protocol=centred").code == 0
    assert "collective_protocol" in gar(*command, *TINY, *SMALL_BACKBONE).error
    as_version_2(Path("runs/collective/seed0/run.json"))
    assert gar(*command, *TINY, *SMALL_BACKBONE).code == 0

    (result,) = Path("runs").rglob("benchmark-test.json")
    assert json.loads(result.read_text())["clips"] == 2


def test_a_tie_goes_by_the_alphabet_and_a_frame_without_actions_is_no_clip(tmp_path):
    write_sequence(tmp_path / "seq04", {1: [WAITING, TALKING], 11: [NO_ACTION]})

    (clip,) = read_centred(tmp_path).clips
    assert clip.label == "talking"
    assert clip.split == "val"


def test_an_unknown_action_is_named_with_its_line(tmp_path):
    write_sequence(tmp_path / "seq01", {1: [WAITING, 7]})

    with pytest.raises(GarError, match=r"annotations\.txt, line 2: unknown action 7"):
        read(tmp_path)


def test_boxes_are_scaled_to_the_image_and_seen_on_the_key_frame_alone(collective):
    tracks = read_centred(collective).clips[0].tracks
    second_person = 1
    expected_box = [30 / 320, 60 / 180, 50 / 320, 100 / 180]
    np.testing.assert_allclose(tracks.boxes[1, second_person], expected_box)
    assert tracks.visible[:, second_person].tolist() == [False, True, False]

    assert read(collective, boxes="detected").clips[0].tracks is None


def read_as_din(path, **data):
    return read(path, collective_protocol="din", **data)


@pytest.mark.parametrize(
    ("actions", "label"),
    [
        ([CROSSING, CROSSING, WALKING, WALKING, WAITING, WAITING, WAITING], "waiting"),
        ([WAITING, WALKING, WALKING], "moving"),
        ([NO_ACTION, NO_ACTION, QUEUEING], "queueing"),
        ([WAITING, TALKING], "waiting"),
        ([TALKING, WAITING], "talking"),
        ([NO_ACTION, TALKING, CROSSING, CROSSING, TALKING, NO_ACTION], "talking"),
    ],
)
def test_din_votes_before_joining_and_gives_a_tie_to_the_first_listed(tmp_path, actions, label):
    write_sequence(tmp_path / "seq01", {1: actions})
    (clip,) = read_as_din(tmp_path).clips
    assert clip.label == label


@pytest.mark.parametrize(("frames", "names"), [(19, ["1/1"]), (20, ["1/1", "1/11"])])
def test_din_drops_a_clip_whose_ten_frames_run_past_the_end(tmp_path, frames, names):
    write_sequence(tmp_path / "seq01", ACTIONS_BY_FRAME, frames)
    assert [clip.name for clip in read_as_din(tmp_path).clips] == names


def test_din_counts_key_frames_from_frame_1_whatever_is_annotated_first(tmp_path):
    write_sequence(tmp_path / "seq01", {2: [TALKING], 11: [WAITING], 12: [TALKING]}, frames=22)
    assert [clip.name for clip in read_as_din(tmp_path).clips] == ["1/11"]


def test_a_box_without_area_votes_for_din_and_is_no_actor(tmp_path):
    write_sequence(tmp_path / "seq01", {})
    write(tmp_path / "seq01/annotations.txt", f"1 9 9 0 40 {WAITING}\n1 50 9 20 40 {TALKING}\n")

    (clip,) = read_as_din(tmp_path).clips
    assert clip.label == "waiting"
    assert clip.tracks.visible.shape == (3, 1)
    assert read_centred(tmp_path).clips[0].label == "talking"


def test_a_din_clip_starts_at_its_annotated_frame_and_its_boxes_are_followed(tmp_path):
    folder = tmp_path / "data/seq01"
    write_sequence(folder, {1: [NO_ACTION, WAITING]}, frames=10)
    for frame in range(1, 11):
        panned = np.roll(blob_picture(0), 2 * (frame - 1), axis=1)
        Image.fromarray(panned).save(folder / f"frame{frame:04}.jpg")
    data = DataSettings(collective_protocol="din", boxes="tracked")
    actors = ActorSettings(frames=10, count=2)

    (clip,) = open_dataset(folder.parent, data, actors).clips
    assert clip.footage.names == tuple(f"frame{frame:04}.jpg" for frame in range(1, 11))
    assert clip.tracks.visible[:, 1].tolist() == [True] + [False] * 9

    pipeline = Plugins().pipeline(actors.detector, torch.device("cpu"))
    extraction = CacheFiller(data, actors, pipeline).run([clip])
    tracks = stored_tracks(extraction.cache.get(extraction.ready[0].key))
    assert tracks.visible[:, 1].all()
    np.testing.assert_allclose(tracks.boxes[:, 1, 0] * 320, 30 + 2 * np.arange(10), atol=1)


@pytest.mark.parametrize(("protocol", "clips"), [("din", 1), ("centred", 2)])
def test_a_model_is_tested_by_the_protocol_of_its_training(collective, gar, protocol, clips):
    options = ["--data", collective, "--json"]
    settings = [*TINY, f"data.collective_protocol={protocol}"]
    assert gar("train", "volleyball-boxes", "--out", "run", *settings, *options).json["model"]
    assert gar("test", "--model", "run", *options).json["clips"] == clips
