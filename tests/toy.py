"""A run that takes no time. Its one weight grows by 1 a step, and scores best at `peak`."""

from copy import deepcopy

import torch
from mmengine import Config
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, METRICS, MODELS


@MODELS.register_module()
class Toy(BaseModel):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, inputs, mode):
        if mode == 'loss':
            return dict(loss=100 - self.weight)
        return [dict(weight=self.weight.item()) for _ in inputs]


@DATASETS.register_module()
class ToyData(torch.utils.data.Dataset):
    metainfo = dict(classes=('thing',))

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return dict(inputs=torch.zeros(1))


@METRICS.register_module()
class ToyMetric(BaseMetric):
    default_prefix = 'toy'

    def __init__(self, peak, name='mAP'):
        super().__init__()
        self.peak, self.name = peak, name

    def process(self, data_batch, data_samples):
        self.results += data_samples

    def compute_metrics(self, results):
        weight = results[0]['weight']
        return {'weight': weight, self.name: 100 - abs(weight - self.peak)}


def toy(epochs=4, peak=4, ranks=1, **options):
    """An epoch has two steps."""
    loader = dict(batch_size=1, sampler=dict(type='DefaultSampler'), dataset=dict(type='ToyData', size=2 * ranks))
    settings = dict(
        model=dict(type='Toy'),
        train_dataloader=loader,
        val_dataloader=deepcopy(loader),
        val_evaluator=dict(type='ToyMetric', peak=peak),
        train_cfg=dict(type='EpochBasedTrainLoop', max_epochs=epochs),
        val_cfg={},
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=1)),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=1)),
    )
    cfg = Config(settings)
    cfg.merge_from_dict(deepcopy(options))
    return cfg
