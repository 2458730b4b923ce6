import types

import numpy as np
import pytest
from numba import cuda, float32, int32

import numba_addrspace as nas
from tests.corpus import Case
from tests.support import build, launches, shared_bytes, spaces

TILE = 4
SHAPE = (TILE, 2 * TILE)
ODD, EVEN = np.arange(1, 64, 2, dtype=np.float32), np.arange(0, 64, 2, dtype=np.float32)
tables = types.ModuleType("tables")
tables.ODD, tables.TILE = ODD, TILE


def type_of(dispatcher, name):
    (kernel,) = dispatcher.overloads.values()
    return kernel.type_annotation.typemap[name]


def explicit(out, n):
    t = cuda.threadIdx.x
    s, other_s = nas.shared.array(32, float32), nas.shared.array(shape=(32,), dtype=np.float32)
    m, other_m = nas.local.array(32, float32), nas.local.array(32, float32, alignment=16)
    c, other_c = nas.const.array_like(ODD), nas.const.array_like(ndarray=EVEN)
    dynamic = nas.shared.array(0, float32)
    for _ in range(n):
        dynamic[t] = s[t] = m[t] = c[t]
        s, other_s, m, other_m, c, other_c = other_s, s, other_m, m, other_c, c
    out[t] = s[t] + 100 * other_s[t] + 10000 * m[t] + dynamic[t] + len(dynamic)


EXPLICIT = Case(
    explicit,
    (1, 32, 0, 256),
    (np.zeros(32, np.float32), 2),
    {0: ODD + 100 * EVEN + 10000 * ODD + EVEN + 64},
)


@pytest.mark.parametrize("lto", [True, False])
def test_allocators_are_typed_in_a_plain_kernel(lto):
    code = build(explicit, EXPLICIT.args, typed=False, lto=lto)
    assert spaces(code) == {nas.SHARED, nas.LOCAL, nas.CONSTANT, nas.GLOBAL}


def test_allocators_are_typed_through_compile_ptx():
    ptx, _ = cuda.compile_ptx(explicit, (float32[::1], int32), cc=(9, 0))
    assert all(f"ld.{space}" in ptx for space in ("shared", "local", "const"))
    assert "ld.f32" not in ptx


@launches
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
def test_allocators_match_numpy(jit):
    EXPLICIT.check(jit)


def test_two_call_sites_have_two_buffers():
    def kernel(a):
        x, y = nas.shared.array(1024, float32), nas.shared.array(1024, float32)
        x[cuda.threadIdx.x], y[cuda.threadIdx.x] = a[0], a[1]
        cuda.syncthreads()
        a[2] = x[0] + y[0]

    assert shared_bytes(nas.compile(kernel, (float32[::1],), typed=False)) >= 8192


@pytest.mark.usefixtures("dispatch")
@pytest.mark.parametrize(("jit", "api"), [(cuda.jit, nas), (nas.jit, cuda)], ids=["plain", "typed"])
def test_types_of_allocations(jit, api):
    halo, small = 1, np.uint8(20)

    @jit((float32[::1],))
    def kernel(a):
        rows, columns = SHAPE
        width = max(TILE, len(ODD) // 4) + 2 * halo
        padded = api.shared.array((tables.TILE, TILE + 1), float32, alignment=4 * TILE)
        mine = api.local.array((rows, width, SHAPE[-1] - columns + ODD.shape[0]), int32)
        square = api.local.array(small * small, int32)
        dynamic = api.shared.array(0, float32)
        table = api.const.array_like(tables.ODD)
        argument = api.const.array_like(a)
        a[0] = padded[0, 0] + mine[0, 0, 0] + dynamic[0] + table[0] + argument[1] + square[0]

    assert str(type_of(kernel, "padded")) == (
        "array(float32, 2d, C, SHARED, shape=(4, 5), alignment=16)"
    )
    assert str(type_of(kernel, "mine")) == "array(int32, 3d, C, LOCAL, shape=(4, 10, 32))"
    assert type_of(kernel, "square").shape == (400,)
    assert type_of(kernel, "dynamic") == nas.SHARED(float32[::1])
    assert str(type_of(kernel, "table")).endswith("CONSTANT, shape=(32,))")
    assert type_of(kernel, "argument") == type_of(kernel, "a")


def test_a_shape_known_only_at_run_time_is_refused():
    def kernel(a, n):
        size = TILE
        if n:
            size += 1
        a[0] = nas.shared.array(size, float32)[0]

    with pytest.raises(nas.AddressSpaceError, match="is not a constant"):
        nas.compile(kernel, (float32[::1], int32))


@pytest.mark.parametrize("tables_are", ["globals", "module", "tuple"])
def test_a_captured_array_is_constant_without_asking(tables_are):
    pair = (ODD, EVEN[:8])

    def from_globals(a, n):
        a[0] = (ODD if n else EVEN)[n]

    def from_module(a, n):
        a[0] = (tables.ODD if n else EVEN)[n]

    def from_tuple(a, n):
        a[0] = pair[n][n]

    code = nas.compile(locals()[f"from_{tables_are}"], (float32[::1], int32), cc=(9, 0))
    assert spaces(code) == {nas.CONSTANT, nas.GLOBAL}


@launches
def test_captured_arrays_match_numpy():
    grid = np.arange(24, dtype=np.float32).reshape(4, 6)
    strided, fortran, on_device = grid[::-1, ::2], np.asfortranarray(grid), cuda.to_device(grid)

    @nas.jit
    def kernel(out, n):
        out[0], out[1] = strided[n, 2], fortran[n, 4]
        cuda.const.array_like(on_device)[n, 3] += 100  # a device array stays global

    out = np.zeros(2, np.float32)
    kernel[1, 1](out, 1)
    assert list(out) == [strided[1, 2], grid[1, 4]]
    assert on_device.copy_to_host()[1, 3] == grid[1, 3] + 100
    assert spaces(kernel) == {nas.CONSTANT, nas.GLOBAL}


@pytest.mark.parametrize(
    "call",
    [
        lambda: nas.shared.array(4, float32),
        lambda: nas.local.array(4, float32),
        lambda: nas.const.array_like(ODD),
        lambda: nas.cast(ODD, nas.GLOBAL),
        lambda: nas.is_in(ODD, nas.GLOBAL),
    ],
)
def test_host_calls_are_refused(call):
    with pytest.raises(NotImplementedError, match="can only be called inside a kernel"):
        call()
