"""What a head is, and how to add one.

A head is a module that classifies latents. It is built as ``Head(spec)`` from a ``HeadSpec``, and
called as ``head(z, visible)``:

- ``z`` is ``[B, T, N, L]``, and is zero where an actor is missing.
- ``visible`` is boolean, ``[B, T, N]``.
- In a model with ``actors.ball``, the last of the N slots holds the ball.
- The result is the activity's logits, ``[B, C]``.

The penalty on the classifier's Jacobian differentiates a head twice. Torch's fused attention and
cuDNN's recurrent layers cannot be, so gar turns those kernels off while it differentiates a head.

A head may have two more attributes:

- With ``ordered = True``, it gets the actors from left to right. Otherwise they are in any order.
- With ``token_dim = W``, it returns the logits and a token for each actor, ``[B, N, W]``. gar can
  then train on the actors' annotated actions too.

When ``train.init`` starts from a model with other labels, a submodule called ``classify`` starts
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
        >>> HeadSpec(latent_dim=32, steps=10, actors=12, classes=8).settings.width
        64
    """

    latent_dim: int
    steps: int
    actors: int
    classes: int
    settings: HeadSettings = field(default_factory=HeadSettings)


HeadFactory = Callable[[HeadSpec], nn.Module]
Factory = TypeVar("Factory", bound=HeadFactory)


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
    if not isinstance(name, str):
        raise TypeError('register_head needs a name, as in @register_head("my-head").')

    def register(factory: Factory) -> Factory:
        if isinstance(factory, nn.Module) or not callable(factory):
            cause = f"it is an instance of {type(factory).__name__}"
            raise bad_input(f"head '{name}'", cause, "Register the class, which gar then builds.")
        if not accepts(factory, ["spec"]):
            cause = "it cannot be built from one HeadSpec"
            raise bad_input(f"head '{name}'", cause, "Give it __init__(self, spec).")
        HEADS.add(name, factory)
        return factory

    return register


def build_head(spec: HeadSpec) -> nn.Module:
    """Return a new head of the kind that ``spec.settings`` names."""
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

    cuDNN's recurrent layers do not even have a first derivative in evaluation mode.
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
    logits_shape = [clips, classes]
    if token_dim is None:
        if _shapes(output) == logits_shape:
            return
        expected = f"logits of the shape {logits_shape}"
        fix = "Return [B, spec.classes]. To return tokens as well, give the head a token_dim."
    else:
        tokens_shape = [clips, actors, token_dim]
        if _shapes(output) == (logits_shape, tokens_shape):
            return
        expected = f"logits {logits_shape} with tokens {tokens_shape}"
        fix = "Return [B, spec.classes] and [B, N, token_dim], or take away the head's token_dim."
    raise bad_input(f"head '{name}'", f"it returned {_shapes(output)} and not {expected}", fix)


def _shapes(output: Any) -> Any:
    """Return a tensor's shape, a tuple of those of several, or else the name of the type."""
    if isinstance(output, Tensor):
        return list(output.shape)
    if isinstance(output, tuple | list):
        return tuple(_shapes(part) for part in output)
    return type(output).__name__


# Self-attention over a set of people.


EXCLUDED = -1e4
"""A score so low that it never wins a softmax or a maximum. It is finite even in float16."""

HIDDEN_FACTOR = 2
"""How many times wider than a token the feed-forward network is inside."""


class AttentionLayer(nn.Module):
    """A pre-norm transformer layer over a set of N tokens, some of which may be missing.

    It is written out because PyTorch's fused attention has no second derivative, which training
    with a penalty on the Jacobian needs. The names of its parts are keys of saved models.

    Arguments:
        width: the size of a token, W.
        heads: the number of attention heads, H, which must divide W.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),  # to a query, a key and a value
        )
        self.mix = nn.Linear(width, width)
        self.update = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, HIDDEN_FACTOR * width),
            nn.SiLU(),
            nn.Linear(HIDDEN_FACTOR * width, width),
        )

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        """Return the updated tokens, ``[B, N, W]``.

        Arguments:
            tokens: ``[B, N, W]``.
            bias: ``[B, 1, N, 1]``, 0 for a member of the set and ``EXCLUDED`` for a missing one.
        """
        tokens = tokens + self._attend(tokens, bias)
        return tokens + self.update(tokens)

    def _attend(self, tokens: Tensor, bias: Tensor) -> Tensor:
        queries, keys, values = self._queries_keys_values(tokens)
        scale = queries.shape[-1] ** -0.5

        # A row for each key and a column for each query is quicker on a CPU than the usual layout.
        scores = keys @ queries.mT * scale + bias  # [B, H, N, N]
        weights = scores.softmax(dim=-2)
        by_head = weights.mT @ values  # [B, H, N, W/H]
        joined = by_head.transpose(1, 2).flatten(2)  # [B, N, W]
        return self.mix(joined)

    def _queries_keys_values(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Return the queries, the keys and the values, each ``[B, H, N, W/H]``."""
        norm = self.project[0]
        linear = cast(nn.Linear, self.project[1])

        # The keys get no bias. The softmax would cancel it, so its gradient would be nothing but
        # rounding error, which Adam would blow up.
        query_bias, key_bias, value_bias = linear.bias.chunk(3)
        bias = torch.cat([query_bias, torch.zeros_like(key_bias), value_bias])

        projected = functional.linear(norm(tokens), linear.weight, bias)  # [B, N, 3W]
        split = projected.unflatten(-1, (3, self.heads, -1))  # [B, N, 3, H, W/H]
        stacked = split.permute(2, 0, 3, 1, 4).contiguous()  # [3, B, H, N, W/H]
        return stacked.unbind()


