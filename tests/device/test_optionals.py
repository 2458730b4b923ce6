"""An argument that may be None at run time."""

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.support import BUILDS, assert_traps, launches


def staged(a, out, is_there):
    tile = nas.shared.array(4, float32)
    nas.block.copy(tile, a if is_there else None)
    cuda.syncthreads()
    nas.block.copy(out, tile)


def stage(is_there=False, **options):
    nas.jit(staged, **options)[1, 4](np.ones(4, "f4"), out := np.zeros(4, "f4"), is_there)
    return out.tolist()


def sum_nothing():
    @nas.jit
    def kernel(out):
        out[0] = nas.warp.reduce(out[0] if out[1] else None)

    kernel[1, 32](np.zeros(2))


def test_it_works_unless_it_is_none(backend):
    assert stage(True) == [1] * 4
    assert_traps(stage, "nas.block.copy was given None for src at run time", backend)
    assert_traps(sum_nothing, "nas.warp.reduce was given None for value", backend)


@launches
def test_a_debug_build_raises():
    with pytest.raises(TypeError, match="given None for src"):
        stage(**BUILDS["debug"])
