import contextlib
import re

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace.lowering.overrides.cache_hints import LOADS
from tests.support import launches


def wait_for_flag(a, out):
    while cuda.ldcv(a, 0) == 0:
        pass
    out[0] = 1


@pytest.mark.parametrize("cc", [(8, 0), (9, 0), (10, 0)], ids=str)
def test_a_wait_loads_on_every_trip(cc):
    sass = nas.compile(wait_for_flag, (float32[::1], float32[::1]), cc=cc).sass
    loops = re.findall(r"^(\.L_x_\d+):$(?=(.*?)BRA[^\n]*\(\1\))", sass, re.M | re.S)
    assert any("LDG" in body for _, body in loops)


@launches
def test_a_wait_ends_when_another_warp_raises_the_flag(backend):
    @nas.jit
    def kernel(flag, out):
        if cuda.threadIdx.x == 0:
            while cuda.ldcv(flag, 0) == 0:
                pass
            out[0] = 1
        elif cuda.threadIdx.x == 32:
            cuda.nanosleep(100_000)
            cuda.atomic.exch(flag, 0, 1)

    out = np.zeros(1)
    with nas.emulate(checks=False) if backend == "emulator" else contextlib.nullcontext():
        kernel[1, 64](np.zeros(1, np.int32), out)
    assert out[0] == 1


@launches
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_a_hinted_load_sees_a_store(dtype):
    ca, cg, cs, lu, cv = LOADS

    @nas.jit
    def kernel(a, out):
        for i in range(2):
            out[i, 0], out[i, 1], out[i, 2] = ca(a, (0, 1)), cg(a[0], -1), cs(a, (0, 1))
            out[i, 3], out[i, 4] = lu(a, (0, 1)), cv(a, (0, 1))
            a[0, 1] = -7

    kernel[1, 1](np.array([[1, 2]], dtype), out := np.zeros((2, 5), dtype))
    assert out.tolist() == [[2] * 5, [-7] * 5]
