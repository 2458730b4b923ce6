"""A tiled transpose: rows are read into shared memory, and its columns are written out as rows."""

import contextlib

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas

THREADS, TILE = 256, 64


@nas.jit
def transpose(dst, src):
    padded = cuda.shared.array((TILE, TILE + 1), float32)  # so that a column is in all the banks
    y, x = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    part = src[y : y + TILE, x : x + TILE]  # at an edge, it is smaller
    tile = padded[: part.shape[0], : part.shape[1]]

    nas.block.copy(tile, part)  # it ends with a barrier
    nas.block.copy(dst[x : x + TILE, y : y + TILE], tile.T, sync=False)


def launch(dst, src):
    rows, columns = src.shape
    transpose[(-(-rows // TILE), -(-columns // TILE)), THREADS](dst, src)


if __name__ == "__main__":
    report = nas.compile(transpose, (float32[:, ::1], float32[:, ::1])).report()
    print("Spaces:", *sorted({access.space.name for access in report.accesses}))

    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        values = np.random.default_rng(0).random((700, 801), np.float32)
        launch(result := cuda.device_array((801, 700), np.float32), cuda.to_device(values))
        np.testing.assert_array_equal(result.copy_to_host(), values.T)
    print("The result matches NumPy.")
