"""`nas.copy`, `nas.fill` and their block forms."""

import re

import numpy as np
import pytest
from numba import cuda, float32, float64, from_dtype, uint8

import numba_addrspace as nas
from tests.analysis.refusals import TABLE, Cases, assert_refused
from tests.support import BUILDS, accesses, assert_traps, build, launches
from tests.tiers import covering, full

RECORD = np.dtype([("x", "f8"), ("n", "u1"), ("y", "f4"), ("z", "i2")], align=True)
PACKED = np.dtype([("n", "u1"), ("x", "f4")])
DTYPES = [np.uint8, np.float16, np.float32, np.complex128, RECORD, PACKED]
LENGTHS = [0, 1, 15, 16, 17, 1000]
ROW = np.arange(24, dtype=np.float32)


def numbered(shape, dtype):
    """Return an array in which no two neighbours are alike."""
    values = np.arange(np.prod(shape)).reshape(shape) % 251 + 1
    return values.astype(dtype)


@launches
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(np.dtype(dtype).itemsize))
def test_any_length_is_copied_and_filled_with_nothing_beyond(dtype):
    @nas.jit(strict=True)
    def kernel(src, out, n):
        wide = nas.aligned(src[:n], 16)
        nas.block.copy(nas.aligned(out[0, :n], 16), wide)
        nas.block.fill(nas.aligned(out[1, :n], 16), src[5])
        if cuda.threadIdx.x == cuda.threadIdx.y == 0:
            nas.copy(out[2, 1 : n + 1], wide)
            nas.fill(out[3, 1 : 2 * n + 1 : 2], src[5])

    src = numbered(1000, dtype)
    for n in LENGTHS:
        out = np.zeros((4, 2016), dtype)
        expected = out.copy()
        kernel[1, (8, 5)](src, out, n)
        expected[0, :n] = expected[2, 1 : n + 1] = src[:n]
        expected[1, :n] = expected[3, 1 : 2 * n + 1 : 2] = src[5]
        np.testing.assert_array_equal(out, expected)


def every_pair(a, out):
    tile, other = cuda.shared.array(8, float32, 16), cuda.shared.array(8, float32)
    own, spare = cuda.local.array(8, float32), cuda.local.array(8, float32)
    either = tile if len(a) else a
    nas.copy(tile, a)
    nas.copy(own, a)
    for n, src in enumerate((nas.cast(a, nas.GENERIC), either)):
        nas.copy(out[n], src)
    nas.copy(out[2], a)
    nas.copy(out[3], tile)
    nas.copy(out[4], own)
    nas.copy(out[5], TABLE)
    nas.copy(other, tile)
    nas.copy(spare, other)
    nas.copy(own, spare)
    nas.copy(either, own)
    nas.copy(out[6], tile)
    nas.copy(own, TABLE)
    nas.copy(other, own)
    nas.copy(out[7], other)
    nas.copy(tile, TABLE)
    nas.copy(own, either)
    nas.copy(out[8], own)


@launches
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_every_pair_of_spaces(options):
    a, out = numbered(8, np.float32), np.zeros((9, 8), np.float32)
    nas.jit(every_pair, **options)[1, 1](a, out)
    np.testing.assert_array_equal(out, [a, a, a, a, a, TABLE, a, TABLE, TABLE])


@launches
def test_views_of_any_strides_and_any_block():
    @nas.jit
    def kernel(dst, src, by_thread):
        nas.block.copy(dst[::-1, 1::2, :].T, src[:, :, ::-1].T)
        if cuda.threadIdx.x == cuda.threadIdx.y == cuda.threadIdx.z == 0:
            nas.copy(by_thread[:, 1::2], src)

    for shape in [(1, 1, 1), (5, 1, 7), (1, 9, 1), (3, 0, 2), (7, 5, 13), (3000, 1, 2)]:
        for block in [1, 33, (4, 3, 2), 1024]:
            src = numbered(shape, np.int16)
            dst, by_thread, *expected = np.zeros((4, shape[0], 2 * shape[1], shape[2]), np.int16)
            kernel[1, block](dst, src, by_thread)
            expected[0][::-1, 1::2], expected[1][:, 1::2] = src[:, :, ::-1], src
            np.testing.assert_array_equal([dst, by_thread], expected)


