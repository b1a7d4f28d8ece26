"""The RoIs of a batch: how its padded boxes become a head's rows, and which of them training uses."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import constant, take_rows
from ..padded import PaddedBatch
from .assigner import FastMaxIoUAssigner
from .sampler import FastRandomSampler

OUTSIDE_THE_IMAGE = -1000
"""All corners of a padding RoI. Nothing is pooled from there."""


class RoIRows(NamedTuple):
    """Which places of a padded (B, K) table are the R rows that a head computes."""

    shape: torch.Size
    places: Tensor | None
    """(R,) indices into the flattened table; None for all of it, padding included."""

    @classmethod
    def of(cls, valid: Tensor, drop_padding: bool) -> 'RoIRows':
        """To `drop_padding` saves its work, but makes the host wait for a GPU."""
        if not drop_padding:
            return cls(valid.shape, None)
        needed = valid.flatten()
        if torch.jit.is_tracing():  # runtimes cannot reshape a tensor without rows
            needed = needed | (torch.arange(needed.shape[0], device=needed.device) == 0)
        return cls(valid.shape, needed.nonzero().squeeze(1))

    def take(self, table: Tensor) -> Tensor:
        """(R, ...) from (B, K, ...)."""
        rows = table.flatten(0, 1)
        return rows if self.places is None else rows.index_select(0, self.places)

    def spread(self, rows: Tensor) -> Tensor:
        """(B, K, ...) from (R, ...), with zeros where padding was dropped."""
        images, places = self.shape
        if self.places is not None:
            rows = rows.new_zeros(images * places, *rows.shape[1:]).index_put((self.places,), rows)
        return rows.reshape(images, places, *rows.shape[1:])

    def rois(self, boxes: Tensor) -> Tensor:
        """(R, 5) rows of image index, x1, y1, x2, y2, from (B, K, 4) boxes."""
        image = torch.arange(boxes.shape[0], dtype=boxes.dtype, device=boxes.device)
        return self.take(torch.cat([image[:, None, None].expand(-1, boxes.shape[1], 1), boxes], dim=2))


class RoISamples(NamedTuple):
    """The R RoIs that a batch is trained on, image after image."""

    rois: Tensor
    """(R, 5) image index, x1, y1, x2, y2."""
    valid: Tensor
    """(R,): not padding."""
    positive: Tensor
    """(R,): assigned to an object. The next three mean nothing for the other RoIs."""
    objects: Tensor
    """(R,): that object's index in its image."""
    boxes: Tensor
    """(R, 4): its box."""
    labels: Tensor
    """(R,): its label."""
    is_object: Tensor
    """(R,): the RoI is no proposal, but an object that the sampler added."""
    rows: RoIRows
    """Where the RoIs lie in the batch's padded table."""


def can_sample_padded(assigner: object, sampler: object) -> bool:
    """Whether `sample_rois` can use these. A subclass of ours may have changed the stock methods, which it skips."""
    return type(assigner) is FastMaxIoUAssigner and type(sampler) is FastRandomSampler


def sample_rois(
    assigner: FastMaxIoUAssigner,
    sampler: FastRandomSampler,
    proposals: Tensor,
    valid: Tensor,
    batch: PaddedBatch,
    drop_padding: bool = False,
) -> RoISamples:
    """Assigns and samples the (B, K, 4) `proposals` that are (B, K) `valid`.

    A GPU computes the padding too, rather than make the host wait. A CPU drops it.
    """
    objects, device = batch.objects, proposals.device
    gt_inds, _ = assigner.assign_padded(proposals, objects, batch.crowds, valid)
    added = objects.valid.shape[1] if sampler.add_gt_as_proposals else 0
    if added:
        neither = constant(-1, torch.long, device)
        own_numbers = torch.where(objects.valid, torch.arange(1, added + 1, device=device), neither)
        proposals, gt_inds = torch.cat([objects.boxes, proposals], dim=1), torch.cat([own_numbers, gt_inds], dim=1)
    index, positive, negative = sampler.draw(gt_inds)

    is_drawn = positive | negative
    outside = constant(OUTSIDE_THE_IMAGE, proposals.dtype, device)
    boxes = torch.where(is_drawn[:, :, None], take_rows(proposals, index), outside)
    assigned = gt_inds.gather(1, index).sub_(1).clamp_(min=0)
    rows = RoIRows.of(is_drawn, drop_padding or device.type == 'cpu')
    return RoISamples(
        rois=rows.rois(boxes),
        valid=rows.take(is_drawn),
        positive=rows.take(positive),
        objects=rows.take(assigned),
        boxes=rows.take(take_rows(objects.boxes, assigned)),
        labels=rows.take(objects.labels.gather(1, assigned)),
        is_object=rows.take(index < added),
        rows=rows,
    )
