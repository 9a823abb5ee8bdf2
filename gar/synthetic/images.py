"""From a series of images to a series of a few numbers, by keypoints that need no labels."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn

from gar.latent.keypoints import KeypointAutoencoder
from gar.synthetic.series import Series
from gar.synthetic.settings import Experiment
from gar.training.arrays import ArrayBatches
from gar.training.checkpointer import Checkpointer
from gar.training.loop import Stage, Step, fit
from gar.training.runtime import Runtime, RuntimeSettings
from gar.training.schedule import Schedule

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
