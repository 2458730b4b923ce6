"""A store at an index with a negative factor is seen by the loads that follow it."""

import enum
import math
import operator
import re
from unittest import mock

import numpy as np
import pytest
from numba import cuda, int8, int32, int64, uint32
from numba.cuda import libdevice, nvvmutils
from numba.cuda.cudadrv import nvvm
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from tests.support import launches
from tests.tiers import covering

# `b[0] = 1; b[21 - 3 * (threadIdx.x & 7)] = 2; out[0] = b[0]`, in which thread 7 must load 2.
FAULT = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "{layout}"
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define void @kernel(i32* %b, i32* %out) {{
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %t = and i32 %thread, 7
  %product = mul nsw i32 %t, -3
  %sum = add nsw i32 %product, 21
  %wide = sext i32 %sum to i64
  %index = and i64 %wide, {mask}
  %element = getelementptr i32, i32* %b, i64 %index
  store i32 1, i32* %b
  store i32 2, i32* %element
  %first = load i32, i32* %b
  store i32 %first, i32* %out
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void (i32*, i32*)* @kernel, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 2, i32 0}}
"""


def loads(ptx):
    return len(re.findall(r"\bld\.(?!param)", ptx))


@pytest.mark.parametrize(("mask", "kept"), [(-1, 0), (2**32 - 1, 1)], ids=["bare", "masked"])
def test_libnvvm_drops_the_load_unless_the_index_is_masked(mask, kept):
    """When the first of these fails on every toolkit that we support, the masks can go."""
    text = FAULT.format(layout=nvvm.NVVM().data_layout, mask=mask)
    assert loads(nvvm.compile_ir(text, arch="compute_90", opt=3).decode()) == kept


@cuda.jit(device=True, forceinline=True)
def overwrite(b, out):
    b[0] = 1
    b[21 - 3 * (cuda.threadIdx.x & 7)] = 2
    out[cuda.threadIdx.x] = b[0]


def in_global(g, out):
    overwrite(g[cuda.threadIdx.x], out)


def in_shared(g, out):
    overwrite(cuda.shared.array((8, 32), int32)[cuda.threadIdx.x], out)


def in_local(g, out):
    overwrite(cuda.local.array(32, int32), out)


@launches
@pytest.mark.parametrize("int32", [False, True])
@pytest.mark.parametrize("kernel", [in_global, in_shared, in_local])
def test_a_later_load_sees_the_store(kernel, int32):
    out = np.zeros(8, "i4")
    nas.jit(kernel, int32=int32)[1, 8](np.zeros((8, 32), "i4"), out)
    assert out.tolist() == [1] * 7 + [2]


@cuda.jit(device=True)
def whole(x):
    return int(x)


@cuda.jit(device=True)
def remainder(x, y):
    return x % y


@cuda.jit(device=True)
def value_of(member):
    return member.value


@intrinsic
def from_the_end(typing_context):
    def lower(context, builder, signature, args):
        thread = nvvmutils.call_sreg(builder, "tid.x")
        product = builder.mul(thread, thread.type(-4), flags=["nsw"])
        return builder.add(product, thread.type(15), flags=["nsw"])

    return int32(), lower


class Step(enum.Enum):
    BACK, ON = -4, 4


POINT = np.dtype([("a", "i4"), ("v", "i4", 2)])
NAMES = {
    **{module.__name__.rpartition(".")[2]: module for module in (cuda, libdevice, math, operator)},
    "np": np,
    "AGO": np.timedelta64(-4, "s"),
    **{helper.__name__: helper for helper in (whole, remainder, value_of, from_the_end, Step)},
    **{dtype.name: dtype for dtype in (int8, int32, int64, uint32)},
    "POINT": POINT,
    "POINTS": np.array([(-4, (1, 1))], POINT),
    "VECTORS": np.array([(1, (1, -4))], POINT),
    "STEPS": np.array([1, -4], "i4"),
    "WORDS": np.array([1, 2**32 - 4], "u4"),
}


def has_the_load(index, before, int32, memory):
    lines = ["t = cuda.threadIdx.x", before, "b[3] = 1", f"b[{index}] = 2", "out[0] = b[3]"]
    exec("\n ".join(["def f(b, out):", *lines]), names := dict(NAMES))
    options = {"cc": (9, 0), "int32": int32, "wraparound": False, "lto": False}
    ptx = nas.compile(names["f"], f"void({memory}, i4[::1])", **options).ptx
    return bool(re.search(r"\bld\.(?!param)\S+\s+\S+, \[\S+\+(3|12)\]", ptx))


def assert_only_a_mask_keeps_the_load(index, before="pass", memory="i4[::1]"):
    """A load of `b[3]` follows a store at `index`, which is 3 in some thread.

    The emulator does not go through libNVVM, so with no GPU only the PTX can tell.
    """

    def kept():
        return [has_the_load(index, before, int32, memory) for int32 in (False, True)]

    assert all(kept())
    with mock.patch("numba_addrspace.compiler.checks.mask"):
        assert not all(kept())


@pytest.mark.parametrize("space", ["shared", "local"])
def test_the_load_is_kept_in_every_space(space):
    assert_only_a_mask_keeps_the_load("-t * 3 + 21", f"b = cuda.{space}.array(32, int32)")


@pytest.mark.parametrize("item", ["i4", "u1"])
def test_the_load_is_kept_behind_a_pointer(item):
    assert_only_a_mask_keeps_the_load("t * -4 + 15", memory=f"CPointer({item})")


def backwards_from_a_pointer(pointer, out, turn):
    t = cuda.threadIdx.x
    if t != turn:
        return
    pointer[-7] = 1
    pointer[t * -4 + 5] = 2
    out[t] = pointer[-7] + pointer[-8]


@launches
@pytest.mark.parametrize("dtype", ["i4", "u1"])
def test_an_index_into_a_pointer_may_be_negative(dtype):
    a, out = cuda.to_device(np.full(32, 10, dtype)), np.zeros(4, "i4")
    middle = a[16:].__cuda_array_interface__["data"][0]
    kernel = nas.jit(f"void(CPointer({dtype}), i4[::1], i4)")(backwards_from_a_pointer)
    for turn in range(4):  # a thread at a time, since together they would race
        kernel[1, 4](middle, out, turn)
    assert out[3] == 12
    assert np.flatnonzero(a.copy_to_host() == 2).tolist() == [9, 13, 17, 21]


# Python finds an object under each of these names, which must not pass for a constant.
REGISTERS = "cuda.threadIdx.x", "cuda.blockIdx.y", "cuda.blockDim.z", "cuda.laneid"


@covering(most=4)
@pytest.mark.parametrize("index", ["{} * -4 + 15", "21 - 3 * {}", "-{} * 3 + 21"])
@pytest.mark.parametrize("register", REGISTERS)
def test_a_special_register_is_a_variable(register, index):
    assert_only_a_mask_keeps_the_load(index.format(register))


# Ways to come by -4 that LLVM folds, and the statement that each needs first.
MINUS_FOUR = {
    "POINTS[0].a": "pass",
    "POINTS[0]['a']": "pass",
    "VECTORS[0].v[1]": "pass",
    "STEPS[whole(1)]": "pass",
    "int(math.floor(-3.5))": "pass",
    "int((-4 + 1j).real)": "pass",
    "whole(-4.0)": "pass",
    "remainder(4, -8)": "pass",
    "operator.neg(4)": "pass",
    "int8(252)": "pass",
    "int64(whole(1)) << 63 >> 61": "pass",
    "int32(whole(252) << 24) >> 24": "pass",
    "int32(WORDS[1])": "pass",
    "int32(1 << 31) >> 29": "pass",
    "int32(uint32(0) - uint32(4))": "pass",
    "r[0].a": "r = cuda.local.array(1, POINT); r[0].a = -4",
    "r[0].v[1]": "r = cuda.local.array(1, POINT); r[0].v[1] = -4",
    "r.a[0]": "r = cuda.local.array(1, POINT); r[0].a = -4",
    "k[0]": "k = cuda.local.array(1, int32); k[0] = -4.0",
    "inverted[0]": "inverted = cuda.local.array(1, int32); np.invert(3, inverted)",
    "value_of(Step.BACK)": "pass",
    "int64(AGO)": "pass",
    "small[0]": "small = cuda.local.array(1, int8); small[0] = 252",
}


@covering(most=8)
@pytest.mark.parametrize("factor", MINUS_FOUR)
def test_a_factor_may_be_negative_in_disguise(factor):
    assert_only_a_mask_keeps_the_load(f"t * ({factor}) + 15", MINUS_FOUR[factor])


@pytest.mark.parametrize(
    "index",
    [
        "operator.imul(t, -4) + 15",
        "libdevice.mul24(t, -4) + 15",
        "from_the_end()",
        "4 * t // -1 + 15",
        "divmod(4 * t, -1)[0] + 15",
        "int32((t * -4 + 15) & 0xFFFFFFFF)",
    ],
)
def test_a_product_may_be_in_disguise(index):
    assert_only_a_mask_keeps_the_load(index)


def test_a_product_that_wraps_to_a_negative_one_keeps_the_load():
    """The optimiser hides this truncation, so it needs no mask."""
    assert all(
        has_the_load("int32(t * 0xFFFFFFFC + 15)", "pass", n, "i4[::1]") for n in (False, True)
    )


def test_an_index_may_be_read_back_with_the_other_sign():
    before = "k = cuda.local.array(1, int64); k[0] = -t * 3 + 21"
    assert_only_a_mask_keeps_the_load("k.view(np.uint64)[0]", before)


def swaps_through_a_reversed_column(g, out):
    t = cuda.threadIdx.x
    tile = cuda.shared.array((8, 4), int32)
    for i in range(8):
        tile[i, t] = i + 5
    column = tile[:, t][::-1]
    column[t % 8], g[t, 0] = g[t, 0], column[t % 8]
    for i in range(8):
        out[t, i] = column[i]


@launches
def test_a_store_through_a_reversed_view_is_seen():
    out = np.zeros((4, 8), "i4")
    nas.jit(swaps_through_a_reversed_column, int32=True)[1, 4](np.ones((4, 1), "i4"), out)
    np.testing.assert_array_equal(out, np.where(np.eye(4, 8), 1, np.arange(12, 4, -1)))
