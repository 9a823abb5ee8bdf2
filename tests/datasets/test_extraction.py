import shutil
from typing import NamedTuple

import numpy as np
import pytest
import torch

from gar.datasets.extraction import CacheFiller, stored_tracks
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.settings import ActorSettings, BackboneSettings
from gar.perception.pipeline import Plugins
from tests.support import SMALL_BACKBONE
from tests.training.runs import killed_at

CLIPS = 24
NO_FLIPS = "train.augment.flip=false"

CPU = torch.device("cpu")
WITH_BACKBONE = ActorSettings(frames=3, backbone=BackboneSettings(size=(64, 96), stage=1))


class Counts(NamedTuple):
    done: int = 0
    reused: int = 0
    failed: int = 0


@pytest.fixture
def data(simulated, tmp_path):
    """A copy of the simulated dataset, which a test may change."""
    return shutil.copytree(simulated, tmp_path / "data")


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


def test_a_record_with_the_mirror_image_serves_a_run_without_flips(extract):
    extract()
    assert extract(NO_FLIPS) == Counts(reused=CLIPS)


def test_a_record_without_the_mirror_image_does_not_serve_a_run_with_flips(extract):
    extract(NO_FLIPS)
    assert extract() == Counts(done=CLIPS)


def test_a_new_backbone_does_not_repeat_the_detection(extract, blobs):
    few_detected = ["data.boxes=detected", "--shard", "0/8"]
    extract(*few_detected)
    detections = blobs.calls
    assert detections > 0

    assert extract(*few_detected, "actors.backbone.grid=[1,1]") == Counts(done=3)
    assert blobs.calls == detections


def test_an_unreadable_clip_is_listed_and_the_rest_are_kept(data, extract, gar, command):
    (data / "videos/3/50/50.jpg").write_bytes(b"not an image")
    assert extract() == Counts(done=CLIPS - 1, failed=1)
    assert "3/50/50.jpg: cannot read" in gar(*command).out


def test_a_killed_extraction_keeps_what_it_had_done(extract):
    with killed_at(CacheFiller, "_extract", call=6):
        extract()
    assert extract() == Counts(done=CLIPS - 5, reused=5)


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
    assert "not a part of a whole" in gar(*command, f"--shard={shard}").error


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


FEW_DETECTED = ["data.boxes=detected", "--shard", "0/8"]


def test_what_one_precision_extracted_serves_no_other(extract, blobs):
    assert extract(*FEW_DETECTED, "runtime.precision=fp16") == Counts(done=3)
    detections = blobs.calls

    assert extract(*FEW_DETECTED, "runtime.precision=fp32") == Counts(done=3)
    assert blobs.calls == 2 * detections


def test_nothing_is_said_of_records_in_the_same_precision(extract, gar, command, blobs):
    extract(*FEW_DETECTED)
    assert "Reusing" not in gar(*command, *FEW_DETECTED).err
