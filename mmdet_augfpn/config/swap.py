"""Rewrites an FPN detector's config as an AugFPN one."""

from collections.abc import Collection
from copy import deepcopy
from inspect import signature
from pathlib import Path
from typing import Any

from mmdet.models.detectors import SingleStageDetector
from mmdet.registry import MODELS
from mmengine import Config

from ..models.fast import FastSingleStageDetector
from ..models.necks import AugFPN
from .accelerate import PLAIN_FPNS, accelerate, pools_by_roi_align
from .finding import import_plugin, load_config
from .padding import evaluate_one_image_at_a_time
from .swap_report import Report
from .walking import detector_of, sections, type_of

PARTS = ('rfa', 'srs', 'cs', 'fast')
"""Residual Feature Augmentation, Soft RoI Selection, Consistent Supervision, and the faster modules."""

POOL_RATIOS = signature(AugFPN).parameters['pool_ratios'].default

SMALL_DATA_SUPERVISION = dict(aux_one_lateral=True, aux_loss_weight=0.1, aux_bbox_head=dict(fc_out_channels=96))

SUPERVISED_HEADS = dict(
    StandardRoIHead='ConsistentSupervisionRoIHead',
    CascadeRoIHead='ConsistentSupervisionCascadeRoIHead',
    FastStandardRoIHead='ConsistentSupervisionRoIHead',
    FastCascadeRoIHead='ConsistentSupervisionCascadeRoIHead',
    MaskScoringRoIHead='ConsistentSupervisionMaskScoringRoIHead',
    HybridTaskCascadeRoIHead='ConsistentSupervisionHybridTaskCascadeRoIHead',
)


def swap_in_augfpn(cfg: Config | str | Path, parts: Collection[str] = PARTS) -> Config:
    """A copy of `cfg` with each of `parts` (see `PARTS`) applied where it fits, and without its run's folder.

    The parts start as the FPN that they replace, and learn from there. They are the paper's, or in a config that
    says `small_data_parts = True`, as the small-data recipes do, their lighter forms.

    Raises:
        ValueError: The model has no FPN.
    """
    return swap_with_report(cfg, parts)[0]


def swap_with_report(cfg: Config | str | Path, parts: Collection[str] = PARTS) -> tuple[Config, Report]:
    if unknown := set(parts) - set(PARTS):
        raise ValueError(f'Unknown parts {sorted(unknown)}; choose among {", ".join(PARTS)}.')
    cfg, report = load_config(cfg), Report()
    model = cfg.get('model') or {}
    detector = detector_of(model)
    necks = detector.get('neck') or {}
    neck = necks[0] if isinstance(necks, list | tuple) else necks.get('necks', [necks])[0]
    if type_of(neck) not in (*PLAIN_FPNS, 'AugFPN'):
        raise ValueError(f"AugFPN replaces an FPN, but this model's neck is {neck.get('type', 'missing')}.")

    for_small_data = bool(cfg.get('small_data_parts'))
    supervised = 'cs' in parts and _supervise(model, detector, for_small_data, report)
    if type_of(neck) in PLAIN_FPNS and 'rfa' in parts:
        report.retype('rfa', 'neck', neck, 'AugFPN', start_as_fpn=True)
    elif 'rfa' in parts and not neck.get('pool_ratios', POOL_RATIOS):
        report.change('rfa', 'neck', neck, pool_ratios=POOL_RATIOS)
        neck['start_as_fpn'] = True
    elif type_of(neck) in PLAIN_FPNS and supervised:
        report.retype('cs', 'neck', neck, 'AugFPN', pool_ratios=())
    if supervised and isinstance(necks, list | tuple):
        detector['neck'] = dict(type='ChainedNecks', necks=necks)
    if 'srs' in parts:
        _soften(detector, neck['num_outs'], for_small_data, report)
    if 'fast' in parts:
        accelerate(detector, report)
    evaluate_one_image_at_a_time(cfg)
    import_plugin(cfg)
    _leave_the_run(cfg)
    return cfg, report


def _leave_the_run(cfg: Config) -> None:
    """The new model is a new run. Every dumped config names the folder of the old one."""
    if cfg.get('work_dir'):
        cfg.work_dir = None
    if cfg.get('resume'):
        cfg.resume = False


def _soften(detector: Any, levels: int, for_small_data: bool, report: Report) -> None:
    for name in ('bbox_roi_extractor', 'mask_roi_extractor'):
        for path, extractor in sections((detector.get('roi_head') or {}).get(name), f'roi_head.{name}'):
            if 'roi_layer' not in extractor or type_of(extractor) in ('SoftRoIExtractor', 'TwoViewRoIExtractor'):
                continue
            if type_of(extractor) not in ('SingleRoIExtractor', 'FastRoIExtractor'):
                report.leave(path, f'{type_of(extractor)} has its own way to combine levels')
            elif not pools_by_roi_align(extractor):
                report.leave(path, 'Soft RoI Selection needs average RoIAlign')
            elif min(levels, len(extractor['featmap_strides'])) == 1:
                report.leave(path, 'it reads one level')
            else:
                if for_small_data:
                    report.retype('srs', path, extractor, 'TwoViewRoIExtractor')
                else:
                    report.retype('srs', path, extractor, 'SoftRoIExtractor', start_as_fpn=True)
                if levels < len(extractor['featmap_strides']):  # the stock extractor passes over the rest
                    report.change('srs', path, extractor, featmap_strides=extractor['featmap_strides'][:levels])
                if not extractor['roi_layer'].get('sampling_ratio'):
                    report.leave(
                        f'{path}.roi_layer', "sampling_ratio=0 suits trained weights; the authors' 2 is faster"
                    )


def _supervise(model: Any, detector: Any, for_small_data: bool, report: Report) -> bool:
    if type_of(detector.get('roi_head') or detector).startswith('ConsistentSupervision'):
        report.applied.add('cs')
    elif head := detector.get('roi_head'):
        extractors = [s for _, s in sections(head) if 'roi_layer' in s]
        if type_of(head) not in SUPERVISED_HEADS:
            report.leave('roi_head', f'{type_of(head)} has its own loss')
        elif not all(map(pools_by_roi_align, extractors)):
            report.leave('roi_head', 'Consistent Supervision needs average RoIAlign')
        elif detector is not model and 'semi_train_cfg' in model:
            report.leave('roi_head', f'{type_of(model)} computes the RoI losses itself')
        else:
            options = deepcopy(SMALL_DATA_SUPERVISION) if for_small_data else {}
            report.retype('cs', 'roi_head', head, SUPERVISED_HEADS[type_of(head)], **options)
    elif _only_names_a_head(MODELS.get(type_of(detector))):
        report.retype('cs', '', detector, 'ConsistentSupervisionDetector')
    else:
        report.leave('', f'no Consistent Supervision, as {type_of(detector)} has its own loss')
    return 'cs' in report.applied


def _only_names_a_head(kind: type | None) -> bool:
    """True of `RetinaNet`, `FCOS` and their kin, which add nothing to `SingleStageDetector`."""
    if kind is None or not issubclass(kind, SingleStageDetector):
        return False
    own = set(kind.__mro__[: kind.__mro__.index(SingleStageDetector)]) - set(FastSingleStageDetector.__mro__)
    methods = {name for cls in own for name, value in vars(cls).items() if callable(value)}
    arguments = {name for cls in own for name in signature(cls.__init__).parameters}  # type: ignore[misc]
    return methods <= {'__init__'} and arguments <= signature(SingleStageDetector.__init__).parameters.keys()
