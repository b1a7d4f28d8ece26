"""Points a config at a user's data."""

from colorsys import hsv_to_rgb
from pathlib import Path
from typing import Any

from mmengine import Config, print_log

from ..data import DataOptions, prepare
from .finding import import_plugin, load_config
from .walking import innermost_dataset, sections, type_of

_KEPT_OPTIONS = ('pipeline', 'filter_cfg', 'test_mode', 'return_classes', 'indices', 'serialize_data', 'max_refetch')
_NOT_OBJECT_CLASSES = ('rpn_head', 'semantic_head', 'backbone', 'reid')


def use_dataset(cfg: Config | str | Path, root: str | Path, **options: Any) -> Config:
    """A copy of `cfg` that trains and tests on the COCO-format data in `root`, with its classes.

    Args:
        cfg: A config, or its path or name.
        root: The folder that holds the images and annotations. It is only read.
        **options: The fields of `DataOptions`.

    Raises:
        ValueError: The data is ambiguous or broken. The message names the file and the record.
    """
    cfg = load_config(cfg)
    steps = [step for _, step in sections(cfg.get('train_dataloader'))]
    if any(step.get('with_seg') or type_of(step) == 'LoadPanopticAnnotations' for step in steps):
        raise ValueError('This config learns from semantic maps (with_seg), which a COCO instances file does not have.')
    data = prepare(root, DataOptions(**options))
    print_log(data.summary, 'current')
    wants_masks = any(step.get('with_mask') for step in steps)
    if wants_masks and data.without_masks and options.get('need_images', True):
        raise ValueError(f'This config learns masks, but {data.without_masks} objects in {root} have no segmentation.')

    palette = [tuple(round(255 * v) for v in hsv_to_rgb(i * 0.382 % 1, 0.8, 0.95)) for i in range(len(data.classes))]
    for split, file in dict(train=data.train, val=data.val, test=data.val).items():
        if not (loader := cfg.get(f'{split}_dataloader')):
            continue
        for _, wrapper in sections(loader):
            if 'datasets' in wrapper:  # the parts of a concatenation would all become the same data
                wrapper['datasets'] = wrapper['datasets'][:1]
        dataset = innermost_dataset(loader)
        kept = {key: dataset[key] for key in _KEPT_OPTIONS if key in dataset}
        dataset.clear()
        dataset.update(
            kept,
            type='CocoDataset',
            ann_file=file,
            data_prefix=dict(img=data.root),
            metainfo=dict(classes=data.classes, palette=palette),
        )
        if split != 'train':
            old = cfg.get(f'{split}_evaluator')
            is_coco = isinstance(old, dict) and old.get('type') in ('CocoMetric', 'SourceIdCocoMetric')
            evaluator = dict(old) if is_coco else dict(metric=['bbox', 'segm'] if wants_masks else 'bbox')
            cfg[f'{split}_evaluator'] = evaluator | dict(type='SourceIdCocoMetric', ann_file=file)

    set_num_classes(cfg, len(data.classes))
    import_plugin(cfg)
    return cfg


def set_num_classes(cfg: Config, count: int) -> None:
    """Sets it, in place, in every head that classifies objects."""
    for path, section in sections(cfg.model):
        if not any(part in path for part in _NOT_OBJECT_CLASSES):
            section.update(dict.fromkeys({'num_classes', 'num_things_classes'} & section.keys(), count))
        if path.endswith('loss_cls') and section.get('class_weight') and isinstance(section['class_weight'], list):
            *objects, background = section['class_weight']  # as MaskFormer has
            if len(set(objects)) == 1:
                section['class_weight'] = [objects[0]] * count + [background]
