import pytest
import torch
from helpers import FASTER, tiny
from mmdet.models import FasterRCNN

from mmdet_augfpn.config import load_config
from mmdet_augfpn.experiments.sweep import step


def fails(*args, **kwargs):
    raise RuntimeError('planted')


@pytest.mark.parametrize('owner, method', [(torch.Tensor, 'backward'), (FasterRCNN, 'predict')])
def test_the_check_goes_backward_and_predicts(owner, method, monkeypatch):
    monkeypatch.setattr(owner, method, fails)
    with pytest.raises(RuntimeError, match='planted'):
        step(tiny(FASTER))


def test_the_check_fails_on_a_loss_that_is_not_finite():
    with pytest.raises(FloatingPointError):
        step(load_config(tiny(FASTER), {'model.rpn_head.loss_cls.loss_weight': torch.inf}))
