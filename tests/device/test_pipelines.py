"""`nas.block.copy_async`, `commit` and `wait`."""

import numpy as np
import pytest
from numba import cuda, float32, uint8

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_refused
from tests.support import BUILDS, accesses, build, launches, shared_bytes, skip_if_older
from tests.tiers import covering, full

TILE = 256
DATA = np.arange(21 * TILE, dtype=np.float32).reshape(-1, TILE)


@cuda.jit(device=True)
def finish(pending):
    """A function of its own, which cannot know how its caller copies."""
    nas.block.commit()
    nas.block.wait(2) if pending else nas.block.wait()


def reverse_rows(method):
    def kernel(a, out):
        stages = cuda.shared.array((3, TILE), float32, 16)
        for row in range(-2, len(a)):
            if row + 2 < len(a):
                nas.block.copy_async(
                    stages[(row + 2) % 3], nas.aligned(a[row + 2], 16), method=method
                )
            finish(True)
            if row >= 0:
                for i in range(cuda.threadIdx.x, TILE, cuda.blockDim.x):
                    out[cuda.blockIdx.x, row, i] = stages[row % 3, TILE - 1 - i]
            cuda.syncthreads()

    return kernel


@launches
@pytest.mark.parametrize(
    ("method", "build"),
    [("vector", "lto"), ("async", "lto"), (None, "debug"), *(("bulk", build) for build in BUILDS)],
)
def test_a_pipeline_of_three_stages(method, build):
    skip_if_older({"async": (8, 0), "bulk": (9, 0)}.get(method, (0, 0)))
    out = np.zeros((3, *DATA.shape), np.float32)
    nas.jit(reverse_rows(method), **BUILDS[build])[3, 96](DATA, out)
    np.testing.assert_array_equal(out, [DATA[:, ::-1]] * 3)


@launches
def test_more_groups_than_can_be_told_apart_and_mixed_methods():
    skip_if_older((9, 0))

    @nas.jit
    def kernel(a, out, n):
        rows = cuda.shared.array((21, TILE), uint8, 16)
        nas.block.fill(rows, 0)
        for row in range(20):
            dst, src = nas.aligned(rows[row, :n], 16), nas.aligned(a[row, :n], 16)
            nas.block.copy_async(dst, src, method="bulk")
            nas.block.commit()
        nas.block.copy_async(nas.aligned(rows[20, :n], 4), nas.aligned(a[20, :n], 4))
        nas.block.wait()
        nas.block.copy(out, rows)

    a = (DATA % 251 + 1).astype(np.uint8)
    for n in [0, 1, 16, 23, TILE]:
        kernel[1, (16, 3)](a, out := np.ones_like(a), n)
        np.testing.assert_array_equal(out, a * (np.arange(TILE) < n))


@launches
def test_a_kernel_may_end_with_a_copy_in_flight():
    skip_if_older((9, 0))

    @nas.jit
    def kernel(a, out):
        tile = cuda.shared.array((2, TILE), float32, 16)
        nas.block.fill(tile, cuda.blockIdx.x)
        nas.block.copy(out[cuda.blockIdx.x], tile[0])
        nas.block.copy_async(tile[0], nas.aligned(a[1], 16), method="bulk")

    out = np.zeros((300, TILE), np.float32)
    kernel[len(out), 32](DATA, out)
    np.testing.assert_array_equal(out.T, [np.arange(len(out))] * TILE)


@covering(most=1)
@pytest.mark.parametrize(
    ("cc", "method", "fetches"),
    [
        ((7, 5), None, {"LDG.128", "STS.128"}),
        ((8, 0), None, {"LDGSTS.128"}),
        ((9, 0), None, {"LDGSTS.128"}),
        ((9, 0), "bulk", {"UBLKCP"}),
        ((10, 0), "bulk", {"UBLKCP"}),
    ],
)
def test_the_instruction_follows_the_architecture(cc, method, fetches):
    code = build(reverse_rows(method), (DATA, DATA[None]), cc=cc)
    ring = {"STS.64", "STS", "LDS.64"} if "UBLKCP" in fetches else set()
    assert accesses(code) - ring == fetches | {"LDS", "STG"}
    assert ("SYNCS" in code.sass) == bool(ring)
    assert (shared_bytes(code) % 1024 > 0) == bool(ring)

    report = code.report()
    for listed in (report.accesses, report.ptx):
        loads = {(a.line, a.width) for a in listed if a.op == "load" and a.space is nas.GLOBAL}
        assert loads == {(report.copies[0].line, 16)}


@full
@pytest.mark.parametrize(("cc", "window"), [((9, 0), "cluster"), ((12, 0), "cta")])
def test_a_bulk_copy_needs_no_system_call(cc, window):
    code = build(reverse_rows("bulk"), (DATA, DATA[None]), cc=cc)
    assert f"cp.async.bulk.shared::{window}.global" in code.ptx
    assert ("UBLKCP" in code.sass, b"syscall" in code.cubin) == (True, False)
    with nas.emulate():
        nas.deserialize(nas.serialize(code))[1, 32](DATA, np.zeros_like(DATA[None]))


