"""A table, or the dynamic shared memory, is one symbol however many functions name it."""

import re

import numpy as np
import pytest
from numba import cuda, float32, int32

import numba_addrspace as nas
from tests.corpus import Case
from tests.support import BUILDS, build, launches, section_bytes, spaces
from tests.tiers import covering

pytestmark = pytest.mark.usefixtures("dispatch")
every_build = pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)

TABLE = np.arange(10_000, dtype=np.float32)
SEVEN = np.float32(7).view(np.int32)


def captures(a):
    return TABLE[int(a[0])]


def asks_for_constant(a):
    return nas.const.array_like(TABLE)[int(a[0])]


def three_specialisations(function):
    """Two specialisations of `function` are typed, and a helper with a signature has stock's."""
    look_up = cuda.jit(function, device=True)
    twice = cuda.jit("float32(float32[::1])", device=True)(lambda a: 2 * look_up(a))

    def kernel(a):
        tile, mine = nas.shared.array(1, float32), nas.local.array(1, float32)
        tile[0], mine[0] = a[0] + 1, a[0] + 2
        a[0] = look_up(tile) + 100 * look_up(mine) + 10000 * twice(a)

    return Case(kernel, (1, 1), (np.float32([3]),), {0: np.float32([60504])})


@covering(most=1)
@every_build
@pytest.mark.parametrize("function", [captures, asks_for_constant])
@pytest.mark.parametrize("typed", [True, False], ids=["typed", "plain-with-typed-arrays"])
def test_a_table_is_in_constant_memory_once(typed, function, options):
    case = three_specialisations(function)
    code = build(case.kernel, case.args, typed=typed, **options)
    assert TABLE.nbytes <= section_bytes(code, ".nv.constant3") < 2 * TABLE.nbytes


@covering(most=2)
@launches
@every_build
@pytest.mark.parametrize("jit", [nas.jit, cuda.jit], ids=["typed", "plain"])
def test_every_specialisation_reads_the_table(jit, options):
    three_specialisations(captures).check(jit(**options))


def test_different_tables_stay_apart():
    first, second = np.arange(64, dtype=np.float32), -np.arange(64, dtype=np.float32)

    def kernel(a):
        a[0] = first[int(a[1])] * second[int(a[2])]

    assert section_bytes(build(kernel, (TABLE,)), ".nv.constant3") >= 2 * first.nbytes


def store_seven(t):
    cuda.shared.array(0, float32)[2 * t] = 7


def store_its_bits(t):
    cuda.shared.array(0, int32, alignment=64)[2 * t] = SEVEN


WRITERS = {
    "inlined": lambda: cuda.jit(store_seven, device=True, inline="always"),
    "called": lambda: cuda.jit(store_seven, device=True),
    "stock-specialisation": lambda: cuda.jit("void(int32)", device=True)(store_seven),
    "other-dtype": lambda: cuda.jit(store_its_bits, device=True),
}


def overwritten(writer):
    overwrite = WRITERS[writer]()

    def kernel(out):
        t, evens = cuda.threadIdx.x, cuda.shared.array(0, float32)[::2]
        evens[t] = 1
        overwrite(t)
        out[t] = evens[t]

    return Case(kernel, (1, 32, 0, 256), (np.zeros(32, np.float32),), {0: np.full(32, 7.0)})


@covering(most=2)
@pytest.mark.parametrize("lto", [True, False])
@pytest.mark.parametrize("writer", WRITERS)
def test_dynamic_arrays_are_one_symbol_with_the_largest_alignment(writer, lto):
    case = overwritten(writer)
    code = build(case.kernel, case.args, lto=lto)
    (alignment,) = re.findall(r"\.extern \.shared \.align (\d+)", code.ptx)
    assert int(alignment) >= (64 if writer == "other-dtype" else 4)
    assert spaces(code) == {nas.SHARED, nas.GLOBAL}


@covering
@launches
@every_build
@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_through_one_dynamic_array_is_seen_through_another(writer, options):
    overwritten(writer).check(nas.jit(**options))
