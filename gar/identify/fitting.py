"""Fitting a latent model to a series, and using the fitted model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gar.core.devices import threads
from gar.core.noise import Noise
from gar.identify.baselines import LatentModel, build_model
from gar.identify.regimes import RegimePrior, start_from_linear_regimes
from gar.identify.series import Series
from gar.identify.settings import Experiment, FitSettings
from gar.latent.flow_encoder import FlowEncoder, FlowModel
from gar.latent.interlatent import logged_terms, negative_elbo
from gar.latent.observed import Observed
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime

# Choosing among fitted models by their likelihood on held-out sequences.


class Candidate(NamedTuple):
    """What is known of a fitted model without the true latents.

    Attributes:
        loss: Its negative log-likelihood on held-out sequences, or a bound on that.
        standard_error: That of the loss.
        penalty: The sum of the weights of the penalties with which it was trained.
    """

    loss: float
    standard_error: float
    penalty: float


def choose(candidates: Sequence[Candidate]) -> int:
    """Return the index of the most penalised candidate within a standard error of the best.

    This is the one-standard-error rule. The lowest loss alone would always favour the weakest
    penalty. Among equal penalties the lowest loss wins, and one that is not finite never does.
    """
    finite = {index: each for index, each in enumerate(candidates) if np.isfinite(each.loss)}
    if not finite:
        return 0
    best = min(finite.values(), key=lambda each: each.loss)
    limit = best.loss + best.standard_error

    as_good = [index for index, each in finite.items() if each.loss <= limit]
    return max(as_good, key=lambda index: (finite[index].penalty, -finite[index].loss))


STEPS_AT_ONCE = 4096
"""A fitted model reads about this many steps in one batch, which bounds its memory."""

IMAGE_SEQUENCES_AT_ONCE = 32
"""The same bound for sequences of images."""

SAMPLED_STEPS = 60_000
"""The latents of this many steps are enough to tell what is wrong with a fit."""

ERROR_PARTS = 10
"""The held-out sequences are divided into this many parts to find a standard error."""

WARMUP = 0.2
"""The share of training in which the learning rate rises."""

SEEDS_PER_EXPERIMENT = 1000
"""Each restart has a seed of its own, and two experiments' seeds do not meet."""

NO_REGIME = -1


def _as_batches(series: Series, given_support: bool) -> ArrayBatches:
    """Return what the model may see: ``x``, ``visible``, and the support if it is to be told."""
    x = series.x if series.holds_images else series.x.astype(np.float32)
    arrays = {"x": x, "visible": series.visible}
    if given_support and series.support is not None:
        arrays["support"] = series.support
    single_block = {name: values[:, :, None] for name, values in arrays.items()}
    return ArrayBatches(**single_block)


def _observe(batch: dict[str, Tensor]) -> Observed:
    x = batch["x"]
    if x.dtype == torch.uint8:
        x = x / 255
    return Observed(x, batch["visible"], batch.get("support"))


def _loss_terms(
    model: LatentModel, observed: Observed, noise: Noise, progress: float = 1.0
) -> dict[str, Tensor]:
    if isinstance(model, FlowModel):
        return {"loss": model.loss(observed, noise, progress)}
    loss = model.loss(
        observed.x, observed.visible, support=observed.support, generator=noise, progress=progress
    )
    return logged_terms(loss, model.weights)


