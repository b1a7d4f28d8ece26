"""Muon (Jordan et al., 2024) for the hidden layers' matrices, and AdamW for all else, as one optimiser.

Muon takes a matrix's momentum M = U S V^T and steps along U V^T. Every direction of the gradient then learns at the
same pace, and new layers settle in far fewer steps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.adamw import adamw

LEAST_RANK = 16
"""A matrix with fewer rows or columns has too few directions to gain from it."""

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""Five rounds of s -> a s + b s^3 + c s^5 take any singular value between 0.002 and 1 to between 0.68 and 1.2."""


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.Optimizer):
    """Weight decay is decoupled, and spares biases and norms.

    Args:
        muon: Whether matrices take Muon's step. Switch it off for pretrained and output layers, in `custom_keys`.
        muon_rms: The root mean square of that step, in learning rates. AdamW's is about 0.2.
        betas: AdamW's. The first is Muon's momentum too.
    """

    def __init__(
        self,
        params: Iterable,
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        muon: bool = True,
        muon_rms: float = 0.4,
    ) -> None:
        defaults = dict(lr=lr, weight_decay=weight_decay, betas=betas, eps=eps, muon=muon, muon_rms=muon_rms)
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # MMEngine gives each parameter a group of its own. Those that are treated alike take their step together.
        by_muon, by_adamw = defaultdict(list), defaultdict(list)
        for group in self.param_groups:
            for parameter in group['params']:
                if parameter.grad is None:
                    continue
                decay = group['weight_decay'] if parameter.ndim > 1 else 0.0
                if group['muon'] and _rank(parameter) >= LEAST_RANK:
                    by_muon[group['lr'], decay, group['betas'][0], group['muon_rms'], _rank(parameter)].append(
                        parameter
                    )
                else:
                    by_adamw[(group['lr'], decay, *group['betas'], group['eps'])].append(parameter)
        for (lr, decay, momentum, rms, _), matrices in by_muon.items():
            self._muon_step(matrices, lr, decay, momentum, rms)
        for settings, parameters in by_adamw.items():
            self._adamw_step(parameters, *settings)
        return loss

    def _muon_step(self, parameters: list[Tensor], lr: float, decay: float, momentum: float, rms: float) -> None:
        gradients, averages = _gradients(parameters), self._kept('exp_avg', parameters)
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        looking_ahead = torch._foreach_lerp(gradients, averages, momentum)  # Nesterov's momentum
        directions = orthogonalised([direction.flatten(1) for direction in looking_ahead])
        torch._foreach_mul_(parameters, 1 - lr * decay)
        for parameter, direction in zip(parameters, directions):
            parameter.add_(direction.reshape_as(parameter), alpha=-lr * rms * max(direction.shape) ** 0.5)

    def _adamw_step(
        self, parameters: list[Tensor], lr: float, decay: float, beta1: float, beta2: float, eps: float
    ) -> None:
        is_fused = parameters[0].device.type == 'cpu' and torch.__version__ >= '2.4'
        for parameter in parameters:
            self.state[parameter].setdefault('step', torch.zeros(()))
        adamw(
            parameters,
            _gradients(parameters),
            self._kept('exp_avg', parameters),
            self._kept('exp_avg_sq', parameters),
            [],
            [self.state[parameter]['step'] for parameter in parameters],
            foreach=not is_fused,
            fused=is_fused,
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=lr,
            weight_decay=decay,
            eps=eps,
            maximize=False,
        )

    def _kept(self, name: str, parameters: list[Tensor]) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """About U V^T for each matrix U S V^T. Their shorter sides must be equally long.

    Each round multiplies X by a polynomial of X X^T. So the rounds can run on that small square alone, for all the
    matrices at once, and the long side of X is touched only twice.
    """
    wide = [matrix if len(matrix) <= matrix.shape[1] else matrix.T for matrix in matrices]
    gram = torch.stack([x @ x.T for x in wide])
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1).clamp(min=1e-30)[:, None, None]
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    gram, product = gram / squared_norm, identity * squared_norm.rsqrt()
    a, b, c = NEWTON_SCHULZ
    for rounds_left in reversed(range(5)):
        polynomial = torch.baddbmm(a * identity + b * gram, gram, gram, alpha=c)
        product = polynomial @ product
        if rounds_left:
            gram = polynomial @ gram @ polynomial
    return [(factor @ x) if x is matrix else (factor @ x).T for factor, x, matrix in zip(product, wide, matrices)]


def _rank(parameter: Tensor) -> int:
    """The shorter side of the matrix that has a row for each output channel."""
    return min(len(parameter), parameter.numel() // len(parameter)) if parameter.ndim > 1 else 0


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [parameter.grad for parameter in parameters if parameter.grad is not None]
