import numpy as np
import pytest
from numba import cuda, float32, float64, uint8

import numba_addrspace as nas
from tests.analysis.refusals import TWO_ARRAYS, assert_refused

KIB = 1024
SHARED_LIMITS = {(8, 0): 163 * KIB, (9, 0): 227 * KIB, (10, 0): 227 * KIB, (12, 0): 99 * KIB}


def allocating(allocator, shape, dtype=uint8):
    def kernel(a, out):
        big = allocator(shape, dtype)  # here
        big.flat[int(a[0])] = 1
        cuda.syncthreads()
        out[0] = big.flat[int(a[1])]

    return kernel


@pytest.mark.parametrize(
    ("allocator", "shape", "dtype", "pattern"),
    [
        (nas.shared.array, -1, uint8, r"`big`, a SHARED array, has the negative shape \(-1,\)"),
        (nas.local.array, (-2, -3), uint8, r"a LOCAL array, has the negative shape \(-2, -3\)"),
        (nas.local.array, 0, uint8, r"a LOCAL array, has the empty shape \(0,\)"),
        (nas.shared.array, (4, 0), uint8, r"a SHARED array, has the empty shape \(4, 0\)"),
        (nas.shared.array, 2.5, uint8, "the shape of `big`, a SHARED array, is float64"),
        (nas.shared.array, 4_294_967_312, uint8, "`big`.* needs 4294967312 bytes.* is 232448"),
        (nas.shared.array, (2**32, 2**32), float64, f"needs {2**67} bytes"),
        (nas.shared.array, 2**63, uint8, f"needs {2**63} bytes"),
        (nas.local.array, 2**70, float32, rf"needs at least {2**70} bytes"),
        (nas.local.array, 128 * KIB + 1, np.float32, "needs 524292 bytes.* a thread is 524288"),
    ],
)
def test_a_bad_shape(allocator, shape, dtype, pattern):
    assert_refused(allocating(allocator, shape, dtype), pattern)


def test_a_shape_that_is_not_constant():
    def typed(a, out):
        mine = cuda.local.array((2, len(a)), float32)  # here
        out[0] = mine[0, 0]

    def plain(a, out):
        tile = nas.shared.array(cuda.blockDim.x, float32)  # here
        out[0] = tile[0]

    assert_refused(typed, "the shape of `mine`, a LOCAL array, is not a constant")
    assert_refused(plain, "the shape of `tile`, a SHARED array, is not a constant", typed=False)


@pytest.mark.parametrize(("cc", "limit"), SHARED_LIMITS.items(), ids=str)
def test_the_shared_limit_is_the_architectures(cc, limit):
    assert nas.compile(allocating(nas.shared.array, limit), TWO_ARRAYS, cc=cc).cubin
    over = allocating(nas.shared.array, limit + 1)
    assert_refused(over, f"needs {limit + 1} bytes, .* sm_{cc[0]}{cc[1]} is {limit}", cc=cc)

    def stock(a, out):
        big = cuda.shared.array(limit_and_one, uint8)
        big[int(a[0])] = 1
        out[0] = big[int(a[1])]

    limit_and_one = limit + 1
    with pytest.raises(Exception, match="too much shared data"):
        nas.compile(stock, TWO_ARRAYS, cc=cc, typed=False)


@pytest.mark.gpu
def test_a_gpu_runs_a_kernel_at_its_shared_limit():
    limit = SHARED_LIMITS.get(cuda.get_current_device().compute_capability, 48 * KIB)
    out = np.zeros(1, np.float32)
    nas.jit(allocating(nas.shared.array, limit))[1, 1](np.float32([limit - 1] * 2), out)
    assert out[0] == 1


@cuda.jit(device=True)
def staged(values):
    stage = cuda.shared.array(20_000, uint8)
    stage[int(values[0])] = 1
    cuda.syncthreads()
    return stage[int(values[1])]


def sharing(size, used=True):
    def kernel(a, out):
        tile = cuda.shared.array(size, float32)  # here
        if used:
            tile[cuda.threadIdx.x] = a[0]
            out[0] = staged(tile)
        out[1] = staged(a)

    return kernel


