"""Loss terms of a user's own, which either phase can add to its loss."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from torch import Tensor, nn

from gar.core.errors import bad_input
from gar.core.noise import Noise
from gar.core.registry import LOSS_TERMS
from gar.models.heads import HeadSpec
from gar.models.recogniser import Recogniser

Term = TypeVar("Term", bound=Callable[..., Any])


class LossInputs(NamedTuple):
    """What a loss term is given, for B clips of T steps with N slots.

    Attributes:
        z: The mean latents ``[B, T, N, L]``, which are zero where an actor is missing.
        x: The actors' features ``[B, T, N, D]``, likewise.
        visible: ``[B, T, N]``, false where an actor is missing.
        kind: ``[N]``, 0 for a player, 1 for the ball and 2 for the scene, or None if all play.
        logits: ``[B, C]``, or None in phase 1.
        labels: ``[B]``, or None in phase 1.
        model: The whole model. Its ``latent`` is the ``InterLatent``.
        noise: Its ``normal(like)`` and ``uniform(like)`` draw random numbers that are the same
            however a batch is divided, and after a run is resumed.

    Example:
        >>> def small_latents(inputs: LossInputs):
        ...     return inputs.z.square().mean()
    """

    z: Tensor
    x: Tensor
    visible: Tensor
    kind: Tensor | None
    logits: Tensor | None
    labels: Tensor | None
    model: Recogniser
    noise: Noise


def register_loss(name: str) -> Callable[[Term], Term]:
    """Return a decorator that offers a term as ``train.losses.PHASE.name=WEIGHT``.

    The phase is ``latent`` or ``classifier``. The term is a function from ``LossInputs`` to one
    number, which should be a mean over the clips. A term with weights is an ``nn.Module`` that is
    built from a ``HeadSpec``. It is trained with its phase, and is not saved with the model.

    Example:
        >>> @register_loss("smooth")
        ... def smooth(inputs):
        ...     both = inputs.visible[:, 1:] & inputs.visible[:, :-1]
        ...     return (inputs.z.diff(dim=1).square().sum(-1) * both).mean()
    """
    return LOSS_TERMS.decorator(name, "inputs")


class OwnTerms(nn.Module):
    """The registered terms that one phase gives a weight."""

    def __init__(self, weights: Mapping[str, float], spec: HeadSpec) -> None:
        super().__init__()
        self.weights = {name: weight for name, weight in weights.items() if weight}
        entries = [LOSS_TERMS[name] for name in self.weights]
        self.terms = [entry(spec) if isinstance(entry, type) else entry for entry in entries]
        self.networks = nn.ModuleList(term for term in self.terms if isinstance(term, nn.Module))

    def added_to(self, terms: dict[str, Tensor], inputs: LossInputs) -> dict[str, Tensor]:
        """Return ``terms`` with these in its ``loss``, and each one for the log as ``own/NAME``."""
        terms = dict(terms)
        for (name, weight), term in zip(self.weights.items(), self.terms, strict=True):
            value = term(inputs)
            if not isinstance(value, Tensor) or value.ndim:
                found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
                fix = "Return a tensor with one number, such as a mean over the clips."
                raise bad_input(f"loss term '{name}'", f"it returned {found}", fix)
            terms[f"own/{name}"] = value.to(terms["loss"].dtype)
            terms["loss"] = terms["loss"] + weight * value
        return terms
