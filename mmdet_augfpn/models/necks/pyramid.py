"""What a neck hands to the heads: contiguous outputs and, for Consistent Supervision, its laterals."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps

from mmcv.cnn import ConvModule
from mmdet.models.necks.yolo_neck import DetectionBlock
from mmdet.registry import MODELS
from mmengine.model import Sequential
from torch import Tensor, nn

from ...ops import faster_convolutions, to_channels_last, to_contiguous, weights_cast_together
from ..layers import AdaptiveSpatialFusion
from ..shortcuts import is_our_class, may_take_shortcuts


class Pyramid(tuple):
    """The outputs P2..P6, as any head expects them, which also carry the laterals M2..M5."""

    _laterals: tuple[Tensor, ...]

    def __new__(cls, *outputs: Tensor | Iterable[Tensor], laterals: Sequence[Tensor] = ()) -> 'Pyramid':
        """From one iterable of the levels; or from each in turn, as torch rebuilds a tuple for a backward hook."""
        pyramid = super().__new__(cls, outputs if isinstance(outputs[0], Tensor) else outputs[0])
        pyramid._laterals = tuple(laterals)
        return pyramid

    @property
    def laterals(self) -> tuple[Tensor, ...]:
        """M2..M5, contiguous."""
        return tuple(lateral.contiguous() for lateral in self._laterals)


def laterals_of(features: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """M2..M5 without a copy, for `pyramid_roi_align`, which reads either memory order."""
    if not isinstance(features, Pyramid) or not features._laterals:
        raise ValueError(
            "Consistent Supervision needs the neck's laterals, and these features carry none. The neck must be "
            'an AugFPN in training mode (pool_ratios=() makes it compute what FPN does). Slicing its output, FSDP, '
            'a second neck, and activation checkpointing or a backward hook on the whole neck drop them: '
            "checkpoint or hook its layers, and write a list of necks as dict(type='ChainedNecks', necks=[...])."
        )
    return features._laterals


def may_run_channels_last(neck: nn.Module) -> bool:
    return is_our_class(neck) and may_take_shortcuts(neck, ConvModule, DetectionBlock, AdaptiveSpatialFusion)


def forward_channels_last(neck: nn.Module, forward: Callable, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The outputs before they are made contiguous. Only where `may_run_channels_last`."""
    maps = [to_channels_last(level) for level in inputs]
    with faster_convolutions(maps[0]), weights_cast_together(neck, maps[0]):
        return forward(neck, maps)


def runs_channels_last(forward: Callable[..., tuple[Tensor, ...]]) -> Callable[..., tuple[Tensor, ...]]:
    """Has a neck's `forward` work channels-last, where nothing can tell."""

    @wraps(forward)
    def run(neck: nn.Module, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if not may_run_channels_last(neck):
            return forward(neck, inputs)
        outputs = forward_channels_last(neck, forward, inputs)
        return _with_laterals_of(outputs, [to_contiguous(level) for level in outputs])

    return run


@MODELS.register_module()
class ChainedNecks(Sequential):
    """A list of necks, with its parameter names, that passes the laterals of an `AugFPN` on."""

    def __init__(self, necks: Sequence[dict]) -> None:
        super().__init__(*map(MODELS.build, necks))

    def forward(self, features: Sequence[Tensor]) -> Sequence[Tensor]:
        for neck in self:
            outputs = neck(features)
            features = _with_laterals_of(features, outputs) if isinstance(features, Pyramid) else outputs
        return features


def _with_laterals_of(source: Sequence[Tensor], outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return Pyramid(outputs, laterals=source._laterals) if isinstance(source, Pyramid) else tuple(outputs)
