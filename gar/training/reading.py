"""Training a reader in InterLatent's two phases.

phase 1   Eq. 10, without labels
phase 2   the cross-entropy of each answer + λ jacobian + λ' Eq. 10
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from gar.core.devices import keeping_random_state, seed_cpu
from gar.latent.interlatent import Loss, logged_terms
from gar.latent.networks import column_norms
from gar.models.features import Actors, Batch
from gar.models.reader import Reader, Reading
from gar.models.recogniser import Recogniser
from gar.models.settings import ReaderSettings
from gar.perception.tracks import NO_ACTION
from gar.training.checkpoint import Checkpointer
from gar.training.config import ReaderTraining, TrainConfig
from gar.training.loop import Stage, Step, fit
from gar.training.runtime import Batches, Runtime

# Each answer's weight. Its term is a mean over all steps, so those that few steps have weigh more.
WEIGHTS = {
    "skill": 4,
    "team": 2,
    "toucher": 4,
    "plays": 1.5,
    "winner": 1,
    "in_play": 1,
    "end_view": 0.5,
}
JACOBIAN_EVERY = 16
VAL_SIGHTS = 256


def new_reader(settings: ReaderSettings, seed: int) -> Reader:
    with keeping_random_state():
        seed_cpu(seed)
        reader = Reader(settings)
        if reader.backbone is not None:
            reader.backbone.load_pretrained()
    return reader


def train_reader(
    model: Recogniser, sights: Batches, config: TrainConfig, checkpointer: Checkpointer
) -> None:
    """Take the reader of ``model`` through both phases."""
    settings = config.reader
    reader = model.reader
    assert settings is not None
    assert reader is not None
    if reader.latent is not None and settings.latent.epochs:
        phase_1 = Stage(
            "reader/latent",
            LatentObjective(model),
            sights,
            settings.latent,
            has_images=True,
            trained=[reader.latent],
        )
        fit(phase_1, checkpointer, config.train.seed)

    runtime = checkpointer.runtime
    phase_2 = Stage(
        "reader/classifier",
        ReadingObjective(model, settings, runtime),
        sights,
        settings.classifier,
        # Val is simulated, so it cannot choose among readers that are adapted to real play.
        validate=(lambda: _validate(reader, sights, settings, runtime)) if settings.model else None,
        has_images=True,
        trained=[part for part in reader.children() if part is not reader.backbone],
    )
    fit(phase_2, checkpointer, config.train.seed)


class LatentObjective(nn.Module):
    """Phase 1. It holds the whole ``model``, so that a checkpoint has all the weights."""

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        reader = self.model.reader
        assert reader is not None and reader.latent is not None
        loss = _equation_10(reader, reader.actors(batch), step, steps=10)
        return logged_terms(loss, reader.latent.weights)


class ReadingObjective(nn.Module):
    """Phase 2."""

    def __init__(self, model: Recogniser, settings: ReaderTraining, runtime: Runtime) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.runtime = runtime

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        reader = self.model.reader
        settings = self.settings
        assert reader is not None
        actors = reader.actors(batch)
        with self.runtime.autocast(enabled=True):
            z = reader.encode(actors).requires_grad_()
            reading = reader.read(z, actors, batch)
        terms = entropies(reading, batch, actors)
        loss = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()

        # |J_c|₂,₁ a step, where J_c = ∂ the skills' logits / ∂ z(1:T).
        if settings.jacobian and step.index % JACOBIAN_EVERY == 0:
            norms = column_norms(reading.skill.flatten(1), z, step.noise)
            terms["jacobian"] = norms.float().sum((2, 3)).mean()
            loss = loss + settings.jacobian * JACOBIAN_EVERY * terms["jacobian"]

        if settings.joint and reader.latent is not None:
            terms["latent"] = _equation_10(reader, actors, step, steps=4).total
            loss = loss + settings.joint * terms["latent"]

        return {"loss": loss, **terms}


def entropies(reading: Reading, batch: Batch, actors: Actors) -> dict[str, Tensor]:
    """Return each answer's cross-entropy. A step whose answer is not known adds nothing."""
    within = batch["within"]
    people = actors.visible[:, :, :-1]
    terms = {}
    for name, logits in reading._asdict().items():
        targets = batch[name]
        if targets.is_floating_point():
            known = targets.isfinite()
            losses = binary_cross_entropy_with_logits(
                logits, targets.nan_to_num(), reduction="none"
            )
        else:
            known = targets != NO_ACTION
            losses = cross_entropy(logits.mT, targets, reduction="none")

        if name == "plays":
            losses = losses * people / people.sum(2, keepdim=True).clamp(min=1)
        elif name == "end_view":
            known = known & people.any(2)
        terms[name] = ((losses * known).reshape(*within.shape, -1).sum(2) * within).mean()
    return terms


def _equation_10(reader: Reader, actors: Actors, step: Step, steps: int) -> Loss:
    """Take it over a few steps from the middle of each sight, since its Jacobians are costly."""
    assert reader.latent is not None
    first = (actors.visible.shape[1] - steps) // 2
    x = actors.features[:, first : first + steps].detach()  # or an appearance would fade away
    visible = actors.visible[:, first : first + steps]
    return reader.latent.loss(x, visible, actors.kind, generator=step.noise)


@torch.no_grad()
def _validate(
    reader: Reader, sights: Batches, settings: ReaderTraining, runtime: Runtime
) -> dict[str, float]:
    count = min(VAL_SIGHTS, settings.sights)
    totals = []
    for batch in runtime.load(sights, np.array_split(range(count), 1 + count // 17), False):
        actors = reader.actors(batch)
        reading = reader.read(reader.encode(actors), actors, batch)
        terms = entropies(reading, batch, actors)
        totals.append([term.item() for term in terms.values()])
    means = np.mean(totals, axis=0)
    by_answer = {f"val_{name}": mean for name, mean in zip(terms, means.tolist(), strict=True)}
    return {"val_loss": float(means @ [WEIGHTS[name] for name in terms]), **by_answer}
