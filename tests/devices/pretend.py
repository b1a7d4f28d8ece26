"""A pretend cuda:0 that computes on the CPU, for running the GPU's code paths where there is no GPU.

    python tests/devices/pretend.py MODULE [ARGUMENT...]

Its tensors really have the device type CUDA, so torch's own CUDA autocast, the loss scaler and every `is_cuda`
branch run, and mixing devices raises. It shows nothing of CUDA's kernels: their rounding, their order, their speed.
It takes over the whole process, and needs a CUDA build of a recent torch on Linux.
"""

import ctypes
import runpy
import sys
from collections import Counter
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
ARITHMETIC = {aten.add, aten.add_, aten.sub, aten.sub_, aten.rsub, aten.mul, aten.mul_, aten.div, aten.div_}
TAKES_CPU_SCALARS = {aten.fill_, aten.masked_fill, aten.masked_fill_, aten.floor_divide, *ARITHMETIC, *INDEXING}
PRODUCTS = {aten.convolution, aten.convolution_backward, aten.mm, aten.addmm, aten.bmm}
READS_BACK = {aten._local_scalar_dense: 1, aten.nonzero: 1, aten.masked_select: 1, aten._unique2: 1, aten.equal: 1,
              aten.bincount: 2}  # fmt: skip
NO_KERNEL = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided,
             aten._unsafe_view, aten._local_scalar_dense}  # fmt: skip

counts = Counter()
"""'launches': operations other than views and allocations. 'waits': times that the host would block on a real GPU."""


class PretendTensor(torch.Tensor):
    """Says that it is on cuda:0, and keeps its values in the CPU tensor `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        self = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=torch.device('cuda', 0)
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, **kwargs):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __repr__(self):
        return f'PretendTensor({self.host})'

    def __format__(self, spec):
        return repr(self) if self.ndim else format(self.item(), spec)

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy


class _CatchFactories(TorchDispatchMode):
    """Sees the calls that have no pretend tensor among their inputs, such as `torch.zeros(device='cuda')`."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


def _dispatch(func, args, kwargs):
    if kwargs.get('pin_memory'):
        kwargs['pin_memory'] = False
    tensors = []
    _convert(torch.Tensor, tensors.append, (args, kwargs))
    on_gpu = [tensor for tensor in tensors if isinstance(tensor, PretendTensor)]
    on_cpu = [tensor for tensor in tensors if not isinstance(tensor, PretendTensor)]
    target = kwargs.get('device')
    result_on_gpu = bool(on_gpu) if target is None else torch.device(target).type == 'cuda'
    if not on_gpu and not result_on_gpu:
        return func(*args, **kwargs)

    if func.overloadpacket in (aten._to_copy, aten.copy_):
        crosses = bool(on_cpu) or not result_on_gpu
        non_blocking = kwargs.get('non_blocking') or any(args[2:])
        counts['waits'] += crosses and not non_blocking and args[0].numel() > 0
    else:
        _refuse_mixed_devices(func, args, on_cpu)
        counts['waits'] += _waits(func, args, kwargs)
    if func.overloadpacket is aten.bmm and args[0].shape[2] == 1 and args[0].numel():
        raise RuntimeError('On CUDA torch gives a bmm with an inner size of 1 to Triton, which needs a C compiler')
    counts['launches'] += not func.is_view and func.overloadpacket not in NO_KERNEL

    result = _compute(func, args, kwargs, on_gpu)
    if torch.Tag.inplace_view in func.tags:
        return return_and_correct_aliasing(func, args, kwargs, args[0])
    if func._schema.is_mutable:
        given = {id(tensor.host): tensor for tensor in on_gpu} | {id(tensor): tensor for tensor in on_cpu}
        return _convert(torch.Tensor, lambda t: given[id(t)] if id(t) in given else PretendTensor(t), result)
    return _convert(torch.Tensor, PretendTensor, result) if result_on_gpu else result


def _convert(kind, function, value):
    """`value` with `function` applied to each `kind` in it. Several times as fast as torch's `tree_map_only`."""
    if isinstance(value, list | tuple):
        return type(value)([_convert(kind, function, item) for item in value])
    if isinstance(value, dict):
        return {key: _convert(kind, function, item) for key, item in value.items()}
    return function(value) if isinstance(value, kind) else value


