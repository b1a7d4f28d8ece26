"""Whether a config describes the run that another config began."""

import os
from copy import deepcopy

from mmengine import Config

from ..config.dataset import CLASS_COUNTS, data_source
from ..config.fitting import with_fit_of
from ..config.meaning import contradictions, stock_name
from ..config.walking import differing_keys, innermost_dataset, leaves, sections
from .data_checks import annotation_path
from .folder import RunFolder

_EXPERIMENT = ('model', 'train_dataloader', 'optim_wrapper', 'param_scheduler', 'custom_hooks', 'randomness')
_MAY_CHANGE = {
    *('source', 'ann_file', 'data_root', 'data_prefix', 'metainfo', 'filter_cfg'),  # the data is compared by its place
    *('test_cfg', 'rpn_proposal', 'class_weight', 'allow_negative_crop', *CLASS_COUNTS),  # --data fits these
    *('num_workers', 'persistent_workers', 'pin_memory', 'backend_args', 'triton', 'with_cp'),  # how it is run
}
MIXED_PRECISION = ('optim_wrapper.type', 'optim_wrapper.loss_scale', 'optim_wrapper.dtype')


def is_same_model_and_data(given: dict, stored: dict, folder: RunFolder) -> bool:
    """The data may have been copied along with the run's `folder`, or be gone from where it was and have moved here."""
    if not stored.get('train_dataloader'):
        return False
    given = _as_fitted(given, stored)
    if any(found.key.rpartition('.')[2] not in CLASS_COUNTS for found in contradictions(given, stored)):
        return False
    path, file = data_place(stored)
    if data_place(given) in ((path, file), (folder.moved_along(path), file)):
        return True
    return not os.path.exists(path) and _classes(stored) == _classes(given)


def data_place(cfg: dict) -> tuple[str, str]:
    """The folder given to --data and the training file named in it, or else the config's own file."""
    dataset = innermost_dataset(cfg['train_dataloader'])
    if source := dataset.get('source') or data_source(Config(cfg)):
        return str(source['root']), os.path.basename(source.get('train_ann') or '')
    return annotation_path(dataset), ''


def _classes(cfg: dict) -> list:
    return list((innermost_dataset(cfg['train_dataloader']).get('metainfo') or {}).get('classes') or ())


def _has_chosen_classes(cfg: dict) -> bool:
    return 'classes' in innermost_dataset(cfg['train_dataloader']).get('source', {})


def other_settings(given: dict, stored: dict) -> list[str]:
    """The keys that make another experiment of the same model and data. Length, validation and logging do not."""
    begun = _experiment(stored)
    keys = differing_keys(_experiment(_as_fitted(given, stored)), begun)
    keys = [key for key in keys if key in begun or not key.endswith('.start_as_fpn')]  # swaps did not always set it
    keys = [key for key in keys if key not in MIXED_PRECISION and _MAY_CHANGE.isdisjoint(key.split('.'))]
    knows_its_start = not stored.get('resume')  # MMEngine's way to resume replaces load_from
    if knows_its_start and not given.get('resume') and given.get('load_from') != stored.get('load_from'):
        keys.append('load_from')
    if _classes(given) != _classes(stored) and (_has_chosen_classes(given) or _has_chosen_classes(stored)):
        keys.append('--classes')
    return keys


def _as_fitted(given: dict, stored: dict) -> dict:
    """A recipe may fit itself otherwise once the data has grown. The run keeps what it began with."""
    return with_fit_of(Config(given), stored).to_dict() if given.get('fit_to_data') else given


def _experiment(cfg: dict) -> dict[str, object]:
    settings = deepcopy({key: cfg.get(key) for key in _EXPERIMENT})
    innermost_dataset(settings['train_dataloader']).pop('type', None)
    for _, section in sections(settings):
        if 'type' in section:
            section['type'] = stock_name(section)
    return leaves(settings)
