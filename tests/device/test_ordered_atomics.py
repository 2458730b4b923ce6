"""`nas.atomic` and `nas.fence`."""

import re

import ml_dtypes
import numpy as np
import pytest
from numba import cuda, float32, from_dtype, int32, uint32
from numba.cuda.types import bfloat16, float16

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_refused
from tests.support import build, launches, spaces
from tests.tiers import covering

NAMES = {
    np.int32: "add sub and_ or_ xor exch max min",
    np.uint64: "add sub inc dec exch max min",
    np.uint32: "inc dec max min nanmax",
    np.float32: "add sub max min nanmax nanmin",
    np.float64: "add max nanmin",
}


def in_turn(package, names, **options):
    """Return a device function that does each operation on an element of its own."""
    calls = (f"old[{n}] = package.atomic.{name}(a, {n}, value, **)" for n, name in enumerate(names))
    keywords = ", ".join(f"{key}={value!r}" for key, value in options.items())
    source = "def each(a, old, value):\n " + "\n ".join(calls).replace("**", keywords)
    exec(source, scope := {"package": package})
    return cuda.jit(scope["each"], device=True)


@launches
@pytest.mark.parametrize("dtype", NAMES)
def test_each_operation_agrees_with_stocks(dtype):
    names, element = NAMES[dtype].split(), from_dtype(np.dtype(dtype))
    stock = in_turn(cuda, names)
    ours = in_turn(nas, names, order="acq_rel", scope="system")

    @nas.jit
    def kernel(a, old, value):
        tile = cuda.shared.array(8, element)
        nas.copy(tile, a[0])
        stock(a[0], old[0], value)
        ours(a[1], old[1], value)
        ours(tile, old[2], value)
        ours(nas.cast(a[3], nas.GENERIC), old[3], value)
        nas.copy(a[2], tile)

    pairs = [(6, 3), (3, 6), (0, 0), (-5, 2)] + [(np.nan, 1), (1, np.nan)] * (
        element.name[0] == "f"
    )
    for start, value in np.array(pairs).astype(dtype):
        a, old = np.full((4, 8), start), np.zeros((4, 8), dtype)
        kernel[1, 1](a, old, value)
        np.testing.assert_array_equal([a, old], [a[[0] * 4], old[[0] * 4]])


@launches
def test_a_lock_guards_shared_memory():
    @nas.jit
    def kernel(totals):
        lock, count = cuda.shared.array(1, int32), cuda.shared.array(1, int32)
        nas.block.fill(lock, 0)
        nas.block.fill(count, 0)
        while nas.atomic.compare_and_swap(lock, 0, 1, order="acquire", scope="block"):
            pass
        count[0] += 1
        nas.atomic.cas(lock, 0, 1, 0, order="release", scope="block")
        cuda.syncthreads()
        nas.atomic.add(totals, (0, 1), count[0])

    kernel[3, 64](totals := np.zeros((1, 2), np.int32))
    assert totals.tolist() == [[0, 3 * 64 * 64]]


def test_the_emulator_wants_a_release_or_a_fence_before_a_flag():
    @nas.jit
    def kernel(out, is_fenced):
        shared = cuda.shared.array(2, int32)
        nas.block.fill(shared, 0)
        if cuda.threadIdx.x == 32:
            shared[0] = 42
            if is_fenced:
                nas.fence("release", "block")
            nas.atomic.exch(shared, 1, 1)
        elif cuda.threadIdx.x == 0:
            while not nas.atomic.add(shared, 1, 0, order="acquire"):
                pass
            out[0] = shared[0]

    with nas.emulate():
        kernel[1, 64](out := np.zeros(1), True)
        assert out[0] == 42
        with pytest.raises(nas.EmulationError, match="race"):
            kernel[1, 64](out, False)


