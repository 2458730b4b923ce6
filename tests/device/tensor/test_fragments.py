import numpy as np
import pytest
from numba import cuda, float32, float64

import numba_addrspace as nas
from tests.device.tensor.support import BF16, THREADS, mnemonics, small_integers
from tests.support import build, launches
from tests.tiers import covering


@nas.jit(device=True)
def placed(value, row, column, bias, top):
    return value + 1000 * row + bias[column] - top


@nas.jit
def computes(out, rows, x, y, bias, GROUP: nas.constexpr):
    a, b = nas.fragment.load(x, (64, 16), GROUP), nas.fragment.load(y, (64, 16), GROUP)
    top = a.row_max()
    mixed = (2 - a) * b / 4 + top
    mixed -= np.maximum(-a, abs(b)) + np.minimum(1.5, a)
    nas.fragment.store(out[0], mixed)
    nas.fragment.store(out[1], a.map(placed, bias, top))
    nas.fragment.store(out[2], np.exp2(a) + nas.fragment.full((64, 1), 3, x.dtype, GROUP))
    for i in range(2):
        nas.fragment.store(out[3, :, 8 - 8 * i :], a.columns(i, 8))
    nas.fragment.store(rows[:, 0:], top)
    nas.fragment.store(rows[:, 1:], b.row_min())
    nas.fragment.store(rows[:, 2:], a.row_sum().map(lambda value, row, column: value + row))


@launches
@pytest.mark.parametrize(("dtype", "group"), [("f4", "warpgroup"), ("f8", "warp")])
def test_arithmetic_reductions_and_maps_match_numpy(dtype, group):
    x, y = (small_integers((64, 16), dtype, seed) for seed in range(2))
    x[5, 3], bias, place = np.nan, np.arange(16, dtype=dtype), np.arange(64)[:, None]
    out, rows = np.zeros((4, 64, 16), dtype), np.zeros((64, 3), dtype)
    computes[1, THREADS[group]](out, rows, x, y, bias, group)
    top = x.max(1, keepdims=True)
    expected = (2 - x) * y / 4 + top - np.maximum(-x, abs(y)) - np.minimum(1.5, x)
    np.testing.assert_array_equal(out[0], expected)
    np.testing.assert_array_equal(out[1], x + 1000 * place + bias - top)
    np.testing.assert_allclose(out[2], np.exp2(x) + 3, 1e-6)
    np.testing.assert_array_equal(out[3], np.roll(x, 8, axis=1))
    np.testing.assert_array_equal(rows.T, [top[:, 0], y.min(1), x.sum(1) + place[:, 0]])


@nas.jit
def rounds(out, x):
    halves = nas.fragment.load(x, (16, 8), "warp").astype(out.dtype)
    nas.fragment.store(out, (halves * 2 + halves).astype(float64))


@launches
@covering
@pytest.mark.parametrize("half", ["f2", BF16])
def test_halves_round_to_nearest_and_have_arithmetic(half):
    x = np.random.default_rng(0).normal(size=(16, 8)).astype("f4")
    rounds[1, 32](out := np.zeros((16, 8), half), x)
    np.testing.assert_array_equal(out, (3 * x.astype(half).astype(float)).astype(half))


@nas.jit
def moves(out, x):
    nas.fragment.store(out, nas.fragment.load(x, (32, 16), "warp") + 100)


@launches
@pytest.mark.parametrize(
    "part",
    [np.s_[:, :], np.s_[3:20, :16], np.s_[:, 1:], np.s_[:, :7], np.s_[::-1, ::2], np.s_[:0]],
    ids=str,
)
def test_an_array_is_read_and_written_only_as_far_as_it_reaches(part):
    x, out = small_integers((40, 20), "f4"), np.zeros((40, 20), "f4")
    expected, corner = out.copy(), x[part][:32, :16]
    expected[part][:32, :16] = corner + 100
    moves[1, 32](out[part], x[part])
    np.testing.assert_array_equal(out, expected)

    moves[1, 32](out := np.zeros((32, 16), "f4"), x[part])
    assert (out - 100 != 0).sum() == (corner != 0).sum()


