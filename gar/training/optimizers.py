"""From a loss to new weights: which optimizer trains each parameter, and how an update is made."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from gar.models.heads import AttentionLayer
from gar.training.config import Schedule

# The Muon optimizer: momentum whose update is made orthogonal.
#
# ``torch.optim.Muon`` works matrix by matrix in bfloat16. CPUs without that type emulate it very
# slowly, and its rounding makes runs on one and on two processes drift apart. This one takes all
# the
# matrices of one shape together, in the parameters' own type.
#
# Shapes: K matrices of R rows and C columns.


MOMENTUM = 0.95
"""The share of the running average of the gradients that is kept at each step."""

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The a, b and c of the polynomial as + bs³ + cs⁵, which is applied to each singular value s.

They make small values grow fast, at the price of ending near 1 and not exactly on it.
"""

NEWTON_SCHULZ_STEPS = 5
"""Enough to bring all but the very smallest singular values to between about 0.7 and 1.2."""

MIN_NORM = 1e-7
"""Keeps a matrix of zeros from being divided by zero."""

ADAMW_UPDATE_RMS = 0.2
"""The usual root mean square of AdamW's update. Muon matches it, so both can share one rate."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return ``matrices [K, R, C]`` with their singular values pushed towards one.

    Each Newton-Schulz step is X ← aX + (bG + cG²)X, where G = XXᵀ.
    """
    rows, columns = matrices.shape[-2:]
    if rows > columns:
        return orthogonalised(matrices.mT).mT  # the transpose has the smaller G

    # The steps converge only from singular values of at most 1, and none exceeds the norm.
    norms = matrices.norm(dim=(-2, -1), keepdim=True)
    x = matrices / norms.clamp(min=MIN_NORM)

    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)  # bG + cG²
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Moves each matrix along its Nesterov momentum, made orthogonal.

    Arguments:
        groups: Parameter groups, each with its ``params`` and optionally its ``lr`` and decoupled
            ``weight_decay``, which are otherwise zero. Every parameter is a matrix ``[R, C]``, and
            must have a gradient at every step.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, defaults={"lr": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update every parameter from its gradient."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                by_shape[parameter.shape].append(parameter)

            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["weight_decay"])

    def _update(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        """Update K parameters of one shape."""
        directions = [self._advance_momentum(parameter) for parameter in parameters]
        updates = orthogonalised(torch.stack(directions))  # [K, R, C]

        # The root mean square of an orthogonal matrix is one over the root of its longer side.
        longer_side = max(updates.shape[-2:])
        step_size = lr * ADAMW_UPDATE_RMS * longer_side**0.5

        for parameter, update in zip(parameters, updates, strict=True):
            parameter.mul_(1 - lr * weight_decay)
            parameter.sub_(update, alpha=step_size)

    def _advance_momentum(self, parameter: nn.Parameter) -> Tensor:
        """Add the gradient to its running average, and return Nesterov's direction ``[R, C]``."""
        gradient = parameter.grad
        assert gradient is not None, "every matrix that Muon trains must take part in the loss"

        state = self.state[parameter]
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(parameter)

        average = state["momentum"]
        average.lerp_(gradient, 1 - MOMENTUM)
        return gradient.lerp(average, MOMENTUM)


KERNEL_DEVICES = ("cpu", "cuda")
"""Where AdamW can update many parameters in one call."""


class Updater:
    """Updates the parameters of a module that require a gradient.

    Arguments:
        module: What is trained. It must already be on ``device``.
        schedule: Gives the optimizer, its rates and the largest norm of the gradient.
        device: Where the module computes.
        scale_loss: Whether to scale the loss up, so that float16 gradients do not underflow.

    Attributes:
        optimizers: AdamW, followed by Muon if it has anything to train.
        scaler: Scales the loss. It does nothing unless ``scale_loss`` is true.
    """

    def __init__(
        self, module: nn.Module, schedule: Schedule, device: torch.device, scale_loss: bool = False
    ) -> None:
        self.parameters = [each for each in module.parameters() if each.requires_grad]
        self.max_norm = schedule.clip
        self.optimizers = build_optimizers(module, schedule)
        self.scaler = torch.amp.GradScaler(device.type if scale_loss else "cpu", enabled=scale_loss)
        self._foreach = device.type != "mps"  # on MPS, torch clips one tensor at a time
        self._overflowed = False

    def backward(self, loss: Tensor) -> None:
        """Add the gradients of ``loss`` to those that the parameters already hold."""
        self.scaler.scale(loss).backward()

    def clip_gradients(self) -> bool:
        """Limit the norm of the gradients, and return whether training can go on with them.

        It can if they are finite. It also can if the loss is scaled, since the scaler expects an
        overflow now and then. ``step`` then skips the update and lowers the scale.
        """
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.max_norm, foreach=self._foreach)
        self._overflowed = not norm.isfinite()
        return self.scaler.is_enabled() or not self._overflowed

    def step(self, rate: float) -> None:
        """Update the weights at ``rate`` times each peak learning rate, and clear the gradients."""
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate
            # The scaler would skip only the optimizer whose own gradients overflowed, but
            # clipping by their common norm has spoilt those of the other too.
            if not self._overflowed:
                self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()


