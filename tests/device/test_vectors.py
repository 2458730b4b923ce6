"""`nas.aligned`, `nas.load` and `nas.store`."""

import re

import numpy as np
import pytest
from numba import cuda, float32, from_dtype, int32

import numba_addrspace as nas
from tests.analysis.refusals import TABLE, Cases, assert_refused
from tests.support import BUILDS, accesses, assert_traps, build, launches
from tests.tiers import full

FLOATS = np.arange(64, dtype=np.float32)
WIDTHS = [(np.uint8, 16), (np.bool_, 4), (np.int16, 2), (np.float16, 8), (np.float32, 4)]
WIDTHS += [(np.int64, 2), (np.complex64, 2), (np.complex128, 1)]


@launches
@pytest.mark.parametrize(("dtype", "width"), WIDTHS)
def test_vectors_go_through_every_space(dtype, width):
    element = from_dtype(np.dtype(dtype))

    @nas.jit(strict=True)
    def kernel(a, out):
        tile, own = cuda.shared.array(64, element, 16), cuda.local.array(64, element, 16)
        i = cuda.threadIdx.x * width
        nas.store(tile, i, nas.load(nas.aligned(a, 16), i, width))
        cuda.syncthreads()
        nas.store(own, i, nas.load(tile, 64 - width - i, width=width))
        wide = nas.aligned(out, 16, rows=True)
        nas.store(wide, (0, i), nas.load(own, i, width))
        out[1, i] = own[i + width - 1]

    a, out = (np.arange(64) % 7).astype(dtype), np.zeros((2, 64), dtype)
    kernel[1, 64 // width](a, out)
    np.testing.assert_array_equal(out[0], a.reshape(-1, width)[::-1].ravel())
    np.testing.assert_array_equal(out[1, ::width], out[0, width - 1 :: width])


@pytest.mark.parametrize(("dtype", "width"), [(np.uint8, 16), (np.float16, 8), (np.float32, 4)])
def test_sixteen_bytes_take_one_instruction_in_any_space(dtype, width):
    element = from_dtype(np.dtype(dtype))

    def kernel(a, i, j):
        tile, own = cuda.shared.array(256, element, 16), cuda.local.array(256, element, 16)
        a = nas.aligned(a, 16)
        either = tile if i > j else a
        nas.store(tile, i, nas.load(a, i, width))
        nas.store(own, i, nas.load(tile, j, width))
        nas.store(either, i, nas.load(own, j, width))
        nas.store(a, j, nas.load(either, j, width))

    code = build(kernel, (np.zeros(1, dtype), 0, 0))
    assert accesses(code) == {f"{op}{s}.128" for op in ("LD", "ST") for s in ("G", "S", "L", "")}


def test_a_vector_stays_whole_when_its_elements_are_used():
    def kernel(a):
        a = nas.aligned(a, 16)
        v = nas.load(a, 0, 16)
        nas.store(a, 16, v[::-1])

    assert accesses(build(kernel, (np.zeros(1, np.uint8),))) == {"LDG.128", "STG.128"}


def qualified(a):
    a, tile = nas.aligned(a, 16), cuda.shared.array(4, float32, 16)
    nas.store(a, 32, nas.load(a, 0, 4, cache="readonly"), cache="streaming")
    nas.store(a, 36, nas.load(a, 4, 2, cache="streaming"), cache="l2")
    nas.store(a, 38, nas.load(a, 8, cache="l2"), cache="write_through")
    nas.store(a, 39, nas.load(a, 9, cache="last_use") + nas.load(a, 10, cache="all"))
    nas.store(a, 40, nas.load(a, 12, 4, order="acquire"), order="release", scope="system")
    nas.store(tile, 0, nas.load(a, 16, 2, scope="block"), order="relaxed", scope="block")
    nas.store(a, 44, nas.load(tile, 0, 2, order="seq_cst"), order="seq_cst")


@launches
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_caches_and_orders_keep_values(options):
    nas.jit(qualified, **options)[1, 1](a := FLOATS.copy())
    assert a[32:46].tolist() == [0, 1, 2, 3, 4, 5, 8, 19, 12, 13, 14, 15, 16, 17]


def test_caches_and_orders_reach_the_instructions():
    opcodes = set(re.findall(r"\b(?:LDG|STG|MEMBAR)[\w.]*", build(qualified, (FLOATS,)).sass))
    wanted = "LDG.E.128.CONSTANT STG.E.EF.128 LDG.E.EF.64 LDG.E.LU LDG.E.128.STRONG.GPU"
    wanted += " STG.E.128.STRONG.SYS MEMBAR.ALL.SYS LDG.E.64.STRONG.SM MEMBAR.SC.GPU"
    assert set(wanted.split()) <= opcodes


@launches
def test_a_prefetch_is_one_instruction_and_changes_nothing():
    def kernel(a):
        nas.prefetch(a, (cuda.threadIdx.x, -1))

    a = FLOATS.reshape(8, 8).copy()
    assert re.findall(r"\b(?:CCTL|LDG|STG)[\w.]*", build(kernel, (a,)).sass) == ["CCTL.E.PF2"]
    nas.jit(kernel)[1, 8](a)
    np.testing.assert_array_equal(a.ravel(), FLOATS)


@launches
def test_a_flag_publishes_data():
    @nas.jit
    def kernel(out):
        shared = cuda.shared.array(2, int32)
        nas.block.fill(shared, 0)
        if cuda.threadIdx.x == 32:
            shared[0] = 42
            nas.store(shared, 1, 1, order="release", scope="block")
        elif cuda.threadIdx.x == 0:
            while not nas.load(shared, 1, order="acquire", scope="block"):
                pass
            out[0] = shared[0]

    kernel[1, 64](out := np.zeros(1, np.int32))
    assert out[0] == 42


@full
def test_aligned_records_and_complex_numbers_move_in_words():
    def kernel(a, out):
        out[cuda.threadIdx.x] = a[cuda.threadIdx.y]

    def moved(dtype, **facts):
        array = nas.CUDAArray(from_dtype(np.dtype(dtype)), 1, "C", **facts)
        return accesses(nas.compile(kernel, (array, array), cc=(9, 0)))

    record = np.dtype([("x", "f4"), ("n", "u1"), ("y", "f8")], align=True)
    assert moved(record) == moved(np.complex128) == {"LDG.64", "STG.64"}
    assert moved(record, alignment=16) == {"LDG.128", "STG.128"}
    assert moved(np.complex128, alignment=16) == {"LDG.128", "STG.128"}
    assert moved(np.complex64, alignment=8) == {"LDG.64", "STG.64"}


@nas.jit
def first_four(a, start, step):
    a[0] = nas.load(nas.aligned(a[start::step], 16, rows=True), 0, 4)[3]


def odd_start():
    first_four[1, 1](FLOATS.copy(), 1, 1)


def strided():
    first_four[1, 1](FLOATS.copy(), 4, 2)


@pytest.mark.parametrize("launch", [odd_start, strided])
def test_a_false_claim_traps(launch, backend):
    assert_traps(launch, "nas.aligned: a row of the array is strided or does not start", backend)


def test_unchecked_it_costs_nothing_and_the_emulator_still_sees_it():
    def kernel(a, i):
        a[0] = nas.load(nas.aligned(a[i:], 16, checked=False), 0, 4)[3]

    assert "assertfail" not in build(kernel, (FLOATS, 1)).ptx
    with nas.emulate(), pytest.raises(nas.EmulationError, match="misaligned: 16-byte load"):
        nas.jit(kernel)[1, 1](FLOATS.copy(), 1)


refused = Cases()


@refused("nas.load of 16 bytes needs `a` aligned to 16, and its type proves only 4")
def unproven(a, out):
    out[0] = nas.load(a, 0, 4)[0]  # here


@refused("nas.store of 8 bytes needs each row of `tile` aligned to 8, and its type proves only 4")
def odd_rows(a, out):
    tile = cuda.shared.array((4, 33), float32, 16)
    nas.store(tile, (1, 0), (a[0], a[1]))  # here


@refused("needs neighbours in memory, and `a` may be strided", (float32[:], float32[:]))
def maybe_strided(a, out):
    out[0] = nas.load(a, 0, 2)[0]  # here


@refused("cannot move 8 elements of float32 in one instruction")
def too_wide(a, out):
    out[0] = nas.load(nas.aligned(a, 32), 0, 8)[0]  # here


@refused("a vector of 4 elements cannot start at index 2 of `tile`: it would be misaligned")
def odd_index(a, out):
    tile = cuda.shared.array(8, float32, 16)
    out[0] = nas.load(tile, 2, 4)[0]  # here


@refused("cannot use a cache hint on `tile`, which is in SHARED memory")
def cached_shared(a, out):
    tile = cuda.shared.array(8, float32)
    out[0] = nas.load(tile, 0, cache="streaming")  # here


@refused("cannot use a cache hint on `tile`, which is in SHARED memory")
def prefetched_shared(a, out):
    tile = cuda.shared.array(8, float32)
    nas.prefetch(tile, 0)  # here


@refused("cannot order an access to `TABLE`, which is in CONSTANT memory")
def ordered_constant(a, out):
    out[0] = nas.load(TABLE, 0, order="acquire")  # here


@refused("nas.load has no order='release'")
def releasing_load(a, out):
    out[0] = nas.load(a, 0, order="release")  # here


@refused("nas.store has no cache='readonly'")
def read_only_store(a, out):
    nas.store(a, 0, 1, cache="readonly")  # here


@refused("cannot take a cache together with an order")
def cache_and_order(a, out):
    nas.store(a, 0, 1, cache="l2", scope="block")  # here


@refused("nas.aligned cannot align to 12 bytes")
def odd_alignment(a, out):
    out[0] = nas.aligned(a, 12)[0]  # here


@refused("nas.load: got an unexpected keyword argument 'widht'")
def misspelt(a, out):
    out[0] = nas.load(a, 0, widht=1)  # here


test_refusals = refused.each(assert_refused)


def test_a_refusal_says_how_to_prove_alignment():
    assert "Fix: narrow it with nas.aligned(..., 16)" in assert_refused(unproven, "")
    assert "Fix: pad the rows to a multiple of 8 bytes" in assert_refused(odd_rows, "")
