"""Which optimizer trains each parameter, and the Muon optimizer."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from gar.models.heads import AttentionLayer
from gar.models.reader import AmongOthers, OverTime
from gar.training.config import Schedule

MUON_LAYERS = (AttentionLayer, AmongOthers, OverTime)


def build_optimizers(
    module: nn.Module, trained: set[nn.Parameter], schedule: Schedule
) -> list[Optimizer]:
    """Return AdamW, and Muon if it has anything to train. A group's peak rate is its ``peak``."""
    for_muon: set[nn.Parameter] = set()
    for layer in module.modules():
        if schedule.optimizer == "muon" and isinstance(layer, MUON_LAYERS):
            for_muon.update(each for each in layer.parameters() if each.ndim == 2)

    # A checkpoint knows a parameter by its place in these groups, so their order must stay.
    alike = defaultdict(list)
    for name, parameter in module.named_parameters():
        if parameter in trained:
            peak = schedule.backbone_lr if "backbone." in name else schedule.lr
            decay = schedule.weight_decay if parameter.ndim > 1 else 0.0
            alike[parameter in for_muon, peak, decay].append(parameter)

    adamw_groups: list[dict[str, Any]] = []
    muon_groups: list[dict[str, Any]] = []
    for (uses_muon, peak, decay), parameters in alike.items():
        groups = muon_groups if uses_muon else adamw_groups
        groups.append({"params": parameters, "peak": peak, "weight_decay": decay})

    # The fused kernel is the quickest, but takes no channels-last weights. foreach has to be
    # asked for then, as torch goes one tensor at a time once it is told that fused is false.
    for_adamw = trained - for_muon
    has_kernels = all(each.device.type in ("cpu", "cuda") for each in for_adamw)
    fused = has_kernels and all(each.is_contiguous() for each in for_adamw)
    adamw = AdamW(adamw_groups, fused=fused, foreach=has_kernels and not fused)
    adamw.register_load_state_dict_post_hook(_lay_out_state_as_parameters)
    return [adamw, Muon(muon_groups)] if muon_groups else [adamw]


def _lay_out_state_as_parameters(optimizer: Optimizer) -> None:
    """A checkpoint's tensors are contiguous, and the kernels need each one's layout to match."""
    for parameter, state in optimizer.state.items():
        for name, values in state.items():
            if values.shape == parameter.shape and values.stride() != parameter.stride():
                state[name] = torch.empty_like(parameter).copy_(values)


class Muon(Optimizer):
    """Moves each matrix along its Nesterov momentum, made orthogonal.

    ``torch.optim.Muon`` works matrix by matrix in bfloat16. CPUs without that type emulate it very
    slowly, and its rounding makes runs on one and on two processes drift apart. This one takes all
    the matrices of one shape together, in their own type. Each needs a gradient at every step.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float = 0.95) -> None:
        super().__init__(groups, defaults={"lr": 0.0, "weight_decay": 0.0, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            directions: dict[torch.Size, dict[Tensor, Tensor]] = defaultdict(dict)
            for matrix in group["params"]:
                assert matrix.grad is not None, "every matrix must take part in the loss"
                state = self.state[matrix]
                if "momentum" not in state:
                    state["momentum"] = torch.zeros_like(matrix)
                average = state["momentum"].lerp_(matrix.grad, 1 - group["momentum"])
                directions[matrix.shape][matrix] = matrix.grad.lerp(average, group["momentum"])

            for shape, of_matrix in directions.items():
                updates = orthogonalised(torch.stack(list(of_matrix.values())))
                # An orthogonal matrix has a root mean square of 1 / √(its longer side). AdamW's
                # update has about 0.2, and matching that lets both share one rate.
                step_size = group["lr"] * 0.2 * max(shape) ** 0.5
                for matrix, update in zip(of_matrix, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"])
                    matrix.sub_(update, alpha=step_size)


def orthogonalised(matrices: Tensor, steps: int = 5) -> Tensor:
    """Return ``matrices [K, R, C]`` with their singular values pushed towards one.

    Each Newton-Schulz step is X ← aX + (bG + cG²)X, where G = XXᵀ. These coefficients make small
    values grow fast, so that five steps bring all but the very smallest to between 0.7 and 1.2.
    """
    rows, columns = matrices.shape[-2:]
    if rows > columns:
        return orthogonalised(matrices.mT, steps).mT  # the transpose has the smaller G

    # The steps converge only from singular values of at most 1, and none exceeds the norm.
    x = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    a = 3.4445
    b = -4.7750
    c = 2.0315
    for _ in range(steps):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x
