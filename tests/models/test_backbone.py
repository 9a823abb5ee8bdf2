import numpy as np
import pytest
import timm
import torch
from packaging.version import Version
from safetensors.torch import save_file

from gar import GarError
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.backbone import Backbone, backbone_input
from gar.models.settings import ActorSettings, BackboneSettings
from gar.volleyball.players.calibration import key_frames
from tests.support import TINY, blob_picture

LEFT_AND_RIGHT = np.array([[0.05, 0.2, 0.2, 0.8], [0.6, 0.1, 0.9, 0.7]], np.float32)

NEEDS_RECENT_TIMM = pytest.mark.skipif(
    Version(timm.__version__) <= Version("1.0.20"),
    reason="an older timm builds this network for square images only",
)


@torch.no_grad()
def describe(backbone, image, boxes=LEFT_AND_RIGHT):
    """The features ``[N, size]`` of the boxes of one image."""
    visible = np.ones(len(boxes), bool)
    pixels = backbone_input(backbone.settings, image, boxes, visible)
    batch = [torch.tensor(array[None]) for array in (pixels, boxes, visible)]
    return backbone(*batch)[0]


def pretrained(**settings):
    backbone = Backbone(BackboneSettings(**settings))
    backbone.load_pretrained()
    return backbone


@pytest.mark.parametrize("mode", ["roi", "crop"])
def test_an_actor_is_described_by_its_own_part_of_the_image(mode):
    backbone = Backbone(BackboneSettings(mode=mode, size=(180, 320), stage=1))
    image = blob_picture(0)
    painted_on_the_right = image.copy()
    painted_on_the_right[30:110, 200:280] = 255

    change = describe(backbone, image) - describe(backbone, painted_on_the_right)

    left_change, right_change = change.abs().amax(1)
    assert left_change == 0
    assert right_change > 0


@pytest.mark.parametrize(("dtype", "least"), [(torch.float32, 0.99999), (torch.bfloat16, 0.99)])
def test_the_fast_pretrained_backbone_gives_the_plain_one_s_features(dtype, least):
    backbone = pretrained(size=(180, 320))
    plain = describe(backbone, blob_picture(0))
    fast = describe(backbone.frozen(dtype), blob_picture(0))
    assert torch.cosine_similarity(plain, fast).min() > least


def test_skipping_rows_without_actors_keeps_real_features(real):
    clips = open_dataset(real / "volleyball", DataSettings(boxes="key"), ActorSettings(frames=1))
    backbone = pretrained()
    frozen = backbone.frozen(torch.float32)
    for still in key_frames(clips, "any")[::3]:
        whole = describe(backbone, still.image(), still.players)
        cut = describe(frozen, still.image(), still.players)
        assert not torch.equal(whole, cut)
        assert torch.cosine_similarity(whole, cut).min() > 0.99


def test_backbone_weights_load_from_a_local_folder(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "model.safetensors")
    backbone = pretrained(weights=str(tmp_path), stage=-2)
    assert torch.equal(backbone.network.conv1.weight, weights["conv1.weight"])


VIT = "vit_tiny_patch16_224"
SWIN = "swin_tiny_patch4_window7_224"


def saved_weights(name, folder):
    weights = timm.create_model(name).state_dict()
    save_file(weights, folder / "model.safetensors")
    return weights


@pytest.mark.parametrize(
    ("name", "mode", "size"),
    [
        (VIT, "roi", (90, 160)),
        (VIT, "crop", (128, 64)),
        (SWIN, "roi", (90, 160)),
        ("inception_v3", "roi", (90, 160)),
        # It keeps its attention biases between calls.
        pytest.param("efficientvit_m0", "roi", (90, 160), marks=NEEDS_RECENT_TIMM),
    ],
)
def test_other_kinds_of_network_describe_actors_and_can_be_fine_tuned(name, mode, size):
    backbone = Backbone(BackboneSettings(name=name, mode=mode, size=size))
    visible = np.ones(2, bool)
    pixels = backbone_input(backbone.settings, blob_picture(0), LEFT_AND_RIGHT, visible)
    batch = [torch.tensor(array[None]) for array in (pixels, LEFT_AND_RIGHT, visible)]

    for _ in range(2):
        features = backbone(*batch)
        features.square().sum().backward()

    assert features.shape == (1, 2, backbone.size)
    assert next(each.grad for each in backbone.parameters() if each.ndim == 4).any()
    frozen = backbone.frozen(torch.float32)(*batch)
    assert (frozen - features).norm() < 1e-4 * features.norm()


def test_swin_s_channels_last_map_is_pooled_over_the_actor_s_own_part():
    backbone = Backbone(BackboneSettings(name=SWIN, size=(180, 320), stage=0))
    image = blob_picture(0)
    painted_on_the_right = image.copy()
    painted_on_the_right[30:110, 200:280] = 255

    change = describe(backbone, image) - describe(backbone, painted_on_the_right)

    left_change, right_change = change.abs().amax(1)
    assert left_change == 0
    assert right_change > 0


def test_a_transformer_s_pretrained_weights_are_fitted_to_another_size(tmp_path):
    weights = saved_weights(VIT, tmp_path)
    vit = pretrained(name=VIT, weights=str(tmp_path), size=(64, 96)).network.model

    assert torch.equal(vit.patch_embed.proj.weight, weights["patch_embed.proj.weight"])
    assert vit.pos_embed.shape[1] == 1 + 4 * 6
    assert torch.equal(vit.pos_embed[:, 0], weights["pos_embed"][:, 0])


def test_weights_that_fit_only_their_own_size_are_refused_with_that_size(tmp_path):
    mixer = "mixer_s32_224"
    saved_weights(mixer, tmp_path)
    with pytest.raises(GarError, match=rf"do not fit {mixer} .*size=\[224,224\]"):
        pretrained(name=mixer, weights=str(tmp_path), size=(64, 96))


@pytest.mark.parametrize(("name", "side"), [("inception_v3", 299), ("maxvit_pico_rw_256", 256)])
def test_a_size_that_a_network_cannot_take_is_refused_at_once(simulated, gar, name, side):
    backbone = f"actors.backbone={{name: {name}, weights: random, size: [90, 60]}}"
    outcome = gar("train", "volleyball-crops", "--data", simulated, "--out", "run", backbone)

    assert f"{name}: this backbone gives no feature map for 90x60 pixels" in outcome.error
    assert f"actors.backbone.size=[{side},{side}]" in outcome.error
    assert "Extracting" not in outcome.err


def test_a_model_with_a_transformer_is_trained_saved_and_tested(simulated, gar):
    backbone = "actors.backbone={name: test_vit, weights: random, size: [32, 48]}"
    settings = [*TINY, "actors.frames=2", backbone]
    options = ["--data", simulated, "--json"]

    assert gar("train", "volleyball-tracks", "--out", "run", *settings, *options).json["model"]
    assert gar("test", "--model", "run", *options).json["clips"] == 6
