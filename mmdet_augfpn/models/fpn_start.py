"""Starts AugFPN's parts from a checkpoint that was saved without them.

Where the checkpoint has FPN's form of a part, that part starts as the FPN, and all of it can still learn:

    Residual Feature Augmentation   M6 = 0
    Soft RoI Selection              the gates are FPN's choice of one level by size
    Consistent Supervision          an auxiliary head is a copy of the main one

Otherwise the part keeps the weights that it was built with. Each part is judged alone.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from mmengine import print_log
from mmengine.model import BaseModule, is_model_wrapper
from torch import Tensor, nn

from ..ops import cached_on_device

Weights = dict[str, Tensor]


def is_auxiliary(parameter_name: str) -> bool:
    """Whether this tensor of a state dict belongs to an auxiliary head, which only training uses."""
    return any(owner in ('aux_bbox_head', 'aux_mask_head') for owner in parameter_name.split('.'))


def complete_weights(model: nn.Module, weights: Weights, source: dict | None = None) -> list[str]:
    """Adds to `weights` each AugFPN part of `model` that they lack, or hold in a form that does not fit.

    Args:
        model: The detector that is about to load `weights`. It is not changed.
        weights: A checkpoint's state dict.
        source: The `model` config that the checkpoint stored. It tells apart modules whose weights look alike.

    Returns:
        One line for each part that was supplied. They are logged too.
    """
    if is_model_wrapper(model):
        model = model.get_submodule('module')
    checkpoint = _Checkpoint(weights, source, holds=lambda head: bool(_under(weights, head)))
    return [start.line for start in _supply(model, '', checkpoint)]


class StartsFromFPN(BaseModule):
    """A base of each part. It completes the weights whoever loads them: torch, MMEngine or MMDetection's tools."""

    def _load_from_state_dict(
        self, state_dict: Weights, prefix: str, metadata: dict, strict: bool, missing_keys: list[str], *reports: list
    ) -> None:
        def holds(head: str) -> bool:
            if head.startswith(prefix):
                return bool(_under(state_dict, head))
            # A loader shows a module only its own tensors, so an extractor in a stock RoI head cannot see the
            # head that it feeds. It goes by what the loader has been through: the pyramid and the RPN.
            was_missed = any('lateral_convs.' in name or 'rpn_head.' in name for name in missing_keys)
            return 'roi_head.' in prefix and not was_missed

        for start in _supply(self, prefix, _Checkpoint(state_dict, None, holds)):
            if not start.is_faithful:
                missing_keys.extend(start.prefix + name for name in start.weights)
        super()._load_from_state_dict(state_dict, prefix, metadata, strict, missing_keys, *reports)


class NeckStartsFromFPN(StartsFromFPN):
    """The base of `AugFPN`. It also serves that class's `start_as_fpn`."""

    def _set_start(self, start_as_fpn: bool) -> None:
        self.start_as_fpn = start_as_fpn
        if start_as_fpn:
            self._zero_the_context()

    def init_weights(self) -> None:
        steps = self.init_cfg if isinstance(self.init_cfg, list) else [self.init_cfg or {}]
        is_random = not self.is_init and not any('checkpoint' in step for step in steps)
        super().init_weights()
        if self.start_as_fpn and is_random:
            self._zero_the_context()

    def _zero_the_context(self) -> None:
        own = self.state_dict()
        for name, tensor in _with_zero_context(_context_of(own)).items():
            own[name].copy_(tensor)


class ExtractorStartsFromFPN(StartsFromFPN):
    """A base of both extractors. It also serves their `start_as_fpn`."""

    def _set_start(self, fusion: str, start_as_fpn: bool) -> None:
        # Either buffer goes into checkpoints, whose other weights mean nothing without it.
        if fusion != 'asf':
            self.register_buffer(f'fused_by_{fusion}', torch.ones(()))
            return
        self.register_buffer('size_rule', torch.zeros(()))
        if start_as_fpn:
            self.load_state_dict(_with_size_rule(self.state_dict()))


class GatesStartFromFPN(ExtractorStartsFromFPN):
    """A base of `SoftRoIExtractor`."""

    def gate_shift(self, fpn_levels: Tensor) -> Tensor:
        """(R, L, 1, 1), added to the gates: zero in the paper's form, where `size_rule` is 0.

        In a model that started as an FPN it is 1, and gates of 1/2 become the one-hot choice of the (R,) `fpn_levels`.
        """
        return (self.size_rule * _centred_one_hots(self.num_inputs, fpn_levels.device))[fpn_levels][:, :, None, None]


@cached_on_device
def _centred_one_hots(count: int, device: torch.device) -> Tensor:
    return torch.eye(count, device=device) - 0.5


def _with_size_rule(gates: Weights) -> Weights:
    """The state dict of either extractor, changed to give the output of `SingleRoIExtractor`."""
    zeroed = [name for name in gates if name.startswith(('fusion.conv3x3.', 'context.'))]
    changed = {name: torch.zeros_like(gates[name]) for name in zeroed}
    return gates | changed | dict(size_rule=torch.ones_like(gates['size_rule']))


def _context_of(neck: Weights) -> Weights:
    """The tensors that `AugFPN` adds to `FPN`."""
    return {name: tensor for name, tensor in neck.items() if name.startswith(('context.', 'fusion.', 'merge.'))}


