import shutil
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from gar import GarError
from gar.core.sport import SPORTS
from gar.datasets.cache import Cache
from gar.datasets.extraction import BallFinder, CacheFiller, stored_tracks
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.settings import ActorSettings, BackboneSettings
from gar.perception.pipeline import Plugins
from gar.video.images import read_grey
from gar.volleyball.simulator.match import write_dataset
from tests.support import SMALL_BACKBONE
from tests.training.runs import killed_at

CLIPS = 6
NO_FLIPS = "train.augment.flip=false"
CPU = torch.device("cpu")
WITH_BACKBONE = ActorSettings(frames=3, backbone=BackboneSettings(size=(64, 96), stage=1))
FEW_DETECTED = ["data.boxes=detected", "--shard", "0/2"]
ACTORS = ActorSettings(ball={})
TRACKED = DataSettings(ball_source="tracked")
NEAR = 0.015
"""Of the image's width, which is about the ball's size."""


class Counts(NamedTuple):
    done: int = 0
    reused: int = 0
    failed: int = 0


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    write_dataset(root, videos=(2, 1, 0), clips=2, offsets=range(-1, 2))
    return root


@pytest.fixture
def data(small, tmp_path):
    """Six simulated clips, which a test may change."""
    return shutil.copytree(small, tmp_path / "data")


@pytest.fixture
def command(data):
    return ["extract", "volleyball-crops", "--data", data, *SMALL_BACKBONE, "data.cache=cache"]


@pytest.fixture
def extract(gar, command):
    def run(*arguments):
        result = gar(*command, *arguments, "--json").json
        return Counts(result["done"], result["reused"], result["failed"])

    return run


def test_the_cache_is_keyed_by_the_input_and_the_settings(data, extract):
    assert extract() == Counts(done=CLIPS)
    assert extract("train.classifier.lr=0.5", "model.head.depth=1") == Counts(reused=CLIPS)
    assert extract("actors.backbone.grid=[1,1]") == Counts(done=CLIPS)

    other_random_weights = "train.seed=1"
    assert extract(other_random_weights) == Counts(done=CLIPS)

    shutil.copyfile(data / "videos/1/50/50.jpg", data / "videos/1/25/25.jpg")
    assert extract() == Counts(done=1, reused=CLIPS - 1)


