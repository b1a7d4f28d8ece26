"""Points a config at a user's data."""

from colorsys import hsv_to_rgb
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict, print_log

from ..data import DataOptions, Prepared, TrainedOn, prepare
from ..data.cache import is_cached
from ..data.fingerprints import overlap, sample_of
from ..data.image_reader import loading_step
from ..data.stored import is_released_copy, refuse_missing_folder, released_source, stored_source
from .crowding import make_room
from .finding import import_plugin, load_config
from .fitting import fit_recipe
from .input_fit import check_fit, refuse_semantic_maps, wants_masks
from .walking import innermost_dataset, sections, type_of

CLASS_COUNTS = {'num_classes', 'num_things_classes'}
_KEPT_OPTIONS = ('pipeline', 'test_mode', 'return_classes', 'indices', 'serialize_data', 'max_refetch')
_NOT_OBJECT_CLASSES = ('rpn_head', 'semantic_head', 'backbone', 'reid')


def use_dataset(cfg: Config | str | Path, root: str | Path, keep_model: bool = False, **options: Any) -> Config:
    """A copy of `cfg` that trains and tests on the labelled images in `root`, with its classes.

    Args:
        cfg: A config, or its path or name.
        root: The folder that holds the images and their labels, or a YOLO data set's YAML. It is only read.
        keep_model: Leave the shapes of the weights alone, as for a model that is trained already.
        **options: The fields of `DataOptions`. With `scoring_only`, the config's training data stays as it is.

    Raises:
        ValueError: The data is ambiguous or broken, or does not fit the config. The message names the file.
    """
    cfg, asked = load_config(cfg), DataOptions(**options)
    splits = ('test', 'val') if asked.scoring_only else ('train', 'test', 'val')
    loaders = {split: cfg[f'{split}_dataloader'] for split in splits if cfg.get(f'{split}_dataloader')}
    if not loaders:
        raise ValueError(f'The config has no {splits[0]}_dataloader to point at the data.')
    refuse_semantic_maps(loaders)
    loading = {split: loading_step(innermost_dataset(loader).get('pipeline')) for split, loader in loaders.items()}
    if asked.scoring_only and not asked.trained_on and (before := data_source(cfg)):
        asked = DataOptions(**TrainedOn.of(before).as_options() | options)
    data = prepare(root, asked, loading[next(iter(loaders))])
    print_log(data.summary, 'current')
    root, asked = data.root, replace(asked, format=data.format, yaml=data.yaml)
    if data.held_out != asked.held_out:  # the data sets will ask for this split by name
        asked = replace(asked, held_out=data.held_out)
        data = prepare(root, asked, loading[next(iter(loaders))])
    if data.train:
        trained = sample_of(data.contents['train'].marks, asked.trained_images or '')  # and those of its start
        asked = replace(
            asked, trained_images=trained, val_is_trained=overlap(data.contents['val'].marks, trained).is_most
        )
    source = stored_source(data.root, data.sources, asked)
    if data.train and 'train' in loaders and not keep_model and (fitted := fit_recipe(cfg, data.train)):
        print_log('\n  '.join(['The recipe, fitted to this data:', *fitted]), 'current')

    for split, loader in loaders.items():
        own = data
        if split != 'train':  # as its data set will prepare it
            files = dict(train_ann=source['train_ann'], val_ann=source['val_ann'])
            own = prepare(root, replace(asked, **files, model_classes=data.classes, scoring_only=True), loading[split])
            _set_evaluator(cfg, split, wants_masks(loaders), ann_file=own.val, source=source, loading=loading[split])
        contents = own.contents.get('train' if split == 'train' else 'val')
        if contents and asked.need_images:
            check_fit(cfg.model, loader, contents, data.root)
        _set_dataset(cfg, loader, own.train if split == 'train' else own.val, own, source)
        if split == 'train' and contents and contents.without_objects:
            _keep_images_without_objects(loader)

    if not keep_model:
        set_num_classes(cfg, len(data.classes))
    most_objects = max(contents.most_objects for contents in data.contents.values())
    if changes := make_room(cfg, most_objects, keep_model):
        print_log(f'For up to {most_objects} objects in an image: {", ".join(changes)}', 'current')
    import_plugin(cfg)
    return cfg


