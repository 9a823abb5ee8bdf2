"""Two ways to read CartPole's flattened 64x64 RGB images: keypoints, and NCTRL's CNNs."""

import math
from dataclasses import replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn

from gar.core.devices import pick_dtype
from gar.identify.cartpole import IMAGE_SIDE
from gar.identify.series import Series
from gar.identify.settings import Experiment
from gar.latent.networks import NEGATIVE_SLOPE
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime


def as_keypoints(series: Series, training: Series, experiment: Experiment, size: int) -> Series:
    """Describe each image by ``size`` principal components of its keypoints, of unit variance.

    The keypoints and the components are learned from ``training`` alone.
    """
    settings = experiment.train
    runtime = Runtime(RuntimeSettings(device=settings.device))
    torch.manual_seed(settings.seed)
    autoencoder = KeypointAutoencoder(experiment.model.keypoints)
    data = ArrayBatches(x=training.x.reshape(-1, training.x.shape[-1]))
    schedule = Schedule(epochs=settings.keypoint_epochs, batch=16, lr=1e-2)
    fit(Stage("keypoints", autoencoder, data, schedule), Checkpointer(runtime), settings.seed)

    @torch.no_grad()
    def coordinates(images: np.ndarray) -> np.ndarray:
        batches = torch.from_numpy(images).flatten(0, 1).split(256)
        keypoints = [autoencoder.locate(batch.to(runtime.device) / 255) for batch in batches]
        return torch.cat(keypoints).flatten(1).cpu().numpy()

    components = PCA(size, whiten=True, svd_solver="full").fit(coordinates(training.x))
    described = components.transform(coordinates(series.x))
    return replace(series, x=described.reshape(*series.x.shape[:2], size))


class KeypointAutoencoder(nn.Module):
    """Describes an image by K points, each the mean position under a heatmap, with no labels.

    To train it, the image is painted again at half its size, as a fixed background and one Gaussian
    blob for each point. A position changes smoothly as an object moves. The codes of a plain
    autoencoder need not, and often fold a line of positions into a curve. Positions run from -1 to
    1. See Finn et al., "Deep Spatial Autoencoders for Visuomotor Learning", ICRA 2016.
    """

    cells: Tensor
    blur: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        side = IMAGE_SIDE // 2
        self.detector = nn.Sequential(
            nn.Conv2d(3, 16, kernel_size=6, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 16, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, count, kernel_size=3, padding=1),
        )
        # A blob starts wide, so that it feels the pull of objects far from it.
        self.log_radii = nn.Parameter(torch.full((count, 2), math.log(0.2)))
        self.colours = nn.Parameter(torch.full((count, 3), 0.1 / count))
        self.background = nn.Parameter(torch.zeros(3, side, side))

        # Blurred by about 1.5 pixels, a thin object looks the same wherever it lies between them.
        cells = (2 * torch.arange(side) + 1) / side - 1
        pixels = (2 * torch.arange(IMAGE_SIDE) + 1) / IMAGE_SIDE - 1
        blur = _bell(cells[:, None] - pixels, radius=0.05)
        self.register_buffer("cells", cells)
        self.register_buffer("blur", blur / blur.sum(1, keepdim=True))

    def locate(self, x: Tensor) -> Tensor:
        """Map images ``[S, 12288]`` to each keypoint's row and column, ``[S, K, 2]``."""
        logits = self.detector(_as_images(x))
        heatmaps = logits.flatten(2).softmax(-1).view_as(logits)
        rows = heatmaps.sum(3) @ self.cells
        columns = heatmaps.sum(2) @ self.cells
        return torch.stack([rows, columns], dim=-1)

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        """Return the loss: the squared error of painting the images from their keypoints."""
        x = batch["x"] / 255
        distances = self.locate(x)[..., None] - self.cells
        down, across = _bell(distances, self.log_radii.exp()[..., None]).unbind(2)
        painted = self.background + torch.einsum("kc,skh,skw->schw", self.colours, down, across)
        blurred = self.blur @ _as_images(x) @ self.blur.T
        return {"loss": (painted - blurred).square().sum((1, 2, 3)).mean()}


class ImageEncoder(nn.Module):
    """From images ``[..., 12288]`` to ``[..., outputs]``, as in NCTRL's supplement, Table 3."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _block(nn.Conv2d(3, 32, kernel_size=3, padding=1)),  # 64x64
            _block(nn.Conv2d(32, 32, kernel_size=4, stride=2, padding=1)),  # 32x32
            _block(nn.Conv2d(32, 32, kernel_size=4, stride=2, padding=1)),  # 16x16
            _block(nn.Conv2d(32, 64, kernel_size=4, stride=2, padding=1)),  # 8x8
            _block(nn.Conv2d(64, 64, kernel_size=4, stride=2, padding=1)),  # 4x4
            _block(nn.Conv2d(64, 128, kernel_size=4)),  # 1x1
            nn.Flatten(),
        ).to(memory_format=torch.channels_last)
        self.output = nn.Linear(128, outputs)

    def forward(self, x: Tensor) -> Tensor:
        features = _run_in_mixed_precision(self.layers, _as_images(x))
        return self.output(features).unflatten(0, x.shape[:-1])


class ImageDecoder(nn.Module):
    """From ``[..., inputs]`` to images ``[..., 12288]``, as in the same table."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 128)
        self.layers = nn.Sequential(
            nn.LeakyReLU(NEGATIVE_SLOPE),
            nn.Unflatten(1, (128, 1, 1)),  # 1x1
            _block(nn.ConvTranspose2d(128, 64, kernel_size=4)),  # 4x4
            _block(nn.ConvTranspose2d(64, 64, kernel_size=4, stride=2, padding=1)),  # 8x8
            _block(nn.ConvTranspose2d(64, 32, kernel_size=4, stride=2, padding=1)),  # 16x16
            _block(nn.ConvTranspose2d(32, 32, kernel_size=4, stride=2, padding=1)),  # 32x32
            _block(nn.ConvTranspose2d(32, 32, kernel_size=4, stride=2, padding=1)),  # 64x64
            nn.ConvTranspose2d(32, 3, kernel_size=3, padding=1),
        ).to(memory_format=torch.channels_last)

    def forward(self, z: Tensor) -> Tensor:
        images = _run_in_mixed_precision(self.layers, self.input(z.flatten(0, -2)))
        return images.permute(0, 2, 3, 1).reshape(*z.shape[:-1], -1)


def _as_images(x: Tensor) -> Tensor:
    return x.reshape(-1, IMAGE_SIDE, IMAGE_SIDE, 3).permute(0, 3, 1, 2)


def _bell(distance: Tensor, radius: Tensor | float) -> Tensor:
    return torch.exp(-0.5 * (distance / radius).square())


def _block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    norm = nn.BatchNorm2d(convolution.out_channels)
    return nn.Sequential(convolution, norm, nn.LeakyReLU(NEGATIVE_SLOPE))


def _run_in_mixed_precision(layers: nn.Module, inputs: Tensor) -> Tensor:
    """Run the layers in bfloat16 where the hardware has it. The result has the inputs' dtype."""
    has_bfloat16 = pick_dtype(inputs.device) == torch.bfloat16
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_bfloat16):
        return layers(inputs).to(inputs.dtype)
