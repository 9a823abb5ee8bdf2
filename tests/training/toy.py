"""A regression problem that trains in milliseconds, for the tests of the loop and its parts."""

import numpy as np
import torch
from torch import nn

from gar.models.heads import AttentionLayer
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage
from gar.training.runtime import Runtime

SAMPLES = 22
BATCH = 5
STEPS_PER_EPOCH = 4
EPOCHS = 3
WIDTH = 4


class Killed(Exception):
    """Stands for the end of the process."""


class Regression(nn.Module):
    """Fits noisy inputs, with a layer for Muon and one for AdamW. It remembers every call."""

    def __init__(self, killed_at=None):
        super().__init__()
        torch.manual_seed(0)
        self.attention = AttentionLayer(WIDTH, heads=1)
        self.output = nn.Linear(WIDTH, 1)
        self.killed_at = killed_at
        self.samples = []
        self.steps = []
        self.draws = []
        self.modes = []

    def forward(self, batch, step):
        if step.index == self.killed_at:
            raise Killed

        noise = step.noise.normal(batch["x"])
        self.samples.append(batch["number"].tolist())
        self.steps.append(step)
        self.draws.append(noise[0, 0, 0].item())
        self.modes.append(self.training)

        tokens = self.attention(batch["x"] + noise, noise.new_zeros(1))
        error = self.output(tokens.mean(1)) - batch["y"]
        return {"loss": error.square().mean(), "error": error.abs().mean()}


def make_data():
    random = np.random.default_rng(0)
    x = random.standard_normal((SAMPLES, 3, WIDTH), dtype=np.float32)
    return ArrayBatches(x=x, y=x[:, 0, :1], number=np.arange(SAMPLES))


def make_stage(objective, name="toy", validate=None, **schedule):
    settings = {"epochs": EPOCHS, "batch": BATCH, "lr": 0.01, **schedule}
    return Stage(name, objective, make_data(), Schedule(**settings), validate)


def make_checkpointer(folder=None, **settings):
    """By default it saves at every step."""
    defaults = {"device": "cpu", "checkpoint_seconds": 0, "tensorboard": False}
    runtime = Runtime(RuntimeSettings(**defaults | settings))
    if folder is not None:
        folder.mkdir(exist_ok=True)
    return Checkpointer(runtime, folder)


def weights_of(module):
    """A copy of all the module's weights, as one vector."""
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def scripted_validation(val_losses):
    """A ``validate`` that returns these losses, one after each epoch."""
    remaining = iter(val_losses)
    return lambda: {"val_loss": next(remaining)}
