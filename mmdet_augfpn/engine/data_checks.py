"""What is checked about a config's own data before a run, where MMDetection would crash obscurely or say nothing."""

import os
from logging import WARNING
from typing import Any

from mmengine import Config, print_log
from mmengine.runner import Runner

from ..config.walking import innermost_dataset, sections
from ..data.cache import is_cached
from ..files import refuse_existing

_NO_IMAGES = (
    'No training image is left. Check that train_dataloader.dataset.metainfo.classes are spelt as in the annotation '
    'file, and that its filter_cfg (min_size, filter_empty_gt) lets the images through. Or pass --data DIR.'
)


def check_data_is_there(cfg: Config, split: str) -> None:
    if not (loader := cfg.get(f'{split}_dataloader')):
        raise ValueError(f'The config has no {split}_dataloader.')
    dataset = innermost_dataset(loader)
    if 'CLASSES' in (dataset.get('metainfo') or ()):
        raise ValueError(f"{split}_dataloader's metainfo has CLASSES, which MMDetection 3 ignores. Call it classes.")
    if (file := dataset.get('ann_file', '')) is None:
        raise ValueError('The data has a validation file only. Name a file to train on with --train-ann.')
    if 'source' in dataset and is_cached(file):  # it is made again from the user's folder
        return
    path = annotation_path(dataset)
    if '://' not in path and not dataset.get('backend_args') and not os.path.exists(path):
        raise FileNotFoundError(
            f'The config expects its data at {path}. Put it there, pass --data DIR to use a folder of your own, '
            'or run `augfpn demo`, which needs none.'
        )


def annotation_path(dataset: dict) -> str:
    """Absolute, unless it is in a remote store."""
    path = os.path.join(dataset.get('data_root') or '', dataset.get('ann_file') or '')
    return path if '://' in path else os.path.abspath(path)


def refuse_existing_results(evaluator: object) -> None:
    """Metrics write wherever their config says, over whatever is there."""
    for _, metric in sections(evaluator):
        if prefix := metric.get('outfile_prefix'):
            refuse_existing(*(f'{prefix}.{kind}.json' for kind in ('bbox', 'segm', 'panoptic', 'gt')))
        if path := metric.get('out_file_path'):
            refuse_existing(path)


def training_set(runner: Runner) -> Any:
    """Builds it, refuses it if it is empty, and says how many labelled images its settings leave out."""
    try:
        dataset = runner.train_dataloader.dataset
    except ValueError as error:
        if 'at least one array' in str(error):  # MMEngine failed to pack an empty list of records
            raise ValueError(_NO_IMAGES) from None
        raise
    if not len(dataset):
        raise ValueError(_NO_IMAGES)
    for part in _innermost(dataset):
        labelled = {image for images in getattr(part, 'cat_img_map', {}).values() for image in images}
        if not labelled or part._indices is not None:  # not in COCO's format, or a subset was asked for
            continue
        if dropped := labelled - {part.get_data_info(index)['img_id'] for index in range(len(part))}:
            reason = f'filter_cfg={part.filter_cfg} or metainfo.classes'
            print_log(f'{len(dropped)} labelled images are left out of training by {reason}.', 'current', WARNING)
    return dataset


def _innermost(dataset: Any) -> list:
    parts = getattr(dataset, 'datasets', None) or ([dataset.dataset] if hasattr(dataset, 'dataset') else [])
    return [inner for part in parts for inner in _innermost(part)] or [dataset]
