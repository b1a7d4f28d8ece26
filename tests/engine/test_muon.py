from copy import deepcopy

import pytest
import torch
from helpers import close
from mmengine.optim import build_optim_wrapper
from torch import nn

from mmdet_augfpn.engine.muon import MuonAdamW, orthogonalised


def by_the_plain_loop(matrix):
    x = matrix / matrix.norm()
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x - 4.775 * square @ x + 2.0315 * square @ square @ x
    return x


@pytest.mark.parametrize('scale', [1e-8, 1, 1e4])
def test_orthogonalises_as_the_plain_loop(scale):
    nearly_rank_one = torch.randn(16, 1) * torch.randn(90) + 0.02 * torch.randn(16, 90)
    matrices = [scale * matrix for matrix in (torch.randn(16, 70), torch.randn(40, 16), nearly_rank_one)]
    for matrix, ours in zip(matrices, orthogonalised(matrices)):
        close(ours.double(), by_the_plain_loop(matrix.double()), 2e-3)
        assert torch.linalg.svdvals(ours).min() > 0.6 and torch.linalg.svdvals(ours).max() < 1.25


def test_a_gradient_of_zero_stays_zero():
    assert not orthogonalised([torch.zeros(16, 20)])[0].any()


def test_matrices_take_muons_step_and_the_rest_adamws():
    layers = dict(hidden=nn.Conv2d(4, 16, 3), narrow=nn.Linear(16, 15), output=nn.Linear(20, 20), idle=nn.Linear(2, 2))
    model = nn.ModuleDict(layers)
    reference = deepcopy(model)
    config = dict(
        optimizer=dict(type='MuonAdamW', lr=0.1, weight_decay=0.3),
        paramwise_cfg=dict(custom_keys=dict(output=dict(muon=False))),
    )
    ours = build_optim_wrapper(model, config).optimizer
    biases = [reference[name].bias for name in layers]
    groups = [dict(params=[reference.narrow.weight, reference.output.weight]), dict(params=biases, weight_decay=0)]
    adamw, matrix, momentum = torch.optim.AdamW(groups, 0.1, weight_decay=0.3), reference.hidden.weight.data, 0
    for step in range(3):
        for (name, one), other in zip(model.named_parameters(), reference.parameters()):
            one.grad = other.grad = None if 'idle' in name else torch.randn_like(one)
        if step == 2:  # as a resumed run does
            state, ours = deepcopy(ours.state_dict()), build_optim_wrapper(model, config).optimizer
            ours.load_state_dict(state)
        ours.step()
        adamw.step()
        gradient = reference.hidden.weight.grad.flatten(1)
        momentum = 0.9 * momentum + gradient
        direction = by_the_plain_loop(gradient + 0.9 * momentum).view_as(matrix)
        matrix.copy_((1 - 0.1 * 0.3) * matrix - 0.1 * 0.4 * 36**0.5 * direction)
    assert isinstance(ours, MuonAdamW)
    close(model.state_dict(), reference.state_dict(), 1e-3)


def test_without_muon_it_is_adamw_with_its_defaults_and_takes_a_closure():
    ours = nn.Parameter(torch.randn(16, 16, dtype=torch.double))
    theirs, weights = deepcopy(ours), torch.randn(3, 16, 16, dtype=torch.double) * torch.logspace(-9, 0, 16)
    optimisers = MuonAdamW([ours], muon=False), torch.optim.AdamW([theirs], weight_decay=0.05)
    for weight in weights:
        losses = []
        for optimiser, matrix in zip(optimisers, (ours, theirs)):

            def closure(matrix=matrix, weight=weight):
                matrix.grad = None
                (loss := (weight * matrix).sum()).backward()
                return loss

            losses.append(optimiser.step(closure))
        close(*losses, 1e-9)
    close(ours, theirs, 1e-9)


def test_matrices_of_several_shapes_step_as_each_would_alone():
    together = [nn.Parameter(torch.randn(shape)) for shape in [(16, 16), (40, 16), (20, 30), (16, 2, 3, 3)]]
    alone = deepcopy(together)
    for one, other in zip(together, alone):
        one.grad = other.grad = torch.randn_like(one)
        MuonAdamW([other], lr=0.1).step()
    MuonAdamW(together, lr=0.1).step()
    close(together, alone)
