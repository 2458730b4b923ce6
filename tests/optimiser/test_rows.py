"""A row is walked in vectors, whatever its length, as far as its alignment allows."""

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.optimiser.support import count, launched, run, sass
from tests.support import launches
from tests.tiers import covering


def by_index(out, a):
    i = cuda.grid(1)
    for k in range(a.shape[1]):
        out[i, k] = a[i, k] - a[i, 0]


def by_view(out, a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        row, result = a[i], out[i]
        for k in range(len(row)):
            result[k] = row[k] - row[0]


@launches
@covering(most=4)
@pytest.mark.parametrize("function", [by_index, by_view])
@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "length", "lanes"),
    [("f8", 6, 2), ("f4", 6, 2), ("f4", 12, 4), ("i4", 100, 4), ("f4", 7, 1)],
)
def test_a_row_is_walked_in_vectors(function, blocks, dtype, length, lanes):
    def arguments(blocks):
        a = np.random.default_rng(0).integers(99, size=(4 * blocks, length)).astype(dtype)
        return (blocks, 4), np.zeros_like(a), a

    kernel, (out, a) = launched(function, *arguments(blocks))
    assert (out == a - a[:, :1]).all()
    vectors = count(kernel, r"st\.global\.v2"), count(kernel, r"st\.global\.v4")
    assert tuple(map(bool, vectors)) == (lanes == 2, lanes == 4)
    assert count(kernel, rf"ld\.global\.nc\.v{lanes}") or lanes == 1

    out, a = run(kernel, *arguments(9))  # which may need 64 bits, for all that its variant knows
    assert (out == a - a[:, :1]).all()


@launches
def test_a_row_of_a_shared_tile_is_loaded_in_vectors_as_in_stock():
    def product(out, a, b):
        left, right = cuda.shared.array((8, 8), float32), cuda.shared.array((8, 8), float32)
        x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
        left[y, x], right[y, x] = a[y, x], b[y, x]
        cuda.syncthreads()
        for k in range(8):
            total += left[y, k] * right[k, x]
        out[y, x] = total

    a = np.arange(64, dtype=np.float32).reshape(8, 8)
    kernel, (out, *_) = launched(product, (1, (8, 8)), np.zeros_like(a), a, a)
    assert (out == a @ a).all()
    assert sass(kernel).count("LDS.128") == 2


@launches
@pytest.mark.parametrize(("length", "narrow_loads"), [(128, False), (129, True)])
def test_a_variant_decides_a_tiles_test_of_alignment(length, narrow_loads):
    def copy_rows(out, a):
        items, row = cuda.local.array(4, float32), cuda.blockIdx.x
        nas.block.load(items, a[row], threads=32)
        nas.block.store(out[row], items, threads=32)

    a = np.arange(3 * length, dtype=np.float32).reshape(3, length)
    kernel, (out, _) = launched(copy_rows, (3, 32), np.zeros_like(a), a)
    np.testing.assert_array_equal(out[:, :128], a[:, :128])
    assert (count(kernel, r"ld\.global") > 1) == narrow_loads
