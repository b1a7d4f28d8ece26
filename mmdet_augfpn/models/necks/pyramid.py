"""How the laterals travel from the neck to Consistent Supervision."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from mmengine.model import Sequential
from torch import Tensor


class Pyramid(tuple):
    """The outputs P2..P6, as any head expects them, which also carry the laterals M2..M5."""

    laterals: tuple[Tensor, ...]

    def __new__(cls, outputs: Sequence[Tensor], laterals: Sequence[Tensor] = ()) -> 'Pyramid':
        pyramid = super().__new__(cls, outputs)
        pyramid.laterals = tuple(laterals)
        return pyramid


def laterals_of(features: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if not isinstance(features, Pyramid) or not features.laterals:
        raise ValueError(
            "Consistent Supervision needs the neck's laterals, and these features carry none. The neck must be "
            'an AugFPN in training mode (pool_ratios=() makes it compute what FPN does). Slicing its output, FSDP '
            "or a second neck drops them: write a list of necks as dict(type='ChainedNecks', necks=[...])."
        )
    return features.laterals


@MODELS.register_module()
class ChainedNecks(Sequential):
    """A list of necks, with its parameter names, that passes the laterals of an `AugFPN` on."""

    def __init__(self, necks: Sequence[dict]) -> None:
        super().__init__(*map(MODELS.build, necks))

    def forward(self, features: Sequence[Tensor]) -> Sequence[Tensor]:
        laterals = ()
        for neck in self:
            features = neck(features)
            laterals = getattr(features, 'laterals', laterals)
        return Pyramid(features, laterals) if laterals else features
