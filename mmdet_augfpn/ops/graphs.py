"""Replays a module's forward and backward passes as CUDA graphs, so that hundreds of launches cost the host one.

A graph holds for one size of input, and a data set has many. So all graphs of a module work in the same memory, one at
a time, and their results are copied out at once. Nothing that a caller holds is ever overwritten.
"""

import gc
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .autocast import autocast_dtype
from .constants import constants_in_use

CALLS_BEFORE_CAPTURE = 16
"""A capture costs about as much as this many replays save."""
MOST_GRAPHS = 128
SPARE_ROOM = 1.1
"""Beyond the largest input so far. One that does not fit has all graphs captured anew."""
ALIGNMENT = 512


class Graphs:
    """Calls a module that maps one tensor to several, by a graph once such a call has come often enough.

    The module must not wait for the device, draw random numbers or change its own state. As in the rest of a graph,
    an unused result passes back zeros, so a parameter that only it reads gets those rather than None.
    """

    def __init__(self) -> None:
        self.lock, self.calls = RLock(), Counter[Hashable]()
        self.addresses: list[int] = []
        self.largest = 0
        self.memory: _Memory | None = None
        self.graphs: dict[Hashable, _Graph] = {}

    def __call__(self, module: nn.Module, x: Tensor) -> Sequence[Tensor]:
        modes, state = _modes_and_state(module)
        trained = [tensor for tensor in state if tensor.requires_grad] if torch.is_grad_enabled() else []
        key = x.shape, x.stride(), x.dtype, modes, tuple(map(id, trained)), _settings(x)
        with self.lock, torch.cuda.device_of(x):
            if (addresses := [tensor.data_ptr() for tensor in state]) != self.addresses:
                self.addresses, self.memory, self.graphs, self.calls = addresses, None, {}, Counter()
            self.calls[key] += 1
            self.largest = max(self.largest, x.numel())
            if key not in self.graphs and self.calls[key] > CALLS_BEFORE_CAPTURE and len(self.graphs) < MOST_GRAPHS:
                self._capture(key, module, x, trained)
            graph = self.graphs.get(key)
        if graph is None:
            return module(x)
        return _Replay.apply(graph, x, *trained) if trained else graph.forward(x)

    def _capture(self, key: Hashable, module: nn.Module, x: Tensor, trained: list[Tensor]) -> None:
        # Autograd ties a parameter to the stream that first used it, so the capture's stream gets stand-ins.
        names = {id(parameter): name for name, parameter in module.named_parameters()}
        dtype, is_mixed = autocast_dtype(x), torch.is_autocast_enabled()
        autocast = torch.autocast('cuda', dtype if is_mixed else None, is_mixed, cache_enabled=False)

        def run(x: Tensor) -> tuple[Sequence[Tensor], list[Tensor]]:
            leaves = {names[id(tensor)]: tensor.detach().requires_grad_() for tensor in trained}
            with torch.set_grad_enabled(bool(trained)), autocast:
                return torch.func.functional_call(module, leaves, (x,)), list(leaves.values())

        with torch.inference_mode(False), torch.autocast('cuda', enabled=False):
            stream = self.memory.stream if self.memory else torch.cuda.Stream()
            results, gradients = _rehearsed(run, x.clone(), stream)
            if not (self.memory and self.memory.holds(x, results, gradients)):
                self.graphs.clear()  # the smaller sizes will fit into the new memory
                room = SPARE_ROOM * self.largest / x.numel()
                self.memory = _Memory(x, results, gradients, room, stream, self.lock)
            self.graphs[key] = _Graph(run, self.memory, x, results, gradients)


class _Memory:
    """What the graphs share: a pool for their own use, and the bytes through which tensors go in and out."""

    def __init__(self, x: Tensor, results: list, gradients: list, room: float, stream: Any, lock: Any) -> None:
        self.pool, self.stream, self.lock = torch.cuda.graph_pool_handle(), stream, lock
        sizes = room * _starts([x])[-1], max(room * _starts(results)[-1], _starts(gradients)[-1])
        self.input, self.exchange = (x.new_empty(_aligned(size), dtype=torch.uint8) for size in sizes)
        self.pending: object = None
        """The forward pass whose activations are in the pool."""

    def holds(self, x: Tensor, results: list, gradients: list) -> bool:
        needed = max(_starts(results)[-1], _starts(gradients)[-1])
        return _starts([x])[-1] <= len(self.input) and needed <= len(self.exchange)

    @contextmanager
    def capturing(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        collects = gc.isenabled()
        gc.disable()  # or it might free another model's graphs, which CUDA forbids during a capture
        torch._C._cuda_clearCublasWorkspaces()  # so that the graph gets one in its pool, which nobody else frees
        try:
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode='thread_local'):
                yield
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            if collects:
                gc.enable()


