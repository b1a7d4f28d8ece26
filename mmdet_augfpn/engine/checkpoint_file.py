"""The checkpoint format: MMEngine's, with one more entry in its `meta`.

Format 1 has no such entry, and is also what MMDetection's own tools write. Format 2 has `meta['augfpn']`:
    format     2
    written    the test-time settings as the config file had them, before options and data changed them
    planned    the epochs and steps that the schedule was first laid out for
    own_types  the names in the model and its test pipeline that the user's own code had registered
    min_score  the score threshold of best F1 on the validation data, if these very weights were validated
    best       in best.pth only: where in the run its weights are from, and the metric and score that chose them
"""

import io
import re
import warnings
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.runner import CheckpointLoader

from ..compat.safe_loading import load_safely
from ..config.dataset import data_source
from ..config.text import parse_config_text
from ..data import TrainedOn
from ..files import write_whole

FORMAT = 2


@dataclass(frozen=True)
class Checkpoint:
    """An opened checkpoint. `content` is MMEngine's dict, and always has `state_dict` and `meta`."""

    name: str
    content: dict

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        return self.content['state_dict']

    @property
    def meta(self) -> dict:
        return self.content['meta']

    @property
    def stamp(self) -> dict:
        """Our entry in `meta`."""
        return self.meta.get('augfpn') or dict(format=1)

    @property
    def classes(self) -> tuple[str, ...] | None:
        known = {key.lower(): value for key, value in (self.meta | (self.meta.get('dataset_meta') or {})).items()}
        classes = known.get('classes')
        if isinstance(classes, str):  # ('cat') for ('cat',), which MMDetection lets pass
            return (classes,)
        return tuple(map(str, classes)) if classes else None

    @property
    def min_score(self) -> float | None:
        """The score threshold at which these weights had their best F1; None if that was not measured."""
        score = self.stamp.get('min_score')
        return float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None

    @cached_property
    def config(self) -> dict | None:
        """The config that it was made with, as plain data that nobody has checked; None if it stores none."""
        try:
            settings = parse_config_text(str(self.meta.get('cfg', '')))
        except ValueError as error:
            raise ValueError(f'The config in {self.name} cannot be read: {error}.') from None
        return settings if isinstance(settings.get('model'), dict) else None

    @property
    def data_source(self) -> dict:
        """The arguments that --data had in its training; empty if that was not used."""
        return data_source(Config(self.config)) or {}

    @property
    def images_seen(self) -> dict:
        """For `use_dataset`, to train on: the images that the model was trained on, and those that were held out."""
        return {key: value for key, value in self.data_source.items() if key in ('trained_images', 'held_out')}

    @property
    def data_options(self) -> dict:
        """For `use_dataset`: the labels that the model knows, and the validation images that it has never seen."""
        as_trained = TrainedOn.of(self.data_source).as_options() if self.data_source else {}
        return dict(as_trained, model_classes=self.classes)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Opens a path or a URL as data."""
    content = _load(str(source))
    weights = content.get('state_dict', content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not any(map(torch.is_tensor, weights.values())):
        raise ValueError(f'{source} is not a checkpoint: it holds no weights.')
    state_dict = OrderedDict((str(name).removeprefix('module.'), tensor) for name, tensor in weights.items())
    vars(state_dict)['_metadata'] = getattr(weights, '_metadata', {})
    rest = content if 'state_dict' in content else {}
    checkpoint = Checkpoint(str(source), {**rest, 'state_dict': state_dict, 'meta': dict(rest.get('meta') or {})})
    checkpoint.meta.pop('config', None)  # MMDetection 2's config, which MMEngine would execute on resuming
    if (version := checkpoint.stamp.get('format')) not in range(1, FORMAT + 1):
        raise ValueError(f'{source} has format {version}, and this release reads 1 to {FORMAT}. Update mmdet-augfpn.')
    return checkpoint


def _load(source: str) -> Any:
    if source.startswith(('http://', 'https://')):
        path = _download(source)
    elif '://' in source:  # a store that MMEngine knows, such as open-mmlab://
        return CheckpointLoader.load_checkpoint(source, map_location='cpu')
    elif not (path := Path(source).expanduser()).is_file():
        raise FileNotFoundError(f'There is no checkpoint {source}.')
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')  # torch's remarks on a file that is about to be refused
            return load_safely(path)
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        needed = re.search(r'GLOBAL (\S+)', str(error))
        cause = f'opening it would run {needed[1]}' if needed else 'it is cut short, damaged or another kind of file'
        raise ValueError(f'{source} is not a checkpoint that can be loaded safely: {cause}.') from error


def _download(url: str) -> Path:
    path = Path(torch.hub.get_dir(), 'checkpoints', f'{sha256(url.encode()).hexdigest()[:16]}.pth')
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path


def write_checkpoint(path: Path, weights: dict, meta: dict) -> None:
    """Weights without the state of a run."""
    stamp = meta.get('augfpn', {}) | dict(format=FORMAT)
    buffer = io.BytesIO()  # given a path, torch reports a full disk as a RuntimeError about zip files
    torch.save(dict(meta=meta | dict(augfpn=stamp), state_dict=weights), buffer)
    write_whole(path, buffer.getvalue())
