"""What each actor looks like, according to an image network."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from gar.core.errors import GarError, bad_input, first_line
from gar.core.tensors import fetch, fold_batch_norms
from gar.models.geometry import mirror_boxes
from gar.models.settings import BackboneSettings
from gar.perception.tracks import Tracks
from gar.video.images import resize_image

WEIGHTS_FILE = "model.safetensors"
CPU_PIXELS_AT_ONCE = 2**20  # a larger batch falls out of the cache and runs slower
ROI_SAMPLING_RATIO = 2  # RoIAlign's samples along each side of a cell

# Rows more than this many pixels above or below the actors hardly change their features. This was
# measured for ResNet-18 alone.
CONTEXT_ROWS = 128
ROW_STEP = 32  # pixels; frames are cut on the grid of the coarsest feature map

# These take images of any size, so they are not tried out.
PLAIN_NETWORKS = ("resnet18", "resnet34", "resnet50")

WHOLE_FRAME = (0.0, 0.0, 1.0, 1.0)
"""The scene's box."""

Features = TypeVar("Features", np.ndarray, Tensor)


def _crop(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Cut ``box`` out of ``image``. The result has at least one pixel, wherever the box lies."""
    height, width = image.shape[:2]
    size = np.array([width, height])
    start = np.round(box[:2] * size).clip(0, size - 1)
    end = np.round(box[2:] * size).clip(start + 1, size)
    left, top = start.astype(int)
    right, bottom = end.astype(int)
    return image[top:bottom, left:right]


def backbone_input(
    settings: BackboneSettings, image: np.ndarray | None, boxes: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Prepare one frame's pixels for the backbone.

    Arguments:
        settings: The backbone's mode, and the size ``(H, W)`` that it takes.
        image: The RGB frame, or None for a missing one, which becomes black.
        boxes: The actors' boxes, ``[N, 4]``.
        seen: Which actors are visible, ``[N]``.

    Returns:
        The whole frame ``[H, W, 3]`` in mode ``roi``, or each actor's crop ``[N, H, W, 3]``.
        The scene's crop, if there is one, follows the actors'.
    """
    if settings.mode == "roi":
        if image is None:
            return np.zeros((*settings.size, 3), np.uint8)
        return resize_image(image, *settings.size)

    if settings.scene:
        boxes = np.vstack([boxes, WHOLE_FRAME])
        seen = np.append(seen, seen.any())
    crops = np.zeros((len(boxes), *settings.size, 3), np.uint8)
    if image is not None:
        for actor in np.flatnonzero(seen):
            crop = _crop(image, boxes[actor])
            crops[actor] = resize_image(crop, *settings.size)
    return crops


def _rows_with_actors(pixel_boxes: Tensor) -> slice:
    """Return the rows of a frame that matter to the features of ``pixel_boxes [P, 4]``."""
    if not len(pixel_boxes):
        return slice(0, CONTEXT_ROWS)
    edges = pixel_boxes[:, 1::2]
    top = int(edges.min() - CONTEXT_ROWS)
    bottom = int(edges.max() + CONTEXT_ROWS)
    top = math.floor(top / ROW_STEP) * ROW_STEP
    bottom = math.ceil(bottom / ROW_STEP) * ROW_STEP
    return slice(max(0, top), bottom)


def _create_network(settings: BackboneSettings, **options: Any) -> Any:
    """Build the timm model that returns the one feature map that ``settings`` ask for."""
    import timm

    return timm.create_model(
        settings.name, features_only=True, out_indices=(settings.stage,), **options
    )


def _run_network(network: Any, images: Tensor) -> Tensor:
    """Return the feature maps ``[F, C, h, w]`` of ``images [F, 3, H, W]``."""
    for module in network.modules():
        # LeViT and its kin keep these in evaluation mode, though fine-tuning changes the weights.
        if hasattr(module, "attention_bias_cache"):
            module.attention_bias_cache = {}

    (maps,) = network(images)
    if getattr(network, "output_fmt", None) == "NHWC":  # as in Swin
        return maps.permute(0, 3, 1, 2)
    return maps


@torch.no_grad()
def _try_network(network: Any, size: tuple[int, int]) -> None:
    """Raise an error unless the network gives a map of its stated channels at this ``size``."""
    image = torch.zeros(1, 3, *size)
    try:
        maps = _run_network(copy.deepcopy(network).to("meta"), image.to("meta"))
    except Exception:  # meta tensors save the arithmetic, but not every layer takes them
        maps = _run_network(network, image)

    (channels,) = network.feature_info.channels()
    if maps.ndim != 4 or maps.shape[1] != channels or not maps.numel():
        raise ValueError(f"its output has the shape {list(maps.shape)}")


def _build_network(settings: BackboneSettings) -> Any:
    """Return the network with random weights, or say why there is no such network."""
    try:
        network = _create_network(settings)
        return network.to(memory_format=torch.channels_last).eval()
    except Exception as error:  # timm's many models raise many kinds
        cause = f"cannot build this backbone ({first_line(error)})"
        fix = (
            "Set actors.backbone.name to a timm model "
            "and actors.backbone.stage to one of its feature maps."
        )
        raise bad_input(settings.name, cause, fix) from error


def _fitted_network(settings: BackboneSettings) -> tuple[Any, dict[str, Any]]:
    """Return a network that works at the settings' size, and the options that timm built it with.

    Most transformers take only the size that they were built for, so those are built again.
    """
    network = _build_network(settings)
    architecture, _, _ = settings.name.partition(".")
    if architecture in PLAIN_NETWORKS:
        return network, {}

    config = network.pretrained_cfg
    try:
        _try_network(network, settings.size)
        return network, {}
    except Exception as error:
        if not config.get("fixed_input_size"):
            raise _size_error(settings, config, error) from error

    options = {"img_size": settings.size}
    try:
        network = _create_network(settings, **options)
        network.to(memory_format=torch.channels_last).eval()
        _try_network(network, settings.size)
    except Exception as error:
        raise _size_error(settings, config, error) from error
    return network, options


def _size_error(settings: BackboneSettings, config: dict[str, Any], error: Exception) -> GarError:
    height, width = settings.size
    cause = f"this backbone gives no feature map for {height}x{width} pixels ({first_line(error)})"
    if settings.size == tuple(config["input_size"][1:]):
        return bad_input(settings.name, cause, "Choose another actors.backbone.name.")
    return bad_input(settings.name, cause, _try_own_size(config))


def _try_own_size(config: dict[str, Any]) -> str:
    """Advise the size that timm's ``config`` of a model states."""
    _, height, width = config["input_size"]
    return f"Try actors.backbone.size=[{height},{width}], for which it was made, or another model."


def _random_projection(inputs: int, outputs: int) -> nn.Conv2d:
    """Return a 1x1 convolution of random signs, which roughly keeps the distances between inputs.

    It is the same for every seed and on every machine, so all runs share their cached features.
    """
    projection = nn.Conv2d(inputs, outputs, kernel_size=1, bias=False)
    generator = torch.Generator().manual_seed(0)
    signs = 2 * torch.randint(2, projection.weight.shape, generator=generator) - 1
    projection.weight = nn.Parameter(signs / math.sqrt(inputs))
    return projection


class Backbone(nn.Module):
    """A timm network whose feature map is pooled over each actor's box.

    It is built with random weights, and ``load_pretrained`` fetches the real ones. Without
    ``train_norms``, batch-norm statistics stay fixed even while fine-tuning: a few frames of one
    clip would estimate them badly, and would make a sample's features depend on its batch.

    Attributes:
        size: The number of features of an actor, which is channels times cells of the grid.
        stride: The input pixels to one cell of the feature map.
        mean: What is subtracted from the bytes of each colour, ``[3, 1, 1]``.
        std: What they are then divided by, ``[3, 1, 1]``.
        skips_rows: Whether a CPU leaves out the rows of a frame that are far from every actor.
    """

    mean: Tensor
    std: Tensor
    skips_rows = False

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network, self._options = _fitted_network(settings)

        for name in ("mean", "std"):
            statistic = torch.tensor(self.network.pretrained_cfg[name])
            self.register_buffer(name, statistic[:, None, None] * 255)

        (channels,) = self.network.feature_info.channels()
        (stride,) = self.network.feature_info.reduction()
        self.projection: nn.Module = nn.Identity()
        if settings.channels is not None:
            self.projection = _random_projection(channels, settings.channels)
            channels = settings.channels
        self.size: int = channels * math.prod(settings.grid)
        self.stride: int = stride

    def load_pretrained(self) -> None:
        """Load the weights that the settings name, from the hub or from a local folder."""
        source = self.settings.weights
        if source == "random":
            return
        if source == "pretrained":
            source = self.network.pretrained_cfg.get("hf_hub_id") or self.settings.name
        read = partial(self._read_weights, source)
        weights = fetch(source, read, "actors.backbone.weights=FOLDER")

        # The file holds a whole classifier. timm knows how to cut that down to a feature network,
        # and how to fit most transformers' position embeddings to another size.
        options = {"pretrained_cfg_overlay": {"state_dict": weights}, **self._options}
        try:
            pretrained = _create_network(self.settings, pretrained=True, **options)
        except Exception as error:  # each model's loader raises its own kinds
            cause = f"these weights do not fit {self.settings.name} ({first_line(error)})"
            fix = "Check that they are those of actors.backbone.name."
            if self._options:
                fix += f" {_try_own_size(self.network.pretrained_cfg)}"
            raise bad_input(source, cause, fix) from error
        self.network.load_state_dict(pretrained.state_dict())

    def _read_weights(self, source: str, cached_only: bool) -> dict[str, Tensor]:
        from huggingface_hub import hf_hub_download

        if self.settings.weights == "pretrained":
            return load_file(hf_hub_download(source, WEIGHTS_FILE, local_files_only=cached_only))
        return load_file(Path(source, WEIGHTS_FILE))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, but for the batch norms if ``train_norms`` is set.

        Dropout and its kin stay off, as they would draw from torch's global generator.
        """
        super().train(False)
        if mode and self.settings.finetune and self.settings.train_norms:
            for norm in self._batch_norms():
                norm.train()
        return self

    def _batch_norms(self) -> list[nn.BatchNorm2d]:
        return [each for each in self.network.modules() if isinstance(each, nn.BatchNorm2d)]

    def frozen(self, dtype: torch.dtype) -> "Backbone":
        """Return a copy in ``dtype`` that is only good for inference, and quicker at it."""
        frozen = copy.deepcopy(self).requires_grad_(False).eval()
        fold_batch_norms(frozen.network)
        frozen.network.to(dtype)
        frozen.skips_rows = self.settings.name.startswith("resnet18") and not self.settings.scene
        return frozen

    def forward(self, pixels: Tensor, boxes: Tensor, visible: Tensor) -> Tensor:
        """Describe each actor's appearance.

        Arguments:
            pixels: Stacked results of ``backbone_input``, ``[..., H, W, 3]`` or
                ``[..., N, H, W, 3]``.
            boxes: The actors' boxes in fractions of the frame, ``[..., N, 4]``.
            visible: Which actors are there, ``[..., N]``.

        Returns:
            The features ``[..., N, size]``, which are zero for a missing actor. The scene's, if
            there is one, follow as one more actor's, and ``by_key`` takes them apart.
        """
        images = pixels.flatten(0, -4)
        if self.settings.mode == "crop":
            maps = self._feature_maps(images)
            pooled = functional.adaptive_avg_pool2d(maps, self.settings.grid)
        else:
            pooled = self._pool_boxes(images, boxes, visible)
        if self.settings.scene:
            visible = torch.cat([visible, visible.any(-1, keepdim=True)], dim=-1)
        features = self.projection(pooled).reshape(*visible.shape, self.size)
        return torch.where(visible[..., None], features, 0)

    def by_key(self, features: Features) -> dict[str, Features]:
        """Return a result of ``forward`` as a batch holds it: ``appearance`` and any ``scene``."""
        if not self.settings.scene:
            return {"appearance": features}
        return {"appearance": features[..., :-1, :], "scene": features[..., -1, :]}

    def _pool_boxes(self, frames: Tensor, boxes: Tensor, visible: Tensor) -> Tensor:
        """Pool the maps of ``frames [F, H, W, 3]`` over each box, to ``[F * N, C, *grid]``."""
        height, width = self.settings.size
        boxes = torch.where(visible[..., None], boxes, 0).clamp(0, 1)
        boxes = boxes.reshape(len(frames), -1, 4)
        pixel_boxes = boxes * boxes.new_tensor([width, height, width, height])
        if not self.skips_rows or frames.device.type != "cpu":
            return self._roi_align(frames, pixel_boxes)

        visible = visible.reshape(len(frames), -1)
        pooled = []
        for frame, frame_boxes, frame_visible in zip(frames, pixel_boxes, visible, strict=True):
            rows = _rows_with_actors(frame_boxes[frame_visible])
            strip_boxes = frame_boxes - frame_boxes.new_tensor([0, rows.start, 0, rows.start])
            pooled.append(self._roi_align(frame[None, rows], strip_boxes[None]))
        return torch.cat(pooled)

    def _roi_align(self, frames: Tensor, pixel_boxes: Tensor) -> Tensor:
        from torchvision.ops import roi_align

        maps = self._feature_maps(frames)
        pooled = roi_align(
            maps,
            list(pixel_boxes.to(maps.dtype)),
            output_size=self.settings.grid,
            spatial_scale=1 / self.stride,
            sampling_ratio=ROI_SAMPLING_RATIO,
            aligned=True,
        )
        if not self.settings.scene:
            return pooled

        # RoIAlign would look at only a few points of so large a box.
        scene = functional.adaptive_avg_pool2d(maps, self.settings.grid)
        by_frame = pooled.unflatten(0, (len(maps), -1))
        return torch.cat([by_frame, scene[:, None]], dim=1).flatten(0, 1)

    def _feature_maps(self, images: Tensor) -> Tensor:
        """Run the network on ``images [F, H, W, 3]``. The maps are in float32 or wider."""
        network_dtype = next(self.network.parameters()).dtype
        output_dtype = torch.promote_types(network_dtype, torch.float32)
        batch_size, height, width, _ = images.shape
        needs_whole_batch = any(norm.training for norm in self._batch_norms())
        if images.device.type == "cpu" and not needs_whole_batch:
            batch_size = CPU_PIXELS_AT_ONCE // (height * width)

        maps = []
        for batch in images.split(max(1, batch_size)):
            batch = batch.permute(0, 3, 1, 2).to(output_dtype)
            batch = (batch - self.mean) / self.std
            feature_map = _run_network(self.network, batch.to(network_dtype))
            maps.append(feature_map.to(output_dtype))
        return torch.cat(maps)


# Describing actors with a backbone that does not learn, for the cache and for prediction.


Images = Sequence[np.ndarray | None]
"""An RGB image ``[H, W, 3]`` for each step of a clip, or None where a step has no frame."""

COLUMN_AXIS = -2
"""Of pixels ``[..., H, W, 3]``."""


def clip_pixels(
    settings: BackboneSettings, images: Images, tracks: Tracks, flip: bool = False
) -> np.ndarray:
    """Return the backbone's input for every step, mirrored from left to right if ``flip``."""
    steps = zip(images, tracks.boxes, tracks.visible, strict=True)
    pixels = np.stack([backbone_input(settings, *step) for step in steps])
    if flip:
        return np.ascontiguousarray(np.flip(pixels, COLUMN_AXIS))
    return pixels


class AppearanceExtractor:
    """Runs a quick, frozen copy of a backbone. The copy is made on first use.

    Arguments:
        backbone: It is left as it is.
        device: Where the copy runs.
        dtype: What the copy computes in.
    """

    def __init__(self, backbone: Backbone, device: torch.device, dtype: torch.dtype) -> None:
        self.backbone = backbone
        self.device = device
        self.dtype = dtype

    @cached_property
    def _frozen(self) -> Backbone:
        return self.backbone.frozen(self.dtype).to(self.device)

    def describe(self, images: Images, tracks: Tracks) -> np.ndarray:
        """Return the backbone's features ``[T, N, A]`` in float16, and zero for a missing actor."""
        return self.describe_views(images, tracks, flips=False)[0]

    @torch.no_grad()
    def describe_views(self, images: Images, tracks: Tracks, flips: bool) -> np.ndarray:
        """Return the same as ``[V, T, N, A]``. With ``flips``, view 1 is the mirror image."""
        settings = self.backbone.settings
        steps, slots = tracks.visible.shape
        views = 2 if flips else 1
        features = np.zeros((views, steps, slots + settings.scene, self.backbone.size), np.float16)
        occupied = np.flatnonzero(tracks.visible.any(1)).tolist()
        if not occupied:
            return features

        pixels = self._on_device(clip_pixels(settings, images, tracks))[occupied]
        boxes = self._on_device(tracks.boxes[occupied])
        visible = self._on_device(tracks.visible[occupied])
        described = [self._frozen(pixels, boxes, visible)]
        if flips:
            described.append(self._frozen(pixels.flip(COLUMN_AXIS), mirror_boxes(boxes), visible))
        features[:, occupied] = torch.stack(described).half().cpu().numpy()
        return features

    def _on_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)
