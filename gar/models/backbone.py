"""What each actor looks like, according to an image network."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from gar.core.errors import bad_input, first_line
from gar.core.tensors import fetch, fold_batch_norms
from gar.models.geometry import mirror_boxes
from gar.models.settings import BackboneSettings
from gar.perception.tracks import Tracks
from gar.video.images import resize_image

CPU_PIXELS_AT_ONCE = 2**20  # a larger batch falls out of the cache and runs slower
COLUMN_AXIS = -2  # of pixels [..., H, W, 3]

Features = TypeVar("Features", np.ndarray, Tensor)
Images = Sequence[np.ndarray | None]  # RGB [H, W, 3] for each step, or None for a missing frame


class Backbone(nn.Module):
    """A timm network whose feature map is pooled over each actor's box, to ``size`` features.

    It is built with random weights, and ``load_pretrained`` fetches the real ones.
    """

    mean: Tensor
    std: Tensor
    skips_rows = False  # whether a CPU leaves out the rows that are far from every actor

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network, self._options = _fitted_network(settings)

        for name in ("mean", "std"):
            statistic = torch.tensor(self.network.pretrained_cfg[name])
            self.register_buffer(name, statistic[:, None, None] * 255)

        (channels,) = self.network.feature_info.channels()
        self.projection: nn.Module = nn.Identity()
        if settings.channels is not None:
            # Random signs roughly keep distances. They are the same for every seed and on every
            # machine, so all runs share their cached features.
            self.projection = nn.Conv2d(channels, settings.channels, kernel_size=1, bias=False)
            generator = torch.Generator().manual_seed(0)
            signs = 2 * torch.randint(2, self.projection.weight.shape, generator=generator) - 1
            self.projection.weight = nn.Parameter(signs / math.sqrt(channels))
            channels = settings.channels
        self.size: int = channels * math.prod(settings.grid)

    def forward(self, pixels: Tensor, boxes: Tensor, visible: Tensor) -> Tensor:
        """Map ``clip_pixels`` and ``boxes [..., N, 4]`` to features ``[..., N, size]``.

        A missing actor's are zero. The scene's, if there is one, follow as one more actor's.
        """
        images = pixels.flatten(0, -4)
        if self.settings.mode == "crop":
            pooled = adaptive_avg_pool2d(self._feature_maps(images), self.settings.grid)
        else:
            pooled = self._pool_boxes(images, boxes, visible)
        if self.settings.scene:
            visible = torch.cat([visible, visible.any(-1, keepdim=True)], dim=-1)
        features = self.projection(pooled.to(visible.device)).reshape(*visible.shape, self.size)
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

        margin = 128  # pixels; rows further from the actors hardly change ResNet-18's features
        cell = 32  # pixels; a frame is cut on the grid of the coarsest feature map
        visible = visible.reshape(len(frames), -1)
        pooled = []
        for frame, frame_boxes, seen in zip(frames, pixel_boxes, visible, strict=True):
            edges = frame_boxes[seen, 1::2] if seen.any() else frame_boxes.new_zeros(1)
            top = max(0, math.floor(int(edges.min() - margin) / cell) * cell)
            bottom = math.ceil(int(edges.max() + margin) / cell) * cell
            strip_boxes = frame_boxes - frame_boxes.new_tensor([0, top, 0, top])
            pooled.append(self._roi_align(frame[None, top:bottom], strip_boxes[None]))
        return torch.cat(pooled)

    def _roi_align(self, frames: Tensor, pixel_boxes: Tensor) -> Tensor:
        from torchvision.ops import roi_align

        maps = self._feature_maps(frames)
        boxes = list(pixel_boxes.to(maps))
        (stride,) = self.network.feature_info.reduction()
        grid = self.settings.grid
        pooled = roi_align(maps, boxes, grid, 1 / stride, sampling_ratio=2, aligned=True)
        if not self.settings.scene:
            return pooled

        scene = adaptive_avg_pool2d(maps, grid)  # RoIAlign would look at only a few points of it
        by_frame = pooled.unflatten(0, (len(maps), -1))
        return torch.cat([by_frame, scene[:, None]], dim=1).flatten(0, 1)

    def _feature_maps(self, images: Tensor) -> Tensor:
        """Run the network on ``images [F, H, W, 3]``. The maps are in float32 or wider.

        Those of Apple's MPS come back on the CPU. There, adaptive pooling refuses sizes that do not
        divide, and older versions get the gradients of RoIAlign and of channels-last norms wrong.
        """
        layout = torch.contiguous_format if images.is_mps else torch.preserve_format
        if images.is_mps:
            self.network.to(memory_format=layout)
        network_dtype = next(self.network.parameters()).dtype
        output_dtype = torch.promote_types(network_dtype, torch.float32)
        batch_size, height, width, _ = images.shape
        needs_whole_batch = any(norm.training for norm in self._batch_norms())
        if images.device.type == "cpu" and not needs_whole_batch:
            batch_size = CPU_PIXELS_AT_ONCE // (height * width)

        maps = []
        for batch in images.split(max(1, batch_size)):
            batch = batch.permute(0, 3, 1, 2).to(output_dtype, memory_format=layout)
            batch = (batch - self.mean) / self.std
            maps.append(_run_network(self.network, batch.to(network_dtype)).to(output_dtype))
        return torch.cat(maps).cpu() if images.is_mps else torch.cat(maps)

    def _batch_norms(self) -> list[nn.BatchNorm2d]:
        return [each for each in self.network.modules() if isinstance(each, nn.BatchNorm2d)]

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, but for the batch norms if ``train_norms`` is set.

        A few frames of one clip estimate their statistics badly, and make a sample's features
        depend on its batch. Dropout and its kin would draw from torch's global generator.
        """
        super().train(False)
        if mode and self.settings.finetune and self.settings.train_norms:
            for norm in self._batch_norms():
                norm.train()
        return self

    def frozen(self, dtype: torch.dtype) -> "Backbone":
        """Return a copy in ``dtype`` that is only good for inference, and quicker at it."""
        frozen = copy.deepcopy(self).requires_grad_(False).eval()
        fold_batch_norms(frozen.network)
        frozen.network.to(dtype)
        frozen.skips_rows = self.settings.name.startswith("resnet18") and not self.settings.scene
        return frozen

    def load_pretrained(self) -> None:
        """Load the weights that the settings name, from the hub or from a local folder."""
        source = self.settings.weights
        if source == "random":
            return
        if source == "pretrained":
            source = self.network.pretrained_cfg.get("hf_hub_id") or self.settings.name

        def read(cached_only: bool) -> dict[str, Tensor]:
            from huggingface_hub import hf_hub_download

            name = "model.safetensors"
            if self.settings.weights == "pretrained":
                return load_file(hf_hub_download(source, name, local_files_only=cached_only))
            return load_file(Path(source, name))

        # The file holds a whole classifier. timm knows how to cut that down to a feature network,
        # and how to fit most transformers' position embeddings to another size.
        weights = fetch(source, read, "actors.backbone.weights=FOLDER")
        options = {"pretrained_cfg_overlay": {"state_dict": weights}, **self._options}
        try:
            pretrained = _create_network(self.settings, pretrained=True, **options)
        except Exception as error:  # each model's loader raises its own kinds
            cause = f"these weights do not fit {self.settings.name} ({first_line(error)})"
            fix = "Check that they are those of actors.backbone.name."
            if self._options:
                fix += f" {_advise_own_size(self.network.pretrained_cfg)}"
            raise bad_input(source, cause, fix) from error
        self.network.load_state_dict(pretrained.state_dict())


