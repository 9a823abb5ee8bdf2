"""Finding a poor fit of the regimes by its held-out likelihood, and training it out of that."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import torch

from gar.latent.flow_encoder import FlowEncoder
from gar.latent.regimes import RegimePrior
from gar.latent.repairs import better_axes, spare_regime, split_busiest_regime, turn
from gar.synthetic.fitting import Fitted, train_on
from gar.synthetic.series import Series

SPLIT = "split"
TURN = "turn"

STEP_SHARE = 1 / 3
"""After a split, training goes on for this share of a new fit's steps."""

BLUR_SHARE = 0.2
"""Training goes on with this share of a new fit's input noise, to keep what has been learned."""


def _encoder(fitted: Fitted) -> FlowEncoder:
    assert isinstance(fitted.model.encoder, FlowEncoder)
    return fitted.model.encoder


def _prior(fitted: Fitted) -> RegimePrior:
    assert isinstance(fitted.model.prior, RegimePrior)
    return fitted.model.prior


def _copy(fitted: Fitted) -> Fitted:
    """Return a fit to repair."""
    copy = replace(fitted, model=deepcopy(fitted.model))
    first_width, last_width = fitted.experiment.model.noise
    _encoder(copy).widths = (max(BLUR_SHARE * first_width, last_width), last_width)
    return copy


def repairs(fitted: Fitted, train: Series, validation: Series) -> Iterator[tuple[str, Fitted]]:
    """Yield repaired copies of a flow with regimes, each with the name of its last repair.

    While a regime is spare and splitting helps, the busiest regime is split and training goes on.
    The latents are then turned if there are better axes, which needs no training. The caller
    chooses among the results. Other models get no repairs.
    """
    settings = fitted.experiment.train
    method = fitted.experiment.model
    is_regime_flow = method.encoder == "flow" and method.prior.kind == "regime"
    if not (settings.repair and settings.steps and is_regime_flow):
        return

    torch.manual_seed(settings.seed)
    steps = math.ceil(STEP_SHARE * settings.steps)

    for attempt in range(method.prior.regimes):
        held_out_latents = fitted.latents(validation)
        spare = spare_regime(_prior(fitted), held_out_latents)
        if spare is None:
            break

        repaired = _copy(fitted)
        split_busiest_regime(_prior(repaired), held_out_latents, spare)
        train_on(repaired, train, f"after split {attempt + 1}", steps, settings.seed)
        yield SPLIT, repaired
        if repaired.held_out_loss(validation) >= fitted.held_out_loss(validation):
            break
        fitted = repaired

    if method.prior.shared:
        axes = better_axes(_prior(fitted), fitted.latents(train), fitted.latents(validation))
        if axes is not None:
            repaired = _copy(fitted)
            turn(_encoder(repaired), _prior(repaired), axes)
            yield TURN, repaired