class _Treatment(NamedTuple):
    """How a parameter is trained. Parameters that are treated alike form one group."""

    uses_muon: bool
    peak_lr: float
    weight_decay: float


def build_optimizers(module: nn.Module, schedule: Schedule) -> list[Optimizer]:
    """Return AdamW, and Muon if it has anything to train.

    Each parameter group holds its peak learning rate as ``peak``.
    """
    adamw_groups = []
    muon_groups = []
    for treatment, parameters in _group_parameters(module, schedule).items():
        group: dict[str, Any] = {
            "params": parameters,
            "peak": treatment.peak_lr,
            "weight_decay": treatment.weight_decay,
        }
        if treatment.uses_muon:
            muon_groups.append(group)
        else:
            adamw_groups.append(group)

    optimizers: list[Optimizer] = [_build_adamw(adamw_groups)]
    if muon_groups:
        optimizers.append(Muon(muon_groups))
    return optimizers


def _build_adamw(groups: list[dict[str, Any]]) -> AdamW:
    """Return AdamW in the quickest form that suits the parameters.

    Channels-last weights are updated by ``foreach`` kernels. These have to be asked for, because
    torch goes one tensor at a time once it is told that ``fused`` is false.
    """
    parameters = [parameter for group in groups for parameter in group["params"]]
    has_kernels = all(parameter.device.type in KERNEL_DEVICES for parameter in parameters)
    fused = has_kernels and all(parameter.is_contiguous() for parameter in parameters)
    adamw = AdamW(groups, fused=fused, foreach=has_kernels and not fused)
    adamw.register_load_state_dict_post_hook(_lay_out_state_as_parameters)
    return adamw


def _lay_out_state_as_parameters(optimizer: Optimizer) -> None:
    """A checkpoint's tensors are contiguous, and the kernels need each one's layout to match."""
    for parameter, state in optimizer.state.items():
        for name, values in state.items():
            if values.shape == parameter.shape and values.stride() != parameter.stride():
                state[name] = torch.empty_like(parameter).copy_(values)


def _group_parameters(
    module: nn.Module, schedule: Schedule
) -> dict[_Treatment, list[nn.Parameter]]:
    """Sort the parameters that require a gradient by how they are trained.

    A checkpoint knows a parameter's optimizer state by its place in these groups. Stored
    checkpoints therefore depend on their order, which is that of first appearance in ``module``.
    """
    for_muon = _attention_matrices(module) if schedule.optimizer == "muon" else set()

    groups = defaultdict(list)
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        in_backbone = "backbone." in name
        decays = parameter.ndim > 1  # biases and the gains of norms do not
        treatment = _Treatment(
            uses_muon=parameter in for_muon,
            peak_lr=schedule.backbone_lr if in_backbone else schedule.lr,
            weight_decay=schedule.weight_decay if decays else 0.0,
        )
        groups[treatment].append(parameter)
    return groups


def _attention_matrices(module: nn.Module) -> set[nn.Parameter]:
    matrices: set[nn.Parameter] = set()
    for layer in module.modules():
        if isinstance(layer, AttentionLayer):
            matrices.update(each for each in layer.parameters() if each.ndim == 2)
    return matrices
