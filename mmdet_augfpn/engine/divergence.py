"""Tells a run that has diverged from one whose float16 step merely overflowed."""

import torch
from mmengine.dist import all_reduce
from mmengine.runner import Runner
from torch import Tensor

PATIENCE = 10
"""Steps in a row that a loss scaler may skip for a loss that is not finite."""


class DivergenceWatch:
    """Every rank calls the same methods and gets the same answers, so the ranks stop together or not at all."""

    def __init__(self) -> None:
        self.bad_steps = 0

    def check_loss(self, runner: Runner, loss: Tensor) -> str | None:
        """The symptom, if training has to stop."""
        self.bad_steps = 0 if _finite_on_all_ranks([loss]) else self.bad_steps + 1
        if not self.bad_steps:
            return None
        scaler = getattr(runner.optim_wrapper, 'loss_scaler', None)
        if scaler is None or not scaler.is_enabled():  # the step is in the weights already
            return f'The loss is not finite at iteration {runner.iter + 1}'
        ends_badly = self.bad_steps > 2 and runner.iter + 1 == runner.max_iters
        if self.bad_steps == PATIENCE or ends_badly:
            return f'The loss has not been finite since iteration {runner.iter + 2 - self.bad_steps}'
        return None

    def check_weights(self, runner: Runner, iteration: int) -> str | None:
        if _finite_on_all_ranks(list(runner.model.parameters())):
            return None
        return f'Some weights are not finite at iteration {iteration}'


def _finite_on_all_ranks(tensors: list[Tensor]) -> bool:
    finite = torch.stack([tensor.detach().isfinite().all() for tensor in tensors]).all().int()
    all_reduce(finite, 'min')
    return bool(finite)
