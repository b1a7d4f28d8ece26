"""A sparse matrix times a table of rows, with `embedding_bag`: deterministic, on any device, with no compiler."""

from typing import NamedTuple

import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

LONGEST_RUN = 128
"""A GPU sums each bag in one thread a channel, so there no bag is longer than this."""


class Bags(NamedTuple):
    """Row b of the product is the sum of weight[i] * rows[indices[i]] for i from bounds[b] up to bounds[b + 1]."""

    indices: Tensor
    weight: Tensor | None
    bounds: Tensor

    def times(self, rows: Tensor) -> Tensor:
        if not len(self.indices):
            return rows.new_zeros(len(self.bounds) - 1, rows.shape[1])
        return F.embedding_bag(
            self.indices, rows.detach(), self.bounds[:-1], mode='sum', per_sample_weights=self.weight
        )


def transposed(bags: Bags, num_rows: int) -> list[Bags]:
    """Factors, to be applied in turn, of the transposed matrix: it has a bag for each of the `num_rows`."""
    if bags.indices.device.type == 'cpu':
        return [_transposed_by_counting(bags, num_rows)]
    return in_short_runs(transposed_by_sorting(bags, num_rows))


def _transposed_by_counting(bags: Bags, num_rows: int) -> Bags:
    """In a quarter of the time that sorting takes."""
    assert bags.weight is not None
    parts = bags.weight.numpy(), bags.indices.numpy(), bags.bounds.numpy()
    by_column = scipy.sparse.csr_matrix(parts, shape=(len(bags.bounds) - 1, num_rows)).tocsc()
    return Bags(*map(torch.from_numpy, (by_column.indices, by_column.data, by_column.indptr)))


def transposed_by_sorting(bags: Bags, num_rows: int) -> Bags:
    assert bags.weight is not None
    rows, order = bags.indices.sort(stable=True)
    bag = torch.searchsorted(bags.bounds[1:].long(), order, right=True, out_int32=True)
    bounds = torch.searchsorted(rows, count_up(num_rows + 1, rows), out_int32=True)
    return Bags(bag, bags.weight.index_select(0, order), bounds)


def in_short_runs(bags: Bags) -> list[Bags]:
    """Two factors: the first sums runs of at most `LONGEST_RUN` terms, and the second each bag's runs.

    A cell of the coarsest level can be read by 20,000 taps.
    """
    cuts = count_up(len(bags.indices), bags.bounds, step=LONGEST_RUN)
    run_bounds = torch.cat([bags.bounds, cuts]).sort().values
    first_runs = torch.searchsorted(run_bounds, bags.bounds, out_int32=True)
    # The runs after the last bag's are empty, so it may have them too.
    return [bags._replace(bounds=run_bounds), Bags(count_up(len(run_bounds) - 1, cuts), None, first_runs)]


def count_up(end: int, like: Tensor, step: int = 1) -> Tensor:
    return torch.arange(0, end, step, dtype=torch.int32, device=like.device)