@launches
@pytest.mark.parametrize(("half", "dtype"), [(float16, np.float16), (bfloat16, ml_dtypes.bfloat16)])
def test_adding_16_bit_floats(half, dtype):
    @nas.jit
    def kernel(bits, old):
        a, tile, t = bits.view(half), cuda.shared.array(2, uint32).view(half), cuda.threadIdx.x
        nas.block.copy(tile, a[0])
        nas.atomic.add(tile, t % 3, float32(0.5))
        before = nas.atomic.add(a, (1, t % 3), 2, order="acq_rel")
        if t == 0:
            old[0] = nas.atomic.add(a, (1, 3), a[0, 3]) + float32(before) * 0
        cuda.syncthreads()
        nas.block.copy(a[0], tile)

    a, old = np.full((2, 4), 3, dtype), np.zeros(1, np.float32)
    kernel[1, 96](a.view(np.uint16), old)
    assert a.astype(float).tolist() == [[19, 19, 19, 3], [67, 67, 67, 6]]
    assert old[0] == 3


@covering(most=2)
@pytest.mark.parametrize(
    ("order", "scope", "expected"),
    [
        ("relaxed", "block", {"ATOMG.E.ADD.STRONG.SM"}),
        ("relaxed", "device", {"ATOMG.E.ADD.STRONG.GPU"}),
        ("acquire", "device", {"ATOMG.E.ADD.STRONG.GPU", "CCTL.IVALL"}),
        ("release", "system", {"MEMBAR.ALL.SYS", "ATOMG.E.ADD.STRONG.SYS"}),
        ("seq_cst", "device", {"MEMBAR.SC.GPU", "ATOMG.E.ADD.STRONG.GPU", "CCTL.IVALL"}),
    ],
)
def test_order_and_scope_reach_the_instructions(order, scope, expected):
    def kernel(a):
        t = cuda.threadIdx.x
        a[0] = nas.atomic.add(a, t, t, order=order, scope=scope)

    sass = nas.compile(kernel, (int32[::1],), cc=(9, 0)).sass
    assert set(re.findall(r"\b(?:ATOM|MEMBAR|CCTL)[\w.]*", sass)) == expected


def test_a_shared_atomic_is_not_generic_and_a_fence_has_its_scope():
    def kernel(i):
        tile = cuda.shared.array(8, int32)
        nas.atomic.max(tile, i, 3, scope="block")
        nas.fence()
        nas.atomic.add(tile, i, 3, scope="block")
        nas.fence(order="acq_rel", scope="block")

    code = build(kernel, (0,))
    assert spaces(code) == {nas.SHARED}
    assert re.findall(r"MEMBAR[\w.]*", code.sass)[-2:] == ["MEMBAR.SC.GPU", "MEMBAR.ALL.CTA"]


def test_bfloat16_adds_by_compare_and_swap_before_sm_90():
    def kernel(a):
        nas.atomic.add(a, 0, 1)

    for cc, operation in ((8, 0), "cas.b16"), ((9, 0), "add.noftz.bf16"):
        ptx = nas.compile(kernel, (bfloat16[::1],), cc=cc).ptx
        assert re.findall(r"atom\.relaxed\.gpu\.global\.(\S+)", ptx) == [operation]


refused = Cases()


@refused("cannot use an atomic on `own`, which is in LOCAL memory")
def on_local(a, out):
    own = cuda.local.array(4, float32)
    nas.atomic.add(own, 0, 1)  # here


@refused("cannot use nas.atomic.xor on `a`, a GLOBAL array of float32")
def wrong_dtype(a, out):
    nas.atomic.xor(a, 0, 1)  # here


@refused("nas.atomic.add has no scope='gpu'")
def unknown_scope(a, out):
    nas.atomic.add(a, 0, 1, scope="gpu")  # here


@refused("nas.atomic.add cannot index the 1-D array `a` with float32")
def float_index(a, out):
    nas.atomic.add(a, out[0], 1)  # here


@refused("nas.fence has no order='relaxed'")
def relaxed_fence(a, out):
    nas.fence("relaxed")  # here


test_refusals = refused.each(assert_refused)