@full
def test_a_strided_copy_has_its_loads_in_flight_together_and_fits_any_block():
    def kernel(dst, src):
        tile = cuda.shared.array((8, 8, 9), float32)[: len(src), : src.shape[1], : src.shape[2]]
        nas.block.copy(tile, src)
        nas.block.copy(dst[::-1, 1::2], src, sync=not TABLE.size)

    code = nas.compile(kernel, (float32[:, :, :], float32[:, :, :]), cc=(9, 0))
    order = re.findall(r"\b(?:LDG|STS|STG|BAR)\b", code.sass)
    assert order == ["LDG"] * 4 + ["STS"] * 4 + ["BAR"] + ["LDG"] * 4 + ["STG"] * 4
    assert code.report().registers <= 65536 // 1024


@nas.jit
def ragged_tiles(a, out, height, width):
    tile = cuda.shared.array((8, 16), float32, 16)
    y, x = cuda.blockIdx.y * 8, cuda.blockIdx.x * 16
    src = nas.aligned(a[y : min(y + 8, height), x : min(x + 16, width)], 16, rows=True)
    rows, columns = src.shape
    nas.block.fill(tile, -1)
    nas.block.copy(nas.aligned(tile[:rows, :columns], 16, rows=True), src)
    nas.block.copy(nas.aligned(out[y : y + 8, x : x + 16], 16, rows=True), tile)


@launches
@pytest.mark.parametrize(("height", "width"), [(16, 32), (9, 17), (15, 31), (1, 3)])
def test_ragged_tiles(height, width):
    a, out = numbered((16, 32), np.float32), np.zeros((16, 32), np.float32)
    ragged_tiles[(2, 2), 32](a, out, height, width)
    expected = np.full_like(a, -1)
    expected[:height, :width] = a[:height, :width]
    np.testing.assert_array_equal(out, expected)


@launches
def test_changes_of_rank_and_layout():
    @nas.jit
    def kernel(a, single, fortran, out, same):
        grid, cube = cuda.shared.array((4, 6), float32), cuda.shared.array((2, 1, 12), float32)
        nas.block.copy(grid, a)
        nas.block.copy(cube, grid)
        nas.block.copy(out[0], cube)
        nas.block.copy(out[1, ::-1], grid.T)
        nas.block.copy(out[2], fortran)
        nas.block.copy(out[3, :1], single)
        nas.block.fill(single, 7)
        nas.block.copy(same, fortran)

    fortran, single = np.asfortranarray(ROW.reshape(4, 6)), np.array(5, np.float32)
    out, same = np.zeros((4, 24), np.float32), np.zeros_like(fortran)
    kernel[1, 5](ROW, single, fortran, out, same)
    np.testing.assert_array_equal(out[:3], [ROW, fortran.T.ravel()[::-1], ROW])
    assert (out[3].tolist(), single) == ([5] + [0] * 23, 7)
    np.testing.assert_array_equal(same, fortran)


@launches
def test_a_plain_kernel_can_copy_and_fill():
    @cuda.jit
    def kernel(a, out):
        tile = cuda.shared.array(24, float32)
        nas.block.fill(tile, 1)
        nas.block.copy(tile[:20], a[4:])
        nas.block.copy_async(out, tile)
        nas.block.wait()

    kernel[1, 7](ROW, out := np.zeros_like(ROW))
    assert out.tolist() == [*ROW[4:], 1, 1, 1, 1]


def test_aligned_tiles_move_in_vectors_with_a_scalar_tail():
    a = np.zeros((16, 32), np.float32)
    code = build(ragged_tiles, (a, a, 1, 1))
    assert accesses(code) == {"LDG.128", "STS.128", "LDS.128", "STG.128", "LDG", "STS"}
    assert [(copy.method, copy.width) for copy in code.report().copies] == [("vector", 16)] * 2


@covering(most=1)
@pytest.mark.parametrize("dtype", [uint8, float32, float64, from_dtype(RECORD)], ids=str)
def test_a_local_array_stays_in_registers(dtype):
    def kernel(a, out):
        own, t = cuda.local.array(16, dtype), cuda.threadIdx.x
        nas.copy(own, nas.aligned(a[16 * t : 16 * t + 16], 16))
        own[3] = own[9]
        nas.copy(nas.aligned(out[16 * t : 16 * t + 16], 16), own)

    moved = accesses(nas.compile(kernel, (dtype[::1],) * 2, cc=(9, 0)))
    assert {"LDG.128", "STG.128"} <= moved
    assert not any(opcode.startswith(("LDL", "STL")) for opcode in moved)


