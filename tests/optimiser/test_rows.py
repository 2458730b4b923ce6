"""A row is walked in vectors, whatever its length, as far as its alignment allows."""

import numpy as np
import pytest
from numba import cuda

from tests.optimiser.support import count, launched, run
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
