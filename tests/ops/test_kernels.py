"""The interpreter, in which the other tests run the Triton kernels without a GPU, accepts more than the compiler."""

import os

import pytest
from helpers import python

COMPILE_FOR_H100 = """
import triton
from triton.backends.compiler import GPUTarget
from mmdet_augfpn.ops.kernels import nms, roi_align

def build(kernel, types, **constants):
    types = dict(zip(kernel.arg_names, types.split() + ['constexpr'] * len(constants)))
    assert triton.compile(triton.compiler.ASTSource(kernel, types, constants), GPUTarget('cuda', 90, 32)).asm['cubin']

for backward, maps, ratio in (False, '*fp16', 2), (True, '*fp32', 0):
    build(
        roi_align._kernel, f'{maps} *i64 *fp32 *fp16 *fp32 *i64 i32 i32 i32', MAPS=4, MAP_ALIGNMENT=16, HEIGHT=7,
        WIDTH=7, DEPTH=4, CHANNELS=256, RATIO=ratio, ALIGNED=True, BLOCK=256, BACKWARD=backward,
    )
build(nms._kernel, '*fp32 *i64 *fp32 *i64 *i64 *i1 fp32 i32 i32 i32 i32', BLOCK=nms.BLOCK)
"""


def test_the_kernels_compile_for_a_gpu(tmp_path):
    pytest.importorskip('triton', minversion='3.6')
    env = os.environ | dict(TRITON_INTERPRET='0', TRITON_CACHE_DIR=str(tmp_path))
    assert python('-c', COMPILE_FOR_H100, env=env) and len(list(tmp_path.rglob('*.cubin'))) == 3
