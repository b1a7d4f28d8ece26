import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from commands import augfpn
from mmengine.structures import InstanceData

from mmdet_augfpn.data import DataOptions, image_reader, prepare
from mmdet_augfpn.data.seeded_split import describe
from mmdet_augfpn.trained.scoring import score_predictor


def test_mixed_precision_keeps_the_boxes_in_float32(fpn_run, here, capsys):
    types = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            types.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        augfpn('test', fpn_run / 'run/best.pth', '--amp', '--out', 'found.pkl')
    boxes = pickle.loads(Path('found.pkl').read_bytes())[0]['pred_instances']['bboxes']
    assert types & {torch.bfloat16, torch.float16} and boxes.dtype == torch.float32
    assert not torch.equal(boxes, boxes.bfloat16().float())
    said = capsys.readouterr().out
    assert 'copypaste' not in said and 'copypaste' in next(here.glob('work_dirs/test/*/*.log')).read_text()
    assert 'with mixed precision' in Path(said.split()[-1].rstrip('.')).read_text() and len(said.splitlines()) < 20


def test_a_checkpoint_is_scored_on_its_validation_file_whatever_that_is_called(fpn_run, shapes, here, capsys):
    data = shutil.copytree(shapes, here / 'data')
    (data / 'val.json').rename(data / 'may.json')
    checkpoint = torch.load(fpn_run / 'run/best.pth')
    checkpoint['meta']['cfg'] = checkpoint['meta']['cfg'].replace("val_ann='val.json'", "val_ann='may.json'")
    torch.save(checkpoint, 'may.pth')
    augfpn('test', 'may.pth', '--data', data)
    assert f'val from {data / "may.json"}' in capsys.readouterr().out


def test_a_test_set_without_a_split_is_scored_whole(fpn_run, shapes, here, capsys):
    data = shutil.copytree(shapes, here / 'data')
    (data / 'val.json').unlink()
    (data / 'train.json').rename(data / 'labels.json')
    with pytest.raises(SystemExit, match='was trained on 4 of 4'):
        augfpn('test', fpn_run / 'run/best.pth', '--data', data)
    for image in data.glob('images/*'):
        image.write_bytes(image.read_bytes() + b'another file')
    augfpn('test', fpn_run / 'run/best.pth', '--data', data)
    assert 'val: 4 images' in capsys.readouterr().out
    for held_out, count in (describe(['other.jpg']), 4), (prepare(data, DataOptions()).held_out, 1), (None, 1):
        assert f'val: {count} image' in prepare(data, DataOptions(scoring_only=True, held_out=held_out)).summary


def test_any_predictor_is_scored(shapes, here):
    """This one knows the answers, but for the first class."""
    data = prepare(shapes, DataOptions(scoring_only=True))
    coco = json.loads((shapes / 'val.json').read_text())
    ids = {Path(image['file_name']).name: image['id'] for image in coco['images']}
    labels = {category['id']: data.classes.index(category['name']) for category in coco['categories']}
    missed = labels[coco['annotations'][0]['category_id']]

    def run(name):
        own = [one for one in coco['annotations'] if one['image_id'] == ids[name]]
        boxes = torch.tensor([one['bbox'] for one in own]).float()
        boxes[:, 2:] += boxes[:, :2]
        found = InstanceData(bboxes=boxes, labels=torch.tensor([labels[one['category_id']] for one in own]))
        found.scores = torch.full([len(own)], 0.5)
        return found[found.labels != missed]

    predictor = SimpleNamespace(read=image_reader([]), prepare=lambda loaded: Path(loaded['img_path']).name, run=run)
    scores = score_predictor(predictor, data, report=Path('report.html'), title='mine')
    present = len({one['category_id'] for one in coco['annotations']})
    assert scores.metrics['coco/bbox_mAP'] == round(1 - 1 / present, 3) > 0 and scores.min_score == 0.25
    assert 'data:image/jpeg' in Path('report.html').read_text()
    with pytest.raises(FileExistsError):
        score_predictor(predictor, data, report=Path('report.html'))


@pytest.mark.skipif(torch.cuda.is_available(), reason='is about the CPU')
@pytest.mark.parametrize('is_native', [False, True])
def test_amp_on_a_cpu_that_emulates_it_is_warned_of(is_native, fpn_run, shapes, here, capsys, monkeypatch):
    monkeypatch.setattr('mmdet_augfpn.engine.cpu.has_native_bfloat16', lambda: is_native)
    best, image = fpn_run / 'run/best.pth', next((shapes / 'images').iterdir())
    for command in ['test', best], ['detect', best, image], ['train', fpn_run / 'tiny.py', '--data', shapes]:
        augfpn(*command, '--amp')
        assert capsys.readouterr().out.count('ten times slower') == (not is_native)
