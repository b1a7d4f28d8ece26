"""Rewrites checkpoints."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import Config

from ..config import PARTS, load_config, write_override
from ..config.earlier_recipes import on_the_recipe_of
from ..config.finding import is_ready_made
from ..config.fitting import BOUND_TO_WEIGHTS, hold_settings, with_fit_of
from ..config.registered import own_types
from ..config.swap import swap_with_report
from ..config.swap_report import Report
from ..config.walking import innermost_dataset, pipeline_of
from ..engine import Checkpoint, read_checkpoint
from ..engine.checkpoint_file import write_checkpoint
from ..files import refuse_existing
from ..models import is_auxiliary
from ..models.fast.roi_heads import stages_of
from .detector import build_detector
from .model_config import config_for
from .stored_config import NeedsConfig, stored_sections


def upgrade(
    config: str | Path, checkpoint: str | Path, out: Path, parts: Collection[str] = PARTS, options: dict | None = None
) -> Report:
    """Writes `out`/augfpn.py and augfpn.pth: an AugFPN model that starts with the FPN model's detections."""
    config_file, weights_file = out / 'augfpn.py', out.absolute() / 'augfpn.pth'
    refuse_existing(config_file, weights_file)
    source = read_checkpoint(checkpoint)
    cfg = fine_tuning_config(config, source, options)
    cfg.load_from = str(weights_file)
    own = set(own_types(cfg))
    cfg, report = swap_with_report(cfg, parts)
    if replaced := own - set(own_types(cfg)):
        raise ValueError(f'{", ".join(sorted(replaced))} is a class of your own, which an upgrade would replace.')
    upgraded = build_detector(cfg, source)  # the new parts start from the FPN as they load
    if not any(map(is_auxiliary, source.weights)):
        _initialise_uncopied_head(getattr(upgraded, 'roi_head', upgraded))
    _save(upgraded, upgraded.state_dict(), weights_file, source)
    try:
        write_override(config_file, config, cfg, report.left)
    except BaseException:
        weights_file.unlink()
        raise
    return report


def _initialise_uncopied_head(owner: Any) -> None:
    """An auxiliary head is no copy of the main one if that is a dense head, or has another width."""
    if hasattr(owner, 'aux_bbox_head'):
        heads = owner.aux_bbox_head, stages_of(owner.bbox_head)[0]
        own, main = ([parameter.shape for parameter in head.parameters()] for head in heads)
        if own != main:
            owner.aux_bbox_head.init_weights()


def fine_tuning_config(config: str | Path, source: Checkpoint, options: dict | None = None) -> Config:
    """`config`, made to train on from the checkpoint: with its model, and with its weights in `load_from`."""
    cfg = config_for(source, config, options)
    model = build_detector(cfg, source).cfg.model  # fails unless the weights are all there
    if source.config and is_ready_made(config):
        cfg = load_config(_recipe_around(cfg, config, source), options)
        model.train_cfg = model.get('train_cfg') or cfg.model.get('train_cfg')
    cfg.model, cfg.load_from = model, source.name
    return hold_settings(cfg, BOUND_TO_WEIGHTS)


def _recipe_around(own: Config, zoo_name: str | Path, checkpoint: Checkpoint) -> Config:
    """The zoo's way to train, on the checkpoint's data and at its input size."""
    recipe = with_fit_of(on_the_recipe_of(load_config(zoo_name), checkpoint.config), checkpoint.config or {})
    recipe.update({key: own[key] for key in ('test_dataloader', 'test_evaluator') if key in own})
    with suppress(NeedsConfig):
        recipe.update(stored_sections(checkpoint, 'train_dataloader', 'val_dataloader', 'val_evaluator'))
    return recipe


def export(cfg: Config, checkpoint: Checkpoint, out: Path) -> None:
    """Writes the weights that inference needs: no auxiliary heads, no optimiser state, no training log."""
    if out.suffix.lower() in ('.onnx', '.safetensors', '.engine', '.tflite', '.torchscript'):
        raise ValueError(f'export cannot write such a file as {out}. End the name with .pth, or with .onnx.')
    refuse_existing(out)
    model = build_detector(cfg, checkpoint)
    weights = model.state_dict()
    for name in list(filter(is_auxiliary, weights)):
        del weights[name]
    _save(model, weights, out, checkpoint)


def _save(model: Any, weights: dict, path: Path, source: Checkpoint) -> None:
    cfg = _on_the_data_of(source, model.cfg)
    stamp = dict(written=source.stamp.get('written', ''), own_types=own_types(cfg), min_score=source.min_score)
    write_checkpoint(path, weights, dict(dataset_meta=model.dataset_meta, cfg=cfg.pretty_text, augfpn=stamp))


def _on_the_data_of(source: Checkpoint, cfg: Config) -> Config:
    """A user's config file does not know of the --data that its checkpoint was trained with."""
    cfg, pipeline = load_config(cfg), pipeline_of(cfg, 'test')
    if pipeline and source.data_source:
        with suppress(NeedsConfig):
            cfg.update(stored_sections(source, 'test_dataloader', 'test_evaluator'))
            innermost_dataset(cfg.test_dataloader).pipeline = pipeline
    return cfg
