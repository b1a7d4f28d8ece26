"""Looks inside a trained model: the gates of Soft RoI Selection, and the cells of cross-grid assignment."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmdet.registry import DATASETS
from mmdet.structures.bbox import bbox2roi
from mmengine import Config
from torch import Tensor
from tqdm import tqdm

from ..config.walking import innermost_dataset
from ..models.roi_heads import SoftRoIExtractor, TwoViewRoIExtractor
from ..models.task_modules import YOLOv5CrossGridAssigner
from ..pictures.cells import plot_cells
from ..pictures.gates import plot_gates_by_size, plot_level_shares
from ..pictures.names import legible_name
from ..pictures.pixels import viewable
from .detect import cause_of
from .detections_file import picture_names
from .inputs import InputMaker
from .predictor import confident


class LevelUse(NamedTuple):
    """For N boxes and L levels."""

    gates: Tensor
    """(N, L): the mean gate."""
    shares: Tensor
    """(N, L): the norm of gate times features, as a share of the sum over levels."""
    fpn_level: Tensor
    """(N,): the one level that FPN would read."""
    sizes: Tensor
    """(N,): the square root of the area, in pixels of the network's input."""


Extractor = SoftRoIExtractor | TwoViewRoIExtractor


def level_use(extractor: Extractor, features: tuple[Tensor, ...], boxes: Tensor) -> LevelUse:
    """How `extractor` reads the (N, 4) boxes of one image. Two views of one level count together."""
    rois, maps = bbox2roi([boxes]), features[: extractor.num_inputs]
    fpn_level = extractor.map_roi_levels(rois, len(maps))
    if isinstance(extractor, TwoViewRoIExtractor):
        views = extractor.views(rois)
        pooled = extractor.stacked(*(extractor.pool.from_own_levels(maps, *view) for view in views))
        gates = extractor.fusion.gates(pooled) + extractor.gate_shift()
        levels = torch.stack([view.levels for view in views], dim=1)
    else:
        pooled = extractor.pool(maps, rois)
        gates = extractor.fusion.gates(pooled) + extractor.gate_shift(fpn_level)
        levels = torch.arange(len(maps), device=rois.device).expand(len(rois), -1)

    def by_level(values: Tensor) -> Tensor:
        return values.new_zeros(len(rois), len(maps)).scatter_add(1, levels, values).cpu()

    norms = by_level((gates[:, :, None] * pooled).flatten(2).norm(dim=2))
    shares = norms / norms.sum(1, keepdim=True).clamp(min=1e-12)
    sizes = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()
    return LevelUse(by_level(gates.mean((2, 3))), shares, fpn_level.cpu(), sizes.cpu())


@torch.no_grad()
def explain(model: Any, images: dict[Path, Tensor | None], out: Path, pictures: int, min_score: float) -> list[Path]:
    """Draws the first `pictures` of the images, given with their labelled boxes if any. Returns the files written."""
    extractor = _first(m for m in model.modules() if isinstance(m, Extractor) and m.mode == 'asf')
    assigner = _first(
        a for m in model.modules() if isinstance(a := getattr(m, 'assigner', None), YOLOv5CrossGridAssigner)
    )
    if extractor is None and assigner is None:
        raise ValueError(
            'There is nothing to explain: the model has neither Soft RoI Selection nor a cross-grid assigner.'
        )
    if extractor is None and all(boxes is None for boxes in images.values()):
        raise ValueError('This model has no gates, and its assigner works on labelled objects. Pass --data DIR.')

    make_input, classes, written, uses = InputMaker(model), model.dataset_meta['classes'], [], []
    names = {tag: picture_names(list(images), out, f'{tag}.png') for tag in ('levels', 'cells')}
    chosen = list(images.items())[: None if extractor else pictures]
    for index, (path, labelled) in enumerate(tqdm(chosen, 'Explaining', unit='image', disable=None)):
        try:
            batch = make_input(path)
        except Exception as error:  # whatever is odd about one file, the others are still wanted
            tqdm.write(f'{path}: {cause_of(error)}', sys.stderr)
            continue
        data = model.data_preprocessor(batch)
        features = model.extract_feat(data['inputs'])
        seen = viewable(batch['inputs'][0].permute(1, 2, 0).numpy())[..., ::-1]  # RGB, at the network's size
        if extractor:
            found = model.predict(data['inputs'], data['data_samples'], rescale=False)[0].pred_instances
            found = confident(found, classes, min_score)
            uses.append(use := level_use(extractor, features, found.bboxes))
            if index < pictures:
                labels = [legible_name(classes, label) for label in found.labels.tolist()]
                plot_level_shares(
                    seen, found.bboxes.cpu(), labels, use, extractor.featmap_strides, names['levels'][path]
                )
                written.append(names['levels'][path])
        if assigner and labelled is not None and index < pictures:
            boxes = labelled * torch.tensor(batch['data_samples'][0].scale_factor).repeat(2)
            plot_cells(seen, boxes, assigner, [level.shape[2:] for level in features], names['cells'][path])
            written.append(names['cells'][path])
    if extractor and any(len(use.sizes) for use in uses):
        everything = LevelUse(*map(torch.cat, zip(*uses)))
        plot_gates_by_size(everything, extractor.featmap_strides, extractor.finest_scale, out / 'gates_by_size.png')
        written.append(out / 'gates_by_size.png')
    return written


def _first(candidates: Iterable) -> Any:
    return next(iter(candidates), None)


def labelled_images(cfg: Config) -> dict[Path, Tensor | None]:
    """The test set's images, with the (N, 4) boxes of their objects."""
    dataset = DATASETS.build(dict(innermost_dataset(cfg.test_dataloader), pipeline=[]))
    records = map(dataset.get_data_info, range(len(dataset)))
    return {
        Path(record['img_path']): torch.tensor(
            [o['bbox'] for o in record['instances'] if not o['ignore_flag']]
        ).reshape(-1, 4)
        for record in records
    }
