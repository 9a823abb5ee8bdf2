"""The config of an identifiability experiment."""

from pathlib import Path
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from gar.core.config import Overrides, Settings, load_config
from gar.latent.settings import LossWeights

MIN_STEPS = 3
"""The shortest sequence that can be fitted: two lags and the step that they lead to."""


class ProcessSettings(Settings):
    """The simulated process, ``process`` in a config. It is not used with your own series."""

    kind: Literal["intermittent", "gated", "regimes", "released", "cartpole", "cartpole-states"] = (
        "intermittent"
    )
    """In ``intermittent`` and ``gated``, latents go missing and come back. ``regimes`` switches
    between MLPs, and ``released`` switches as NCTRL's code does. ``cartpole`` gives 64x64 images,
    and ``cartpole-states`` the two states that they show."""
    sequences: int = Field(10_000, ge=10, le=10**7)
    """The number of sequences. A tenth choose between restarts and another tenth are scored."""
    steps: int = Field(9, ge=MIN_STEPS, le=10**5)
    """The number of steps in each sequence."""
    latents: int = Field(5, ge=2, le=256)
    """The number of true latents, N. CartPole always has two."""
    observed: int | None = Field(None, le=4096)
    """The number of observed values, K, which is at least N. The default is N."""
    missing: NonNegativeInt = 2
    """How many latents of the ``intermittent`` and ``gated`` processes are missing at each step."""
    stationary: bool = False
    """Each sequence keeps the same latents missing throughout. Otherwise they change at about
    one step in four."""
    regimes: int = Field(5, ge=2, le=100)
    """The number of regimes of the ``regimes`` and ``released`` processes. CartPole has five."""
    layers: int = Field(3, ge=1, le=32)
    """The number of linear maps that mix the latents, with the activation between them."""
    activation: Literal["leaky", "tanh"] = "leaky"
    """The activation in the mixing: LeakyReLU or tanh."""
    orthogonal: bool = True
    """The mixing's maps are orthogonal. Otherwise each is the best conditioned of many random
    matrices, which is harder to undo."""
    noise: NonNegativeFloat = 0.0
    """The noise added to the observations, as a share of their standard deviation."""

    @model_validator(mode="after")
    def _check_sizes(self) -> "ProcessSettings":
        if self.kind in ("intermittent", "gated") and self.missing >= self.latents:
            raise ValueError("process.missing must be less than process.latents")
        if self.observed is not None and self.observed < self.latents:
            raise ValueError("process.observed must be at least process.latents")
        return self


class PriorSettings(Settings):
    """The model's density over latent sequences, ``model.prior`` in a config."""

    kind: Literal[
        "support",
        "transition",
        "regime",
        "labelled-regime",
        "independent",
        "auxiliary",
        "slow",
        "adversarial",
    ] = "support"
    """``support`` infers which latents are active, and ``regime`` infers regimes. The others are
    the priors of InterLatent and TDRL (``transition``), NCTRL (``labelled-regime``), β-VAE
    (``independent``), iVAE (``auxiliary``), SlowVAE (``slow``) and LEAP (``adversarial``)."""
    width: int = Field(16, ge=1, le=1024)
    """The hidden units of the network that predicts each latent. ``labelled-regime`` doubles it."""
    bends: int = Field(0, ge=0, le=64)
    """The number of learned bends in each latent's noise distribution. With none it is Gaussian."""
    lags: int = Field(1, ge=1, le=64)
    """How many earlier steps a latent depends on."""
    regimes: int = Field(5, ge=2, le=200)
    """The number of regimes that the ``regime`` and ``labelled-regime`` priors look for."""
    shared: bool = True
    """In the ``regime`` prior, the latents of one regime read the same hidden layer."""
    strength: NonNegativeFloat = 0.002
    """The weight in the loss of the ``adversarial`` prior's penalty on dependent noise."""


