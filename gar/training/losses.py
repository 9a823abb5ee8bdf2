"""What a recogniser minimises in each phase, the augmentation of its clips, and its val loss.

    phase 1   Eq. 10, which is ``InterLatent.loss``
    phase 2   entropy + λ jacobian + λ' latent + λ'' actions + λ''' distil

terms.py adds a user's own terms to either phase. A term of the latent model itself, which
``gar identify`` should train too, goes in ``InterLatent.loss``, and its weight in ``LossWeights``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from gar.core.devices import keeping_random_state
from gar.core.errors import GarError, bad_input
from gar.core.noise import Noise
from gar.core.sport import SPORTS
from gar.datasets.augment import (
    change_camera,
    follow_camera,
    hide_actors,
    imitate_ball_tracker,
    imitate_detector,
)
from gar.datasets.loader import ClipDataset
from gar.datasets.settings import BallNoise, BoxNoise, CameraNoise
from gar.latent.interlatent import logged_terms
from gar.latent.networks import column_norms
from gar.models.ball import in_sight
from gar.models.features import Actors, Batch
from gar.models.heads import differentiable_kernels
from gar.models.recogniser import ModelInfo, Recogniser
from gar.perception.tracks import NO_ACTION
from gar.training.config import Anchoring, Augmentation, TrainSettings
from gar.training.loop import Step
from gar.training.runtime import Runtime
from gar.training.terms import LossInputs, OwnTerms

CLIPS_AT_ONCE = 128
"""The batch in validation and testing. Clips with images go one at a time."""


class LatentObjective(nn.Module):
    """Phase 1, without labels. The backbone is fixed, or it would make features easy to rebuild."""

    def __init__(self, model: Recogniser, settings: TrainSettings) -> None:
        super().__init__()
        assert model.latent is not None
        self.model = model
        self.settings = settings
        self.own = OwnTerms(settings.losses.latent, model.head_spec)
        self.trained: list[nn.Module] = [model.latent, self.own]

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        model = self.model
        settings = self.settings
        assert model.latent is not None
        batch = augmented(batch, model.info, settings.augment, step.noise)
        actors = model.describer(batch)
        x, visible = model.observe(actors)  # [B, T, N, D] and [B, T, N]

        equation_10 = model.latent.loss(x, visible, actors.kind, generator=step.noise)
        terms = logged_terms(equation_10, model.latent.weights)
        if not self.own.weights:
            return terms
        z = model.encode(actors)
        inputs = LossInputs(z, x, visible, actors.kind, None, None, model, step.noise)
        return self.own.added_to(terms, inputs)


class ClassifierObjective(nn.Module):
    """Phase 2, with labels. Its layer ``actions`` serves only the loss, and is not in the model."""

    def __init__(
        self,
        model: Recogniser,
        settings: TrainSettings,
        runtime: Runtime,
        anchor: "Anchor | None" = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.runtime = runtime
        self.anchor = anchor
        self.actions = _action_layer(model, settings)
        self.own = OwnTerms(settings.losses.classifier, model.head_spec)

        self.trained: list[nn.Module] = [model.heads, self.own]
        if model.latent is not None:
            if not settings.freeze_encoder:
                self.trained.append(model.latent.encoder)
            if settings.joint or model.carries_latents:
                self.trained.append(model.latent.prior)
            if settings.joint:
                self.trained.append(model.latent.decoder)
        backbone = model.describer.backbone
        if backbone is not None and backbone.settings.finetune:
            self.trained.append(backbone)
        if self.actions is not None:
            self.trained.append(self.actions)

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        model = self.model
        settings = self.settings
        with self.runtime.autocast("pixels" in batch):
            clean = model.describer.embed_pixels(batch)
        batch = augmented(clean, model.info, settings.augment, step.noise)
        actors = model.describer(batch)  # actors.visible is [B, T, N]
        z = model.encode(actors).requires_grad_()  # [B, T, N, L]
        with differentiable_kernels():
            logits, tokens = model.classify(z, actors)  # [M, B, C], for the head's M members

        # Each member is scored by itself, so that the members stay apart.
        labels = batch["label"].repeat(len(logits))
        loss = cross_entropy(logits.flatten(0, 1), labels, label_smoothing=settings.smoothing)
        terms = {"entropy": loss}

        # |J_c|₂,₁, where J_c = ∂ logits / ∂ z(1:T).
        if settings.jacobian and step.index % settings.jacobian_every == 0:
            projection = None if settings.jacobian_exact else step.noise
            terms["jacobian"] = column_norms(logits.mean(0), z, projection).sum() / len(z)
            loss = loss + settings.jacobian * settings.jacobian_every * terms["jacobian"]

        # Eq. 10. It is cut off from the backbone, for the reason that phase 1 holds that still.
        if settings.joint and model.latent is not None:
            x, visible = model.observe(actors)
            equation_10 = model.latent.loss(x.detach(), visible, actors.kind, generator=step.noise)
            terms["latent"] = equation_10.total
            loss = loss + settings.joint * terms["latent"]

        # The cross-entropy of each player's action.
        if self.actions is not None and "actions" in batch:
            assert tokens is not None
            players = tokens[:, :, : batch["actions"].shape[1]]
            terms["actions"] = _action_entropy(self.actions(players), batch)
            loss = loss + settings.actions * terms["actions"]

        # KL(starting model ‖ model).
        if self.anchor is not None and self.anchor.weight:
            terms["distil"] = self.anchor.divergence(model, clean, step.noise)
            loss = loss + self.anchor.weight * terms["distil"]

        terms = {"loss": loss, **terms}
        if not self.own.weights:
            return terms
        x, visible = model.observe(actors)
        answers = (logits.mean(0), batch["label"])
        inputs = LossInputs(z, x, visible, actors.kind, *answers, model, step.noise)
        return self.own.added_to(terms, inputs)


def _action_layer(model: Recogniser, settings: TrainSettings) -> nn.Linear | None:
    """Return the layer from an actor's token to its action, if there are actions to learn."""
    actions = SPORTS[model.info.sport].actions
    if not (settings.actions and actions):
        return None
    if model.token_dim is None:
        cause = "it gives no token for each actor, so it cannot learn their actions"
        fix = "Set train.actions=0, or give the head a token_dim and return tokens too."
        raise bad_input(f"head '{model.info.model.head.kind}'", cause, fix)
    return nn.Linear(model.token_dim, len(actions))


