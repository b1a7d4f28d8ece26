"""Tells a run that has diverged from one whose float16 step merely overflowed."""

import torch
from mmengine.dist import all_reduce
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

PATIENCE = 10
"""Steps in a row that a loss scaler may skip for a loss that is not finite."""


class DivergenceWatch:
    """Every rank calls the same methods and gets the same answers, so the ranks stop together or not at all."""

    def __init__(self) -> None:
        self.bad_steps = 0
        self.statistics: list[Tensor] = []
        self.good_statistics: list[Tensor] = []

    def begin_epoch(self, runner: Runner) -> None:
        """A loss scaler keeps an overflow out of the weights, but not out of BatchNorm's running statistics."""
        if _has_scaler(runner):
            self.statistics = _running_statistics(runner.model)
            self.good_statistics = [tensor.clone() for tensor in self.statistics]

    def check_loss(self, runner: Runner, loss: Tensor) -> str | None:
        """The symptom, if training has to stop."""
        self.bad_steps = 0 if _finite_on_all_ranks([loss]) else self.bad_steps + 1
        if self.statistics and self.bad_steps:
            torch._foreach_copy_(self.statistics, self.good_statistics)
        elif self.statistics:
            torch._foreach_copy_(self.good_statistics, self.statistics)
        if not self.bad_steps:
            return None
        if not _has_scaler(runner):  # the step is in the weights already
            return f'The loss is not finite at iteration {runner.iter + 1}'
        ends_badly = self.bad_steps > 2 and runner.iter + 1 == runner.max_iters
        if self.bad_steps == PATIENCE or ends_badly:
            return f'The loss has not been finite since iteration {runner.iter + 2 - self.bad_steps}'
        return None

    def check_weights(self, runner: Runner, iteration: int) -> str | None:
        if _finite_on_all_ranks([*runner.model.parameters(), *_running_statistics(runner.model)]):
            return None
        return f'Some weights are not finite at iteration {iteration}'


def _has_scaler(runner: Runner) -> bool:
    scaler = getattr(runner.optim_wrapper, 'loss_scaler', None)
    return scaler is not None and scaler.is_enabled()


def _running_statistics(model: nn.Module) -> list[Tensor]:
    norms = [module for module in model.modules() if isinstance(module, _NormBase)]
    return [tensor for norm in norms for tensor in (norm.running_mean, norm.running_var) if tensor is not None]


def _finite_on_all_ranks(tensors: list[Tensor]) -> bool:
    finite = torch.stack([tensor.detach().isfinite().all() for tensor in tensors]).all().int()
    all_reduce(finite, 'min')
    return bool(finite)
