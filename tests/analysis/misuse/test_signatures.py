"""Arrays that do not fit the space or the shape that a signature or a cast wants."""

import pytest
from numba import cuda, float32, types

import numba_addrspace as nas
from tests.analysis.refusals import TABLE, Cases, assert_refused

refused = Cases()


@nas.jit((nas.SHARED(float32[::1]),), device=True)
def wants_shared(tile):
    return tile[0]


@nas.jit((nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED, shape=(4,)),), device=True)
def wants_four(tile):
    return tile[3]


@nas.jit((types.UniTuple(nas.GLOBAL(float32[::1]), 2),), device=True)
def wants_globals(both):
    return both[0][0]


@nas.jit((float32[::1],), device=True)
def count(bins):
    cuda.atomic.add(bins, 0, 1)  # here


external = cuda.declare_device("external", float32(nas.GLOBAL(float32[::1])))


@refused("pass `a`, which is in GLOBAL memory, to `wants_shared`, whose signature wants SHARED")
def global_for_shared(a, out):
    out[0] = wants_shared(tile=a)  # here


@refused("pass `either`, which is in GENERIC memory, to `wants_shared`")
def generic_for_shared(a, out):
    either = cuda.shared.array(4, float32) if a[0] else a
    out[0] = wants_shared(either)  # here


@refused(r"pass `tile`, .* wants array.*shape=\(4,\)\), not array.*shape=\(2,\)")
def one_shape_for_another(a, out):
    tile = cuda.shared.array(2, float32)
    out[0] = wants_four(tile)  # here


@refused(r"pass `\(a, tile\)`, which is in SHARED memory, .* wants GLOBAL")
def shared_in_a_tuple_for_global(a, out):
    tile = cuda.shared.array(2, float32)
    out[0] = wants_globals((a, tile))  # here


@refused("pass `mine`, which is in LOCAL memory, to `external`, whose signature wants GLOBAL")
def local_for_external_code(a, out):
    mine = cuda.local.array(2, float32)
    out[0] = external(mine)  # here


@refused("pass `TABLE`, which is in CONSTANT memory, to `count`, .* wants a writable array")
def constant_for_writable(a, out):
    count(TABLE)  # here


@refused("cannot cast `a`, which is in GLOBAL memory, to SHARED")
def cast_to_another_space(a, out):
    out[0] = nas.cast(a, nas.SHARED)[0]  # here


test_refused = refused.each(assert_refused)


def test_a_result_in_another_space_than_the_signature_says():
    with pytest.raises(nas.AddressSpaceError, match=r"return `a`, .* GLOBAL .* wants SHARED"):
        nas.jit(nas.SHARED(float32[::1])(nas.GLOBAL(float32[::1])), device=True)(lambda a: a)
