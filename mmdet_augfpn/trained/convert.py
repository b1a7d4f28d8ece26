"""Rewrites checkpoints."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import Config

from ..config import PARTS, load_config, write_override
from ..config.finding import is_ready_made
from ..config.registered import own_types
from ..config.swap import swap_with_report
from ..config.swap_report import Report
from ..engine import Checkpoint, read_checkpoint
from ..engine.checkpoint_file import write_checkpoint
from ..files import refuse_existing
from ..models import is_auxiliary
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
    cfg = config_for(source, config, options)
    model = build_detector(cfg, source).cfg.model  # fails unless the weights are all there
    if source.config and is_ready_made(config):
        cfg = load_config(_recipe_around(cfg, config, source), options)
        model.train_cfg = model.get('train_cfg') or cfg.model.get('train_cfg')
    cfg.model, cfg.load_from = model, str(weights_file)
    cfg, report = swap_with_report(cfg, parts)
    upgraded = build_detector(cfg, source)  # the new parts start from the FPN as they load
    _save(upgraded, upgraded.state_dict(), weights_file, {})
    try:
        write_override(config_file, config, cfg, report.left)
    except BaseException:
        weights_file.unlink()
        raise
    return report


def _recipe_around(own: Config, zoo_name: str | Path, checkpoint: Checkpoint) -> Config:
    """The zoo's way to train, on the checkpoint's data and at its input size."""
    recipe = load_config(zoo_name)
    recipe.update({key: own[key] for key in ('test_dataloader', 'test_evaluator') if key in own})
    with suppress(NeedsConfig):
        recipe.update(stored_sections(checkpoint, 'train_dataloader', 'val_dataloader', 'val_evaluator'))
    return recipe


def export(cfg: Config, checkpoint: Checkpoint, out: Path) -> None:
    """Writes the weights that inference needs: no auxiliary heads, no optimiser state, no training log."""
    if out.suffix.lower() in ('.onnx', '.safetensors', '.engine', '.tflite', '.torchscript'):
        raise ValueError(f'export writes a PyTorch checkpoint, so {out} would be misnamed. End the name with .pth.')
    refuse_existing(out)
    model = build_detector(cfg, checkpoint)
    weights = model.state_dict()
    for name in list(filter(is_auxiliary, weights)):
        del weights[name]
    _save(model, weights, out, dict(written=checkpoint.stamp.get('written', '')))


def _save(model: Any, weights: dict, path: Path, stamp: dict) -> None:
    stamp = stamp | dict(own_types=own_types(model.cfg))
    write_checkpoint(path, weights, dict(dataset_meta=model.dataset_meta, cfg=model.cfg.pretty_text, augfpn=stamp))
