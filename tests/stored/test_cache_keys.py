"""The keys of cached clips. If one changes, users extract everything again."""

import numpy as np
import pytest
import torch

from gar.datasets.clips import Clip
from gar.datasets.extraction import CacheFiller
from gar.datasets.settings import DataSettings
from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.settings import ActorSettings, BackboneSettings
from gar.perception.pipeline import Plugins
from gar.perception.tracks import Tracks

CPU = torch.device("cpu")
KEY_FRAME = Tracks.on_key_frame(np.array([[0.25, 0.25, 0.5, 0.75]]), steps=3)


class FixedFootage:
    """A real file's identity holds its path and its time, which differ between checkouts."""

    def identity(self):
        return ["footage"]

    def read(self):
        pytest.fail("the record was not found, so the clip was read")


def backbone_of_zeros():
    backbone = Backbone(BackboneSettings(name="resnet18.a1_in1k", size=(32, 32), stage=1))
    for tensor in backbone.state_dict().values():
        tensor.zero_()
    return AppearanceExtractor(backbone, CPU, torch.float32)


@pytest.mark.parametrize(
    ("key", "tracks", "has_backbone"),
    [
        pytest.param("758f7c2ed4246a42d1da0f162398fac8", KEY_FRAME, False, id="tracked outward"),
        pytest.param("22cf7fac50d59f70fa1eea608401f9ed", None, False, id="detected"),
        pytest.param("f6b71dae9892974d64bc86ffa4a18bd1", KEY_FRAME, True, id="appearance"),
    ],
)
def test_a_stored_record_is_found(key, tracks, has_backbone):
    data = DataSettings(boxes="tracked", cache="cache")
    actors = ActorSettings(frames=3, detector={"players": "everyone"})
    pipeline = Plugins().pipeline(actors.detector, CPU, "fp32")
    appearance = backbone_of_zeros() if has_backbone else None
    filler = CacheFiller(data, actors, pipeline, appearance)
    filler.cache.put(key, {"aspect": np.ones(())})

    clip = Clip("clip", "video", 0.0, "goal", footage=FixedFootage(), tracks=tracks)
    clip.key_frame_only = tracks is not None
    (ready,) = filler.run([clip]).ready
    assert ready.key == key