class _Objective(nn.Module):
    def __init__(self, model: LatentModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        return _loss_terms(self.model, _observe(batch), step.noise, step.progress)


@dataclass
class Fitted:
    """A trained model, with the experiment and the runtime that it was trained in."""

    model: LatentModel
    experiment: Experiment
    runtime: Runtime

    @torch.no_grad()
    def held_out_loss(self, series: Series) -> float:
        """Return the negative log-likelihood of a step, or for a VAE a bound on it."""
        means: dict[str, float] = defaultdict(float)
        for index, observed in enumerate(self._batches(series)):
            count = len(observed.x)
            terms = _loss_terms(self.model, observed, Noise((index,), count))
            for name, value in terms.items():
                means[name] += float(value) * count / len(series.x)

        if isinstance(self.model, FlowModel):
            return means["loss"]
        return negative_elbo(means["reconstruction"], means["kl"], self.model.input_dim)

    def standard_error(self, series: Series) -> float:
        """Return that of ``held_out_loss``, from its spread over parts of the series."""
        count = len(series.x)
        if count < 2:
            return 0.0
        parts = np.array_split(np.arange(count), min(count, ERROR_PARTS))
        losses = [self.held_out_loss(series.take(rows)) for rows in parts]
        return float(np.std(losses, ddof=1) / math.sqrt(len(parts)))

    @torch.no_grad()
    def infer(self, series: Series) -> dict[str, np.ndarray]:
        """Return ``z [S, T, L]``, and the states that the prior infers.

        Those are ``support [S, T, L]``, or ``regime [S, T]`` and its ``transitions [R, R]``. At a
        dropped step, z is NaN and the regime is -1.
        """
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        for observed in self._batches(series):
            z = self.model.encoder.encode(observed)
            states = self.model.prior.states(z, observed)
            for name, values in {"z": z, **states}.items():
                parts[name].append(values.cpu().numpy())

        transitions = parts.pop("transitions", None)
        inferred = {name: np.concatenate(arrays)[:, :, 0] for name, arrays in parts.items()}
        inferred["z"][~series.visible] = np.nan
        if transitions is not None:
            inferred["regime"][~series.visible] = NO_REGIME
            inferred["transitions"] = transitions[0]
        return inferred

    @torch.no_grad()
    def latents(self, series: Series) -> Observed:
        """Return the latents ``[S, T, 1, L]`` of the first sequences, as a prior reads them."""
        count = max(1, SAMPLED_STEPS // series.x.shape[1])
        batches = list(self._batches(series.take(np.arange(len(series.x))[:count])))
        z = torch.cat([self.model.encoder.encode(observed) for observed in batches])
        visible = torch.cat([observed.visible for observed in batches])
        return Observed(z, visible)

    def _batches(self, series: Series) -> Iterator[Observed]:
        data = _as_batches(series, self.experiment.model.given_support)
        steps = series.x.shape[1]
        batch_size = max(1, STEPS_AT_ONCE // steps)
        if series.holds_images:
            batch_size = min(batch_size, IMAGE_SEQUENCES_AT_ONCE)

        starts = range(batch_size, len(data), batch_size)
        batches = np.split(np.arange(len(data)), starts)
        return map(_observe, self.runtime.load(data, batches, False))


def _schedule(settings: FitSettings, steps: int, sequences: int) -> Schedule:
    steps_per_epoch = max(1, sequences // settings.batch)
    return Schedule(
        epochs=math.ceil(steps / steps_per_epoch),
        batch=settings.batch,
        lr=settings.lr,
        weight_decay=settings.weight_decay,
        warmup=WARMUP,
    )


def train_on(fitted: Fitted, series: Series, name: str, steps: int, seed: int) -> None:
    """Train the model in place for that many steps, as the stage ``name``."""
    experiment = fitted.experiment
    data = _as_batches(series, experiment.model.given_support)
    schedule = _schedule(experiment.train, steps, len(data))
    stage = Stage(name, _Objective(fitted.model), data, schedule)

    # More threads only slow small tensors down.
    thread_count = torch.get_num_threads() if series.holds_images else 1
    with threads(thread_count):
        fit(stage, Checkpointer(fitted.runtime), seed)


def fit_once(experiment: Experiment, series: Series, size: int, restart: int) -> Fitted:
    """Train a new model of ``size`` latents on ``series``. Each ``restart`` has other weights."""
    settings = experiment.train
    seed = settings.seed * SEEDS_PER_EXPERIMENT + restart
    runtime = Runtime(RuntimeSettings(device=settings.device))

    torch.manual_seed(seed)
    model = build_model(experiment.model, series.x.shape[-1], size)
    if isinstance(model.encoder, FlowEncoder):
        model.encoder.whitening.fit(series.x[series.visible], seed % 2**32)
        if experiment.model.linear_start and isinstance(model.prior, RegimePrior):
            observed = Observed.of(torch.tensor(series.x[:, :, None]).float())
            start_from_linear_regimes(model.encoder, model.prior, observed)

    fitted = Fitted(model, experiment, runtime)
    train_on(fitted, series, f"restart {restart + 1}", settings.steps, seed)
    return fitted
