"""What the tests debug. A comment of the form `stop: name` marks a line that they break on."""

from collections import namedtuple

import numpy as np
from numba import cuda, float32, int32

import numba_addrspace as nas

DEBUG = {"debug": True, "opt": False}
WEIGHTS = np.array([[1, 2, 3], [4, 5, 6]], np.int32)
POINT = np.dtype([("id", "i1"), ("x", "f8"), ("v", "f4", (2,))], align=True)
Buffers = namedtuple("Buffers", ["count", "staged", "source"])


@cuda.jit(device=True, **DEBUG)
def ends(row):
    first = row[0]  # stop: first line
    return first + row[-1]  # stop: return line


@nas.jit(**DEBUG)
def spaces(a, out):
    tile = cuda.shared.array((2, 4), float32)
    mine = cuda.local.array(3, int32)
    weights = cuda.const.array_like(WEIGHTS)
    for i in range(8):  # stop: allocated
        tile[i // 4, i % 4] = 10 * a[i]
    for i in range(3):
        mine[i] = -i
    row, column, backwards = tile[1], tile[:, 2], a[::-3]
    turned, tail, lower = tile.T, mine[1:], weights[1]
    pair, same = (tile, a), (row, tile[0])
    named = Buffers(int32(7), row, a)
    out[0] = ends(row) + ends(backwards) + ends(tail) + ends(lower)  # stop: views
    out[1] = column[0] + turned[0, 0] + pair[1][0] + same[1][0] + named.count


@nas.jit(**DEBUG)
def swaps(a, out):
    old, new = cuda.shared.array(2, float32), cuda.shared.array(3, float32)
    old[:], new[:] = 1, 2
    for step in range(2):
        old, new = new, old
        out[step] = old[0]  # stop: swapped
    either = old if a[0] == 0 else a
    maybe = new if a[0] == 0 else None
    reused = a[:2]
    out[0] = either[0] + reused[0]  # stop: met
    reused = new.reshape(1, 3)
    if maybe is not None:
        out[1] = reused[0, 0] + maybe[0]  # stop: reused


@nas.jit(**DEBUG)
def dtypes(halves, small, flags, waves, points, empty):
    dynamic = cuda.shared.array(0, int32)
    dynamic[:] = 9
    point = points[1]
    small[0] = point.id  # stop: dtypes


def arguments():
    points = np.array([(1, 0.5, (1, 2)), (2, 1.5, (3, 4))], POINT)
    halves, small = np.float16([1.5, -2]), np.int8([-3, 65])
    a, out = np.arange(8, dtype=np.float32), np.zeros(2, np.float32)
    mixed = halves, small, np.array([True, False]), np.complex64([1 - 2j]), points, np.zeros((2, 0))
    return {spaces: (a, out), swaps: (a, out), dtypes: mixed}


if __name__ == "__main__":
    for kernel, args in arguments().items():
        kernel[1, 1, 0, 8](*map(cuda.to_device, args))
    cuda.synchronize()