def data_source(cfg: Config) -> dict | None:
    """The arguments, with `root`, with which `use_dataset` points `cfg` at its data again, as that is now.

    `train_ann` and `val_ann` name the files that were read, so they belong to this `root`. Configs that version 0.1.0
    stored are understood too. None if the data did not come from `use_dataset`, or a path was set by hand.
    """
    loaders = [cfg.get(f'{split}_dataloader') for split in ('test', 'val', 'train')]
    datasets = [innermost_dataset(loader) for loader in loaders if loader and 'dataset' in loader]
    evaluators = [cfg.get(f'{split}_evaluator') for split in ('test', 'val')]
    metrics = [one for one in evaluators if isinstance(one, dict) and type_of(one) == 'SourceIdCocoMetric']
    if not datasets:
        return None
    first = datasets[0]
    if 'source' in first:
        files = [section.get('ann_file') for section in datasets + metrics if 'source' in section]
        source, images = dict(first['source']), first['data_prefix']['img']
        was_moved = not Path(source['root']).exists()
        if not all(is_cached(file) for file in files if file) or (images != source['root'] and not was_moved):
            return None
        return source | dict(root=images)
    files = [section.get('ann_file') for section in datasets + metrics]
    if first.get('ann_file') and all(is_released_copy(file) for file in files if file):
        return released_source(first['ann_file'], (first.get('data_prefix') or {}).get('img'))
    return None


def set_num_classes(cfg: Config, count: int) -> None:
    """Sets it, in place, in every head that classifies objects."""
    for path, section in sections(cfg.model):
        if not any(part in path for part in _NOT_OBJECT_CLASSES):
            section.update(dict.fromkeys(CLASS_COUNTS & section.keys(), count))
        if path.endswith('loss_cls') and section.get('class_weight') and isinstance(section['class_weight'], list):
            *objects, background = section['class_weight']  # as MaskFormer has
            if len(set(objects)) == 1:
                section['class_weight'] = [objects[0]] * count + [background]


def source_to_follow(cfg: Config) -> dict | None:
    """`data_source`, with the config's classes; but None if `use_dataset` would undo what was changed by hand."""
    loaders = list(filter(None, (cfg.get(f'{split}_dataloader') for split in ('train', 'val', 'test'))))
    datasets = [section for _, section in sections(loaders) if 'ann_file' in section]
    if (source := data_source(cfg)) is None or len(datasets) != len(loaders):
        return None
    refuse_missing_folder(source)
    classes = datasets[0].get('metainfo', {}).get('classes')
    for dataset in datasets:
        is_filtered = 'source' in dataset and dataset.get('filter_cfg')
        is_alike = all(dataset.get(key) == datasets[0].get(key) for key in ('source', 'metainfo'))
        if is_filtered or not is_alike or dataset.get('data_prefix', {}).get('img') != source['root']:
            return None
    source.pop('trained_images', None)  # they are a model's, and the next one may start afresh
    return source | dict(model_classes=classes)


def _set_dataset(cfg: Config, loader: ConfigDict, file: str | None, data: Prepared, source: dict) -> None:
    for _, wrapper in sections(loader):
        if 'datasets' in wrapper:  # the parts of a concatenation would all become the same data
            wrapper['datasets'] = wrapper['datasets'][:1]
    dataset = innermost_dataset(loader)
    for key in [key for key in dataset if key not in _KEPT_OPTIONS]:
        del dataset[key]
    hues = [index * 0.382 % 1 for index in range(len(data.classes))]
    palette = [tuple(round(255 * value) for value in hsv_to_rgb(hue, 0.8, 0.95)) for hue in hues]
    dataset.update(
        type=_scoped(cfg, 'FolderDataset'),
        source=dict(source),
        ann_file=file,
        data_prefix=dict(img=data.root),
        metainfo=dict(classes=data.classes, palette=palette),
    )


def _set_evaluator(cfg: Config, split: str, masks: bool, **settings: object) -> None:
    old = cfg.get(f'{split}_evaluator')
    is_coco = isinstance(old, dict) and type_of(old) in ('CocoMetric', 'SourceIdCocoMetric')
    evaluator = dict(old) if is_coco else dict(metric=['bbox', 'segm'] if masks else 'bbox')
    cfg[f'{split}_evaluator'] = evaluator | dict(type=_scoped(cfg, 'SourceIdCocoMetric'), **settings)


def _keep_images_without_objects(loader: ConfigDict) -> None:
    """By default, `RandomCrop` draws another image whenever its crop holds no object."""
    for _, step in sections(loader):
        if type_of(step) == 'RandomCrop':
            step['allow_negative_crop'] = True


def _scoped(cfg: Config, name: str) -> str:
    """A pure-Python config has no default scope in which to look a name up."""
    return name if cfg.get('default_scope') == 'mmdet' else f'mmdet.{name}'