@pytest.mark.parametrize(("method", "suffix"), [(None, ".128"), ("vector", ".128"), ("scalar", "")])
def test_a_method_can_be_forced(method, suffix):
    def kernel(a, out):
        nas.block.copy(out, a, method=method)

    promised = nas.CUDAArray(float32, 1, "C", shape=(4096,), alignment=16)
    code = nas.compile(kernel, (promised, promised), cc=(9, 0))
    assert accesses(code) == {f"LDG{suffix}", f"STG{suffix}"}


@pytest.mark.parametrize("sync", [True, False])
def test_the_block_forms_end_with_one_barrier_or_none(sync):
    def kernel(a, out):
        nas.block.fill(a, 0, sync=sync)
        nas.block.copy(out, a, sync=sync)

    assert build(kernel, (ROW, ROW)).sass.count("BAR.SYNC") == 2 * sync


def test_the_emulator_sees_a_missing_barrier_an_overlap_and_junk():
    @nas.jit
    def kernel(a, fault):
        tile = cuda.shared.array(24, float32)
        if fault == 0:
            nas.block.fill(tile, 0, sync=False)
            a[0] = tile[1]
        elif fault == 1:
            nas.copy(a[1:], a[:-1])
        else:
            nas.block.copy(a, tile)

    faults = {
        "race": "no barrier",
        "overlap": "92 bytes, and start 4 apart",
        "unwritten": "nothing",
    }
    for fault, (kind, pattern) in enumerate(faults.items()):
        with nas.emulate(), pytest.raises(nas.EmulationError, match=pattern) as error:
            kernel[1, 2](ROW.copy(), fault)
        assert error.value.kind == kind


def other_shapes():
    a = np.zeros(12, np.float32)
    nas.jit(lambda dst, src: nas.copy(dst, src))[1, 1](a.reshape(3, 4), a.reshape(4, 3))


def other_sizes():
    a = np.zeros(12, np.float32)
    nas.jit(lambda dst, src: nas.block.copy(dst, src))[1, 1](a.reshape(3, 4), a[:11])


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (other_shapes, "nas.copy: the shapes of the arrays differ"),
        (other_sizes, "nas.block.copy: the sizes of the arrays differ"),
    ],
)
def test_a_mismatch_at_run_time_traps(launch, message, backend):
    assert_traps(launch, message, backend)


refused = Cases()


@refused(r"cannot copy an array of shape \(3, 4\) into one of shape \(4, 3\)")
def transposed_shape(a, out):
    nas.copy(cuda.shared.array((4, 3), float32), cuda.shared.array((3, 4), float32))  # here


@refused(r"shape \(8,\) into one of shape \(5,\)")
def short_slice(a, out):
    tile = cuda.shared.array(8, float32)
    nas.block.copy(tile[3:], TABLE)  # here


@refused("cannot copy an array of float32 into one of float64")
def other_dtype(a, out):
    nas.copy(cuda.local.array(4, float64), a)  # here


@refused(
    "a 3-D array into a 2-D one, if neither is C-contiguous", (float32[:, :, :], float32[:, :])
)
def strided_change_of_rank(a, out):
    nas.copy(out, a)  # here


@refused("cannot have a block share `own`, which is in LOCAL memory")
def block_copy_from_local(a, out):
    own = cuda.local.array(4, float32)
    nas.block.copy(out, own)  # here


@refused("cannot have a block share `own`, which is in LOCAL memory")
def block_fill_of_local(a, out):
    own = cuda.local.array(4, float32)
    nas.block.fill(own, 0)  # here


@refused("cannot store to `TABLE`, which is in CONSTANT memory")
def into_constant(a, out):
    nas.copy(TABLE, a)  # here


@refused("method='vector': it moves 8 bytes or more, and the types allow 4")
def unproven_vector(a, out):
    nas.copy(out, a, method="vector")  # here


@refused("method='async': it is asynchronous")
def synchronous_async(a, out):
    nas.block.copy(cuda.shared.array(4, float32), a, method="async")  # here


@refused("nas.copy has no method='fast'")
def unknown_method(a, out):
    nas.copy(out, a, method="fast")  # here


@refused("nas.copy takes an array, not float32")
def from_a_number(a, out):
    nas.copy(out, a[0])  # here


@refused(r"nas.fill cannot put array\(float32.* in `out`, an array of float32")
def fill_with_an_array(a, out):
    nas.fill(out, a)  # here


test_refusals = refused.each(assert_refused)
