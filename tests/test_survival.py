"""The space survives every route, for every kind of memory and every dtype."""

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.corpus import Case
from tests.routes import READS, WRITES, on_host
from tests.support import build, launches, spaces
from tests.tiers import covering

SPACES = {
    "shared": nas.SHARED,
    "dynamic": nas.SHARED,
    "local": nas.LOCAL,
    "global": nas.GLOBAL,
    "constant": nas.CONSTANT,
}
WRITABLE = ["shared", "dynamic", "local", "global"]


@cuda.jit(device=True)
def copy_both(a, b, x, y, n):
    for i in range(n * x.size):
        a.flat[i], b.flat[i] = x.flat[i], y.flat[i]


def make_kernel(memory, route, first, second):
    """Return a kernel that hands `route` two arrays whose origin a run-time swap has hidden."""
    route = cuda.jit(route, device=True)
    dtype, shape, size = first.dtype, first.shape, first.size

    @cuda.jit(device=True)
    def swap_and_call(a, b, n):
        for _ in range(2 * n):
            a, b = b, a
        return route(a, b, n)

    @cuda.jit(device=True)
    def staged(a, b, x, y, n):
        copy_both(a, b, x, y, n)
        result = swap_and_call(a, b, n)
        copy_both(x, y, a, b, n)
        return result

    def in_shared(x, y, out, n):
        out[0] = staged(cuda.shared.array(shape, dtype), cuda.shared.array(shape, dtype), x, y, n)

    def in_dynamic(x, y, out, n):
        both = cuda.shared.array(0, dtype)
        out[0] = staged(both[:size].reshape(shape), both[size:].reshape(shape), x, y, n)

    def in_local(x, y, out, n):
        out[0] = staged(cuda.local.array(shape, dtype), cuda.local.array(shape, dtype), x, y, n)

    def in_global(x, y, out, n):
        out[0] = swap_and_call(x, y, n)

    def in_constant(x, y, out, n):
        out[0] = swap_and_call(cuda.const.array_like(first), second, n)

    def in_shared_and_global(x, y, out, n):
        tile = cuda.shared.array(shape, dtype)
        for i in range(size):
            tile.flat[i] = x.flat[i]
        out[0] = route(tile, y, n)
        for i in range(size):
            x.flat[i] = tile.flat[i]

    return locals()[f"in_{memory}"]


def make_case(memory, route, first, second, result_dtype):
    a, b = first.copy(), second.copy()
    result = np.array([on_host(route)(a, b, 1)], result_dtype)
    return Case(
        make_kernel(memory, route, first, second),
        (1, 1, 0, 2 * first.nbytes),
        (first, second, np.zeros(1, result_dtype), 1),
        {0: a, 1: b, 2: result},
    )


def route_case(memory, name):
    first, second = np.random.default_rng(0).permutation(64).reshape(2, 4, 8).astype(np.float32)
    return make_case(memory, (READS | WRITES)[name], first, second, np.float64)


every_route = [(memory, name) for name in READS for memory in SPACES]
every_route += [(memory, name) for name in WRITES for memory in WRITABLE]


@covering
@launches
@pytest.mark.parametrize(("memory", "name"), every_route)
def test_route_matches_numpy_and_keeps_the_space(memory, name, expect_spaces):
    kernel = route_case(memory, name).check(nas.jit)
    expect_spaces(kernel, has=[SPACES[memory]], lacks=[nas.GENERIC])


@covering(most=1)
@pytest.mark.parametrize("memory", SPACES)
def test_stock_loses_the_space_in_these_kernels(memory):
    case = route_case(memory, "tuples")
    assert nas.GENERIC in spaces(build(case.kernel, case.args, typed=False))


@covering(most=2)
@launches
@pytest.mark.parametrize("name", READS | WRITES)
def test_route_matches_numpy_when_spaces_mix(name, expect_spaces):
    kernel = route_case("shared_and_global", name).check(nas.jit)
    expect_spaces(kernel, has=[nas.SHARED, nas.GLOBAL])


SCALARS = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64"]
DTYPES = {name: np.dtype(name) for name in [*SCALARS, "complex64", "complex128"]} | {
    "record": np.dtype([("x", "f8"), ("n", "i2")], align=True),
    "packed_record": np.dtype([("x", "f4"), ("n", "i2"), ("m", "i2")]),
}


def read_element(a, b, n):
    return a[n, -2] if n else b[0, 0]


def move_elements(a, b, n):
    a[n, 2] = b[0, 0]
    for i, v in enumerate(a[:, 5 * n]):
        b[i][n] = v
    return b[3, n]


def dtype_case(memory, name):
    dtype = DTYPES[name]
    numbers = np.random.default_rng(0).permutation(64).reshape(2, 4, 8)
    values = numbers % 2 if dtype.kind == "b" else numbers + 2j if dtype.kind == "c" else numbers
    route = read_element if memory == "constant" else move_elements
    return make_case(memory, route, *values.astype(dtype), dtype)


every_dtype = [(memory, name) for name in DTYPES for memory in SPACES]


@covering
@launches
@pytest.mark.parametrize(("memory", "name"), every_dtype)
def test_dtype_matches_numpy_and_keeps_the_space(memory, name, expect_spaces):
    kernel = dtype_case(memory, name).check(nas.jit)
    expect_spaces(kernel, has=[SPACES[memory]], lacks=[nas.GENERIC])


def tuple_arguments(pair, nested, n):
    for i in range(3 * n):
        pair[i & 1][i] = nested[1][i & 1][i] + nested[0]


def tuple_argument_case():
    a, b, c, d = np.arange(16, dtype=np.float32).reshape(4, 4)
    return (a, b), (np.float32(100), (c, d)), 1


def test_tuple_arguments_are_global():
    assert spaces(build(tuple_arguments, tuple_argument_case())) == {nas.GLOBAL}


@launches
def test_tuple_arguments_match_numpy():
    actual, expected = tuple_argument_case(), tuple_argument_case()
    nas.jit(tuple_arguments)[1, 1](*actual)
    tuple_arguments(*expected)
    np.testing.assert_array_equal(actual[0], expected[0])


def test_a_tuple_of_two_spaces_keeps_both_for_constant_indices():
    def kernel(a, b, n):
        x, y = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
        pair = (x, a) if n else (y, b)
        pair[0][n] = pair[1][n]
        cuda.syncthreads()
        pair[1][0] = pair[0][0]

    a = np.zeros(32, np.float32)
    assert spaces(build(kernel, (a, a, 1))) == {nas.SHARED, nas.GLOBAL}


def chosen_zip(a, b, n):
    """Numba keeps an iterator's position behind a generic pointer, whatever the array's space."""
    total = 0.0
    for u, v in zip(a, b[1:]) if n == 1 else zip(b[1:], a):
        total += u[0] * v[1]
    return total


def chosen_zip_case():
    arrays = np.arange(64, dtype=np.float32).reshape(2, 4, 8)
    return make_case("shared_and_global", chosen_zip, *arrays, np.float64)


def test_iterators_over_different_spaces_unify():
    case = chosen_zip_case()
    assert nas.GENERIC in spaces(build(case.kernel, case.args))


@launches
def test_iterators_over_different_spaces_match_numpy():
    chosen_zip_case().check(nas.jit)
