import functools
import re

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.inspection.attribution import ptx_of
from numba_addrspace.inspection.ptx import memory_instructions
from tests.support import build, launches, spaces
from tests.tiers import covering

UNSIGNED = ["uint32", "uint64"]
INTEGERS = ["int32", "int64", *UNSIGNED]
NUMBERS = [*INTEGERS, "float32", "float64"]

# The dtypes that each operation takes, and what it stores.
OPERATIONS = {
    "add": (NUMBERS, np.add),
    "sub": (NUMBERS, np.subtract),
    "and_": (INTEGERS, np.bitwise_and),
    "or_": (INTEGERS, np.bitwise_or),
    "xor": (INTEGERS, np.bitwise_xor),
    "exch": (INTEGERS, lambda old, v: v),
    "inc": (UNSIGNED, lambda old, v: np.where(old >= v, 0, old + 1)),
    "dec": (UNSIGNED, lambda old, v: np.where((old == 0) | (old > v), v, old - 1)),
    "max": (NUMBERS, lambda old, v: np.where(old < v, v, old)),
    "min": (NUMBERS, lambda old, v: np.where(old > v, v, old)),
    "nanmax": (NUMBERS, np.fmax),
    "nanmin": (NUMBERS, np.fmin),
    "cas": (INTEGERS, lambda old, v: np.where(old == 2, v, old)),
    "compare_and_swap": (INTEGERS, lambda old, v: np.where(old == 2, v, old)),
}
every_operation = pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name in OPERATIONS for dtype in OPERATIONS[name][0]]
)
THREADS = 64


def atomic_on_views(name):
    """Return a device function that does the operation on `cells[i, 1]`, through a view."""

    def indexed(cells, i, value):
        if value == 1:
            return cuda.atomic.OPERATION(cells[:, 1], i - THREADS, value)
        return cuda.atomic.OPERATION(cells.T, (-1, i), value)

    def cas(cells, i, value):
        return cuda.atomic.cas(cells.T, (-1, i), 2, value)

    def compare_and_swap(cells, i, value):
        return cuda.atomic.compare_and_swap(cells[i:, 1], 2, value)

    # Numba finds an atomic only as an attribute that is spelled out.
    names = tuple(name if n == "OPERATION" else n for n in indexed.__code__.co_names)
    indexed.__code__ = indexed.__code__.replace(co_names=names)
    return cuda.jit(locals().get(name, indexed), device=True)


@functools.cache
def make_kernel(name, dtype):
    """Each thread updates cell `slots[t]` in shared and in global memory."""
    update, dtype = atomic_on_views(name), np.dtype(dtype)

    def kernel(in_shared, in_global, slots, values, seen, swaps):
        t = cuda.threadIdx.x
        tile, spare = cuda.shared.array((THREADS, 2), dtype), cuda.shared.array((THREADS, 2), dtype)
        for _ in range(swaps):
            tile, spare, in_shared, in_global = spare, tile, in_global, in_shared
        tile[t, 1] = in_shared[t, 1]
        cuda.syncthreads()
        seen[0, t] = update(tile, slots[t], values[t])
        seen[1, t] = update(in_global, slots[t], values[t])
        cuda.syncthreads()
        in_shared[t, 1] = tile[t, 1]

    return kernel


def arguments(cells, slots, values):
    grid = np.stack([cells, cells], axis=1)
    return grid, grid.copy(), slots, values, np.zeros((2, THREADS), cells.dtype), 2


def check_instructions(code, ptx):
    named = re.findall(r"\b(?:atom|red)\.(?:relaxed\.|gpu\.|sys\.)*(\w+)", ptx)
    assert set(named) == {"shared", "global"}
    assert {access.space for access in memory_instructions(ptx)} == {nas.SHARED, nas.GLOBAL}
    assert spaces(code) == {nas.SHARED, nas.GLOBAL}


@covering
@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (10, 0)], ids=str)
@pytest.mark.parametrize(
    ("name", "dtype"), [("add", "float64"), ("inc", "uint32"), ("nanmin", "float32")]
)
def test_instructions_on_other_architectures(name, dtype, cc):
    zeros = np.zeros(THREADS, dtype)
    code = build(make_kernel(name, dtype), arguments(zeros, np.arange(THREADS), zeros), cc=cc)
    check_instructions(code, code.ptx)


def test_a_swap_loop_begins_with_a_volatile_load():
    zeros = np.zeros(THREADS, "float32")
    code = build(make_kernel("max", "float32"), arguments(zeros, np.arange(THREADS), zeros))
    assert "ld.volatile.shared" in code.ptx
    assert "ld.volatile.global" in code.ptx


@functools.cache
def jitted(name, dtype):
    return nas.jit(make_kernel(name, dtype))


@covering("operations")
@launches
@every_operation
def test_the_instructions_and_every_pair_of_edge_values(name, dtype):
    if np.dtype(dtype).kind == "f":
        edges = np.array([0, 1, 2, -3.5, 1e30, -np.inf, 7, np.nan], dtype)
    else:
        limits = np.iinfo(dtype)
        edges = np.array([0, 1, 2, 3, 6, limits.max // 2 + 1, limits.min, limits.max], dtype)
    cells, values = np.repeat(edges, 8), np.tile(edges, 8)
    args = arguments(cells, np.arange(THREADS), values)
    jitted(name, dtype)[1, THREADS](*args)

    with np.errstate(invalid="ignore"):
        expected = OPERATIONS[name][1](cells, values)
    for grid, seen in zip(args[:2], args[4]):
        np.testing.assert_array_equal(grid[:, 1], expected)
        np.testing.assert_array_equal(grid[:, 0], cells)
        np.testing.assert_array_equal(seen, cells)
    (kernel,) = jitted(name, dtype).overloads.values()
    check_instructions(jitted(name, dtype), ptx_of(kernel.library))


@covering("operations")
@launches
@every_operation
def test_contended_updates_form_one_chain(name, dtype):
    """Each value that a thread leaves is seen by exactly one other, or is the last."""
    cells = np.full(THREADS, 2, dtype)
    values = np.random.default_rng(0).permutation(THREADS).astype(dtype)
    args = arguments(cells, np.zeros(THREADS, np.int64), values)
    jitted(name, dtype)[1, THREADS](*args)

    for grid, seen in zip(args[:2], args[4]):
        left = OPERATIONS[name][1](seen, values)
        assert sorted([cells[0], *left]) == sorted([*seen, grid[0, 1]])


def moves_floats(a, out):
    tile = cuda.shared.array((1, 2), a.dtype)
    tile[0, 0], tile[0, 1] = -0.0, a[2]
    out[0] = cuda.atomic.cas(a, 0, 0, 1.5)
    out[1] = cuda.atomic.cas(tile, (0, 0), 0.0, 9)  # equal, but not in their bits
    cuda.atomic.cas(tile, (0, 1), a[2], 4)  # a NaN, which has the same bits as itself
    out[2], out[3] = tile[0, 0], tile[0, 1]
    either = tile[0] if a[1] < 0 else a
    out[4] = cuda.atomic.exch(either, 1, 2.5)
    out[5] = cuda.atomic.compare_and_swap(a, 1.5, 3.5)


@launches
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cas_and_exch_take_floats_by_their_bits(dtype):
    nas.jit(moves_floats)[1, 1](a := np.array([0, 7, np.nan], dtype), out := np.ones(6, dtype))
    assert (out.tolist(), a[:2].tolist()) == ([0, 0, 0, 4, 7, 1.5], [3.5, 2.5])
