"""What the ranges prove is gone from the code, and what they do not is still right."""

import numpy as np
import pytest
from numba import cuda, float32, int32, int64

import numba_addrspace as nas
from benchmarks.kernels import block_sort
from numba_addrspace.emulator.translate import translate
from tests.optimiser.support import count, launched, ptx, run, sass
from tests.support import build, instructions, launches
from tests.tiers import covering

WIDE = r"^(div|rem|setp\.\w+|selp|mul\.lo|min|max)\.[usb]64"


@cuda.jit(device=True)
def inside(x, w):
    return 0 <= x < w


def chained(out, at, w):
    x = at[cuda.grid(1)]
    if 0 <= x < w:
        out[x // 3] = x % 7


def by_a_helper(out, at, w):
    x = at[cuda.grid(1)]
    if inside(x, w):
        out[x // 3] = x % 7


def by_returning(out, at, w):
    x = at[cuda.grid(1)]
    if x < 0 or x >= w:
        return
    out[x // 3] = x % 7


def by_clamping(out, at, w):
    x = at[cuda.grid(1)]
    y = max(0, min(x, w - 1))
    if x == y:
        out[y // 3] = y % 7


@launches
@pytest.mark.parametrize("function", [chained, by_a_helper, by_returning, by_clamping])
def test_a_guard_bounds_what_was_loaded(function):
    at = np.array([-(2**40), -1, 0, 5, 29, 30, 2**32 + 4, 2**63 - 1])
    kernel, (out, _) = launched(function, (1, 8), np.full(10, -1), at, 30)
    assert out.tolist() == [0, 5, -1, -1, -1, -1, -1, -1, -1, 1]
    assert count(kernel, r"mul\.hi\.[us]64|div|rem") == 0
    assert count(kernel, WIDE) <= 5  # the guard itself


@launches
def test_while_loops_of_any_size_stay_in_32_bits():
    def search(out, knots, x):
        low, high = 0, len(knots)
        while low < high:
            middle = (low + high) // 2
            if knots[middle] < x:
                low = middle + 1
            else:
                high = middle
        out[0] = low

    kernel = nas.jit(search)
    for size in 9, 100, 1:
        knots = np.arange(size, dtype=np.float32)
        assert run(kernel, (1, 1), np.zeros(1, np.int32), knots, float32(7.5))[0] == min(size, 8)
        assert count(kernel, WIDE) == 0


def test_block_sort_needs_no_option():
    tile = np.zeros((1, 1024), np.int32)
    code = [instructions(build(block_sort, (tile, tile), **o)) for o in ({}, {"int32": True})]
    assert not any(".EX" in instruction for instruction in code[0])
    assert len(code[0]) < 1.1 * len(code[1])


def stride_by_the_grid(out, a):
    total = 0
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        if a[i] < 0:
            continue
        total += a[i] * i
    out[cuda.grid(1)] = total


@launches
def test_a_grid_stride_is_unrolled_with_no_division_in_any_variant():
    assert "div." in build(stride_by_the_grid, (np.zeros(1, int),) * 2, typed=False).ptx
    for kernel in nas.jit(stride_by_the_grid), nas.jit(stride_by_the_grid, specialize=False):
        for size in 100, 0, 5, 18, 19, 24, 25, 49:
            a = np.arange(size) % 7 - 1
            products = np.maximum(a, 0) * np.arange(size)
            out = run(kernel, (3, 2), np.zeros(6, int), a)[0]
            assert out.tolist() == [products[t::6].sum() for t in range(6)]
            assert (count(kernel, "div|rem"), count(kernel, r"ld\.global")) == (0, 5)


@launches
def test_the_emulator_runs_the_unrolled_loop_too():
    kernel, _ = launched(stride_by_the_grid, (3, 2), np.zeros(6, int), np.arange(50))
    (compiled,) = kernel.overloads.values()
    (text,) = translate(compiled.last_run()).modules
    assert (text.count(" = load i64"), "phi i32" in text, "div" in text) == (10, True, False)


@launches
def test_a_body_may_advance_its_own_iterator():
    def every_other(out, a):
        indices = iter(range(cuda.grid(1), out.size, cuda.gridsize(1)))
        for i in indices:
            out[i] = a[i]
            for _ in indices:
                break

    out = launched(every_other, (3, 1), np.zeros(12, int), np.ones(12, int))[1][0]
    assert out.tolist() == [1, 1, 1, 0, 0, 0] * 2


@launches
def test_a_range_that_is_too_long_for_its_type_is_as_empty_as_in_stock():
    args = np.zeros(2, int), *np.int32([-(10**9), 2 * 10**9, 10**8])
    for jit in cuda.jit, nas.jit, nas.jit(specialize=False):
        assert run(jit(summed), (1, 1), *args)[0].tolist() == [0, 0]


def summed(out, start, stop, step):
    for i in range(start, stop, step):
        out[0] += 1
        out[1] = i


@launches
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_range_ends_where_pythons_does_even_if_its_last_step_overflows(dtype):
    kernel, top = nas.jit(summed), np.iinfo(dtype).max
    cases = [(0, 10, 3), (0, 10, 3), (10, 0, -3), (5, 5, 1), (7, 2, 1), (2, 7, -1)]
    cases += [(0, top, top // 2 + 1), (top - 3, top, 2), (-1, -top, -top // 2), (1, 2**30, 2**29)]
    for case in cases:
        out = run(kernel, (1, 1), np.zeros(2, np.int64), *map(dtype, case))[0]
        assert out.tolist() == [len(range(*case)), [0, *range(*case)][-1]]


@launches
@covering(most=3)
@pytest.mark.parametrize("first", [3, 0, -3, 2**15, 2**30, 2**31, -(2**31), 2**40])
def test_arithmetic_is_pythons_on_both_sides_of_each_bound(first):
    @nas.jit
    def kernel(out, x):
        t = cuda.threadIdx.x - 2
        out[t, 0], out[t, 1], out[t, 2] = (x + t) // 7, (x + t) % -7, x + x + t
        out[t, 3], out[t, 4] = (x * t) >> 1, min(x, t) - (x & 0xFFFFFFFF)

    for x in first, first + 1, 2**15 + 1, 2**30, 2**30 + 1, -(2**30) - 1, first:
        expected = [
            [(x + t) // 7, (x + t) % -7, x + x + t, x * t >> 1, min(x, t) - (x & 0xFFFFFFFF)]
            for t in (0, 1, -2, -1)
        ]
        assert run(kernel, (1, 4), np.zeros((4, 5), np.int64), x)[0].tolist() == expected


@launches
def test_a_hash_wraps_around_though_its_input_is_known_not_to_be_negative():
    def hashed(out, factor):
        t = cuda.threadIdx.x
        out[t] = (t * 0x5851F42D4C957F2D + factor) % 1000

    wrapped = np.arange(8) * np.int64(0x5851F42D4C957F2D) + 5
    assert launched(hashed, (1, 8), np.zeros(8, np.int64), 5)[1][0].tolist() == [*wrapped % 1000]


@launches
def test_a_negation_wraps_in_its_own_width():
    def negated(out, x):
        out[0] = int64(-x)

    assert launched(negated, (1, 1), np.zeros(1, np.int64), np.int32(-(2**31)))[1][0] == -(2**31)


STEPS = np.array([0, 1, -1, 2])


@launches
def test_a_constant_table_has_a_range():
    def neighbours(out, at):
        t = cuda.threadIdx.x
        out[t] = (t - STEPS[at[t] & 3]) % len(out)

    kernel, (out, _) = launched(neighbours, (1, 5), np.zeros(5, np.int32), np.arange(5))
    assert out.tolist() == [0, 0, 3, 1, 4]
    assert count(kernel, r"mul\.hi\.[us]64|div|rem") == 0


@launches
def test_a_loop_that_strides_by_the_block_is_unrolled():
    def by_for(out, a):
        for j in range(cuda.threadIdx.x, len(a), cuda.blockDim.x):
            out[cuda.threadIdx.x] += a[j]

    def by_while(out, a):
        j = cuda.threadIdx.x
        while j < len(a):
            out[cuda.threadIdx.x] += a[j]
            j += cuda.blockDim.x

    for function in by_for, by_while:
        for size in 31, 33, 32:
            a = np.arange(size)
            kernel, (out, _) = launched(function, (1, 8), np.zeros(8, int), a)
            assert out.tolist() == [a[t::8].sum() for t in range(8)]
        assert (count(kernel, "bra"), count(kernel, r"ld\.global\.nc")) == (0, 4)


@launches
def test_a_signature_of_any_layout_costs_nothing_on_a_contiguous_array():
    def double(out, a):
        i = cuda.grid(1)
        out[i] = 2 * a[i]

    codes = []
    for layout in "::1", ":":
        kernel = nas.jit(f"void(f4[{layout}], f4[{layout}])")(double)
        run(kernel, (2, 4), np.zeros(8, np.float32), np.ones(8, np.float32))
        codes.append(sass(kernel).count(";") - sass(kernel).count("NOP"))
    assert codes[0] == codes[1]


@launches
def test_facts_reach_a_device_function_and_give_vector_loads():
    @cuda.jit(device=True)
    def total(row):
        value = float32(0)
        for k in range(len(row)):
            value += row[k]
        return value

    def sums(out, a):
        out[cuda.grid(1)] = total(a[cuda.grid(1)])

    a = np.arange(32, dtype=np.float32).reshape(4, 8)
    kernel, (out, _) = launched(sums, (1, 4), np.zeros(4, np.float32), a)
    assert out.tolist() == a.sum(1).tolist()
    assert count(kernel, r"ld\.global") == count(kernel, r"ld\.global\.nc\.v4") == 2


@launches
def test_a_packed_record_loads_whole_where_its_address_allows():
    @nas.jit
    def copy_field(out, records):
        out[cuda.grid(1)] = records[cuda.grid(1)].y

    dtype = np.dtype([("x", "i4"), ("y", "i4"), ("z", "i4")])
    memory = cuda.to_device(np.arange(64, dtype=np.uint8))
    for start, loads in (0, 1), (4, 1), (1, 4):
        out = cuda.device_array(4, np.int32)
        copy_field[1, 4](out, memory[start : start + 48].view(dtype))
        expected = np.arange(64, dtype=np.uint8)[start : start + 48].view(dtype)["y"]
        assert out.copy_to_host().tolist() == expected.tolist()
        assert count(copy_field, r"ld\.global") == loads


@launches
def test_an_array_past_2_to_the_31_elements_gets_wide_indices():
    @nas.jit((int64[::1], int32[:, :]))
    def ends(out, a):
        i = a.size - 1 - cuda.threadIdx.x
        out[cuda.threadIdx.x] = i // a.shape[1] + a[i // a.shape[1], i % a.shape[1]]

    row = cuda.to_device(np.arange(4, dtype=np.int32))
    for rows in 3, 5, 2**30, 2**33:
        repeated = cuda.devicearray.DeviceNDArray(
            (rows, 4), (0, 4), row.dtype, gpu_data=row.gpu_data
        )
        ends[1, 2](out := cuda.device_array(2, np.int64), repeated)
        assert out.copy_to_host().tolist() == [rows + 2, rows + 1]
    assert "div.s64" in ptx(ends) or "shr.u64" in ptx(ends)
