"""The classifiers that read the latents, and how to add one.

A head is built as ``Head(spec)``. ``head(z, visible)`` takes the latents ``[B, T, N, L]``, which
are zero where an actor is missing, and a boolean mask ``[B, T, N]``. It returns the logits
``[B, C]``. The ball and the scene, if the model sees them, have the last slots.

- With ``ordered = True``, it gets the actors from left to right. Otherwise they are in any order.
- With ``token_dim = W``, it returns the logits and a token for each actor, ``[B, N, W]``. gar can
  then train on the actors' annotated actions too.
- When ``train.init`` starts from a model with other labels, a submodule called ``classify`` starts
  afresh. Any other weight does so only if its shape has changed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from gar.core.errors import accepts, bad_input
from gar.core.registry import HEADS
from gar.latent.networks import mlp
from gar.models.settings import HeadSettings

EXCLUDED = -1e4  # a score that never wins a softmax or a maximum, and is finite in float16

Factory = TypeVar("Factory", bound=Callable[["HeadSpec"], nn.Module])


@dataclass(frozen=True)
class HeadSpec:
    """All that a head is built from.

    Attributes:
        latent_dim: The numbers that describe one actor at one step, L.
        steps: The steps in a clip, T.
        actors: The slots for actors, N.
        classes: The number of activities, C.
        settings: The config's ``model.head``, with ``width``, ``depth`` and your own ``options``.

    Example:
        Try a head on its own, before you train with it:

        >>> head = AttentionHead(HeadSpec(latent_dim=32, steps=10, actors=12, classes=8))
        >>> logits, tokens = head(torch.randn(2, 10, 12, 32), torch.ones(2, 10, 12, dtype=bool))
        >>> logits.shape, tokens.shape
        (torch.Size([2, 8]), torch.Size([2, 12, 64]))
    """

    latent_dim: int
    steps: int
    actors: int
    classes: int
    settings: HeadSettings = field(default_factory=HeadSettings)


class MLPHead(nn.Module):
    """The paper's classifier, ŷ = MLP(Concat(z(1:T))). A token is the latents at the key frame."""

    ordered = True

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.token_dim = spec.latent_dim
        inputs = spec.steps * spec.actors * spec.latent_dim
        layers = mlp(inputs, spec.classes, spec.settings.width, spec.settings.depth)
        self.network = layers[:-1]
        self.classify = layers[-1]

    def forward(self, z: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.network(z.flatten(1))
        return self.classify(hidden), z[:, z.shape[1] // 2]


class AttentionHead(nn.Module):
    """The default: pools each actor over time, lets them attend to each other, and pools them."""

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        settings = spec.settings
        width = settings.width
        self.token_dim = width
        self.over_time = TimePooling(spec.latent_dim, spec.steps, width)
        layers = [AttentionLayer(width, settings.heads) for _ in range(settings.depth)]
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(width)
        self.classify = nn.Linear(2 * width, spec.classes)

    def forward(self, z: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        present = visible.any(1)[..., None].to(z.dtype)  # [B, N, 1]
        bias = (1 - present) * EXCLUDED

        tokens = self.over_time(z, visible)
        for layer in self.layers:
            tokens = layer(tokens, bias[:, None])
        tokens = self.norm(tokens)

        mean = (tokens * present).sum(1) / present.sum(1).clamp(min=1)
        peak = (tokens + bias).amax(1) * present.amax(1)
        return self.classify(torch.cat([mean, peak], dim=-1)), tokens


class TimePooling(nn.Module):
    """Makes one token for each actor, ``[B, N, W]``, from the steps at which it is visible.

    The token is a projection of the anchor, which is the step nearest the key frame. To that are
    added projections of the mean's difference from the anchor, and of the linear trend. Both vanish
    for an actor who is seen once, so clips with tracks and clips with only a key frame train the
    same weights.
    """

    def __init__(self, latent_dim: int, steps: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(latent_dim, width)
        self.anchor = nn.Linear(width, width)
        self.when = nn.Parameter(torch.zeros(steps, width))  # an embedding of each step
        self.motion = nn.Parameter(torch.zeros(2 * width, width))

    def forward(self, z: Tensor, visible: Tensor) -> Tensor:
        key_frame = z.shape[1] // 2
        steps = torch.arange(z.shape[1], device=z.device)[:, None]
        time = (steps - key_frame).to(z.dtype) / max(key_frame, 1)  # [T, 1], from -1

        # The anchor, the mean and the trend are each a weighting [B, T, N] of the steps.
        distance = time.abs() + 1e-3 * time  # of two equally near steps, the earlier wins
        nearest = torch.where(visible, distance, torch.inf).argmin(1, keepdim=True)
        anchor = (visible & (steps == nearest)).to(z.dtype)
        seen = visible.to(z.dtype)
        mean = seen / seen.sum(1, keepdim=True).clamp(min=1)
        centred_time = (time - (mean * time).sum(1, keepdim=True)) * seen
        ridge = 0.1  # shrinks the trend of an actor who is seen at few steps
        trend = centred_time / (centred_time.square().sum(1, keepdim=True) + ridge)
        weights = torch.stack([anchor, mean - anchor, trend])

        hidden = functional.silu(self.embed(z) + self.when[:, None])
        pooled = torch.einsum("kbtn,btnw->bnkw", weights, hidden)
        at_anchor = pooled[:, :, 0]
        movement = pooled[:, :, 1:].flatten(2)
        return self.anchor(at_anchor) + movement @ self.motion


class AttentionLayer(nn.Module):
    """A pre-norm transformer layer over a set of N tokens, some of which may be missing.

    It is written out because torch's fused attention has no second derivative, which a penalty on
    the Jacobian needs. The names of its parts are keys of saved models.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.update = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, width),
        )

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        """Update ``tokens [B, N, W]``. ``bias [B, 1, N, 1]`` is 0, or ``EXCLUDED`` if missing."""
        norm = self.project[0]
        linear = cast(nn.Linear, self.project[1])

        # The keys get no offset. The softmax would cancel it, so its gradient would be nothing but
        # rounding error, which Adam would blow up.
        of_queries, of_keys, of_values = linear.bias.chunk(3)
        offset = torch.cat([of_queries, torch.zeros_like(of_keys), of_values])
        projected = functional.linear(norm(tokens), linear.weight, offset)
        split = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = split.contiguous().unbind()  # each [B, H, N, W/H]

        # A row for each key and a column for each query is quicker on a CPU than the usual layout.
        scores = keys @ queries.mT * queries.shape[-1] ** -0.5 + bias  # [B, H, N, N]
        attended = scores.softmax(dim=-2).mT @ values
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.update(tokens)


def register_head(name: str) -> Callable[[Factory], Factory]:
    """Return a decorator that offers a head as ``model.head.kind=name``.

    A saved model holds only the name, so register the head again before you load the model.

    Example:
        >>> @register_head("mean")
        ... class MeanHead(nn.Module):
        ...     def __init__(self, spec):
        ...         super().__init__()
        ...         self.classify = nn.Linear(spec.latent_dim, spec.classes)
        ...
        ...     def forward(self, z, visible):
        ...         count = visible.sum((1, 2)).clamp(min=1)
        ...         return self.classify(z.sum((1, 2)) / count[:, None])
        >>> HEADS["mean"] is MeanHead
        True
    """
    return HEADS.decorator(name, "spec")


def build_head(spec: HeadSpec) -> nn.Module:
    name = spec.settings.kind
    head = HEADS[name](spec)
    if not isinstance(head, nn.Module):
        cause = f"a {type(head).__name__} is not a torch module"
        raise bad_input(f"head '{name}'", cause, "Derive it from torch.nn.Module.")
    if not accepts(head.forward, ["z", "visible"]):
        cause = "its method 'forward' takes other arguments"
        raise bad_input(f"head '{name}'", cause, "Give it forward(self, z, visible).")
    return head


@contextmanager
def differentiable_kernels() -> Iterator[None]:
    """Turn off the fused kernels that have no second derivative, which a user's head may call.

    The penalty on the classifier's Jacobian differentiates a head twice. cuDNN's recurrent layers
    do not even have a first derivative in evaluation mode.
    """
    # cudnn.flags() would raise for anyone who has set cudnn.conv.fp32_precision.
    cudnn_was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cudnn.enabled = cudnn_was_enabled


def check_output(name: str, output: Any, z: Tensor, classes: int, token_dim: int | None) -> None:
    """Raise an error unless ``output`` is what the head called ``name`` must return for ``z``."""
    clips, _, actors, _ = z.shape
    logits = [clips, classes]
    tokens = [clips, actors, token_dim]
    if _shapes(output) == (logits if token_dim is None else (logits, tokens)):
        return
    if token_dim is None:
        expected = f"logits of the shape {logits}"
        fix = "Return [B, spec.classes]. To return tokens as well, give the head a token_dim."
    else:
        expected = f"logits {logits} with tokens {tokens}"
        fix = "Return [B, spec.classes] and [B, N, token_dim], or take away the head's token_dim."
    raise bad_input(f"head '{name}'", f"it returned {_shapes(output)} and not {expected}", fix)


def _shapes(output: Any) -> Any:
    """Return a tensor's shape, a tuple of those of several, or else the name of the type."""
    if isinstance(output, Tensor):
        return list(output.shape)
    if isinstance(output, tuple | list):
        return tuple(_shapes(part) for part in output)
    return type(output).__name__
