"""The mbarriers behind `method="bulk"`. These kernels emit its primitives themselves."""

import numpy as np
import pytest
from llvmlite import ir
from numba import cuda, int32, int64, types
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from numba_addrspace.lowering.copy import bulk


def emitting(primitive, **fields):
    result = ir.IntType(32) if primitive is bulk._try_wait else ir.VoidType()

    @intrinsic
    def call(typing, operands):
        def emit(context, builder, signature, args):
            values = [
                context.make_array(held)(context, builder, value).data
                if isinstance(held, types.Array)
                else context.cast(builder, value, held, int32)
                for n, held in enumerate(operands)
                for value in [builder.extract_value(args[0], n)]
            ]
            primitive(builder, result, *values, **fields)

        return types.none(operands), emit

    return call


initialise, expect, arrive, wait = map(
    emitting, (bulk._initialise, bulk._expect, bulk._arrive, bulk._try_wait)
)
bulk_copy = emitting(bulk._copy, window="cluster")


@cuda.jit
def pipeline(a, out, expected, waits):
    """The last thread produces, so the first has to be suspended."""
    tile = cuda.shared.array(8, int32, alignment=16)
    full, empty = cuda.shared.array(1, int64), cuda.shared.array(1, int64)
    if cuda.threadIdx.x == 0:
        initialise((full,))
        initialise((empty,))
    cuda.syncthreads()
    for k in range(len(a)):
        if cuda.threadIdx.x == 63:
            expect((full, expected))
            bulk_copy((tile, a[k], 16, full))
            arrive((full,))
            bulk_copy((tile[4:], a[k, 4:], 16, full))  # the phase lasts until these bytes are in
            wait((empty, k % 2))
        elif cuda.threadIdx.x == 0:
            if waits:
                wait((full, k % 2))
            else:
                for _ in range(5000):
                    pass
            out[k] = tile.sum()
            arrive((empty,))


def run(expected=32, waits=True, seed=0):
    a, out = np.arange(40, dtype=np.int32).reshape(5, 8), np.zeros(5, np.int32)
    with nas.emulate(seed=seed):
        pipeline[2, 64](a, out, expected, waits)
    np.testing.assert_array_equal(out, a.sum(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_a_phase_completes_with_its_arrivals_and_its_bytes(seed):
    run(seed=seed)


@pytest.mark.parametrize("expected", [48, 8])
def test_a_wrong_count_of_bytes_is_a_wait_that_never_ends(expected):
    with pytest.raises(nas.EmulationError, match=f"expects {expected} bytes.*bring 32") as caught:
        run(expected)
    assert (caught.value.kind, caught.value.thread) == ("deadlock", (0, 0, 0))


def test_bytes_that_no_thread_has_waited_for_are_in_flight():
    with pytest.raises(nas.EmulationError, match="no wait has covered the asynchronous copy"):
        run(waits=False)
