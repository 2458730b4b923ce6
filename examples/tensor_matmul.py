"""A bfloat16 matrix product on Hopper's tensor cores. docs/tensor-cores.md builds it in steps."""

import contextlib

import ml_dtypes
import numpy as np
from numba import cuda, float32

import numba_addrspace as nas

M, N, K, STAGES = 128, 256, 64, 4  # a block's tile, and the depth of its pipeline


@nas.jit(device=True)
def corner(tile, down, across):
    """Go down 8 tiles before going across, so that running blocks share their operands in L2."""
    first, rest = tile // (8 * across) * 8, tile % (8 * across)
    height = min(8, down - first)
    return ((first + rest % height) * 2 + nas.cluster.rank()) * M, rest // height * N


@nas.jit(cluster=2, launch_bounds=(384, 1), int32=True)
def multiply(a, b, out):
    a_tiles = nas.shared.tile((STAGES, M, K), nas.bfloat16)
    b_tiles = nas.shared.tile((STAGES, K, N), nas.bfloat16)
    outbox = nas.shared.tile((2, 2, 64, 64), nas.bfloat16)
    ring = nas.shared.ring(STAGES, warps=8, blocks=2)
    down, across, steps = -(-out.shape[0] // (2 * M)), -(-out.shape[1] // N), -(-a.shape[1] // K)
    group, rank, n = nas.warpgroup.index(), nas.cluster.rank(), 0
    first, total, stride = cuda.blockIdx.x // 2, down * across, cuda.gridDim.x // 2

    if group == 2:  # the producer. Each block fetches half of `b` for both
        for tile in range(first, total if cuda.threadIdx.x == 256 else 0, stride):
            y, x = corner(tile, down, across)
            for k in nas.unroll(range(steps), 1):
                s, landed = ring.acquire(n, a_tiles[0].nbytes + b_tiles[0].nbytes)
                nas.tma.load(a_tiles[s], a, (y, k * K), landed)
                half = b_tiles[s].columns(rank, N // 2)
                nas.tma.load(half, b, (k * K, x + rank * (N // 2)), landed, multicast=0b11)
                n += 1
    else:  # the consumers, with 64 rows each
        for tile in range(first, total, stride):
            acc = nas.fragment.zeros((64, N), float32)
            for k in nas.unroll(range(steps), 1):
                s = ring.wait(n)
                acc = nas.mma(a_tiles[s].rows(group, 64), b_tiles[s], acc)
                nas.warpgroup.wait(1)  # for the product before this one
                if k > 0:
                    ring.release(n - 1)
                n += 1
            acc = acc.wait()
            ring.release(n - 1)
            y, x = corner(tile, down, across)
            nas.tma.store(out, (y + 64 * group, x), acc, via=outbox[group])
    nas.cluster.sync()  # or a block might exit while its peer still signals it


def matmul(a, b, out):
    blocks = cuda.get_current_device().MULTIPROCESSOR_COUNT // 2 * 2
    maps = nas.TensorMap(a, (M, K)), nas.TensorMap(b, (K, N // 2)), nas.TensorMap(out, (64, 64))
    multiply[blocks, 384](*maps)
    return out


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=s).astype(ml_dtypes.bfloat16) for s in [(300, 328), (328, 264)])
    is_hopper = cuda.is_available() and cuda.get_current_device().compute_capability == (9, 0)
    with contextlib.nullcontext() if is_hopper else nas.emulate():
        out = matmul(a, b, np.zeros((300, 264), a.dtype))
    np.testing.assert_allclose(out.astype(float), a.astype(float) @ b.astype(float), 2**-8, 1e-3)
    print("The result matches NumPy.")