def _action_entropy(logits: Tensor, batch: Batch) -> Tensor:
    """Average over each clip's seen and annotated players, then over clips. ``[M, B, N, K]`` in."""
    never_seen = ~batch["visible"].any(1)
    targets = batch["actions"].masked_fill(never_seen, NO_ACTION).repeat(len(logits), 1)
    per_player = cross_entropy(logits.flatten(0, 1).mT, targets, reduction="none")
    annotated = (targets != NO_ACTION).sum(1).clamp(min=1)
    return (per_player.sum(1) / annotated).mean()


@dataclass(frozen=True)
class Anchor:
    """Keeps a model near its ``start``, without the data that the start was trained on.

    Distillation asks for the old answers on clips that are changed so much that they stand for
    other footage. Interpolation then takes the weights part of the way back, as WiSE-FT does
    (Wortsman et al., "Robust fine-tuning of zero-shot models", CVPR 2022).

    It is no module, so the training loop neither changes nor saves it.
    """

    start: Recogniser
    settings: Anchoring
    weight: float  # of ``divergence`` in the loss

    def divergence(self, model: Recogniser, batch: Batch, noise: Noise) -> Tensor:
        """Return KL(start ‖ model), as a mean over the members and over changed clips."""
        batch = augmented(batch, model.info, self.settings.augment, noise)

        def log_probabilities(network: Recogniser) -> Tensor:
            actors = network.describer(batch)
            logits, _ = network.classify(network.encode(actors), actors)
            return logits.flatten(0, 1).log_softmax(-1)

        with torch.no_grad():
            old = log_probabilities(self.start.to(model.device))
        return kl_div(log_probabilities(model), old, reduction="batchmean", log_target=True)

    @torch.no_grad()
    def pull_back(self, model: Recogniser) -> None:
        old_weights = self.start.state_dict()
        for name, weights in model.state_dict().items():
            if weights.is_floating_point():
                weights.lerp_(old_weights[name].to(weights), self.settings.interpolate)


