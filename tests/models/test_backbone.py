import numpy as np
import pytest
import timm
import torch
from packaging.version import Version
from safetensors.torch import save_file
from torch.testing import assert_close

from gar import GarError
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.backbone import AppearanceExtractor, Backbone, clip_pixels
from gar.models.settings import ActorSettings, BackboneSettings
from gar.perception.tracks import Tracks
from gar.volleyball.calibration import key_frames
from tests.models.helpers import WITH_SCENE, batch_with_frames
from tests.support import TINY, blob_picture

LEFT_AND_RIGHT = np.array([[0.05, 0.2, 0.2, 0.8], [0.6, 0.1, 0.9, 0.7]], np.float32)

VIT = "vit_tiny_patch16_224"
SWIN = "swin_tiny_patch4_window7_224"

NEEDS_RECENT_TIMM = pytest.mark.skipif(
    Version(timm.__version__) <= Version("1.0.20"),
    reason="an older timm builds this network for square images only",
)


def inputs_of(backbone, image, boxes=LEFT_AND_RIGHT):
    tracks = Tracks.on_key_frame(boxes, steps=1)
    pixels = clip_pixels(backbone.settings, [image], tracks)
    return [torch.tensor(array) for array in (pixels, tracks.boxes, tracks.visible)]


@torch.no_grad()
def describe(backbone, image, boxes=LEFT_AND_RIGHT):
    """The features ``[N, size]`` of the boxes of one image."""
    return backbone(*inputs_of(backbone, image, boxes))[0]


def saved_weights(name, folder):
    weights = timm.create_model(name).state_dict()
    save_file(weights, folder / "model.safetensors")
    return weights


def pretrained(**settings):
    backbone = Backbone(BackboneSettings(**settings))
    backbone.load_pretrained()
    return backbone


@pytest.mark.parametrize(
    "settings",
    [{"mode": "roi", "stage": 1}, {"mode": "crop", "stage": 1}, {"name": SWIN, "stage": 0}],
    ids=["roi", "crop", "a map with its channels last"],
)
def test_an_actor_is_described_by_its_own_part_of_the_image(settings):
    backbone = Backbone(BackboneSettings(size=(180, 320), **settings))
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
    for still in key_frames(clips, "any")[::6]:
        whole = describe(backbone, still.image(), still.players)
        cut = describe(frozen, still.image(), still.players)
        assert not torch.equal(whole, cut)
        assert torch.cosine_similarity(whole, cut).min() > 0.99


def test_backbone_weights_load_from_a_local_folder(tmp_path):
    weights = saved_weights("resnet18", tmp_path)
    backbone = pretrained(weights=str(tmp_path), stage=-2)
    assert torch.equal(backbone.network.conv1.weight, weights["conv1.weight"])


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
    backbone = Backbone(BackboneSettings(name=name, mode=mode, size=size, stage=1))
    batch = inputs_of(backbone, blob_picture(0))

    for _ in range(2):
        features = backbone(*batch)
        features.square().sum().backward()

    assert features.shape == (1, 2, backbone.size)
    assert next(each.grad for each in backbone.parameters() if each.ndim == 4).any()
    frozen = backbone.frozen(torch.float32)(*batch)
    assert (frozen - features).norm() < 1e-4 * features.norm()


def test_a_transformer_s_pretrained_weights_are_fitted_to_another_size(tmp_path):
    weights = saved_weights(VIT, tmp_path)
    vit = pretrained(name=VIT, weights=str(tmp_path), size=(64, 96)).network.model

    assert torch.equal(vit.patch_embed.proj.weight, weights["patch_embed.proj.weight"])
    assert vit.pos_embed.shape[1] == 1 + 4 * 6
    assert torch.equal(vit.pos_embed[:, 0], weights["pos_embed"][:, 0])


def test_weights_that_fit_only_their_own_size_are_refused_with_that_size(tmp_path):
    mixer = "mixer_s32_224"
    saved_weights(mixer, tmp_path)
    with pytest.raises(GarError, match=rf"{mixer} .*size=\[224,224\]"):
        pretrained(name=mixer, weights=str(tmp_path), size=(64, 96))


