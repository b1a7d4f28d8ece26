"""CUDA's kernels give what the CPU's give."""

from copy import deepcopy

import pytest
from devices.families import FAMILIES, losses_and_gradients, needs_cuda, relative_errors, without_sampling
from helpers import batch, build, close

pytestmark = [needs_cuda, pytest.mark.usefixtures('full_float32')]


@pytest.mark.parametrize('counts', [(3, 2), (0, 0)], ids=['objects', 'no_objects'])
@pytest.mark.parametrize('family', FAMILIES)
def test_losses_and_gradients(family, counts):
    model, data = build(without_sampling(family)), batch(counts)
    losses, gradients = losses_and_gradients(deepcopy(model).cuda(), *data)
    cpu_losses, cpu_gradients = losses_and_gradients(model, *data)
    close(losses, cpu_losses)
    assert not relative_errors(gradients, cpu_gradients, above=5e-3)