@full
def test_a_device_function_is_compiled_for_each_architecture():
    @cuda.jit(device=True)
    def fetch(tile, a):
        nas.block.copy_async(tile, nas.aligned(a, 16))
        nas.block.wait()

    @cuda.jit(device=True)
    def outer(tile, a):
        fetch(tile, a)

    def kernel(a):
        tile = cuda.shared.array(4096, float32, 16)
        outer(tile, a)
        a[0] = tile[1]

    methods = [
        build(kernel, (DATA[0],), cc=cc).report().copies[0].method for cc in [(9, 0), (8, 0)]
    ]
    assert methods == ["bulk", "async"]


@pytest.mark.parametrize("method", ["async", "bulk"])
def test_the_emulator_sees_a_read_before_its_wait(method):
    skip_if_older((9, 0))

    @nas.jit
    def kernel(a, row, is_committed):
        tile = cuda.shared.array((2, TILE), float32, 16)
        nas.block.copy_async(tile[0], nas.aligned(a[0], 16), method=method)
        if is_committed:
            nas.block.commit()
        nas.block.copy_async(tile[1], nas.aligned(a[1], 16), method=method)
        nas.block.commit()
        nas.block.wait(1)
        a[2, cuda.threadIdx.x] = tile[row, 5]

    with nas.emulate():
        kernel[2, 64](a := DATA.copy(), 0, True)
        assert (a[2, :64] == 5).all()
        for early in [(1, True), (0, False)]:
            with pytest.raises(nas.EmulationError, match="no wait has covered the async") as error:
                kernel[1, 64](a, *early)
            assert error.value.kind == "race"


def test_a_bulk_copy_does_not_wait_for_the_whole_gpu_to_see_its_threads_stores():
    sass = build(reverse_rows("bulk"), (DATA, DATA[None])).sass
    assert "FENCE.VIEW.ASYNC.G" in sass
    assert "MEMBAR.ALL.GPU" not in sass


def test_an_error_owns_up_to_the_shared_memory_that_bulk_copies_take():
    def kernel(a):
        everything = cuda.shared.array(227 * 256, float32, 16)
        nas.block.copy_async(everything, nas.aligned(a, 16))

    with pytest.raises(nas.AddressSpaceError, match="'async', since bulk copies take 72 bytes"):
        build(kernel, (DATA[0],))


refused = Cases()


@refused("method='async': it goes from GLOBAL to SHARED memory, not SHARED to GLOBAL")
def the_wrong_way(a, out):
    nas.block.copy_async(out, cuda.shared.array(4, float32), method="async")  # here


@refused("method='bulk': it moves 16 bytes or more, and the types allow 4")
def unaligned_bulk(a, out):
    nas.block.copy_async(cuda.shared.array(64, float32, 16), a, method="bulk")  # here


@refused("nas.block.wait has no pending=8")
def too_many_pending(a, out):
    nas.block.wait(8)  # here


@refused("nas.block.wait: pending must be a constant")
def variable_pending(a, out):
    nas.block.wait(len(a))  # here


test_refusals = refused.each(assert_refused)


def gather(a, indices, out):
    a, tile = nas.aligned(a, 16), nas.shared.array((2, 128), float32, 16)
    t = cuda.threadIdx.x
    nas.load_async(tile, (0, t), a, indices[t])
    nas.load_async(tile, (1, 4 * t), a, 4 * indices[t], width=4)
    nas.block.wait()
    out[t] = tile[0, 31 - t] + tile[1, 4 * (31 - t) + 3]


GATHERED = np.arange(128, dtype=np.float32), np.arange(32) * 5 % 32, np.zeros(32, np.float32)


@pytest.mark.parametrize(
    ("cc", "methods"), [((8, 0), ["async", "async"]), ((7, 5), ["scalar", "vector"])]
)
def test_a_threads_load_is_asynchronous_where_it_can_be(cc, methods):
    code = build(gather, GATHERED, cc=cc)
    assert [(c.method, c.width) for c in code.report().copies] == list(zip(methods, [4, 16]))
    assert code.sass.count("LDGSTS") == methods.count("async")


@launches
@pytest.mark.parametrize("jit", [nas.jit, cuda.jit], ids=["typed", "plain"])
def test_a_threads_load_reaches_the_block_at_a_wait(jit):
    a, indices, out = (array.copy() for array in GATHERED)
    jit(gather)[1, 32](a, indices, out)
    np.testing.assert_array_equal(out[::-1], a[indices] + a[4 * indices + 3])


def test_a_threads_load_does_not_convert():
    with pytest.raises(nas.AddressSpaceError, match="cannot put int64 in `a`, an array of float32"):
        build(lambda a, b, _: nas.load_async(a, 0, b, 0), GATHERED)
