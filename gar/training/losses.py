"""Running a recogniser over a set of clips."""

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

# Applying a config's random changes to a batch. The dataset has already flipped its clips.


STRONGEST_BOX_NOISE = 1.5
"""With ``vary_boxes``, a clip gets up to this many times the measured noise."""


def _keep_key_frame_only(visible: Tensor, chance: float, noise: Noise) -> Tensor:
    steps = visible.shape[1]
    is_key_frame = torch.arange(steps, device=visible.device) == steps // 2
    stays_whole = noise.uniform(visible, 1, 1) >= chance
    return visible & (is_key_frame[:, None] | stays_whole)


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


def augment(batch: Batch, settings: Augmentation, noise: Noise) -> Batch:
    """Return a changed copy of ``batch``. Its ball, if it has one, moves with the camera."""
    changed = dict(batch)
    visible = batch["visible"]
    if settings.key_frame_only:
        visible = _keep_key_frame_only(visible, settings.key_frame_only, noise)

    if "boxes" in batch:
        boxes = batch["boxes"]
        aspect = batch["aspect"]
        if settings.camera != CameraNoise():
            boxes = change_camera(boxes, visible, aspect, settings.camera, noise)
            if "ball" in batch:
                changed["ball"] = follow_camera(batch["ball"], batch["boxes"], boxes, visible)
        if settings.boxes != BoxNoise():
            strength = STRONGEST_BOX_NOISE * noise.uniform(aspect) if settings.vary_boxes else None
            boxes, visible, is_bystander = imitate_detector(
                boxes, visible, aspect, settings.boxes, noise, strength
            )
            changed["actions"] = batch["actions"].masked_fill(is_bystander, NO_ACTION)
        changed["boxes"] = boxes

    if settings.hide:
        hidden_share = settings.hide * noise.uniform(visible, 1, 1)
        visible = hide_actors(visible, hidden_share, noise)
    changed["visible"] = visible
    return changed


# Keeping a model near the one that its training starts from, without that model's training data.
#
# Two things do so. Distillation asks for the old answers on clips that are changed so much that
# they
# stand for other footage. Interpolation then takes the weights part of the way back, as WiSE-FT
# does
# (Wortsman et al., "Robust fine-tuning of zero-shot models", CVPR 2022).


@dataclass(frozen=True)
class Anchor:
    """The model that training starts from, and how firmly a new one is held to it.

    It is no module, so the training loop neither changes nor saves it.

    Attributes:
        start: That model.
        settings: The config's ``train.anchor``.
        new_clips: The number of training clips.
    """

    start: Recogniser
    settings: Anchoring
    new_clips: int

    @property
    def weight(self) -> float:
        """The weight of ``divergence`` in the loss. More new clips move the model further."""
        return self.settings.clips / max(self.new_clips, 1)

    def divergence(self, model: Recogniser, batch: Batch, noise: Noise) -> Tensor:
        """Return KL(start ‖ model), as a mean over the members and over changed clips."""
        changes = self.settings.augment
        batch = with_training_ball(batch, model.info, changes.ball, noise)
        batch = augment(batch, changes, noise)
        with torch.no_grad():
            old = _log_probabilities(self.start.to(model.device), batch)
        new = _log_probabilities(model, batch)
        return kl_div(new, old, reduction="batchmean", log_target=True)

    @torch.no_grad()
    def pull_back(self, model: Recogniser) -> None:
        """Move the weights of ``model`` towards those of the start."""
        old_weights = self.start.state_dict()
        for name, weights in model.state_dict().items():
            if weights.is_floating_point():
                weights.lerp_(old_weights[name].to(weights), self.settings.interpolate)


def _log_probabilities(model: Recogniser, batch: Batch) -> Tensor:
    """Return ``[M * B, C]``, for each member of the head and each clip."""
    actors = model.describer(batch)
    logits, _ = model.classify(model.encode(actors), actors)
    return logits.flatten(0, 1).log_softmax(-1)


# The losses of a recogniser's two phases.
#
# Each objective returns its terms by the names that a run's log gives them. ``trained`` lists the
# modules that learn, and the training loop holds the others still.


TRIAL_CLIPS = 2
"""A head is tried on so many clips, as batch normalisation cannot train on one."""


class LatentObjective(nn.Module):
    """Phase 1: Eq. 10, without labels.

    The backbone stays fixed, or it could make its features trivial to rebuild.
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


CLIPS_AT_ONCE = 128
"""The batch for clips from the cache. Clips with images go one at a time."""

TEMPERATURE_BOUNDS = (0.25, 4.0)
"""On a few val clips that are all right, the best temperature would otherwise be zero."""


@torch.no_grad()
def map_batches(
    function: Callable[[Batch, int], Tensor], data: ClipDataset, runtime: Runtime
) -> np.ndarray:
    """Return ``function(batch, index of its first clip)`` for all the clips, in their order.

    The processes share the batches out, so each clip is computed exactly once.
    """
    batch_size = 1 if data.pixels else CLIPS_AT_ONCE
    starts = range(batch_size, len(data), batch_size)
    all_batches = np.split(np.arange(len(data)), starts)
    own_batches = all_batches[runtime.rank :: runtime.processes]

    own_results = []
    loader = runtime.load(data, own_batches, data.pixels)
    for items, batch in zip(own_batches, loader, strict=True):
        first = int(items[0])
        own_results.append((first, function(batch, first).cpu().numpy()))

    results = dict(runtime.gather(own_results))
    return np.concatenate([results[first] for first in sorted(results)])


def validation_metrics(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Return the accuracy, the temperature that calibrates best, and the cross-entropy with it."""
    clips = np.arange(len(labels))

    def cross_entropy(temperature: float) -> float:
        log_probabilities = log_softmax(logits.astype(float) / temperature, axis=1)
        return -float(log_probabilities[clips, labels].mean())

    best = minimize_scalar(cross_entropy, bounds=TEMPERATURE_BOUNDS, method="bounded")
    is_right = logits.argmax(1) == labels
    return {
        "val_loss": float(best.fun),
        "val_mca": 100 * float(is_right.mean()),
        "temperature": float(best.x),
    }
