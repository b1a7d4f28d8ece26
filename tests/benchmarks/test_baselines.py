"""A timing means something only if both sides compute the same thing."""

import pytest
import torch
from helpers import FASTER, batch, build, close, tiny, total

from benchmarks import cross_grid
from benchmarks.plain import from_stock_parts
from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.models.dense_heads import YOLOv5CrossGridHead


def test_the_per_level_baseline_has_our_loss():
    logits, objects, maps, instances = cross_grid.inputs(per_image=1, images=6, side=128)
    ours = YOLOv5CrossGridHead(80, 1, scale_gains=False).loss_by_feat(maps, instances, [])
    close(total(ours), cross_grid.per_level_loss(logits, objects))


@pytest.mark.parametrize('extractor', ['SoftRoIExtractor', 'TwoViewRoIExtractor'])
def test_augfpn_from_stock_parts_has_our_losses(extractor):
    cfg = swap_in_augfpn(tiny(FASTER), ['rfa', 'cs', 'fast'])
    cfg.model.roi_head.bbox_roi_extractor.type = extractor
    cfg.model.train_cfg.rpn.sampler.num = cfg.model.train_cfg.rcnn.sampler.num = 10_000  # both take every sample
    fast, plain, data = build(cfg), build(from_stock_parts(cfg)), batch()
    for parameter in fast.roi_head.bbox_roi_extractor.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    plain.load_state_dict(fast.state_dict())
    assert (type(plain.backbone).__name__, type(plain.rpn_head).__name__) == ('ResNet', 'RPNHead')
    ours, theirs = ({k: total({k: v}) for k, v in model.loss(*data).items() if 'loss' in k} for model in (fast, plain))
    close(ours, theirs)
    close(
        *(
            torch.autograd.grad(total(losses), model.neck.context[0].weight)
            for losses, model in [(ours, fast), (theirs, plain)]
        )
    )