def augmented(batch: Batch, info: ModelInfo, settings: Augmentation, noise: Noise) -> Batch:
    """Return a randomly changed copy of ``batch``. The dataset has already flipped its clips."""
    batch = with_training_ball(batch, info, settings.ball, noise)
    changed = dict(batch)
    visible = batch["visible"]
    if settings.key_frame_only:
        steps = visible.shape[1]
        is_key_frame = torch.arange(steps, device=visible.device) == steps // 2
        stays_whole = noise.uniform(visible, 1, 1) >= settings.key_frame_only
        visible = visible & (is_key_frame[:, None] | stays_whole)

    if "boxes" in batch:
        boxes = batch["boxes"]
        aspect = batch["aspect"]
        if settings.camera != CameraNoise():
            boxes = change_camera(boxes, visible, aspect, settings.camera, noise)
            if "ball" in batch:
                changed["ball"] = follow_camera(batch["ball"], batch["boxes"], boxes, visible)
        if settings.boxes != BoxNoise():
            strength = 1.5 * noise.uniform(aspect) if settings.vary_boxes else None
            boxes, visible, is_bystander = imitate_detector(
                boxes, visible, aspect, settings.boxes, noise, strength
            )
            changed["actions"] = batch["actions"].masked_fill(is_bystander, NO_ACTION)
        changed["boxes"] = boxes

    if settings.hide:
        hidden_share = settings.hide * noise.uniform(visible, 1, 1)
        visible = hide_actors(visible, hidden_share, noise)
    if settings.scene and "scene" in batch:
        hides_scene = noise.uniform(visible, 1) < settings.scene
        changed["hides_scene"] = hides_scene.expand(visible.shape[:2])
    changed["visible"] = visible
    return changed


def with_training_ball(batch: Batch, info: ModelInfo, settings: BallNoise, noise: Noise) -> Batch:
    """Return the batch with each clip's own ball or else a simulated one, as a tracker finds it.

    A simulated ball is made from the label. It exists only here, and never in a dataset, so no
    validation or test can meet one.
    """
    if info.actors.ball is None:
        return batch
    path = batch["ball"]
    times = path.new_tensor(info.actors.ball.offset_seconds)
    if settings.simulate:
        simulated = SPORTS[info.sport].simulate_ball(batch, info.labels, times, noise)
        has_own = in_sight(path).any(1)
        path = torch.where(has_own[:, None, None], path, simulated)
    path = imitate_ball_tracker(
        path, times, batch["boxes"], batch["visible"], batch["aspect"], settings, noise
    )
    return {**batch, "ball": path}


def check_head(model: Recogniser, settings: TrainSettings, device: torch.device) -> None:
    """Run the head once on ``device``, so that a broken one fails before any slow work."""
    spec = model.head_spec
    shape = [2, spec.steps, spec.actors, spec.latent_dim]  # batch norm cannot train on one clip
    name = f"head '{spec.settings.kind}'"
    model.heads.to(device)
    with keeping_random_state(), torch.enable_grad(), differentiable_kernels():
        _action_layer(model, settings)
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


def validate(model: Recogniser, data: ClipDataset, runtime: Runtime) -> dict[str, float]:
    def logits_of(batch: Batch, _: int) -> Tensor:
        with runtime.autocast("pixels" in batch):
            batch = model.describer.embed_pixels(batch)
        return model.logits(batch)

    return validation_metrics(map_batches(logits_of, data, runtime), data.targets)


def validation_metrics(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Return the accuracy, the temperature that calibrates best, and the cross-entropy with it."""

    def entropy(temperature: float) -> float:
        log_probabilities = log_softmax(logits.astype(float) / temperature, axis=1)
        return -float(log_probabilities[np.arange(len(labels)), labels].mean())

    # On a few clips that are all right, the best temperature would be zero without bounds.
    best = minimize_scalar(entropy, bounds=(0.25, 4.0), method="bounded")
    accuracy = 100 * float((logits.argmax(1) == labels).mean())
    return {"val_loss": float(best.fun), "val_mca": accuracy, "temperature": float(best.x)}


@torch.no_grad()
def map_batches(
    function: Callable[[Batch, int], Tensor], data: ClipDataset, runtime: Runtime
) -> np.ndarray:
    """Return ``function(batch, index of its first clip)`` for all the clips, in their order.

    The processes share the batches out, so each clip is computed exactly once.
    """
    size = 1 if data.pixels else CLIPS_AT_ONCE
    batches = np.split(np.arange(len(data)), range(size, len(data), size))
    own_batches = batches[runtime.rank :: runtime.processes]

    own_results = []
    for items, batch in zip(own_batches, runtime.load(data, own_batches, data.pixels), strict=True):
        first = int(items[0])
        own_results.append((first, function(batch, first).cpu().numpy()))
    results = dict(runtime.gather(own_results))
    return np.concatenate([results[first] for first in sorted(results)])
