"""Running `augfpn` in this process, and looking at what it left."""

import json
from pathlib import Path

import torch

from mmdet_augfpn.cli import main

NO_VALIDATION = ('val_cfg=None', 'val_dataloader=None', 'val_evaluator=None')


def augfpn(*args):
    main(list(map(str, args)))


def train(config, data, *flags, epochs=1, options=()):
    augfpn('train', config, '--data', data, *flags, '--cfg-options', f'train_cfg.max_epochs={epochs}', *options)


def detected(*args, out):
    """The detections in the first image."""
    augfpn('detect', *args, '-o', out, '--min-score', 0)
    found = json.loads(Path(out, 'detections.json').read_text())[0]['detections']
    assert found
    return found


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob('*') if path.is_file()}


def checkpoints(folder):
    """Those of the checkpoint hook."""
    return sorted(path.name for path in Path(folder).glob('*.pth') if path.name != 'best.pth')


def rates(checkpoint):
    """The learning rate of each step so far."""
    return torch.load(checkpoint)['message_hub']['log_scalars']['train/lr'].data[0].tolist()


def edit_json(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))
