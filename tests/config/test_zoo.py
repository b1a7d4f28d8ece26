import pytest
import torch
import yaml
from helpers import batch, idle_parameters, total
from mmdet.registry import DATASETS, MODELS

from mmdet_augfpn import swap_in_augfpn, use_dataset
from mmdet_augfpn.config import load_config
from mmdet_augfpn.config.finding import ZOO
from mmdet_augfpn.config.walking import differing_keys, sections

NAMES = sorted(path.stem for path in ZOO.glob('*.py'))


# The ablations have the parts of these, and train on two ranks in tests/engine.
@pytest.mark.parametrize('name', [name for name in NAMES if not name.startswith('ablation')])
def test_builds_and_steps_on_own_data(name, shapes):
    cfg = use_dataset(name, shapes)
    assert len(DATASETS.build(cfg.train_dataloader.dataset)[0]['data_samples'].gt_instances)
    for path, section in sections(cfg.model):
        if path.endswith('sampler') and 'num' in section:
            section['num'] = 4
        if 'max_per_img' in section:
            section['max_per_img'] = 4
    if cfg.model.type == 'ConsistentSupervisionDetector':
        cfg.model.aux_train_cfg = dict(sampler=dict(num=4))
    model, (images, samples) = MODELS.build(cfg.model).train(), batch((2, 0), height=64, width=64)
    loss = total(model.loss(images, samples))
    loss.backward()
    assert loss.isfinite() and not idle_parameters(model)
    with torch.no_grad():
        assert (model.eval().predict(images, samples)[0].pred_instances.labels < 3).all()


@pytest.mark.parametrize('model', ['r50', 'mobilenetv2', 'mobilenetv2_quick', 'r50_quick'])
def test_a_config_and_its_baseline_differ_only_in_the_augfpn_parts(model):
    swapped, config = swap_in_augfpn(f'faster_rcnn_fpn_{model}'), load_config(f'faster_rcnn_augfpn_{model}')
    papers_start = ['model.neck.start_as_fpn', 'model.roi_head.bbox_roi_extractor.start_as_fpn']
    assert differing_keys(swapped.to_dict(), config.to_dict()) == (
        dict(mobilenetv2_quick=['earlier_recipe'], r50_quick=[]).get(model, papers_start)
    )


def test_the_listings_name_every_config():
    listed = yaml.safe_load((ZOO / 'metafile.yml').read_text())['Models']
    assert sorted(model['Name'] for model in listed) == NAMES
    assert all(f'({name}.py)' in (ZOO / 'README.md').read_text() for name in NAMES)


def test_options_serve_a_second_config_as_they_did_the_first():
    options = {'optim_wrapper.optimizer': dict(_delete_=True, type='AdamW')}
    for name in 'faster_rcnn_fpn_r50', 'faster_rcnn_augfpn_r50':
        assert load_config(name, options).optim_wrapper.optimizer == dict(type='AdamW')