class _Graph:
    """One size's two passes. The results, their gradients and the parameters' gradients use the exchange in turn."""

    def __init__(self, run: Any, memory: _Memory, x: Tensor, results: list, gradients: list) -> None:
        self.memory, self.is_reached = memory, [gradient is not None for gradient in gradients]
        (self.x,), self.results = _views(memory.input, [x]), _views(memory.exchange, results)
        self.gradients = _views(memory.exchange, gradients)
        self.forward_graph, self.backward_graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with constants_in_use() as self.constants, memory.capturing(self.forward_graph):
            outputs, leaves = run(self.x)
            torch._foreach_copy_(self.results, [output.detach() for output in outputs])
        if leaves:
            with memory.capturing(self.backward_graph):
                found = _gradients(outputs, leaves, self.results)
                torch._foreach_copy_(self.gradients, [gradient for gradient in found if gradient is not None])

    def forward(self, x: Tensor, caller: object = None) -> tuple[Tensor, ...]:
        with self.memory.lock:
            self.x.copy_(x)
            self.forward_graph.replay()
            self.memory.pending = caller
            return tuple(result.clone() for result in self.results)

    def backward(self, x: Tensor, caller: object, grads: tuple[Tensor, ...]) -> list[Tensor | None]:
        with self.memory.lock:
            if self.memory.pending is not caller:  # another pass has come between
                self.forward(x)
            torch._foreach_copy_(self.results, grads)
            self.backward_graph.replay()
            self.memory.pending = None
            copies = iter(torch._foreach_mul(self.gradients, 1))  # a clone of each, in a few launches
        return [next(copies) if is_reached else None for is_reached in self.is_reached]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: _Graph, x: Tensor, *trained: Tensor) -> tuple[Tensor, ...]:
        ctx.graph, ctx.name = graph, object()
        ctx.save_for_backward(x)
        return graph.forward(x, ctx.name)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple:
        return None, None, *ctx.graph.backward(*ctx.saved_tensors, ctx.name, grads)


def _rehearsed(run: Any, x: Tensor, stream: torch.cuda.Stream) -> tuple[list, list]:
    """Meta tensors like the results and the parameters' gradients. The libraries make their plans meanwhile."""
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        outputs, leaves = run(x)
        found = _gradients(outputs, leaves, [torch.zeros_like(output) for output in outputs]) if leaves else []
    stream.synchronize()
    gradients = [None if given is None else torch.empty_like(leaf, device='meta') for leaf, given in zip(leaves, found)]
    return [torch.empty_like(output, device='meta') for output in outputs], gradients


def _gradients(outputs: Sequence[Tensor], leaves: list[Tensor], grads: Sequence[Tensor]) -> Sequence[Tensor | None]:
    outputs, grads = zip(*(pair for pair in zip(outputs, grads) if pair[0].requires_grad))
    return torch.autograd.grad(outputs, leaves, grads, allow_unused=True)


def _starts(tensors: Sequence[Tensor | None]) -> list[int]:
    """Where each would start, in bytes, and where the last would end."""
    return list(accumulate((_aligned(t.nbytes) for t in tensors if t is not None), initial=0))


def _aligned(size: float) -> int:
    return math.ceil(size / ALIGNMENT) * ALIGNMENT


def _views(memory: Tensor, likes: Sequence[Tensor | None]) -> list[Tensor]:
    dense = [torch.empty_like(like, device='meta') for like in likes if like is not None]
    return [memory[start:].view(t.dtype).as_strided(t.shape, t.stride()) for start, t in zip(_starts(dense), dense)]


def _modes_and_state(module: nn.Module) -> tuple[tuple, list[Tensor]]:
    """Each layer's type and mode; and the parameters and buffers. Torch's own iterators take several times as long."""
    layers: list[Any] = [module]
    for layer in layers:  # it grows
        layers += filter(lambda child: child is not None, layer._modules.values())
    state = {id(t): t for m in layers for own in (m._parameters, m._buffers) for t in own.values() if t is not None}
    return tuple((type(layer), layer.training) for layer in layers), list(state.values())


def _settings(x: Tensor) -> Hashable:
    """Those by which torch chooses its kernels."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(cudnn, 'conv'):  # from torch 2.9
        rounding = cudnn.conv.fp32_precision, matmul.fp32_precision
    else:
        rounding = cudnn.allow_tf32, matmul.allow_tf32
    return autocast_dtype(x), rounding, cudnn.enabled, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()
