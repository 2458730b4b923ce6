"""A copy at the speed of cudaMemcpy: each block moves one tile, in 16-byte vectors."""

import contextlib

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas

THREADS, TILE = 256, 4096


@nas.jit
def copy(dst, src):
    start = cuda.blockIdx.x * TILE
    # A slice stops at the end of its array, so the last tile needs no code of its own.
    to, of = dst[start : start + TILE], src[start : start + TILE]
    nas.block.copy(nas.aligned(to, 16), nas.aligned(of, 16), sync=False)


def launch(dst, src):
    copy[-(-len(src) // TILE), THREADS](dst, src)


if __name__ == "__main__":
    (plan,) = nas.compile(copy, (float32[::1], float32[::1])).report().copies
    print(f"The copy is {plan.method}, {plan.width} bytes at a time.")

    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        values = np.random.default_rng(0).random(150_001, np.float32)
        launch(result := cuda.device_array_like(values), cuda.to_device(values))
        np.testing.assert_array_equal(result.copy_to_host(), values)
    print("The result matches NumPy.")
