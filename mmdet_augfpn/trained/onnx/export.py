"""Writes a checkpoint as one ONNX file. The file takes its name only once it has passed the check."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from ...config import load_config
from ...config.accelerate import FASTER, accelerate
from ...config.meaning import stock_name
from ...config.swap_report import Report
from ...config.walking import sections, type_of
from ...data import DataOptions, prepare
from ...engine import Checkpoint
from ...extras import require
from ...files import refuse_existing, whole_file
from ...scoring import Scores
from ..detect import cause_of
from ..detector import build_detector
from ..predictor import ModelPredictor
from ..scoring import score_predictor
from .check import check_against, check_runs
from .graph import traced
from .int8 import calibration_files, quantise
from .runtime import OnnxPredictor, metadata_of
from .windows import pool_in_windows

WHAT_EXPORTS = 'Faster, Cascade and Mask R-CNN, RetinaNet and the cross-grid YOLO do export, with plain NMS.'
ENOUGH_TO_COMPARE = 20
THRESHOLDS = {'score_thr', 'conf_thr'}


class Quantised(NamedTuple):
    """The scores on the validation images, before and after."""

    float32: Scores
    int8: Scores


def export_onnx(cfg: Config, checkpoint: Checkpoint, out: Path) -> int:
    """Returns the number of detections on which the file was seen to agree with the model.

    Raises:
        ValueError: The model cannot be exported, or the file does not agree with it. No file is left.
    """
    _check_can_start(out)
    with whole_file(out) as partial:
        return _write_checked(_predictor(cfg, checkpoint), checkpoint, partial, for_int8=False)[1]


def export_int8(cfg: Config, checkpoint: Checkpoint, out: Path, root: str | Path, options: Mapping) -> Quantised:
    """The same in 8 bits, calibrated on training images of the data in `root`, which is read with `DataOptions`."""
    _check_can_start(out)
    model = _predictor(cfg, checkpoint)
    as_trained: dict[str, Any] = checkpoint.data_options | dict(model_classes=model.classes)
    data = prepare(root, DataOptions(**as_trained | dict(options)), model.loading)
    print(data.summary)
    images = calibration_files(data)
    with whole_file(out) as partial, tempfile.TemporaryDirectory() as folder:
        exact, _ = _write_checked(model, checkpoint, Path(folder, 'float32.onnx'), for_int8=True)
        quantise(exact, partial, images)
        quantised = OnnxPredictor(partial)
        check_runs(quantised)
        return Quantised(*(score_predictor(file, data, file.scores_masks(data)) for file in (exact, quantised)))


def _check_can_start(out: Path) -> None:
    refuse_existing(out)
    for library in 'onnx', 'onnxruntime':
        require(library, 'onnx')


def _predictor(cfg: Config, checkpoint: Checkpoint) -> ModelPredictor:
    """On the checkpoint's own modules, whichever the file is traced from."""
    return ModelPredictor(build_detector(cfg, checkpoint), checkpoint.min_score)


def _write_checked(
    model: ModelPredictor, checkpoint: Checkpoint, path: Path, for_int8: bool
) -> tuple[OnnxPredictor, int]:
    """A good model finds next to nothing in generated pictures, and finding nothing is easy to agree on.

    Then a second graph, which differs only in having no score threshold, has to pass the check too.
    """
    file = write_unchecked(model, checkpoint, path, for_int8)
    with _refusing(checkpoint):
        agreed = check_against(model, file)
    if agreed < ENOUGH_TO_COMPARE and (cfg := _without_thresholds(model.model.cfg)).model != model.model.cfg.model:
        with tempfile.TemporaryDirectory() as folder:
            model = _predictor(cfg, checkpoint)
            twin = write_unchecked(model, checkpoint, Path(folder, 'twin.onnx'), for_int8)
            with _refusing(checkpoint):
                agreed = check_against(model, twin)
    return file, agreed


def write_unchecked(model: ModelPredictor, checkpoint: Checkpoint, path: Path, for_int8: bool) -> OnnxPredictor:
    """In float32. `for_int8` gives it the form that `quantise` takes."""
    with _refusing(checkpoint):
        graph = traced(_traceable(model.model.cfg, checkpoint, for_int8))
    require('onnx', 'onnx').helper.set_model_props(graph, metadata_of(model, checkpoint.data_source))
    path.write_bytes(graph.SerializeToString())
    with _refusing(checkpoint):
        return OnnxPredictor(path)


def _traceable(cfg: Config, checkpoint: Checkpoint, for_int8: bool) -> Any:
    """The detector on the faster modules, which have the one path that traces."""
    cfg = load_config(cfg)
    if cfg.model.get('train_cfg'):
        cfg.model.train_cfg = None  # so that no way of training keeps a module from being replaced
    accelerate(cfg.model, Report())
    model = build_detector(cfg, checkpoint)
    if not hasattr(model, 'detect_padded'):
        kind, head = type_of(cfg.model), cfg.model.get('rpn_head') or cfg.model.get('bbox_head')
        cause = f'its {stock_name(head)} does not trace' if head and kind in FASTER else f'it is a {kind}'
        raise ValueError(f'{cause}. {WHAT_EXPORTS}')
    if setting := model.slow_test_setting():
        raise ValueError(f'its {setting} does not trace. {WHAT_EXPORTS}')
    if for_int8:
        pool_in_windows(model)
    return model


def _without_thresholds(cfg: Config) -> Config:
    cfg = load_config(cfg)
    for _, section in sections(cfg.model):
        section.update(dict.fromkeys(THRESHOLDS & section.keys(), 0.0))
    return cfg


@contextmanager
def _refusing(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # an operation that does not trace or run can raise anything
        raise ValueError(f'{checkpoint.name} cannot be exported to ONNX: {cause_of(error).rstrip(".")}.') from error
