"""Rewrites checkpoints."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from mmengine import Config

from ..config import PARTS, load_config, write_override
from ..config.swap import swap_with_report
from ..config.swap_report import Report
from ..files import refuse_existing, whole_file
from .loading import build_detector, read_checkpoint


def upgrade(
    config: str | Path, checkpoint: str | Path, out: Path, parts: Collection[str] = PARTS, options: dict | None = None
) -> Report:
    """Writes `out`/augfpn.py and augfpn.pth: an AugFPN model that starts with the FPN model's detections."""
    config_file, weights_file = out / 'augfpn.py', out.absolute() / 'augfpn.pth'
    refuse_existing(config_file, weights_file)
    source, cfg = read_checkpoint(checkpoint), load_config(config, options)
    cfg.model = build_detector(cfg, source).cfg.model  # fails unless the two fit; has the checkpoint's classes
    cfg.load_from = str(weights_file)
    cfg, report = swap_with_report(cfg, parts)
    model = build_detector(cfg, source)  # the new modules fill in their own weights as they load
    with whole_file(weights_file) as partial:
        _save(model, model.state_dict(), partial)
        write_override(config_file, config, cfg, report.left)
    return report


def export(config: Config | str | Path, checkpoint: str | Path, out: Path) -> None:
    """Writes the weights that inference needs: no auxiliary heads, no optimiser state, no training log."""
    refuse_existing(out)
    model = build_detector(load_config(config), read_checkpoint(checkpoint))
    weights = model.state_dict()
    for name in [name for name in weights if re.search(r'\baux_(bbox|mask)_head\.', name)]:
        del weights[name]
    with whole_file(out) as partial:
        _save(model, weights, partial)


def _save(model: Any, weights: dict, path: Path) -> None:
    torch.save(dict(meta=dict(dataset_meta=model.dataset_meta, cfg=model.cfg.pretty_text), state_dict=weights), path)
