"""Whether a config's pipelines and model can take what a data set holds."""

from collections.abc import Mapping

from mmcv.image import rescale_size
from mmdet.registry import MODELS, TRANSFORMS
from mmengine import Registry

from ..data.image_reader import check_channels
from ..data.prepare import Contents
from .registered import is_stock, registered
from .walking import innermost_dataset, sections, type_of

_MOSAICS = ('Mosaic', 'CachedMosaic', 'MixUp', 'CachedMixUp')


def refuse_semantic_maps(loaders: Mapping) -> None:
    if any(step.get('with_seg') or type_of(step) == 'LoadPanopticAnnotations' for _, step in sections(loaders)):
        raise ValueError('This config learns from semantic maps (with_seg), which labels of objects do not give.')


def wants_masks(loaders: Mapping) -> bool:
    return any(step.get('with_mask') for _, step in sections(loaders))


def input_channels(model: Mapping, pipeline: list) -> int | None:
    """How many channels the pipeline's loading step must give. None if a user's own step may change their number."""
    if not all(_is_stock(step, TRANSFORMS) for step in pipeline[1:]):
        return None
    for path, section in sections(model):
        if path.split('.')[-1] == 'backbone':
            return section.get('in_channels') or section.get('in_chans') or (3 if _is_stock(section, MODELS) else None)
    return None


def check_fit(model: Mapping, loader: Mapping, contents: Contents, root: str) -> None:
    """Raises a ValueError for what would otherwise stop a run midway."""
    if wants_masks(loader) and contents.without_masks:
        raise ValueError(
            f'This config learns masks, but {contents.without_masks} objects in {root} have no segmentation.'
        )
    wanted = input_channels(model, innermost_dataset(loader).get('pipeline') or [])
    for count, file in contents.channels.items():
        try:
            check_channels(count, wanted)
        except ValueError as error:
            raise ValueError(f'{root}: {file} cannot be used: {error}.') from None
    file, width, height = contents.thinnest
    for _, step in sections(loader):
        for scale, has_no_side in _outcomes(step, width, height):
            if has_no_side:
                raise ValueError(
                    f'{root}: {file} is too thin: at {width:g}x{height:g}, resizing it to fit {scale[0]}x{scale[1]} '
                    'leaves a side of 0 pixels. Cut it into pieces, or leave it out.'
                )


def resize_scales(step: Mapping) -> list[tuple[int, int]]:
    """The sizes that a resizing step names. Empty for another step, or one that goes by a factor or one side."""
    if 'Resize' not in type_of(step):
        return []
    scale = step.get('scale')
    if isinstance(scale, int):
        scales = [(scale, scale)]
    elif scale:
        scales = [scale] if isinstance(scale[0], int | float) else scale
    else:
        scales = step.get('scales') or []
    return [(int(one[0]), int(one[1])) for one in scales if isinstance(one, list | tuple)]


def _outcomes(step: Mapping, width: float, height: float) -> list[tuple[tuple[int, int], bool]]:
    """Each size that the step fits an image into, and whether a side of this one then vanishes."""
    if type_of(step) in _MOSAICS:  # these round down
        scale = step.get('img_scale', (640, 640))
        return [(scale, min(width, height) * min(scale[0] / width, scale[1] / height) < 1)]
    if not step.get('keep_ratio'):
        return []
    ratio = min(step.get('ratio_range') or [1])
    scales = [(int(scale[0] * ratio), int(scale[1] * ratio)) for scale in resize_scales(step)]
    return [(scale, min(rescale_size((width, height), scale)) < 1) for scale in scales]


def _is_stock(section: Mapping, registry: Registry) -> bool:
    kind = registered(section.get('type'), (registry,))
    return kind is not None and is_stock(kind)