@nas.jit
def transposes(out, x, SHAPE: nas.constexpr):
    tiles = nas.shared.tile((2, SHAPE[0], SHAPE[1]), x.dtype)
    nas.fragment.store(tiles[0], nas.fragment.load(x, SHAPE))
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, SHAPE[0] * SHAPE[1], 128):
        row, column = divmod(i, SHAPE[1])
        tiles[-1].T[column, row] = tiles[0, SHAPE[0] - 1 - row, column]
    cuda.syncthreads()
    turned = nas.shared.tile((SHAPE[1], SHAPE[0]), x.dtype)
    nas.fragment.store(turned.T, nas.fragment.load(tiles[1]))
    cuda.syncthreads()
    nas.fragment.store(out, nas.fragment.load(turned.T))


@launches
@covering(most=2)
@pytest.mark.parametrize(("dtype", "columns"), [(BF16, 128), ("f4", 24), ("f2", 32), ("f8", 8)])
def test_a_tiles_elements_are_where_fragments_put_them(dtype, columns):
    x = np.random.default_rng(0).normal(size=(64, columns)).astype(dtype)
    transposes[1, 128](out := np.zeros_like(x), x, x.shape)
    np.testing.assert_array_equal(out, x[::-1])


def test_halves_go_to_and_from_tiles_as_matrices():
    x = np.zeros((64, 32), BF16)
    arguments = (nas.bfloat16[:, ::1],) * 2 + (nas.constexpr(x.shape),)
    new, old = (mnemonics(nas.compile(transposes, arguments, cc=cc)) for cc in ((9, 0), (8, 0)))
    assert (new["STSM"], new["LDSM"], old["STSM"], old["LDSM"]) == (4, 4, 0, 4)


def softens(out, x, scale):
    scores = nas.fragment.load(x, (64, 32))
    nas.fragment.store(out, np.exp2(scores * scale - scores.row_max()))


def test_a_softmax_takes_one_instruction_for_each_step():
    x = np.zeros((64, 32), "f4")
    found = mnemonics(build(softens, (x, x, float32(1)), fastmath=True))
    assert (found["FFMA"], found["MUFU"], found["FMNMX"], found["SHFL"]) == (16, 16, 18, 4)
    assert found.keys().isdisjoint({"FMUL", "FADD", "FSETP", "LDL", "STL"})


@nas.jit
def strays(out, row, column):
    tiles = nas.shared.tile((2, 8, 16), float32)
    tiles[0].columns(column, 8)[row, 0] = 1
    out[0] = tiles[0, 0, 0]


@pytest.mark.parametrize(("row", "column", "length"), [(8, 0, 8), (0, 2, 2)])
def test_the_emulator_finds_an_index_that_is_past_a_tiles_axis(row, column, length):
    with nas.emulate():
        strays[1, 1](out := np.zeros(1), 0, 0)
        with pytest.raises(nas.EmulationError, match=f"is past axis ., whose length is {length}"):
            strays[1, 1](out, row, column)
    assert out[0] == 1


@nas.jit
def counts_too_far(out, band, barrier):
    nas.fragment.store(out, nas.fragment.zeros((16, 16), float32, "warp").columns(band, 8))
    nas.block.sync(barrier, 32)


@pytest.mark.parametrize(
    ("numbers", "problem"),
    [((-1, 7), "no band -1: .* from 0 to 1"), ((1, 8), "no barrier 8: .* from 1 to 7")],
)
def test_the_emulator_finds_a_band_or_a_barrier_that_is_not_there(numbers, problem):
    with nas.emulate(), pytest.raises(nas.EmulationError, match=problem):
        counts_too_far[1, 32](np.zeros((16, 8), "f4"), *numbers)