class MethodSettings(Settings):
    """The model to fit, ``model`` in a config."""

    encoder: Literal["flow", "mlp", "cnn"] = "flow"
    """``flow`` is invertible and has an exact likelihood. ``mlp`` makes a VAE, and ``cnn`` a VAE
    for CartPole's images."""
    latents: PositiveInt | None = None
    """The number of latents to find. The default is the true number for a simulated process, and
    the number of observed values for your own series."""
    layers: int = Field(8, ge=0, le=128)
    """The layers of the flow, or the hidden layers of the MLP encoder, whose decoder has one
    fewer."""
    width: int = Field(64, ge=1, le=8192)
    """The units in each hidden layer of the MLP encoder and its decoder."""
    past: NonNegativeInt = 0
    """How many earlier steps the MLP encoder also sees, as in CaRiNG."""
    noise: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.01)
    """The standard deviation of the noise added to a flow's input, at the start and at the end of
    training."""
    keypoints: NonNegativeInt = 0
    """Describe images by this many learned keypoints, and fit the model to their principal
    components. The ``cnn`` encoder reads the images themselves, and does not use this."""
    linear_start: bool = False
    """Start a flow with the ``regime`` prior from a linear autoregressive HMM, which is fitted by
    expectation maximisation. It helps where the series moves smoothly."""
    infer_support: bool = False
    """With the ``mlp`` encoder, fit ``InterLatent(infer_support=True)``. Its encoder is then a flow
    of ``layers`` layers, and its decoder has two hidden layers."""
    given_support: bool = False
    """Tell the model which latents are truly active at each step."""
    prior: PriorSettings = PriorSettings()
    """The density over latent sequences."""
    weights: LossWeights = LossWeights()
    """The weights of the terms in a VAE's loss. A flow does not use them."""

    @model_validator(mode="after")
    def _check_encoder(self) -> "MethodSettings":
        if self.infer_support and (self.encoder != "mlp" or self.past):
            raise ValueError("model.infer_support needs model.encoder=mlp and model.past=0")
        if self.encoder == "flow" and self.prior.kind in ("labelled-regime", "adversarial"):
            raise ValueError(f"the prior {self.prior.kind} cannot train with model.encoder=flow")
        return self

    @property
    def penalty(self) -> float:
        """The sum of the weights of the penalties that are in use."""
        if self.encoder == "flow":
            return 0.0
        weights = self.weights
        return weights.decoder + weights.transition_rows + weights.transition_columns


class FitSettings(Settings):
    """How the model is trained, ``train`` in a config."""

    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of the simulated process, of the split and of training."""
    steps: NonNegativeInt = 3000
    """The optimiser steps in each restart, rounded up to whole epochs. With none, a flow model is
    FastICA."""
    batch: PositiveInt = 48
    """The number of sequences in a batch."""
    lr: PositiveFloat = 1e-2
    """The learning rate at its peak."""
    weight_decay: NonNegativeFloat = 0.0
    """The optimiser's weight decay."""
    restarts: PositiveInt = 1
    """How many times to train from new weights. The best held-out likelihood is kept."""
    repair: bool = False
    """Try to take a flow with the ``regime`` prior out of a poor optimum, by splitting regimes and
    turning the latents. A repair is kept only if it raises the held-out likelihood."""
    keypoint_epochs: PositiveInt = 2
    """The passes over the training images in which ``model.keypoints`` are learned."""
    window: int = Field(32, ge=MIN_STEPS)
    """Longer recordings are cut into pieces of this many steps for training."""
    device: str = "cpu"
    """The device to train on, such as ``cpu`` or ``cuda``."""


class Experiment(Settings):
    """The whole config of ``gar identify``."""

    process: ProcessSettings = ProcessSettings()
    """The process to simulate when no data is given."""
    model: MethodSettings = MethodSettings()
    """The model to fit."""
    train: FitSettings = FitSettings()
    """How the model is trained."""
    search: list[dict[str, Any]] = []  # noqa: RUF012 - pydantic copies defaults
    """Sets of ``key.path: value`` changes that ``--search`` tries. Of those whose held-out
    likelihood is within a standard error of the best, the most penalised is kept."""


class Scenario(Settings):
    """One process, and the methods to compare on it."""

    overrides: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    """The ``key.path=value`` changes made to every method's config, such as process.missing=1."""
    methods: list[str] = Field(min_length=1)
    """The presets or YAML files to run."""
    seeds: list[int] | None = Field(None, min_length=1)
    """Its own seeds, in place of the table's."""


class Table(Settings):
    """The config of a table of experiments."""

    seeds: list[int] = Field(min_length=1)
    """Each method runs once with each of these seeds, and the table holds the medians."""
    scenarios: dict[str, Scenario]
    """The scenarios, under the titles that the table gives them."""
    settings: dict[str, list[str]] = {}  # noqa: RUF012 - pydantic copies defaults
    """For a method, the ``key.path=value`` changes made to its config in every scenario."""
    lead_of: str | None = None
    """A method whose lead in MCC over each other one is reported, with a paired 95% interval."""


def load_experiment(name: str | Path, overrides: Overrides = ()) -> Experiment:
    """Load a preset or a YAML file, and apply the ``key.path=value`` overrides."""
    return load_config(Experiment, "identify", name, overrides)