def _indices(func, args):
    """The tensors with which this call indexes a pretend tensor."""
    if func.overloadpacket in INDEXING and isinstance(args[0], PretendTensor):
        return [index for index in args[1] if index is not None]
    return []


def _refuse_mixed_devices(func, args, on_cpu):
    """CUDA takes CPU tensors only as indices, and as scalars that it does not write to."""
    takes_scalars = torch.Tag.pointwise in func.tags or func.overloadpacket in TAKES_CPU_SCALARS
    for tensor in on_cpu:
        is_index = any(tensor is index for index in _indices(func, args))
        is_written = func._schema.is_mutable and tensor is args[0]
        if not is_index and (tensor.ndim or is_written or not takes_scalars):
            raise RuntimeError(f'Expected all tensors to be on the same device, but {func} got cuda:0 and cpu')


def _waits(func, args, kwargs):
    op, indices = func.overloadpacket, _indices(func, args)
    if op in READS_BACK:
        return READS_BACK[op] if args[0].numel() else 0
    if op is aten.repeat_interleave:
        return 2 if kwargs.get('output_size') is None else 0
    if not indices:
        return int(str(op) == 'torchvision.nms')
    uploads = sum(not isinstance(index, PretendTensor) for index in indices)
    has_mask = any(index.dtype == torch.bool for index in indices)
    is_masked_fill = op is not aten.index and len(indices) == 1 and not isinstance(args[2], PretendTensor)
    return uploads + (has_mask and not is_masked_fill)


def _compute(func, args, kwargs, on_gpu):
    args, kwargs = _convert(PretendTensor, lambda tensor: tensor.host, (args, kwargs))
    if kwargs.get('device') is not None:
        kwargs['device'] = torch.device('cpu')
    if func.overloadpacket in (aten._softmax, aten._log_softmax) and args[2]:  # half in, float out: CUDA only
        return func(args[0].float(), args[1], False)
    if func.overloadpacket not in PRODUCTS or on_gpu[0].dtype != torch.float16:
        return func(*args, **kwargs)
    # A CPU is slow at products in float16. A GPU sums them in float32 too.
    if any(tensor.dtype != torch.float16 for tensor in on_gpu):
        raise RuntimeError(f'{func} got {[tensor.dtype for tensor in on_gpu]}')
    result = func(*_convert(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return _convert(torch.Tensor, torch.Tensor.half, result)


def _claim_a_context():
    """The autograd engine calls `CUDAHooks::hasPrimaryContext`, which needs a driver. Has `isBuilt` answer instead."""
    header, slots, is_built, has_primary_context = 2, 128, 2, 4  # as in ATen/detail/AcceleratorHooksInterface.h
    word = ctypes.sizeof(ctypes.c_void_p)
    get_hooks = ctypes.CDLL(str(Path(torch.__file__).parent / 'lib/libtorch_cpu.so'))._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    hooks = get_hooks()
    methods = (ctypes.c_void_p * slots).from_buffer_copy(ctypes.string_at(hooks[0] - header * word, slots * word))
    methods[header + has_primary_context] = methods[header + is_built]
    hooks[0] = ctypes.addressof(methods) + header * word
    PretendTensor.keep_alive = methods


def install():
    """Call it before importing MMEngine, which chooses its device on import."""
    import torchvision  # noqa: F401  (and dynamo with it, while CUDA is still absent)

    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    _claim_a_context()
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.backends.cudnn.enabled = False
    answers = dict(
        _lazy_init=None,
        current_device=0,
        device_count=1,
        empty_cache=None,
        get_device_name='pretend',
        is_available=True,
        is_bf16_supported=True,
        is_current_stream_capturing=False,
        max_memory_allocated=0,
        memory_allocated=0,
        memory_snapshot=[],
        reset_peak_memory_stats=None,
        synchronize=None,
    )
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda self: None
    _CatchFactories().__enter__()


if __name__ == '__main__':
    sys.modules['devices.pretend'] = sys.modules[__name__]  # so that an import finds these `counts`
    install()
    sys.path[0] = str(Path.cwd())  # as under `python -m`
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name='__main__', alter_sys=True)
