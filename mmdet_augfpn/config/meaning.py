"""Which settings decide what a model's weights mean, and where two configs disagree on them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .accelerate import FASTER
from .registered import DATA_REGISTRIES, MODEL_REGISTRIES, default_argument, registered
from .text import Code
from .walking import leaves, pipeline_of, type_of

WITHOUT_MEANING = {
    *('test_cfg', 'triton', 'with_cp', 'non_blocking', 'inplace', 'use_torchvision', '_scope_'),  # how it is run
    *('init_cfg', 'pretrained', 'zero_init_residual', 'start_as_fpn', 'teacher_config', 'teacher_ckpt'),  # how it began
    *('train_cfg', 'frozen_stages', 'norm_eval', 'requires_grad', 'batch_augments'),  # how it was trained
    *('stage_loss_weights', 'drop_path_rate'),
    *('backend_args', 'file_client_args', 'ignore_empty'),  # where its images are
}
_LEAVE_PIXELS_AS_THEY_ARE = ('Resize', 'Pad', 'Flip', 'Annotations', 'Proposals', 'Pack', 'TestTimeAug')
_STOCK_NAMES = {fast: stock for stock, fast in FASTER.items()} | dict(SyncBatchNorm='BatchNorm2d')


class Contradiction(NamedTuple):
    key: str
    given: object
    stored: object

    def __str__(self) -> str:
        return f'{self.key} is {self.given!r:.200}, not {self.stored!r:.200}'


def contradictions(given: Any, stored: dict) -> list[Contradiction]:
    """Where the config `given` describes another model, or other pixel values, than the one `stored`."""
    found = list(_compare(given.get('model'), stored.get('model'), 'model'))
    if (ours := _pixel_steps(given)) and (theirs := _pixel_steps(stored)):
        found += _compare(ours, theirs, 'test_dataloader.dataset.pipeline')
    return found


def _pixel_steps(cfg: Any) -> list:
    """The steps that read and normalise an image. Its size at test time is the user's to choose."""
    steps = pipeline_of(cfg, 'test')
    return [step for step in steps if not any(word in type_of(step) for word in _LEAVE_PIXELS_AS_THEY_ARE)]


def _has_meaning(key: object) -> bool:
    return key not in WITHOUT_MEANING and not str(key).startswith(('aux_', 'loss_'))


def _compare(given: Any, stored: Any, path: str) -> Iterator[Contradiction]:
    if isinstance(stored, Code):
        return
    if isinstance(given, dict) and isinstance(stored, dict):
        yield from _compare_sections(given, stored, path)
    elif _lists_of_sections(given, stored):
        for index, pair in enumerate(zip(given, stored)):
            yield from _compare(*pair, f'{path}.{index}')
    elif leaves(given) != leaves(stored):
        yield Contradiction(path, given, stored)


def _lists_of_sections(given: object, stored: object) -> bool:
    if not isinstance(given, list | tuple) or not isinstance(stored, list | tuple):
        return False
    return len(given) == len(stored) and any(isinstance(item, dict) for item in given)


def _compare_sections(given: dict, stored: dict, path: str) -> Iterator[Contradiction]:
    if stock_name(given) != stock_name(stored):
        yield Contradiction(f'{path}.type', type_of(given), type_of(stored))
        return
    kind = registered(given.get('type'), MODEL_REGISTRIES + DATA_REGISTRIES)
    yield from _compare(_uses_sigmoid(given, kind), _uses_sigmoid(stored, kind), f'{path}.loss_cls.use_sigmoid')
    for key in dict.fromkeys([*given, *stored]):
        if key != 'type' and _has_meaning(key):
            default = None if key in given and key in stored else default_argument(kind, key)
            yield from _compare(given.get(key, default), stored.get(key, default), f'{path}.{key}')


def _uses_sigmoid(head: dict, kind: type | None) -> bool:
    """All that a loss means for inference: a head reads from it whether to score by sigmoid or by softmax."""
    loss = head['loss_cls'] if 'loss_cls' in head else default_argument(kind, 'loss_cls')
    return isinstance(loss, dict) and bool(loss.get('use_sigmoid'))


def stock_name(section: dict) -> str:
    """One name for a class, however the config spells it, and for its faster equal."""
    kind = registered(section.get('type'), MODEL_REGISTRIES + DATA_REGISTRIES)
    name = kind.__name__ if kind else type_of(section).rpartition('.')[2]
    return _STOCK_NAMES.get(name, name)
