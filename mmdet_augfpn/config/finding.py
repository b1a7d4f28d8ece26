"""Finds a config by path, zoo name or `mmdet::` name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import mmdet
from mmengine import Config, load

from .text import TextConfig

_PACKAGE = Path(__file__).parents[1]
ZOO = _PACKAGE / 'zoo' if (_PACKAGE / 'zoo').is_dir() else _PACKAGE.parent / 'configs'  # a wheel, or a checkout
STOCK = Path(mmdet.__file__).parent / '.mim' / 'configs'


def config_path(name: str | Path) -> Path:
    name = str(name)
    places = [STOCK / name[7:]] if name.startswith('mmdet::') else [Path(name), ZOO / name.removeprefix('configs/')]
    for place in places:
        for path in (place, Path(f'{place}.py')):
            if path.is_file():
                return path.absolute()
    zoo = ', '.join(sorted(path.stem for path in ZOO.glob('*.py')))
    raise FileNotFoundError(f'There is no config {name}. Give a path, mmdet::FOLDER/NAME.py, or one of: {zoo}.')


def zoo_config(name: str) -> str:
    """The path of a zoo config, wherever the package is installed, for a config of the user's to extend:

        _base_ = __import__('mmdet_augfpn').zoo_config('faster_rcnn_augfpn_r50')

    MMEngine evaluates that line before all others, imports included, and keeps `PACKAGE::` for OpenMMLab's packages.
    """
    paths = {path.stem: path for path in sorted(ZOO.glob('*.py'))}
    if (path := paths.get(name.removesuffix('.py'))) is None:
        raise FileNotFoundError(f'The zoo has no config {name}. It has: {", ".join(paths)}.')
    return str(path)


def is_ready_made(config: Config | str | Path) -> bool:
    """Whether this names a config of our zoo or of MMDetection's, rather than one of the user's."""
    if isinstance(config, Config):
        return False
    path = config_path(config)
    ours = {model['Name'] for model in load(ZOO / 'metafile.yml')['Models']}  # users keep theirs beside these
    return str(config).startswith('mmdet::') or (path.parent.samefile(ZOO) and path.stem in ours)


@contextmanager
def config_errors(name: object) -> Iterator[None]:
    """Turns what MMEngine raises for a mistyped config into a ValueError that names it."""
    try:
        yield
    except (SyntaxError, NameError, KeyError, TypeError, IndexError, ImportError) as error:
        cause: BaseException = error
        while isinstance(cause, ImportError) and isinstance(cause.__context__, ImportError):
            cause = cause.__context__  # MMEngine blames the path, whatever the module itself failed to import
        place = f'the config {name}' if name else 'the config'
        raise ValueError(f'In {place}: {type(cause).__name__}: {cause}') from error


def load_config(source: Config | str | Path, options: dict | None = None) -> Config:
    """A config of the caller's own, with `options` (dotted keys, as in --cfg-options) merged in."""
    with config_errors(getattr(source, 'filename', source)), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'pkg_resources is deprecated')  # for `mmdet::` bases; setuptools is pinned
        cfg = deepcopy(source) if isinstance(source, Config) else Config.fromfile(config_path(source))
        if options:
            cfg.merge_from_dict(deepcopy(options))  # merging takes each `_delete_` out of what it is given
    object.__setattr__(cfg, '__class__', TextConfig)  # `Config.fromfile` makes a plain `Config`, also for a subclass
    return cfg


def import_plugin(cfg: Config) -> None:
    """Adds this package to `custom_imports`, after those that are there, and lets its registered names be found."""
    cfg.default_scope = cfg.get('default_scope') or 'mmdet'  # pure-Python configs have none
    custom = dict(cfg.get('custom_imports') or {})
    imports = custom.get('imports') or []
    imports = [imports] if isinstance(imports, str) else imports
    cfg.custom_imports = custom | dict(imports=list(dict.fromkeys([*imports, 'mmdet_augfpn'])))