# The default classifier, which needs no order of the actors.


TREND_RIDGE = 0.1
"""Shrinks the trend towards zero for an actor who is seen at few steps."""

LATER_STEP_PENALTY = 1e-3
"""Of two steps that are equally near the key frame, this lets the earlier one win."""


def _relative_time(z: Tensor) -> Tensor:
    """Return each step's time ``[T, 1]``: -1 at the first step and 0 at the key frame."""
    steps = z.shape[1]
    key_frame = steps // 2
    offsets = torch.arange(steps, device=z.device, dtype=z.dtype) - key_frame
    return offsets[:, None] / max(key_frame, 1)


def _anchor_weights(time: Tensor, visible: Tensor) -> Tensor:
    """Return ``[B, T, N]``: one at each actor's visible step nearest the key frame, else zero."""
    distance = time.abs() + LATER_STEP_PENALTY * time
    distance = torch.where(visible, distance, torch.inf)
    nearest = distance.argmin(1, keepdim=True)
    steps = torch.arange(len(time), device=time.device)[:, None]
    return (visible & (steps == nearest)).to(time.dtype)


def _mean_and_trend_weights(time: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights ``[B, T, N]`` of the mean and of the slope over the visible steps."""
    seen = visible.to(time.dtype)
    mean = seen / seen.sum(1, keepdim=True).clamp(min=1)

    mean_time = (mean * time).sum(1, keepdim=True)
    centred_time = (time - mean_time) * seen
    sum_of_squares = centred_time.square().sum(1, keepdim=True)
    return mean, centred_time / (sum_of_squares + TREND_RIDGE)


class TimePooling(nn.Module):
    """Makes one token for each actor from the steps at which it is visible.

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
        """Map ``z [B, T, N, L]`` to tokens ``[B, N, W]``."""
        time = _relative_time(z)
        anchor = _anchor_weights(time, visible)
        mean, trend = _mean_and_trend_weights(time, visible)
        weights = torch.stack([anchor, mean - anchor, trend])

        hidden = functional.silu(self.embed(z) + self.when[:, None])
        pooled = torch.einsum("kbtn,btnw->bnkw", weights, hidden)
        at_anchor = pooled[:, :, 0]
        movement = pooled[:, :, 1:].flatten(2)
        return self.anchor(at_anchor) + movement @ self.motion


class AttentionHead(nn.Module):
    """Pools each actor over time, lets the actors attend to each other, and pools them all."""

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
        """Map ``z [B, T, N, L]`` to logits ``[B, C]`` and tokens ``[B, N, W]``."""
        present = visible.any(1)[..., None].to(z.dtype)  # [B, N, 1]
        bias = (1 - present) * EXCLUDED

        tokens = self.over_time(z, visible)
        for layer in self.layers:
            tokens = layer(tokens, bias[:, None])
        tokens = self.norm(tokens)

        count = present.sum(1).clamp(min=1)
        mean = (tokens * present).sum(1) / count
        anyone = present.amax(1)
        peak = (tokens + bias).amax(1) * anyone
        return self.classify(torch.cat([mean, peak], dim=-1)), tokens


# The classifier of the InterLatent paper.


class MLPHead(nn.Module):
    """ŷ = MLP(Concat(z(1:T))), with the actors in order from left to right.

    An actor's token is its latents at the key frame.
    """

    ordered = True

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.token_dim = spec.latent_dim
        inputs = spec.steps * spec.actors * spec.latent_dim
        layers = mlp(inputs, spec.classes, spec.settings.width, spec.settings.depth)
        self.network = layers[:-1]
        self.classify = layers[-1]

    def forward(self, z: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """Map ``z [B, T, N, L]`` to logits ``[B, C]`` and tokens ``[B, N, L]``."""
        hidden = self.network(z.flatten(1))
        key_frame = z.shape[1] // 2
        return self.classify(hidden), z[:, key_frame]
