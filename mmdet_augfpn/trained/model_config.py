"""The config under which a checkpoint is run. The checkpoint says what its weights mean; the user, how to test."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mmengine import Config

from ..config import load_config, swap_in_augfpn
from ..config.dataset import CLASS_COUNTS, set_num_classes
from ..config.earlier_recipes import on_the_recipe_of
from ..config.finding import is_ready_made
from ..config.fitting import with_fit_of
from ..config.inference_settings import keep_trained_test_settings
from ..config.meaning import Contradiction, contradictions
from ..config.registered import own_types
from ..config.walking import innermost_dataset, pipeline_of, sections, type_of
from ..engine import Checkpoint
from .stored_config import NeedsConfig, stored_config


def config_for(
    checkpoint: Checkpoint,
    config: Config | str | Path | None = None,
    options: dict | None = None,
    *,
    swap: bool = False,
    needs_data: bool = False,
) -> Config:
    """The checkpoint's own config, or the user's if that agrees with it. A zoo name changes nothing.

    Args:
        options: Dotted keys, as in --cfg-options.
        swap: The checkpoint was trained with --augfpn on `config`.
        needs_data: The config's own test data will be read.

    Raises:
        ValueError: `config` or `options` contradict the checkpoint. The message names the keys.
    """
    stored = checkpoint.config
    if stored is None:
        if config is None:
            raise ValueError(f'{checkpoint.name} does not store its config. Pass the one that it was trained with.')
        cfg = load_config(config, options)
        return swap_in_augfpn(cfg) if swap else cfg

    if config is None:
        cfg = stored_config(checkpoint, needs_data)
    elif (cfg := _in_place_of(config, checkpoint, needs_data)) is None:
        cfg = on_the_recipe_of(load_config(config), stored)
        cfg = with_fit_of(swap_in_augfpn(cfg) if swap else cfg, stored)
        keep_trained_test_settings(cfg, checkpoint.stamp.get('written', ''), stored)
    in_the_file = _declared_classes(cfg)
    counts = [found.stored for found in contradictions(cfg, stored) if found.key.rpartition('.')[2] in CLASS_COUNTS]
    if counts and isinstance(counts[0], int):  # --data sets them for a run, and not in its config file
        set_num_classes(cfg, counts[0])
    cfg = load_config(cfg, options)

    found = contradictions(cfg, stored)
    declared = _declared_classes(cfg)
    came_with_data = declared == in_the_file and checkpoint.data_source
    if declared and not came_with_data:
        found += class_contradictions(declared, checkpoint)
    refuse_contradictions(found, checkpoint)
    if missing := set(checkpoint.stamp.get('own_types', ())) & _type_names(cfg) - set(own_types(cfg)):
        raise ValueError(
            f'{checkpoint.name} was trained with your own {", ".join(sorted(missing))}, which this config does not '
            'import. Pass the config that it was trained with.'
        )
    return cfg


def _type_names(cfg: Config) -> set[str]:
    return {type_of(section) for _, section in sections([cfg.model, pipeline_of(cfg, 'test')])}


def _in_place_of(config: Config | str | Path, checkpoint: Checkpoint, needs_data: bool) -> Config | None:
    """The checkpoint's own config, if `config` is a ready-made one and is not needed."""
    with suppress(NeedsConfig):
        return stored_config(checkpoint, needs_data) if is_ready_made(config) else None
    return None


def _declared_classes(cfg: Config) -> Sequence[str] | None:
    loader = cfg.get('test_dataloader')
    classes = (innermost_dataset(loader).get('metainfo') or {}).get('classes') if loader else None
    return classes if isinstance(classes, list | tuple) else None


def class_contradictions(classes: Sequence[str], checkpoint: Checkpoint) -> list[Contradiction]:
    """MMDetection's releases have spelt COCO's names both with spaces and with underscores."""

    def spelling(names: Sequence[str]) -> list[str]:
        return [str(name).replace('_', ' ') for name in names]

    if not checkpoint.classes or spelling(classes) == spelling(checkpoint.classes):
        return []
    return [Contradiction('test_dataloader.dataset.metainfo.classes', tuple(classes), checkpoint.classes)]


def refuse_contradictions(found: list[Contradiction], checkpoint: Checkpoint) -> None:
    if found:
        more = f'; and {len(found) - 8} more' if len(found) > 8 else ''
        raise ValueError(
            f'The config does not fit {checkpoint.name}: {"; ".join(map(str, found[:8]))}{more}. The checkpoint '
            'carries its model: leave out CONFIG and these options, or pass the config in its work dir.'
        )
