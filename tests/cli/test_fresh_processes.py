"""What depends on how Python starts: MMDetection's own tools, and an installed wheel."""

import os
import shutil

from helpers import FASTER, ROOT, python, tiny
from mmengine import Config

from mmdet_augfpn import use_dataset
from mmdet_augfpn.config import load_config, write_override
from mmdet_augfpn.config.finding import STOCK

STOCK_TOOLS = STOCK.parent / 'tools'
INFER = """
import sys
from mmdet.apis import DetInferencer, inference_detector, init_detector
config, weights, image = sys.argv[1:]
found = inference_detector(init_detector(config, weights, device='cpu'), image).pred_instances
again = DetInferencer(config, weights, device='cpu', show_progress=False)(image)['predictions'][0]
assert len(found) and found.scores.tolist() == again['scores']
"""


def test_mmdetections_own_tools_with_three_type_changes(shapes, tmp_path):
    changes = {
        'model.neck.type': 'AugFPN',
        'model.roi_head.type': 'ConsistentSupervisionRoIHead',
        'model.roi_head.bbox_roi_extractor.type': 'SoftRoIExtractor',
        'train_dataloader.num_workers': 1,
        'env_cfg.mp_cfg.mp_start_method': 'spawn',
        'work_dir': str(tmp_path),
    }
    write_override(tmp_path / 'mine.py', FASTER, load_config(use_dataset(tiny(FASTER), shapes), changes), [])
    assert 'loss_aux_cls' in python(STOCK_TOOLS / 'train.py', tmp_path / 'mine.py').stdout
    assert 'coco/bbox_mAP' in python(STOCK_TOOLS / 'test.py', tmp_path / 'mine.py', tmp_path / 'epoch_1.pth').stdout
    python('-c', INFER, tmp_path / 'mine.py', tmp_path / 'epoch_1.pth', shapes / 'images' / 'val_001.jpg')


def test_a_wheel_has_the_zoo_and_the_pth_file(tmp_path):
    shutil.copytree(ROOT, tmp_path / 'source', ignore=shutil.ignore_patterns('.*', 'work_dirs', 'build', '*.egg-info'))
    python(
        '-m',
        'pip',
        'install',
        '--no-deps',
        '--no-index',
        '--no-build-isolation',
        '--target',
        tmp_path / 'site',
        tmp_path / 'source',
    )
    assert (tmp_path / 'site' / 'mmdet_augfpn.pth').read_text() == 'import mmdet_augfpn_boot\n'
    assert {'page.html', 'page.css'} < {path.name for path in (tmp_path / 'site/mmdet_augfpn/report').iterdir()}
    assert not (tmp_path / 'site' / 'benchmarks').exists()
    env = os.environ | dict(PYTHONPATH=str(tmp_path / 'site'))
    (tmp_path / 'beside.py').touch()  # the installed script finds it, as `python -m` would
    with open(tmp_path / 'site/mmdet_augfpn/zoo/faster_rcnn_fpn_r50.py', 'a') as config:
        config.write("custom_imports = dict(imports='beside')")
    python(tmp_path / 'site/bin/augfpn', 'swap', 'faster_rcnn_fpn_r50', '-o', 'new.py', cwd=tmp_path, env=env)
    here = Config.fromfile(tmp_path / 'new.py', import_custom_modules=False)  # where the zoo lies elsewhere
    assert here.model.neck.type == 'AugFPN'
    assert 'site' not in (tmp_path / 'new.py').read_text()
