"""The losses of a recogniser's two phases.

Each objective returns its terms by the names that a run's log gives them. ``trained`` lists the
modules that learn, and the training loop holds the others still.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gar.core.devices import keeping_random_state
from gar.core.errors import GarError, bad_input
from gar.features.batch import Batch
from gar.features.extractor import Actors
from gar.latent.loss import logged_terms
from gar.latent.penalties import column_norms
from gar.recognition.heads import differentiable_kernels
from gar.recognition.model import Recogniser
from gar.registry import SPORTS
from gar.tracking.tracks import NO_ACTION
from gar.training.anchoring import Anchor
from gar.training.augment import augment, with_training_ball
from gar.training.config import TrainSettings
from gar.training.loop import Step
from gar.training.runtime import Runtime

TRIAL_CLIPS = 2
"""A head is tried on so many clips, as batch normalisation cannot train on one."""


class LatentObjective(nn.Module):
    """Phase 1: Eq. 10, without labels.

    The backbone stays fixed, or it could make its features trivial to rebuild.

    Example:
        >>> from gar.recognition.store import load_model
        >>> model = load_model("bundled")
        >>> LatentObjective(model, TrainSettings()).trained == [model.latent]
        True
    """

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__()
        self.model = model
        self.settings = settings

    @property
    def trained(self) -> list[nn.Module]:
        assert self.model.latent is not None
        return [self.model.latent]

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        latent = self.model.latent
        assert latent is not None
        batch = with_training_ball(batch, self.model.info, self.settings.augment.ball, step.noise)
        batch = augment(batch, self.settings.augment, step.noise)
        actors = self.model.describer(batch)
        x, visible = self.model.observe(actors)
        loss = latent.loss(x, visible, actors.kind, generator=step.noise)
        return logged_terms(loss, latent.weights)


def _action_head(model: Recogniser) -> nn.Linear | None:
    """Return the layer from an actor's token to its action, if the model's sport has actions."""
    actions = SPORTS[model.info.sport].actions
    if not actions:
        return None
    if model.token_dim is None:
        cause = "it gives no token for each actor, so it cannot learn their actions"
        fix = "Set train.actions=0, or give the head a token_dim and return tokens too."
        raise bad_input(f"head '{model.info.model.head.kind}'", cause, fix)
    return nn.Linear(model.token_dim, len(actions))


def check_head(model: Recogniser, settings: TrainSettings, device: torch.device) -> None:
    """Run the head once on ``device``, so that a broken one fails before any slow work."""
    spec = model.head_spec
    shape = [TRIAL_CLIPS, spec.steps, spec.actors, spec.latent_dim]
    name = f"head '{spec.settings.kind}'"
    model.heads.to(device)
    with keeping_random_state(), torch.enable_grad(), differentiable_kernels():
        if settings.actions:
            _action_head(model)
        z = torch.randn(shape).to(device).requires_grad_()
        visible = torch.ones_like(z[..., 0], dtype=torch.bool)
        try:
            logits, _ = model.classify(z, Actors(z, visible, position=None))
        except GarError:
            raise
        except Exception as error:
            error.add_note(f"The {name} was called as head(z, visible), with z of shape {shape}.")
            raise

    if not logits.requires_grad:
        fix = "Compute them from z with torch, and do not detach them."
        raise bad_input(name, "its logits have no gradient", fix)


class ClassifierObjective(nn.Module):
    """Phase 2: the cross-entropy plus λ |J_c|₂,₁, where J_c = ∂ logits / ∂ z(1:T).

    Attributes:
        actions: Predicts each actor's annotated action, as a second target. It is not saved.
        anchor: The model whose answers are distilled, as a further term.

    Example:
        >>> from gar.recognition.store import load_model
        >>> from gar.training.runtime import RuntimeSettings
        >>> model = load_model("bundled")
        >>> settings = TrainSettings(freeze_encoder=True)
        >>> objective = ClassifierObjective(model, settings, Runtime(RuntimeSettings()))
        >>> objective.trained == [model.heads]
        True
    """

    def __init__(
        self,
        model: Recogniser,
        settings: TrainSettings,
        runtime: Runtime,
        anchor: Anchor | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.runtime = runtime
        self.anchor = anchor
        self.actions = _action_head(model) if settings.actions else None

    @property
    def trained(self) -> list[nn.Module]:
        modules: list[nn.Module] = [self.model.heads]
        latent = self.model.latent
        if latent is not None:
            if not self.settings.freeze_encoder:
                modules.append(latent.encoder)
            if self.settings.joint or self.model.carries_latents:
                modules.append(latent.prior)
            if self.settings.joint:
                modules.append(latent.decoder)
        backbone = self.model.describer.backbone
        if backbone is not None and backbone.settings.finetune:
            modules.append(backbone)
        if self.actions is not None:
            modules.append(self.actions)
        return modules

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        settings = self.settings
        with self.runtime.autocast("pixels" in batch):
            unchanged = self.model.describer.embed_pixels(batch)
        batch = with_training_ball(unchanged, self.model.info, settings.augment.ball, step.noise)
        batch = augment(batch, settings.augment, step.noise)
        actors = self.model.describer(batch)
        z = self.model.encode(actors).requires_grad_()
        with differentiable_kernels():
            logits, tokens = self.model.classify(z, actors)

        loss = self._cross_entropy(logits, batch["label"])
        terms = {"entropy": loss}

        if settings.jacobian and step.index % settings.jacobian_every == 0:
            projection = None if settings.jacobian_exact else step.noise
            norms = column_norms(logits.mean(0), z, projection)
            terms["jacobian"] = norms.sum() / len(z)
            loss = loss + settings.jacobian * settings.jacobian_every * terms["jacobian"]

        if settings.joint and self.model.latent is not None:
            x, visible = self.model.observe(actors)
            # The backbone must not learn to make its features easy to rebuild.
            latent = self.model.latent.loss(x.detach(), visible, actors.kind, generator=step.noise)
            terms["latent"] = latent.total
            loss = loss + settings.joint * terms["latent"]

        if self.actions is not None and "actions" in batch:
            never_seen = ~batch["visible"].any(1)
            targets = batch["actions"].masked_fill(never_seen, NO_ACTION)
            assert tokens is not None
            player_tokens = tokens[:, :, : targets.shape[1]]
            terms["actions"] = _action_loss(self.actions(player_tokens), targets)
            loss = loss + settings.actions * terms["actions"]

        if self.anchor is not None and self.anchor.weight:
            terms["distil"] = self.anchor.divergence(self.model, unchanged, step.noise)
            loss = loss + self.anchor.weight * terms["distil"]
        return {"loss": loss, **terms}

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Score each member's ``logits [M, B, C]`` by itself, so that the members stay apart."""
        targets = labels.repeat(len(logits))
        smoothing = self.settings.smoothing
        return cross_entropy(logits.flatten(0, 1), targets, label_smoothing=smoothing)


def _action_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Average the cross-entropy of ``logits [M, B, N, K]`` within each clip, then over clips."""
    targets = targets.repeat(len(logits), 1)
    per_actor = cross_entropy(logits.flatten(0, 1).mT, targets, reduction="none")
    annotated = (targets != NO_ACTION).sum(1).clamp(min=1)
    return (per_actor.sum(1) / annotated).mean()
