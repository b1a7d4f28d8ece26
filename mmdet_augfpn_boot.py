"""Supplies the module `mmcv._ext` where mmcv was installed without its compiled ops.

MMDetection imports that module before any config is read, so a .pth file runs this one when Python
starts. It imports nothing heavy, and its finder comes last: a compiled extension always wins.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Op:
    def __init__(self, name: str) -> None:
        if name.startswith('__'):
            raise AttributeError(name)
        self.name = name

    def __call__(self, *args: object, **kwargs: object) -> object:
        if self.name in ('get_compiler_version', 'get_compiling_cuda_version'):
            return 'n/a'  # what mmcv's collect_env reports where there is no extension
        return import_module('mmdet_augfpn.compat.mmcv_ops').lookup(self.name)(*args, **kwargs)


class LiteOpsFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == 'mmcv._ext' else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)['__getattr__'] = _Op


sys.meta_path.append(LiteOpsFinder())