def test_a_record_with_the_mirror_image_serves_a_run_without_flips_but_not_the_reverse(extract):
    extract("--shard", "0/2")
    assert extract(NO_FLIPS) == Counts(done=CLIPS // 2, reused=CLIPS // 2)
    assert extract() == Counts(done=CLIPS // 2, reused=CLIPS // 2)


def test_a_new_backbone_does_not_repeat_the_detection(extract, blobs):
    extract(*FEW_DETECTED)
    detections = blobs.calls
    assert detections > 0

    assert extract(*FEW_DETECTED, "actors.backbone.grid=[1,1]") == Counts(done=3)
    assert blobs.calls == detections


def test_an_unreadable_clip_is_listed_and_the_rest_are_kept(data, extract, gar, command):
    (data / "videos/3/50/50.jpg").write_bytes(b"not an image")
    assert extract() == Counts(done=CLIPS - 1, failed=1)
    assert "3/50/50.jpg" in gar(*command).out


def test_a_killed_extraction_keeps_what_it_had_done(extract):
    with killed_at(AppearanceExtractor, "describe_views", call=3):
        extract()
    assert extract() == Counts(done=CLIPS - 2, reused=2)


def test_a_damaged_record_is_extracted_again(extract, tmp_path):
    extract()
    records = (tmp_path / "cache").rglob("*.npy")
    with_appearance = max(records, key=lambda path: path.stat().st_size)
    with_appearance.write_bytes(with_appearance.read_bytes()[:500])
    assert extract() == Counts(done=1, reused=CLIPS - 1)


def test_shards_cover_every_clip_once(extract):
    for part in range(3):
        assert extract("--shard", f"{part}/3") == Counts(done=CLIPS // 3)
    assert extract() == Counts(reused=CLIPS)


@pytest.mark.parametrize("shard", ["3/3", "0/0", "1", "-1/3"])
def test_a_shard_that_is_no_part_of_a_whole_is_refused(gar, command, shard):
    assert shard in gar(*command, f"--shard={shard}").error


def filler_and_clips(data, actors, **settings):
    settings = DataSettings(cache="cache", **settings)
    pipeline = Plugins().pipeline(actors.detector, CPU)
    appearance = None
    if actors.backbone is not None:
        appearance = AppearanceExtractor(Backbone(actors.backbone).eval(), CPU, torch.float32)

    filler = CacheFiller(settings, actors, pipeline, appearance, flips=True)
    return filler, open_dataset(data, settings, actors).clips


def test_annotated_clips_are_put_in_slots_and_are_not_changed(simulated):
    filler, clips = filler_and_clips(simulated, ActorSettings(frames=3, count=5))
    tracks = clips[0].tracks
    boxes = tracks.boxes.copy()

    ready = filler.run(clips).ready[0]
    assert ready.clip.tracks.boxes.shape == (3, 5, 4)
    assert clips[0].tracks is tracks
    assert np.array_equal(tracks.boxes, boxes)


def test_clips_keep_their_order_when_only_some_are_in_the_cache(data):
    shutil.rmtree(data / "volleyball_tracking_annotation")
    filler, clips = filler_and_clips(data, ActorSettings(frames=3), boxes="tracked")
    filler.run(clips[1:2])

    extraction = filler.run(clips[:6])
    assert extraction.reused == 1
    for clip, ready in zip(clips[:6], extraction.ready, strict=True):
        tracks = stored_tracks(extraction.cache.get(ready.key))
        key_frame = clip.tracks.with_count(12).boxes[1]
        assert ready.clip.name == clip.name
        assert np.allclose(tracks.boxes[1], key_frame)
        assert tracks.visible[0].any(), "the boxes are followed outward from the key frame"


def test_annotated_actors_are_missing_at_a_step_that_has_no_frame(data):
    (data / "videos/0/25/24.jpg").unlink()
    filler, (clip, *_) = filler_and_clips(data, WITH_BACKBONE)
    assert clip.name == "0/25"
    assert clip.tracks.visible[0].any()

    (ready,) = filler.run([clip]).ready
    visible = filler.cache.get(ready.key)["visible"]
    assert visible.any(1).tolist() == [False, True, True]


def test_the_cache_holds_what_a_fine_tuned_backbone_starts_from_in_both_views(simulated):
    filler, (clip, *_) = filler_and_clips(simulated, WITH_BACKBONE)
    ready = filler.run([clip]).ready

    def plain_and_flipped(pixels):
        data = ClipDataset(ready, WITH_BACKBONE, [clip.label], filler.cache, [0], pixels)
        return data.batch(np.array([0, 1]))

    cached = plain_and_flipped(pixels=False)["appearance"].float()
    batch = plain_and_flipped(pixels=True)
    with torch.no_grad():
        computed = filler.appearance.backbone(batch["pixels"], batch["boxes"], batch["visible"])

    torch.testing.assert_close(cached, computed, atol=1e-3, rtol=1e-2)
    assert not torch.allclose(cached[0], cached[1], atol=1e-2)


def test_what_one_precision_extracted_serves_no_other(extract, blobs):
    assert extract(*FEW_DETECTED, "runtime.precision=fp16") == Counts(done=3)
    detections = blobs.calls

    assert extract(*FEW_DETECTED, "runtime.precision=fp32") == Counts(done=3)
    assert blobs.calls == 2 * detections


def finder(workers=0):
    return BallFinder(SPORTS["volleyball"].ball_check(), ACTORS.ball, workers)


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    root = tmp_path_factory.mktemp("match")
    write_dataset(root, (1, 0, 0), 2, range(-15, 16), pillars=0, ball=True)
    return root


def recall_and_precision(root):
    annotated = {clip.name: clip for clip in open_dataset(root, DataSettings(), ACTORS).clips}
    clips = []
    for clip in open_dataset(root, TRACKED, ACTORS).clips:
        has_every_frame = clip.ball_footage and not clip.ball_footage.missing
        if has_every_frame and annotated[clip.name].shows_ball:
            assert clip.ball is None
            clips.append(clip)

    found = np.concatenate(finder().find(clips, Cache.temporary()))
    truth = np.concatenate([annotated[clip.name].ball for clip in clips])
    is_right = np.linalg.norm((found - truth) * (1, 9 / 16), axis=1) < NEAR
    is_annotated = np.isfinite(truth).all(1)
    is_found = np.isfinite(found).all(1)
    return is_right[is_annotated].mean(), is_right[is_annotated & is_found].mean()


def test_the_ball_of_real_clips_is_mostly_found_and_rightly(real):
    recall, precision = recall_and_precision(real / "volleyball")
    assert recall > 0.6
    assert precision > 0.95


def test_workers_find_the_same_paths_and_the_cache_keeps_them(match, monkeypatch):
    monkeypatch.setattr("gar.datasets.extraction.RUN_LENGTH", 1)
    clips = open_dataset(match, TRACKED, ACTORS).clips
    cache = Cache.temporary()
    alone = finder().find(clips, Cache.temporary())
    shared = finder(workers=2).find(clips, cache)

    monkeypatch.delattr("gar.datasets.extraction.read_grey")
    assert np.isfinite(alone).any()
    np.testing.assert_array_equal(shared, alone)
    np.testing.assert_array_equal(finder().find(clips, cache), alone)


def test_a_frame_that_two_clips_share_is_decoded_once(match, monkeypatch):
    data = Path(shutil.copytree(match, "data"))
    for frame in range(35, 41):
        shutil.copyfile(data / f"videos/1/25/{frame}.jpg", data / f"videos/1/50/{frame}.jpg")
    decode = Mock(wraps=read_grey)
    monkeypatch.setattr("gar.datasets.extraction.read_grey", decode)
    finder().find(open_dataset(data, TRACKED, ACTORS).clips, Cache.temporary())
    assert decode.call_count == 31 + 25  # the second clip is 25 frames after the first


def test_a_damaged_frame_fails_its_own_clip_alone(tmp_path):
    write_dataset(tmp_path, (1, 0, 0), 2, [-1, 1])
    clips = open_dataset(tmp_path, TRACKED, ACTORS).clips
    (tmp_path / "videos/1/25/24.jpg").write_bytes(b"not an image")

    failure, path = finder().find(clips, Cache.temporary())

    assert isinstance(failure, GarError)
    assert "24.jpg" in str(failure)
    assert path.shape == (31, 2)
