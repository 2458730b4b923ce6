"""The dtypes and indices that an atomic takes."""

import numpy as np
import pytest
from numba import cuda, float32, int8, int32, int64, types

from tests.analysis.refusals import Cases, assert_allowed, assert_refused

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)


@refused(r"atomic.add on `out`, a GLOBAL array, with an index of type float32")
def atomic_with_a_float_index(a, out):
    cuda.atomic.add(out, a[0], 1)  # here


@refused(r"atomic.max on `tile`, a SHARED array, with an index of type .*float64")
def atomic_with_a_float_among_its_indices(a, out):
    tile = cuda.shared.array((2, 2), int32)
    cuda.atomic.max(tile, (0, cuda.threadIdx.x / 2), 1)  # here


@refused(r"atomic.add on `out`, a GLOBAL array, with an index of type float64")
def atomic_with_a_float_index_in_star_args(a, out):
    operands = (out, 1.5, 1)
    cuda.atomic.add(*operands)  # here


@refused(r"atomic.add on `out`, a GLOBAL array, with an index of type float64")
def atomic_with_a_float_index_in_some_star_args(a, out):
    cuda.atomic.add(out, *(1.5, 1))  # here


@device
def tally(bins, index):
    cuda.atomic.add(bins, index, 1)  # here


@refused(r"atomic.add on `bins`, a GLOBAL array, with an index of type float64")
def atomic_with_a_float_index_from_its_caller(a, out):
    tally(out, cuda.threadIdx.x / 2)  # here


@device
def forwarded(*operands):
    cuda.atomic.add(*operands)  # here


@refused(r"atomic.add on `operands`, a SHARED array of int8")
def atomic_with_a_bad_dtype_in_star_args(a, out):
    forwarded(cuda.shared.array(2, int8), 0, 1)  # here


@refused(r"atomic.cas on `out`, a GLOBAL array, with an index of type slice")
def atomic_with_a_slice(a, out):
    cuda.atomic.cas(out, slice(0, 2), 0, 1)  # here


REALS = "int32, int64, uint32, uint64, float16, bfloat16, float32, float64"


@pytest.mark.parametrize(
    ("operation", "dtype", "supported"),
    [
        ("add", int8, f"{REALS}, complex64, complex128"),
        ("exch", types.complex64, REALS),
        ("xor", float32, "int32, int64, uint32, uint64"),
        ("inc", int64, "uint32, uint64"),
    ],
)
def test_an_unsupported_dtype_lists_the_supported_ones(operation, dtype, supported):
    kernel = {
        "add": lambda bins: cuda.atomic.add(bins, 0, 1),  # here
        "exch": lambda bins: cuda.atomic.exch(bins, 0, 1),  # here
        "xor": lambda bins: cuda.atomic.xor(bins, 0, 1),  # here
        "inc": lambda bins: cuda.atomic.inc(bins, 0, 1),  # here
    }[operation]
    pattern = f"cuda.atomic.{operation} on `bins`, a GLOBAL array of {dtype}"
    assert assert_refused(kernel, pattern, (dtype[::1],)).endswith(f"use one of {supported}.")


@allowed("")
def an_index_that_only_numba_takes_for_a_float(a, out):
    tile, t = cuda.shared.array((2, 2), float32), cuda.threadIdx.x
    index = (t, np.uint64(t))
    if a[0]:
        index = (index[0] % 2, index[1] % 2)
    cuda.atomic.add(tile, index, 1)
    cuda.atomic.add(out, min(np.uint64(t), len(out) - 1), 1)


@device
def bin_of(x):
    if x < 0:
        return 0
    return np.uint64(x)


@allowed("")
def a_mixed_index_that_crosses_calls(a, out):
    tally(index=bin_of(a[0]), bins=out)
    tally(out, divmod(np.uint64(a[0]), 16)[1])


test_refused = refused.each(assert_refused)
test_allowed = allowed.each(assert_allowed)
