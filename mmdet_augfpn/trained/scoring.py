"""Scores a checkpoint on the test data of a config."""

from pathlib import Path

import matplotlib
from mmdet.evaluation import DumpDetResults
from mmengine import Config

from ..config import load_config
from ..config.finding import config_errors
from ..config.inference_settings import with_tta
from ..config.walking import drop_pretrained_weights
from ..engine import Checkpoint
from ..engine.data_checks import check_data_is_there, refuse_existing_results
from ..engine.devices import join_ranks
from ..engine.runner import bare_model, build_runner
from ..files import refuse_existing
from ..pictures.names import legible_names
from .detector import load_whole
from .model_config import class_contradictions, refuse_contradictions


def score(cfg: Config, checkpoint: Checkpoint, *, tta: bool = False, predictions: Path | None = None) -> dict:
    """Returns the metrics. Its log goes to a new folder inside `cfg.work_dir`, and it replaces no file.

    Args:
        predictions: A new .pkl file for the detections.
    """
    cfg = load_config(with_tta(cfg) if tta else cfg, dict(load_from=checkpoint.name, resume=False))
    drop_pretrained_weights(cfg.model)
    check_data_is_there(cfg, 'test')
    refuse_existing_results(cfg.get('test_evaluator'))
    if predictions:
        refuse_existing(predictions)
    if pictures := (cfg.get('default_hooks', {}).get('visualization') or {}).get('test_out_dir'):
        _refuse_folder_outside_the_log(Path(pictures))

    join_ranks(cfg)
    runner = build_runner(cfg)
    load_whole(bare_model(runner.model), checkpoint)
    runner.opened = checkpoint  # hooks, such as the one for averaged weights, see it being loaded
    with config_errors(cfg.filename):
        meta = runner.test_dataloader.dataset.metainfo
    if classes := meta.get('classes'):
        refuse_contradictions(
            class_contradictions([classes] if isinstance(classes, str) else classes, checkpoint), checkpoint
        )
        runner.visualizer.dataset_meta = meta | dict(classes=legible_names(classes))
    if predictions:
        predictions.parent.mkdir(parents=True, exist_ok=True)
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=str(predictions)))
    with matplotlib.rc_context({'text.parse_math': False}):  # a class name is no formula
        metrics = runner.test()
    runner.close_log()
    return metrics


def _refuse_folder_outside_the_log(folder: Path) -> None:
    """The pictures take the images' own names, so in the data's folder they would replace the images."""
    if '..' in folder.parts or (folder.is_absolute() and folder.exists() and any(folder.iterdir())):
        raise FileExistsError(f'--show-dir {folder} may hold files already. Give a plain name, or an empty folder.')
