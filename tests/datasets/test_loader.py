import numpy as np
import pytest
import torch

from gar import GarError
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip
from gar.datasets.extraction import ReadyClip
from gar.datasets.loader import ClipDataset, can_decode_on_device, draw_steps
from gar.datasets.opening import mirror_indices, open_dataset
from gar.datasets.settings import DataSettings
from gar.models.features import sample_of
from gar.models.settings import ActorSettings, BackboneSettings
from gar.perception.tracks import Tracks
from gar.video.jpeg import has_decoder
from gar.volleyball.simulator.match import write_dataset

LABELS = ["left_set", "pause", "right_set"]
MIRROR = [2, 1, 0]
STEPS = 3
KEY_STEP = 1
SLOTS = 4
BOX = [0.1, 0.1, 0.2, 0.3]
MIRRORED_BOX = [0.8, 0.1, 0.9, 0.3]
needs_decoder = pytest.mark.skipif(not has_decoder(), reason="this torchvision decodes no batches")


def one_player():
    return Tracks.on_key_frame(np.array([BOX]), STEPS)


def clip_of(label="pause", **fields):
    return Clip("clip", "video", 0.0, label, **fields)


def annotated_dataset(labels, mirror=MIRROR):
    clips = [clip_of(label, tracks=one_player()) for label in labels]
    ready = [ReadyClip.annotated(clip, SLOTS) for clip in clips]
    return ClipDataset(ready, ActorSettings(frames=STEPS), LABELS, Cache(), mirror)


def cached_dataset(cache):
    """One clip, whose record in ``cache`` is called ``key``."""
    settings = ActorSettings(frames=STEPS, backbone=BackboneSettings())
    return ClipDataset([ReadyClip(clip_of(), "key")], settings, LABELS, cache, MIRROR)


def test_a_flipped_clip_swaps_its_label_and_its_boxes():
    data = annotated_dataset(["pause", "left_set"])
    batch = data.batch(np.array([1, 1 + len(data)]))

    assert [LABELS[index] for index in batch["label"]] == ["left_set", "right_set"]
    np.testing.assert_allclose(batch["boxes"][:, KEY_STEP, 0], [BOX, MIRRORED_BOX], atol=1e-6)


def test_spare_slots_are_missing_and_not_repeated():
    item = annotated_dataset(["pause"])[0]
    assert item["visible"][KEY_STEP].tolist() == [True, False, False, False]
    assert item["visible"].sum() == 1


def test_a_flipped_clip_has_the_appearance_of_its_mirror_image():
    cache = Cache.temporary()
    plain = np.full((STEPS, 1, 2), 1.0)
    mirrored = np.full((STEPS, 1, 2), 2.0)
    record = sample_of(one_player(), aspect=1.0)
    cache.put("key", {**record, "appearance": np.stack([plain, mirrored])})

    batch = cached_dataset(cache).batch(np.array([1, 0]))
    assert np.array_equal(batch["appearance"], [mirrored, plain])


def test_a_record_that_has_gone_is_named():
    with pytest.raises(GarError, match=r"key\.npy"):
        cached_dataset(Cache.temporary())[0]


def test_an_epoch_has_every_clip_once_and_about_half_of_them_flipped():
    data = annotated_dataset(["pause"] * 200)
    items = data.shuffled(np.random.default_rng(0))
    flipped, clips = np.divmod(items, len(data))

    assert sorted(clips) == list(range(200))
    assert set(flipped) == {0, 1}
    assert flipped.mean() == pytest.approx(0.5, abs=0.1)


def test_without_mirror_labels_no_clip_is_flipped():
    data = annotated_dataset(["pause"] * 20, mirror=None)
    assert sorted(data.shuffled(np.random.default_rng(0))) == list(range(20))


def test_an_index_past_the_end_is_an_error_and_not_a_flipped_clip():
    with pytest.raises(IndexError):
        annotated_dataset(["left_set"])[1]


def test_single_features_are_filled_in_and_an_actor_without_any_is_missing():
    nan = np.nan
    first = [[nan, 1], [2, nan], [nan, nan], [8, np.inf], [nan, 9]]
    second = [[5, nan]] * 5
    features = np.stack([first, second], axis=1)
    settings = ActorSettings(precomputed=2, geometry=False)
    data = ClipDataset([ReadyClip(clip_of(features=features))], settings, LABELS, Cache())

    item = data[0]

    assert item["visible"].T.tolist() == [[True, True, False, True, True], [True] * 5]
    assert item["appearance"][:, 0].tolist() == [[2, 1], [2, 3], [0, 0], [8, 7], [8, 9]]
    assert item["appearance"][:, 1, 1].isnan().all(), "the model takes its mean for these"
    assert np.isnan(features[0, 0, 0]), "the clip itself is not changed"


def test_the_spread_reaches_both_ends_of_a_large_set():
    data = annotated_dataset(["left_set"] * 500 + ["right_set"] * 500)
    labels = np.concatenate([batch["label"] for batch in data.spread()])
    assert np.bincount(labels).tolist() == [128, 0, 128]


def clips_of(root, size=(180, 320), **options):
    actors = ActorSettings(frames=6, backbone={"size": size})
    dataset = open_dataset(root, DataSettings(), actors)
    clips = [ReadyClip.annotated(clip, actors.count) for clip in dataset.clips[:2]]
    mirror = mirror_indices(dataset.labels, dataset.mirror)
    return ClipDataset(clips, actors, dataset.labels, Cache(), mirror, pixels=True, **options)


def test_every_step_of_a_stretch_is_drawn_some_time_and_an_empty_one_never():
    occupied = np.array([True, True, True, False, True, True])
    random = np.random.default_rng(0)
    draws = np.stack([draw_steps(occupied, 2, random) for _ in range(50)])
    assert [set(column) for column in draws.T] == [{0, 1, 2}, {4, 5}]


def test_only_the_drawn_frames_are_read_and_actors_are_missing_at_the_others(simulated):
    data = clips_of(simulated, shown_steps=3)
    items = data.shuffled(np.random.default_rng(0))
    drawn = data.batch(items)
    whole = data.batch(items % (2 * len(data)))

    assert whole["pixels"].shape[1] == 6
    for clip, steps in enumerate(drawn["steps"]):
        assert torch.equal(drawn["pixels"][clip], whole["pixels"][clip, steps])
        assert drawn["visible"][clip].any(-1).nonzero().flatten().tolist() == steps.tolist()


@needs_decoder
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("size", [(360, 640), (240, 400), (90, 160), (400, 720)])
def test_the_device_decodes_resizes_and_flips_as_the_host_does(simulated, size, device):
    items = np.array([0, 3])  # the second is flipped
    on_host = clips_of(simulated, size).batch(items)
    encoded = clips_of(simulated, size, encoded=True)
    on_device = encoded.to_device(encoded.batch(items), torch.device(device))

    assert on_device.keys() == on_host.keys()
    assert {tensor.device.type for tensor in on_device.values()} == {device}
    difference = on_device["pixels"].cpu().float() - on_host["pixels"]
    assert difference.abs().mean() < 1


@needs_decoder
def test_a_frame_that_has_become_unreadable_is_named(tmp_path):
    write_dataset(tmp_path, (1, 0, 0), 2, range(-3, 3))
    data = clips_of(tmp_path, encoded=True)
    assert can_decode_on_device(data.clips, data.settings)
    frame = data.clips[0].clip.footage.paths[1]
    frame.unlink()
    with pytest.raises(GarError, match=frame.name):
        data.batch(np.array([0]))
