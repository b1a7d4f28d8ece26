"""Swaps AugFPN into MMDetection's stock FPN configs, and checks that the results build and run."""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path

import torch
from mmdet.registry import MODELS
from mmdet.testing import demo_mm_inputs, demo_mm_proposals
from mmengine import Config, MessageHub
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from tqdm import tqdm

from ..config import swap_with_report
from ..config.finding import STOCK
from ..config.walking import detector_of, sections, type_of
from ..files import write_whole
from ..tables import markdown_table

OUTCOMES = ('all parts', 'neck at least', 'stock does not build', 'failed')


def sweep(pattern: str, out: Path) -> list[dict]:
    """Checks the stock configs that match a glob. Writes sweep.json and sweep.md, and returns the records."""
    records, kinds = [], set[str]()
    init_default_scope('mmdet')
    for path in tqdm(
        [path for path in sorted(STOCK.glob(pattern)) if '_base_' not in path.parts], 'Configs', disable=None
    ):
        with warnings.catch_warnings(), redirect_stdout(StringIO()):
            warnings.simplefilter('ignore')
            try:
                stock = Config.fromfile(path, import_custom_modules=False)
                if 'teacher_ckpt' in stock.get('model', ()):
                    stock.model.teacher_ckpt = None  # its constructor would download that
                if 'teacher_config' in stock.get('model', ()):
                    stock.model.teacher_config = str(STOCK.parent / stock.model.teacher_config)
                swapped, report = swap_with_report(stock)
            except (ValueError, ImportError, OSError, KeyError, SyntaxError):  # no FPN, or a config that does not load
                continue
            two_stage = 'roi_head' in detector_of(stock.model)
            whole = report.applied >= ({'rfa', 'srs', 'cs'} if two_stage else {'rfa', 'cs'})
            record = dict(config=path.relative_to(STOCK).as_posix(), outcome=OUTCOMES[not whole], left=report.left)
            if error := _error(_build, swapped):
                record.update(outcome=OUTCOMES[2] if _error(_build, stock) else OUTCOMES[3], error=error)
            elif (kind := _kind(swapped)) not in kinds:
                if not (error := _error(step, swapped)):
                    kinds.add(kind)
                    record.update(ran=kind)
                elif _error(step, stock):
                    record.update(stock_does_not_run=kind, error=error)
                else:
                    record.update(outcome=OUTCOMES[3], error=error)
        records.append(record)
    write_whole(out / 'sweep.json', json.dumps(records, indent=1))
    write_whole(out / 'sweep.md', _table(records))
    return records


def _error(action: Callable[[Config], object], cfg: Config) -> str | None:
    try:
        action(cfg)
    except Exception as error:  # any failure is a result here
        return f'{type(error).__name__}: {error}'[:300]
    return None


def _kind(cfg: Config) -> str:
    """The types of the detector, its necks, heads and extractors."""
    roles = ('detector', 'neck', 'head', 'extractor')
    named = [(path.rstrip('.0123456789'), type_of(section)) for path, section in sections(cfg.model)]
    return ' '.join(
        dict.fromkeys(kind for path, kind in named if kind and (not path or path.endswith((*roles, 'necks'))))
    )


def _build(cfg: Config, device: str = 'meta') -> torch.nn.Module:
    """On the meta device, which needs no memory, unless a constructor needs values."""
    init_default_scope('mmdet')
    try:
        with torch.device(device):
            return MODELS.build(deepcopy(cfg.model))
    except (NotImplementedError, RuntimeError):
        if device != 'meta':
            raise
        return _build(cfg, 'cpu')


def step(cfg: Config) -> None:
    """Computes a loss, its gradients and a prediction on random data, with random weights and few RoIs."""
    cfg = deepcopy(cfg)
    if 'detector' in cfg.model:  # a tracker or a teacher needs data of its own kind; its detector does not
        cfg.model = dict(cfg.model.detector, data_preprocessor=dict(type='DetDataPreprocessor'))
    if type_of(cfg.model) == 'ConsistentSupervisionDetector':
        cfg.model.aux_train_cfg = dict(sampler=dict(num=16))
    for path, section in sections(cfg.model):
        if path.endswith('sampler') and 'num' in section:
            section['num'] = 16
        if section.get('max_per_img', 0) > 20 and 'num_proposals' not in (cfg.model.get('rpn_head') or ()):
            section['max_per_img'] = 20
    model = revert_sync_batchnorm(_build(cfg, 'cpu'))
    semantic = any('semantic' in path for path, _ in sections(cfg.model))
    side = 288 if 'DDOD' in _kind(cfg) else 128  # its deformable convolution needs 3x3 cells on every level
    shapes = [[3, side, side]] * 2
    data = demo_mm_inputs(2, shapes, num_items=[2, 1], num_classes=2, with_mask=True, with_semantic=semantic)
    MessageHub.get_current_instance().update_info_dict(dict(epoch=0, iter=0))  # some heads ask
    for sample, proposals in zip(data['data_samples'], demo_mm_proposals(shapes, 20)):
        sample.gt_instances.labels.zero_()
        sample.set_metainfo(dict(scale_factor=(1.0, 1.0)))
        if type_of(cfg.model) == 'FastRCNN':
            sample.proposals = proposals
    model.train()
    losses = model(**model.data_preprocessor(deepcopy(data), True), mode='loss')
    loss = model.parse_losses(losses)[0]
    if not loss.isfinite():
        raise FloatingPointError(f'The loss is {loss}.')
    loss.backward()
    model.eval()
    with torch.no_grad():
        model.test_step({key: values[:1] for key, values in data.items()})


def _table(records: list[dict]) -> str:
    families: dict[str, Counter] = defaultdict(Counter)
    for record in records:
        families[record['config'].split('/')[0]][record['outcome']] += 1
    families['**all**'] = Counter(record['outcome'] for record in records)
    rows = [[name, *(str(counts[outcome] or '') for outcome in OUTCOMES)] for name, counts in families.items()]
    return markdown_table(['Family', *OUTCOMES], rows)
