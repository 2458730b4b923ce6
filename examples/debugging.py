"""A kernel to step through in cuda-gdb: see docs/debugging.md."""

import contextlib

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas

WEIGHTS = np.array([0.5, 0.25], np.float32)


@cuda.jit(device=True, debug=True, opt=False)
def blend(values, weights):
    return values[0] * weights[0] + values[1] * weights[1]


@nas.jit(debug=True, opt=False)
def blend_columns(a, out):
    tile = cuda.shared.array((2, 4), float32)
    weights = cuda.const.array_like(WEIGHTS)
    t = cuda.threadIdx.x
    tile[0, t], tile[1, t] = a[t], 10 * a[t]
    cuda.syncthreads()
    column = tile[:, t]
    out[t] = blend(column, weights)


if __name__ == "__main__":
    a, out = np.arange(1, 5, dtype=np.float32), np.zeros(4, np.float32)
    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        blend_columns[1, 4](a, out)
    np.testing.assert_array_equal(out, 3 * a)
    print("Each blended column matches NumPy.")