def clip_pixels(
    settings: BackboneSettings, images: Images, tracks: Tracks, flip: bool = False
) -> np.ndarray:
    """Return the backbone's input: frames ``[T, H, W, 3]``, or crops ``[T, N, H, W, 3]``.

    What is missing is black. The scene's crop, if there is one, follows the actors'.
    """
    steps = []
    for image, boxes, seen in zip(images, tracks.boxes, tracks.visible, strict=True):
        if settings.mode == "crop":
            steps.append(_crops(settings, image, boxes, seen))
        elif image is None:
            steps.append(np.zeros((*settings.size, 3), np.uint8))
        else:
            steps.append(resize_image(image, *settings.size))
    pixels = np.stack(steps)
    return np.ascontiguousarray(np.flip(pixels, COLUMN_AXIS)) if flip else pixels


def _crops(
    settings: BackboneSettings, image: np.ndarray | None, boxes: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    if settings.scene:
        boxes = np.vstack([boxes, (0.0, 0.0, 1.0, 1.0)])
        seen = np.append(seen, seen.any())
    crops = np.zeros((len(boxes), *settings.size, 3), np.uint8)
    if image is None:
        return crops

    height, width = image.shape[:2]
    size = np.array([width, height])
    for actor in np.flatnonzero(seen):
        # A crop has at least one pixel, wherever its box lies.
        start = np.round(boxes[actor, :2] * size).clip(0, size - 1).astype(int)
        end = np.round(boxes[actor, 2:] * size).clip(start + 1, size).astype(int)
        crop = image[start[1] : end[1], start[0] : end[0]]
        crops[actor] = resize_image(crop, *settings.size)
    return crops


class AppearanceExtractor:
    """Runs a frozen copy of a backbone, made on first use, for the cache and for prediction."""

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

        pixels = torch.from_numpy(clip_pixels(settings, images, tracks)).to(self.device)[occupied]
        boxes = torch.from_numpy(tracks.boxes[occupied]).to(self.device)
        visible = torch.from_numpy(tracks.visible[occupied]).to(self.device)
        described = [self._frozen(pixels, boxes, visible)]
        if flips:
            described.append(self._frozen(pixels.flip(COLUMN_AXIS), mirror_boxes(boxes), visible))
        features[:, occupied] = torch.stack(described).half().cpu().numpy()
        return features


def _create_network(settings: BackboneSettings, **options: Any) -> Any:
    import timm

    stages = (settings.stage,)
    network = timm.create_model(settings.name, features_only=True, out_indices=stages, **options)
    return network.to(memory_format=torch.channels_last).eval()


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


def _fitted_network(settings: BackboneSettings) -> tuple[Any, dict[str, Any]]:
    """Return a network that works at the settings' size, and the options timm built it with."""
    try:
        network = _create_network(settings)
    except Exception as error:  # timm's many models raise many kinds
        cause = f"cannot build this backbone ({first_line(error)})"
        fix = (
            "Set actors.backbone.name to a timm model "
            "and actors.backbone.stage to one of its feature maps."
        )
        raise bad_input(settings.name, cause, fix) from error
    if settings.name.partition(".")[0] in ("resnet18", "resnet34", "resnet50"):
        return network, {}  # these take images of any size

    config = network.pretrained_cfg
    options = {}
    try:
        try:
            _try_network(network, settings.size)
        except Exception:
            if not config.get("fixed_input_size"):
                raise
            # Most transformers take only the size that they were built for.
            options = {"img_size": settings.size}
            network = _create_network(settings, **options)
            _try_network(network, settings.size)
    except Exception as error:
        height, width = settings.size
        cause = f"this backbone gives no feature map for {height}x{width} pixels"
        is_own_size = settings.size == tuple(config["input_size"][1:])
        fix = "Choose another actors.backbone.name." if is_own_size else _advise_own_size(config)
        raise bad_input(settings.name, f"{cause} ({first_line(error)})", fix) from error
    return network, options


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


def _advise_own_size(config: dict[str, Any]) -> str:
    _, height, width = config["input_size"]
    return f"Try actors.backbone.size=[{height},{width}], for which it was made, or another model."
