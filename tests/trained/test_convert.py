from copy import deepcopy
from unittest.mock import Mock

import pytest
import torch
from helpers import CASCADE, FASTER, MASK, RETINA, batch, build, close, tiny, tiny_file, total
from mmengine.runner import load_checkpoint

from mmdet_augfpn import swap_in_augfpn
from mmdet_augfpn.cli import main
from mmdet_augfpn.config import load_config
from mmdet_augfpn.trained import load_detector


def trained(name, folder):
    """A config file, and the checkpoint of a model that finds something."""
    config = tiny_file(name, folder)
    model = build(config)
    for key, parameter in model.named_parameters():
        if 'cls' in key:
            parameter.data.normal_(0, 0.03 if 'cls_convs' in key else 0.1)
    torch.save(
        dict(state_dict=model.state_dict(), optimizer={}, meta=dict(dataset_meta=dict(classes=tuple('abc')))),
        folder / 'fpn.pth',
    )
    return config, model


@torch.no_grad()
def detections(model, images, samples):
    found = [dict(sample.pred_instances.items()) for sample in model.eval().predict(images, deepcopy(samples))]
    assert 0 < len(found[0]['scores']) == len(found[0]['scores'].unique()), 'equal scores come in any order'
    return [
        {key: value.float().mean((1, 2)) if key == 'masks' else value for key, value in one.items()} for one in found
    ]


@pytest.mark.parametrize('name', [FASTER, MASK, CASCADE, RETINA])
def test_an_upgraded_model_detects_the_same_and_every_new_part_learns(name, tmp_path):
    (config, fpn), data = trained(name, tmp_path), batch(height=192, width=256)
    main(['upgrade', str(config), str(tmp_path / 'fpn.pth'), '--out', str(tmp_path / 'new')])
    cfg = load_config(tmp_path / 'new' / 'augfpn.py')
    model = load_detector(cfg, cfg.load_from)
    close(detections(model, *data), detections(fpn, *data))

    new = {key: p for key, p in model.train().named_parameters() if key not in fpn.state_dict()}
    before, optimiser = deepcopy(new), torch.optim.SGD(model.parameters(), 1e-3)
    for _ in range(3):
        optimiser.zero_grad()
        total(model.loss(*deepcopy(data))).backward()
        optimiser.step()
    assert len(new) > 10 and not [key for key in new if torch.equal(new[key], before[key])]


@pytest.mark.parametrize('parts, set_first', [(('rfa', 'srs', 'cs'), False), (('srs',), True)])
def test_a_swapped_config_that_loads_an_fpn_starts_as_that_fpn(parts, set_first, tmp_path):
    (config, fpn), data = trained(MASK, tmp_path), batch()
    model = build(swap_in_augfpn(load_config(config, dict(load_from='fpn.pth' * set_first)), parts))
    load_checkpoint(model, str(tmp_path / 'fpn.pth'), strict=True)
    close(detections(model, *data), detections(fpn, *data))
    if 'cs' in parts:
        close(model.roi_head.aux_mask_head.state_dict(), fpn.roi_head.mask_head.state_dict(), 0)


@pytest.mark.parametrize('name', [MASK, RETINA])
def test_export_drops_the_training_parts_and_loads_strictly(name, tmp_path):
    config, _ = trained(name, tmp_path)
    main(['upgrade', str(config), str(tmp_path / 'fpn.pth'), '--out', str(tmp_path)])
    command = ['export', str(tmp_path / 'augfpn.py'), str(tmp_path / 'augfpn.pth')]
    main(command)
    model, data = build(tmp_path / 'augfpn.py'), batch()
    exported = load_checkpoint(model, str(tmp_path / 'augfpn_exported.pth'), strict=True)
    assert set(exported) == {'meta', 'state_dict'} and not [key for key in exported['state_dict'] if 'aux' in key]
    close(detections(model, *data), detections(load_detector(*command[1:]), *data), 0)
    with pytest.raises(SystemExit, match='exists'):
        main([*command, '-o', command[-1]])


def test_a_checkpoint_that_does_not_fit_writes_nothing(tmp_path):
    config, _ = trained(FASTER, tmp_path)
    torch.save(build(tiny(RETINA)).state_dict(), tmp_path / 'other.pth')
    (tmp_path / 'text.pth').write_text('not a checkpoint')
    for name, message in dict(other='does not fit', text='not a checkpoint').items():
        with pytest.raises(SystemExit, match=message):
            main(['upgrade', str(config), str(tmp_path / f'{name}.pth'), '--out', str(tmp_path / 'new')])
    assert not (tmp_path / 'new').exists()


def test_weights_are_not_left_without_their_config(tmp_path, monkeypatch):
    config, _ = trained(FASTER, tmp_path)
    monkeypatch.setattr('mmdet_augfpn.trained.convert.write_override', Mock(side_effect=OSError('disk full')))
    with pytest.raises(SystemExit, match='disk full'):
        main(['upgrade', str(config), str(tmp_path / 'fpn.pth'), '--out', str(tmp_path / 'new')])
    assert not list((tmp_path / 'new').iterdir())


@pytest.mark.parametrize('names', ['abc', 'ab'])
def test_without_a_stored_config_the_head_follows_the_names_or_else_the_file(names, tmp_path):
    config, fpn = trained(FASTER, tmp_path)
    torch.save(dict(state_dict=fpn.state_dict(), meta=dict(CLASSES=tuple(names))), tmp_path / 'old.pth')
    in_the_file = {'model.roi_head.bbox_head.num_classes': 80 if names == 'abc' else 3}
    model = load_detector(load_config(config, in_the_file), tmp_path / 'old.pth')
    assert (model.roi_head.bbox_head.num_classes, model.dataset_meta['classes']) == (3, tuple(names))


def test_a_narrower_auxiliary_head_is_initialised(tmp_path):
    config, _ = trained(FASTER, tmp_path)
    config.write_text(config.read_text() + '\nsmall_data_parts = True\n')
    main(['upgrade', str(config), str(tmp_path / 'fpn.pth'), '--out', str(tmp_path / 'up')])
    weights = torch.load(tmp_path / 'up/augfpn.pth')['state_dict']['roi_head.aux_bbox_head.fc_reg.weight']
    assert weights.shape[1] == 96 and weights.std().item() == pytest.approx(0.001, rel=0.2)
