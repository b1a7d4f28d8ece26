"""Scores a checkpoint on the test data of a config, or any predictor on a folder."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import matplotlib
from mmdet.evaluation import DumpDetResults
from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from ..config import load_config
from ..config.finding import config_errors
from ..config.inference_settings import with_tta
from ..config.walking import drop_pretrained_weights, pipeline_of
from ..data import Prepared, SourceIdCocoMetric, image_reader
from ..engine import Checkpoint
from ..engine.cpu import warn_if_amp_is_emulated
from ..engine.data_checks import check_data_is_there, refuse_existing_results
from ..engine.devices import device, join_ranks
from ..engine.progress import Meter
from ..engine.runner import bare_model, build_runner
from ..files import refuse_existing
from ..pictures.names import legible_names
from ..report import write_report
from ..scoring import Scores
from .detector import load_whole
from .model_config import class_contradictions, refuse_contradictions
from .predictor import Predictor


def score(
    cfg: Config,
    checkpoint: Checkpoint,
    *,
    tta: bool = False,
    amp: bool = False,
    predictions: Path | None = None,
    hooks: Sequence[Hook] = (),
) -> tuple[Scores, Path]:
    """Returns the scores and the report. That and the log go to a new folder in `cfg.work_dir`; no file is replaced.

    Args:
        amp: Compute in float16 on a GPU and in bfloat16 on the CPU. Boxes stay float32.
        predictions: A new .pkl file for the detections.
    """
    cfg = load_config(with_tta(cfg) if tta else cfg, dict(load_from=checkpoint.name, resume=False))
    drop_pretrained_weights(cfg.model)
    check_data_is_there(cfg, 'test')
    if amp:
        warn_if_amp_is_emulated(device())
        cfg.test_cfg.fp16 = True  # MMEngine's name for either type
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
    for hook in hooks:
        runner.register_hook(hook)
    with matplotlib.rc_context({'text.parse_math': False}):  # a class name is no formula
        scores = Scores.of(runner.test(), runner.test_evaluator)
    runner.close_log()
    report = Path(runner.log_dir, 'report.html')
    if is_main_process():
        how = ' and '.join(
            name for name, is_on in {'test-time augmentation': tta, 'mixed precision': amp}.items() if is_on
        )
        about = f'{checkpoint.name}, with {how}.' if how else f'{checkpoint.name}.'
        write_report(report, Path(checkpoint.name).name, about, scores, image_reader(pipeline_of(cfg, 'test')))
    return scores, report


def score_predictor(
    predictor: Predictor, data: Prepared, masks: bool = False, report: Path | None = None, title: str = ''
) -> Scores:
    """Scores it on the validation images, as `score` would a checkpoint.

    Args:
        data: Prepared with the predictor's classes, as `model_classes`, and with its loading step.
        masks: Score them as well as the boxes.
        report: A new file for the report, whose heading is `title`.
    """
    if report:
        refuse_existing(report)
    metric = SourceIdCocoMetric(data.val, metric=['bbox', 'segm'] if masks else 'bbox')
    metric.dataset_meta = dict(classes=data.classes)
    images = metric.image_records
    with closing(Meter('Testing')) as meter:
        for done, image in enumerate(images, 1):
            path = Path(data.root, image['file_name'])
            found = predictor.run(predictor.prepare(predictor.read(path)))
            sample = dict(img_id=image['id'], img_path=str(path), ori_shape=(image['height'], image['width']))
            metric.process({}, [sample | dict(pred_instances=found)])
            meter.advance(done / len(images), f'image {done:,}/{len(images):,}')
    scores = Scores(metric.evaluate(len(images)), metric.evaluations)
    if report:
        write_report(report, title, f'Scored on {data.root}.', scores, predictor.read)
    return scores


def _refuse_folder_outside_the_log(folder: Path) -> None:
    """The pictures take the images' own names, so in the data's folder they would replace the images."""
    if '..' in folder.parts or (folder.is_absolute() and folder.exists() and any(folder.iterdir())):
        raise FileExistsError(f'--show-dir {folder} may hold files already. Give a plain name, or an empty folder.')
