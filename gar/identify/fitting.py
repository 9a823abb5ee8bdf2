"""Fitting a latent model to a series, and using the fitted model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from gar.core.devices import threads
from gar.core.noise import Noise
from gar.identify.baselines import LatentModel, build_model
from gar.identify.regimes import RegimePrior, start_from_linear_regimes
from gar.identify.series import Series
from gar.identify.settings import Experiment
from gar.latent.flow_encoder import FlowEncoder, FlowModel
from gar.latent.interlatent import logged_terms
from gar.latent.observed import Observed
from gar.training.checkpoint import Checkpointer
from gar.training.config import RuntimeSettings, Schedule
from gar.training.loop import ArrayBatches, Stage, Step, fit
from gar.training.runtime import Runtime


def fit_once(experiment: Experiment, series: Series, size: int, restart: int) -> "Fitted":
    """Train a new model of ``size`` latents on ``series``. Each ``restart`` has other weights."""
    settings = experiment.train
    seed = 1000 * settings.seed + restart  # so that two experiments' seeds do not meet
    runtime = Runtime(RuntimeSettings(device=settings.device))

    torch.manual_seed(seed)
    model = build_model(experiment.model, series.x.shape[-1], size)
    if isinstance(model.encoder, FlowEncoder):
        model.encoder.whitening.fit(series.x[series.visible], seed % 2**32)
        if experiment.model.linear_start and isinstance(model.prior, RegimePrior):
            observed = Observed.of(torch.tensor(series.x[:, :, None]).float())
            start_from_linear_regimes(model.encoder, model.prior, observed)

    fitted = Fitted(model, experiment, runtime)
    fitted.train(series, f"restart {restart + 1}", settings.steps, seed)
    return fitted


@dataclass
class Fitted:
    """A model, with the experiment and the runtime that it is trained in."""

    model: LatentModel
    experiment: Experiment
    runtime: Runtime

    def train(self, series: Series, name: str, steps: int, seed: int) -> None:
        """Train the model in place for that many steps, as the stage ``name``."""
        settings = self.experiment.train
        steps_per_epoch = max(1, len(series.x) // settings.batch)
        schedule = Schedule(
            epochs=math.ceil(steps / steps_per_epoch),
            batch=settings.batch,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            warmup=0.2,
        )
        stage = Stage(name, _Objective(self.model), self._data(series), schedule)

        # More threads only slow small tensors down.
        with threads(torch.get_num_threads() if series.holds_images else 1):
            fit(stage, Checkpointer(self.runtime), seed)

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

        # The negative ELBO with β = 1 and the Gaussian noise that fits best, which can compare
        # models that were trained with different weights.
        size = self.model.input_dim
        squared_error = max(means["reconstruction"], 1e-12)
        return size / 2 * (1 + math.log(2 * math.pi * squared_error / size)) + means["kl"]

    def standard_error(self, series: Series) -> float:
        """Return that of ``held_out_loss``, from its spread over ten parts of the series."""
        count = len(series.x)
        if count < 2:
            return 0.0
        parts = np.array_split(np.arange(count), min(count, 10))
        losses = [self.held_out_loss(series.take(rows)) for rows in parts]
        return float(np.std(losses, ddof=1) / math.sqrt(len(parts)))

    @torch.no_grad()
    def infer(self, series: Series) -> dict[str, np.ndarray]:
        """Return ``z [B, T, L]``, and the states that the prior infers.

        Those are ``support [B, T, L]``, or ``regime [B, T]`` and its ``transitions [R, R]``. At a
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
            inferred["regime"][~series.visible] = -1
            inferred["transitions"] = transitions[0]
        return inferred

    @torch.no_grad()
    def latents(self, series: Series) -> Observed:
        """Return the latents ``[B, T, 1, L]`` of the first sequences, as a prior reads them."""
        count = max(1, 60_000 // series.x.shape[1])  # enough steps to tell what is wrong with a fit
        batches = list(self._batches(series.take(slice(count))))
        z = torch.cat([self.model.encoder.encode(observed) for observed in batches])
        visible = torch.cat([observed.visible for observed in batches])
        return Observed(z, visible)

    def _data(self, series: Series) -> ArrayBatches:
        """Return what the model may see: ``x``, ``visible``, and the support if it is told that."""
        x = series.x if series.holds_images else series.x.astype(np.float32)
        arrays = {"x": x, "visible": series.visible}
        if self.experiment.model.given_support and series.support is not None:
            arrays["support"] = series.support
        single_block = {name: values[:, :, None] for name, values in arrays.items()}
        return ArrayBatches(**single_block)

    def _batches(self, series: Series) -> Iterator[Observed]:
        """Go through the series in order, in batches whose memory is bounded."""
        count, steps = series.x.shape[:2]
        batch_size = max(1, 4096 // steps)
        if series.holds_images:
            batch_size = min(batch_size, 32)
        batches = np.split(np.arange(count), range(batch_size, count, batch_size))
        return map(_observe, self.runtime.load(self._data(series), batches, False))


class _Objective(nn.Module):
    def __init__(self, model: LatentModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: dict[str, Tensor], step: Step) -> dict[str, Tensor]:
        return _loss_terms(self.model, _observe(batch), step.noise, step.progress)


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
