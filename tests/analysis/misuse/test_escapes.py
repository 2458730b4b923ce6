"""Local arrays that outlive their function and are too large to copy, and some lookalikes."""

from collections import namedtuple

import pytest
from numba import cuda, float32, from_dtype

from tests.analysis.refusals import OTHER_BUILDS, POINTS, Cases, assert_allowed, assert_refused

POINT = from_dtype(POINTS.dtype)
Pair = namedtuple("Pair", ["count", "items"])

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)

ESCAPE = "cannot return `mine`, which is in LOCAL memory that ends with its function"


@device
def returns_local():
    mine = cuda.local.array(400, float32)
    mine[0] = 1
    return mine  # here


@device
def returns_view():
    mine = cuda.local.array((400, 2), float32)
    return mine.T[1]  # here


@device
def returns_nested(a):
    mine = cuda.local.array(400, float32)
    return a, Pair(1, mine.reshape(20, 20))  # here


@device
def returns_optional(a):
    mine = cuda.local.array(400, float32)
    return mine if a[0] else None  # here


@device
def returns_record():
    mine = cuda.local.array(4, POINT)
    return mine[0]  # here


@device
def same(array):
    return array


@device
def returns_laundered(a):
    mine = cuda.local.array(4, float32)
    return (same(mine) if a[0] else a,)  # here


@refused(ESCAPE)
def local_returned(a, out):
    out[0] = returns_local()[0]  # here


@refused(ESCAPE)
def local_returned_as_a_view(a, out):
    out[0] = returns_view()[0]  # here


@refused(ESCAPE)
def local_returned_in_tuples(a, out):
    out[0] = returns_nested(a)[1].items[0, 0]  # here


@refused(ESCAPE)
def local_returned_or_none(a, out):
    out[0] = returns_optional(a)[0]  # here


@refused(ESCAPE)
def local_record_returned(a, out):
    out[0] = returns_record().x  # here


@refused(ESCAPE)
def local_returned_as_generic(a, out):
    out[0] = returns_laundered(a)[0][0]  # here


test_refused = refused.each(assert_refused)


@pytest.mark.parametrize("build", OTHER_BUILDS)
def test_refused_in_every_build(build):
    assert_refused(*refused["local_returned_in_tuples"], **build)


# No misuse


@device
def halves(array):
    scratch = cuda.local.array(2, float32)
    scratch[0] = array[0]
    return (array[:1], scratch)[0], scratch[0]


@cuda.jit(device=True, inline="always")
def inlined_allocation():
    return cuda.local.array(2, float32)


@allowed("")
def local_arrays_that_stay_alive(a, out):
    mine = inlined_allocation()
    out[0] = same(mine)[0] + halves(mine)[0][0]


test_allowed = allowed.each(assert_allowed)
