import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from gar import GarError
from gar.actors.backbone import Backbone, backbone_input
from gar.actors.boxes import match
from gar.actors.detector import Detector, load_detector
from gar.actors.geometry import describe_geometry
from gar.actors.perturb import BoxNoise, CameraNoise, change_camera, hide, imitate_detector
from gar.actors.players import load_filter
from gar.actors.settings import ActorSettings, BackboneSettings, DetectorSettings
from gar.core.noise import Noise
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.stills import key_frames, read_stills
from gar.evaluation.calibration import measure_noise
from tests.support import blob_picture, random_batch

BOXES = np.array([[0.05, 0.2, 0.2, 0.8], [0.6, 0.1, 0.9, 0.7]], np.float32)


def describe(backbone, image):
    seen = np.ones(2, bool)
    inputs = backbone_input(backbone.settings, image, BOXES, seen), BOXES, seen
    with torch.no_grad():
        return backbone(*(torch.tensor(part[None]) for part in inputs))[0]


def test_relative_geometry_ignores_pan_and_zoom():
    batch = random_batch(dtype=torch.float64)
    before, after = (
        describe_geometry(boxes, batch["visible"], batch["aspect"])
        for boxes in (batch["boxes"], batch["boxes"] * 0.7 + 0.1)
    )
    changed = (before - after).abs().amax((0, 1, 2)) > 1e-9
    assert changed.nonzero().flatten().tolist() == [11, 12, 13], "only the place and height in the picture"


@pytest.mark.parametrize("mode", ["roi", "crop"])
def test_an_actor_is_described_by_its_own_part_of_the_picture(mode):
    backbone, image = Backbone(BackboneSettings(mode=mode, size=(180, 320), stage=1)), blob_picture(0)
    painted = image.copy()
    painted[30:110, 200:280] = 255
    change = (describe(backbone, image) - describe(backbone, painted)).abs().amax(1)
    assert change[0] == 0 < change[1]


@pytest.mark.parametrize(("dtype", "least"), [(torch.float32, 0.99999), (torch.bfloat16, 0.99)])
def test_the_fast_pretrained_backbone_gives_the_plain_one_s_features(dtype, least):
    backbone = Backbone(BackboneSettings(size=(180, 320)))
    backbone.load_pretrained()
    plain, fast = (describe(network, blob_picture(0)) for network in (backbone, backbone.frozen(dtype)))
    assert torch.cosine_similarity(plain, fast).min() > least


def test_skipping_rows_without_actors_keeps_real_features(real):
    clips = open_dataset(real / "volleyball", DataSettings(boxes="key"), ActorSettings(frames=1))
    backbone = Backbone(BackboneSettings())
    backbone.load_pretrained()
    for still in key_frames(clips, "any")[::3]:
        seen = np.ones(len(still.players), bool)
        parts = backbone_input(backbone.settings, still.image(), still.players, seen), still.players, seen
        with torch.no_grad():
            whole, cut = (
                b(*(torch.tensor(p[None]) for p in parts)) for b in (backbone, backbone.frozen(torch.float32))
            )
        assert not torch.equal(whole, cut)
        assert torch.cosine_similarity(whole, cut, dim=-1).min() > 0.99


def test_backbone_weights_load_from_a_local_folder(tmp_path):
    import timm

    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "model.safetensors")
    backbone = Backbone(BackboneSettings(weights=str(tmp_path), stage=-2))
    backbone.load_pretrained()
    assert torch.equal(backbone.network.conv1.weight, weights["conv1.weight"])


def test_without_a_network_the_message_names_the_weights_and_the_way_round(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    backbone = Backbone(BackboneSettings())
    monkeypatch.setattr("transformers.AutoImageProcessor.from_pretrained", offline)
    with pytest.raises(GarError, match=r"facebook/detr-resnet-50: these pretrained weights.*--detector FOLDER"):
        load_detector("facebook/detr-resnet-50")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)  # last, or a lazy import would keep it
    with pytest.raises(GarError, match=r"timm/resnet18\.a1_in1k: these pretrained.*actors\.backbone\.weights=FOLDER"):
        backbone.load_pretrained()


def test_the_filter_keeps_the_players_of_a_real_still(real):
    still = next(still for still in read_stills(real / "players") if still.venue == "broadcast")
    image = still.image()
    people = Detector(DetectorSettings(), torch.device("cpu"), torch.float32)(image)
    odds, view = load_filter().judge(image, people)
    right = len(match(people.boxes[odds > 0], still.players)[0])
    assert right >= 0.8 * max(len(still.players), (odds > 0).sum())
    assert len(people.boxes) > 1.4 * right, "the still has bystanders to reject"
    assert view[0] > 0.5


def test_measuring_imitated_noise_gives_back_its_settings():
    wanted = BoxNoise(jitter=(0.05, 0.02, 0.06, 0.03), bias=(0.02, -0.01, 0.05, -0.04), miss=0.1, bystanders=0.5)
    boxes = torch.tensor([[0.08 * i, 0.4, 0.08 * i + 0.04, 0.6] for i in range(12)]).expand(600, 1, 12, 4)
    visible = (torch.arange(12) < 10).expand(600, 1, 12)
    noisy, seen, _ = imitate_detector(boxes, visible, torch.ones(600), wanted, Noise((0,), 600))
    measured = measure_noise([(b[s].numpy(), boxes[0, 0, :10].numpy()) for b, s in zip(noisy, seen, strict=True)])
    assert [*measured.jitter, *measured.bias, measured.miss] == pytest.approx(
        [*wanted.jitter, *wanted.bias, 0.1], abs=0.012
    )
    assert measured.bystanders == pytest.approx(0.5, abs=0.1)


def test_hiding_takes_the_asked_share_at_every_step():
    visible = hide(torch.ones(2000, 10, 4, dtype=torch.bool), 0.3, Noise((0,), 2000))
    torch.testing.assert_close(visible.float().mean((0, 2)), torch.full((10,), 0.7), atol=0.02, rtol=0)


def test_a_nearer_camera_enlarges_near_players_and_shrinks_far_ones():
    boxes = torch.tensor([[0.2, 0.3, 0.25, 0.5], [0.6, 0.5, 0.65, 0.7], [torch.nan] * 4]).expand(50, 1, 3, 4)
    visible = torch.tensor([True, True, False]).expand(50, 1, 3)
    changed = change_camera(boxes, visible, torch.ones(50), CameraNoise(perspective=0.2), Noise((0,), 50))
    far, near = (changed[:, 0, :2, 3] - changed[:, 0, :2, 1]).T
    assert (far < 0.2).all()
    assert (near > 0.2).all()
