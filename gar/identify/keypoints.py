"""Keypoints that are learned without labels, by painting images from them.

Reference:
    Finn et al., "Deep Spatial Autoencoders for Visuomotor Learning", ICRA 2016.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn

from gar.identify.series import Series
from gar.identify.settings import Experiment
from gar.latent.networks import IMAGE_SHAPE
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime

CHANNELS = 16
"""The channels of the detector's hidden layers."""

STRIDE = 2
"""The heatmaps and the painted images have sides that are this many times shorter."""

BLUR = 0.05
"""The blur of the image that is to be painted, where the side runs from -1 to 1. It is about 1.5
pixels, so that a thin object looks the same wherever it lies between them."""

INITIAL_RADIUS = 0.2
"""A blob starts wide, in the same units, so that it feels the pull of objects far from it."""


def _positions(count: int) -> Tensor:
    """Return the centres of that many cells, which fill the range from -1 to 1."""
    return (2 * torch.arange(count) + 1) / count - 1


def _bell(distance: Tensor, radius: Tensor | float) -> Tensor:
    return torch.exp(-0.5 * (distance / radius).square())


class KeypointAutoencoder(nn.Module):
    """Describes a square image by K points, each the mean position under a heatmap.

    To train it, the image is painted again as a fixed background and one Gaussian blob for each
    point. A position changes smoothly as an object moves. The codes of a plain autoencoder need
    not, and often fold a line of positions into a curve.

    Arguments:
        count: The number of keypoints, K.
    """

    cells: Tensor
    blur: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        side, _, channels = IMAGE_SHAPE
        self.detector = nn.Sequential(
            nn.Conv2d(channels, CHANNELS, kernel_size=6, stride=STRIDE, padding=2),
            nn.ReLU(),
            nn.Conv2d(CHANNELS, CHANNELS, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(CHANNELS, count, kernel_size=3, padding=1),
        )
        self.log_radii = nn.Parameter(torch.full((count, 2), math.log(INITIAL_RADIUS)))
        self.colours = nn.Parameter(torch.full((count, channels), 0.1 / count))
        self.background = nn.Parameter(torch.zeros(channels, side // STRIDE, side // STRIDE))

        cells = _positions(side // STRIDE)
        blur = _bell(cells[:, None] - _positions(side), BLUR)
        self.register_buffer("cells", cells)
        self.register_buffer("blur", blur / blur.sum(1, keepdim=True))

    def forward(self, x: Tensor) -> Tensor:
        """Map flattened images ``[S, 12288]`` to each keypoint's row and column, ``[S, K, 2]``."""
        logits = self.detector(_as_images(x))
        heatmaps = logits.flatten(2).softmax(-1).view_as(logits)
        rows = heatmaps.sum(3) @ self.cells
        columns = heatmaps.sum(2) @ self.cells
        return torch.stack([rows, columns], dim=-1)

    def paint(self, keypoints: Tensor) -> Tensor:
        """Return the images ``[S, 3, 32, 32]`` for ``keypoints [S, K, 2]``."""
        distances = keypoints[..., None] - self.cells
        down, across = _bell(distances, self.log_radii.exp()[..., None]).unbind(2)
        return self.background + torch.einsum("kc,skh,skw->schw", self.colours, down, across)

    def loss(self, x: Tensor) -> Tensor:
        """Return the mean over images of the squared error of painting them."""
        blurred = self.blur @ _as_images(x) @ self.blur.T
        error = self.paint(self(x)) - blurred
        return error.square().sum((1, 2, 3)).mean()


def _as_images(x: Tensor) -> Tensor:
    return x.reshape(-1, *IMAGE_SHAPE).permute(0, 3, 1, 2)


# From a series of images to a series of a few numbers, by keypoints that need no labels.


BATCH = 16
LEARNING_RATE = 1e-2

IMAGES_AT_ONCE = 256
"""The trained detector reads this many in one batch, which bounds its memory."""


class _Objective(nn.Module):
    def __init__(self, autoencoder: KeypointAutoencoder) -> None:
        super().__init__()
        self.autoencoder = autoencoder

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        return {"loss": self.autoencoder.loss(batch["x"] / 255)}


def _images(series: Series) -> np.ndarray:
    return series.x.reshape(-1, series.x.shape[-1])


def _train(experiment: Experiment, series: Series, runtime: Runtime) -> KeypointAutoencoder:
    settings = experiment.train
    torch.manual_seed(settings.seed)
    autoencoder = KeypointAutoencoder(experiment.model.keypoints)
    schedule = Schedule(epochs=settings.keypoint_epochs, batch=BATCH, lr=LEARNING_RATE)
    stage = Stage("keypoints", _Objective(autoencoder), ArrayBatches(x=_images(series)), schedule)
    fit(stage, Checkpointer(runtime), settings.seed)
    return autoencoder


@torch.no_grad()
def _locate(autoencoder: KeypointAutoencoder, series: Series, runtime: Runtime) -> np.ndarray:
    """Return the keypoints' coordinates at each step, ``[B * T, 2K]``."""
    batches = torch.from_numpy(_images(series)).split(IMAGES_AT_ONCE)
    keypoints = [autoencoder(batch.to(runtime.device) / 255) for batch in batches]
    return torch.cat(keypoints).flatten(1).cpu().numpy()


def as_keypoints(series: Series, training: Series, experiment: Experiment, size: int) -> Series:
    """Describe each image by ``size`` principal components of its keypoints, of unit variance.

    The keypoints and the components are learned from ``training`` alone.
    """
    runtime = Runtime(RuntimeSettings(device=experiment.train.device))
    autoencoder = _train(experiment, training, runtime)
    components = PCA(size, whiten=True, svd_solver="full")
    components.fit(_locate(autoencoder, training, runtime))

    described = components.transform(_locate(autoencoder, series, runtime))
    return replace(series, x=described.reshape(*series.x.shape[:2], size))