def _with_zero_context(context: Weights) -> Weights:
    """Those tensors, changed to give the outputs of `FPN`."""
    changed = {name: torch.zeros_like(tensor) for name, tensor in context.items() if not name.startswith('fusion.')}
    if 'merge.weight' in changed:  # M5 + M6, as a convolution
        for half in changed['merge.weight'].chunk(2, dim=1):
            nn.init.dirac_(half)
    return context | changed


class _Checkpoint(NamedTuple):
    weights: Weights
    config: dict | None
    holds: Callable[[str], bool]
    """Whether it has the head under a prefix."""

    def may_be(self, prefix: str, *types: str) -> bool:
        """False if the stored config gives the module under `prefix` a type other than these."""
        section: Any = self.config
        for key in prefix.split('.')[:-1]:
            if isinstance(section, dict):
                # A number stands for one of ChainedNecks, or for a stage of a cascade whose stages share a config.
                section = section.get('necks', section) if key.isdigit() else section.get(key)
            if isinstance(section, list | tuple) and key.isdigit():
                section = section[int(key)] if int(key) < len(section) else None
        if not isinstance(section, dict) or 'type' not in section:
            return True
        kind = section['type']  # a class, or its name with or without a scope
        return (kind if isinstance(kind, str) else kind.__name__).rpartition('.')[-1] in types


class _Start(NamedTuple):
    prefix: str
    weights: Weights
    how: str
    is_faithful: bool
    """Whether the model, with these weights, detects as the checkpoint's did."""

    @property
    def line(self) -> str:
        return f'{self.prefix[:-1] or "model"}: {self.how}'


def _supply(model: nn.Module, prefix: str, checkpoint: _Checkpoint) -> list[_Start]:
    starts = list(_starts(model, prefix, checkpoint))
    for start in starts:
        checkpoint.weights.update({start.prefix + name: tensor for name, tensor in start.weights.items()})
        print_log(start.line, 'current')
    return starts


def _starts(model: nn.Module, prefix: str, checkpoint: _Checkpoint) -> Iterator[_Start]:
    for path, module in model.named_modules(prefix=prefix[:-1]):
        here = f'{path}.' if path else ''
        if is_auxiliary(path.rpartition('.')[-1]):
            yield from _start_auxiliary_head(module, here, checkpoint)
        elif isinstance(module, NeckStartsFromFPN):
            yield from _start_context(module, here, checkpoint)
        elif isinstance(module, ExtractorStartsFromFPN):
            yield from _start_gates(module, here, checkpoint)


def _start_context(neck: nn.Module, prefix: str, checkpoint: _Checkpoint) -> Iterator[_Start]:
    own, given = neck.state_dict(), _under(checkpoint.weights, prefix)
    fpn = {name: tensor for name, tensor in own.items() if name.startswith(('lateral_convs.', 'fpn_convs.'))}
    context = _context_of(own)
    if _fit(given, context):
        return
    if _fit(given, fpn) and given.keys() <= fpn.keys() and checkpoint.may_be(prefix, 'FPN', 'FastFPN', 'AugFPN'):
        yield _Start(prefix, _with_zero_context(context), 'M6 starts at zero, so the neck starts as the FPN', True)
    else:
        how = "M6 starts afresh, as the checkpoint's neck is neither this AugFPN nor its FPN"
        yield _Start(prefix, context, how, False)


def _start_gates(extractor: nn.Module, prefix: str, checkpoint: _Checkpoint) -> Iterator[_Start]:
    own, given = extractor.state_dict(), _under(checkpoint.weights, prefix)
    if not hasattr(extractor, 'fusion'):  # no gates; only the mark of its fusion, which not every checkpoint has
        checkpoint.weights.update({prefix + name: mark for name, mark in own.items()})
        return
    if _fit(given, own):
        return
    has_head = checkpoint.holds(prefix.replace('roi_extractor', 'head')) and 'roi_extractor' in prefix
    if has_head and not given and checkpoint.may_be(prefix, 'SingleRoIExtractor', 'FastRoIExtractor'):
        yield _Start(prefix, _with_size_rule(own), "the gates start as FPN's size rule", True)
    else:
        how = "the gates start afresh, as the checkpoint has no head that was trained on FPN's size rule"
        yield _Start(prefix, own, how, False)


def _start_auxiliary_head(head: nn.Module, prefix: str, checkpoint: _Checkpoint) -> Iterator[_Start]:
    if _under(checkpoint.weights, prefix):  # if its classes differ, the loader treats it as it does the main head
        return
    main_prefix = re.sub(r'aux_(\w+\.)$', r'\1', prefix)
    main = _under(checkpoint.weights, main_prefix + '0.') or _under(checkpoint.weights, main_prefix)  # stage 0
    own = head.state_dict()
    copied = {name: main[name] for name, tensor in own.items() if name in main and main[name].shape == tensor.shape}
    how = f'{len(copied)} of {len(own)} tensors start as copies of the main head' if copied else 'starts afresh'
    yield _Start(prefix, own | copied, how, is_faithful=bool(main))


def _under(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _fit(given: Weights, wanted: Weights) -> bool:
    """Whether `given` has every tensor of `wanted`, in its shape. BatchNorm's counters are optional."""
    needed = {name: tensor for name, tensor in wanted.items() if tensor.is_floating_point()}
    return all(name in given and given[name].shape == tensor.shape for name, tensor in needed.items())
