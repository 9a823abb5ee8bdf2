"""The frames of a training clip: which are drawn, and where they are decoded."""

import numpy as np
import pytest
import torch

from gar import GarError
from gar.datasets.cache import Cache
from gar.datasets.extraction import ReadyClip
from gar.datasets.loader import ClipDataset, can_decode_on_device, draw_steps
from gar.datasets.opening import mirror_indices, open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.video.jpeg import has_decoder
from gar.volleyball.simulator.match import write_dataset

CPU = torch.device("cpu")
needs_decoder = pytest.mark.skipif(not has_decoder(), reason="this torchvision decodes no batches")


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
@pytest.mark.parametrize("size", [(360, 640), (240, 400), (90, 160), (720, 1280)])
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