@pytest.mark.parametrize("build", [{}, {"debug": True, "opt": False}], ids=["lto", "debug"])
def test_shared_arrays_are_summed_over_the_kernel(build):
    pattern = (
        r"SHARED arrays `tile` \(146916 bytes, line \d+\), `stage` \(20000 bytes, line \d+\) "
        "together need 166916 bytes, and the limit for a block on sm_80 is 166912"
    )
    assert_refused(sharing(36_729), pattern, cc=(8, 0), **build)


@pytest.mark.parametrize("kernel", [sharing(36_728), sharing(40_000, used=False)])
def test_an_array_counts_once_and_only_if_it_is_used(kernel):
    assert nas.compile(kernel, TWO_ARRAYS, cc=(8, 0)).cubin


def test_local_arrays_are_summed():
    def kernel(a, out):
        one = cuda.local.array(400_000, uint8)  # here
        two = cuda.local.array(200_000, uint8)
        one[int(a[0])], two[int(a[0])] = 1, 2
        out[0] = one[int(a[1])] + two[int(a[1])]

    assert_refused(kernel, "LOCAL arrays `one`.*`two`.* need 600000 bytes.* is 524288")


def test_the_frames_of_a_debug_build_are_summed():
    @cuda.jit(device=True)
    def helper(i):
        two = cuda.local.array(100_000, float32)
        return two[i]

    def kernel(a, out):
        one = cuda.local.array(100_001, float32)  # here
        out[0] = one[int(a[0])] + helper(int(a[1]))

    assert_refused(kernel, "LOCAL arrays `one`.*`two`", debug=True, opt=False)


def test_tables_are_summed():
    first, second = np.arange(10_000, dtype=np.float32), np.arange(7000, dtype=np.int32)

    def kernel(a, out):
        out[0] = first[int(a[0])]  # here
        out[1] = second[int(a[0])] + first[int(a[1])]

    assert_refused(kernel, r"arrays `first` [^`]*`second` [^`]* need 68000 bytes.* is 65536")


def test_a_huge_table_is_refused_before_it_is_spelled_out():
    huge = np.zeros(2**28, np.float32)  # Numba would make an object of each byte

    def typed(a, out):
        out[0] = huge[int(a[0])]  # here

    def plain(a, out):
        out[0] = nas.const.array_like(huge)[int(a[0])]  # here

    @cuda.jit(device=True)
    def helper(i):
        return huge[i]  # here

    def indirect(a, out):
        out[0] = helper(int(a[0]))  # here

    pattern = f"`huge`, a CONSTANT array, needs {2**30} bytes, .* is 65536"
    assert_refused(typed, pattern)
    assert_refused(indirect, pattern)
    assert_refused(plain, pattern, typed=False)


def test_a_large_table_that_folds_away_is_allowed():
    large = np.arange(17_000, dtype=np.float32)

    def kernel(a, out):
        out[0] = large.shape[0] + len(large) + large[5]

    assert ".const" not in nas.compile(kernel, TWO_ARRAYS).ptx


LARGE = np.arange(17_000, dtype=np.float32)


@cuda.jit(device=True)
def look_up(i):
    return LARGE[i]  # here


@cuda.jit(device=True)
def stage_large(i):
    large = cuda.shared.array(60_000, float32)  # here
    return large[i]


@pytest.mark.parametrize(
    ("helper", "pattern"),
    [(look_up, "`LARGE`.* needs 68000 bytes"), (stage_large, "`large`.* needs 240000 bytes")],
)
def test_a_helpers_array_counts_only_if_its_call_does(helper, pattern):
    def calling(largest):
        def kernel(a, out):
            if LARGE.size <= largest:
                out[0] = helper(int(a[0]))  # here

        return kernel

    assert nas.compile(calling(16_384), TWO_ARRAYS, cc=(9, 0)).cubin
    assert_refused(calling(20_000), pattern)