@pytest.mark.parametrize(("name", "side"), [("inception_v3", 299), ("maxvit_pico_rw_256", 256)])
def test_a_size_that_a_network_cannot_take_is_refused_at_once(simulated, gar, name, side):
    backbone = f"actors.backbone={{name: {name}, weights: random, size: [90, 60]}}"
    outcome = gar("train", "volleyball-crops", "--data", simulated, "--out", "run", backbone)

    assert name in outcome.error
    assert "90x60" in outcome.error
    assert f"actors.backbone.size=[{side},{side}]" in outcome.error
    assert "Extracting" not in outcome.err


def test_a_model_with_a_transformer_is_trained_saved_and_tested(simulated, gar):
    backbone = "actors.backbone={name: test_vit, weights: random, size: [32, 48]}"
    settings = [*TINY, "actors.frames=2", backbone]
    options = ["--data", simulated, "--json"]

    assert gar("train", "volleyball-tracks", "--out", "run", *settings, *options).json["model"]
    assert gar("test", "--model", "run", *options).json["clips"] == 6


BOXES = np.array([[0.125, 0.25, 0.375, 0.75], [0.5, 0.0, 0.75, 0.5]], np.float32)
MIRRORED_BOXES = np.array([[0.625, 0.25, 0.875, 0.75], [0.25, 0.0, 0.5, 0.5]], np.float32)


@pytest.fixture(scope="module", params=["roi", "crop"])
def extractor(request):
    backbone = Backbone(BackboneSettings(mode=request.param, size=(32, 32), stage=1))
    return AppearanceExtractor(backbone, torch.device("cpu"), torch.float32)


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def test_flipping_describes_the_mirror_image(extractor, image):
    tracks = Tracks.on_key_frame(BOXES, steps=1)
    mirrored_tracks = Tracks.on_key_frame(MIRRORED_BOXES, steps=1)
    expected = extractor.describe([image[:, ::-1].copy()], mirrored_tracks)

    flipped = extractor.describe_views([image], tracks, flips=True)[1]

    np.testing.assert_allclose(flipped, expected, atol=0.01)
    assert not np.allclose(flipped, extractor.describe([image], tracks), atol=0.01)


def test_only_a_visible_actor_has_an_appearance(extractor, image):
    tracks = Tracks.on_key_frame(BOXES, steps=3)
    tracks.visible[1, 1] = False
    appearance = extractor.describe([None, image, image], tracks)
    assert np.array_equal(appearance.any(-1), tracks.visible)


def test_the_backbone_that_it_is_given_can_still_learn(extractor, image):
    extractor.describe([image], Tracks.on_key_frame(BOXES, steps=1))
    assert all(parameter.requires_grad for parameter in extractor.backbone.parameters())


def test_the_scene_sees_what_no_box_covers():
    backbone = Backbone(BackboneSettings(**WITH_SCENE))
    pixels = torch.zeros(2, 32, 64, 3, dtype=torch.uint8)
    pixels[1, :, -8:] = 255
    boxes = torch.tensor([0.0, 0.2, 0.1, 0.8]).expand(2, 1, 4)

    features = backbone.by_key(backbone(pixels, boxes, torch.ones(2, 1, dtype=torch.bool)))

    assert_close(*features["appearance"])
    assert not torch.allclose(*features["scene"])


def test_every_seed_starts_from_the_same_projection():
    first, second = (Backbone(BackboneSettings(**WITH_SCENE)) for _ in range(2))
    assert_close(first.projection.weight, second.projection.weight)


@pytest.mark.parametrize("train_norms", [False, True])
def test_batch_norms_learn_only_on_request(train_norms):
    backbone = Backbone(BackboneSettings(**WITH_SCENE, train_norms=train_norms)).train()
    batch = batch_with_frames()
    backbone(batch["pixels"], batch["boxes"], batch["visible"])
    assert bool(backbone.network.bn1.running_mean.any()) == train_norms


def test_a_frame_with_nobody_in_it_has_no_features_when_rows_are_skipped():
    frozen = Backbone(BackboneSettings(size=(180, 320), stage=1)).frozen(torch.float32)
    pixels, boxes, visible = inputs_of(frozen, blob_picture(0))
    assert not frozen(pixels, boxes, ~visible).any()
