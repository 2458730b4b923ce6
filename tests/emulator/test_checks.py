import dataclasses
import functools
import pickle
import re
from inspect import getsource

import numpy as np
import pytest
from numba import cuda, float32, int32, types, uint8
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from numba_addrspace.emulator import CHECKS
from tests.emulator import twins
from tests.emulator.twins import TWINS
from tests.support import BUILDS, launches, python, tool
from tests.tiers import covering

every_pair = pytest.mark.parametrize("name", TWINS)


@every_pair
def test_the_faulty_kernel_is_caught(name):
    pair = TWINS[name]
    with nas.emulate(), pytest.raises(nas.EmulationError, match=pair.message) as caught:
        pair.launch(bad=True)
    error = caught.value
    assert (error.kind, error.file, error.line) == (pair.kind, twins.__file__, pair.line)
    assert (error.block, error.thread) == ((pair.block, 0, 0), (pair.thread, 0, 0))
    assert f"in thread {error.thread} of block {error.block}" in str(error)
    assert re.search(
        rf"at .*twins.py:{pair.line}: .*# fails|what line {pair.line} reads", str(error)
    )
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


@covering(most=10)
@launches
@every_pair
def test_its_twin_is_right(name):
    np.testing.assert_array_equal(TWINS[name].launch(bad=False), TWINS[name].expected)


def test_forced_inlining_hides_no_divergent_barrier():
    pair = TWINS["helper_called_from_each_branch"]
    inlined = dataclasses.replace(pair, make=functools.partial(pair.make, forceinline=True))
    with nas.emulate():
        np.testing.assert_array_equal(inlined.launch(bad=False), pair.expected)
        with pytest.raises(nas.EmulationError, match=pair.message) as caught:
            inlined.launch(bad=True)
    assert (caught.value.kind, caught.value.line) == (pair.kind, pair.line)


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_can_be_switched_off_alone(check):
    pair = next(pair for pair in TWINS.values() if pair.kind == check)
    with nas.emulate(checks=set(CHECKS) - {check}):
        pair.launch(bad=True)
    with nas.emulate(checks={check}), pytest.raises(nas.EmulationError, match=pair.message):
        pair.launch(bad=True)


def test_with_no_checks_a_barrier_counts_finished_threads_as_a_gpu_does():
    with nas.emulate(checks=False):
        out = TWINS["early_return"].launch(bad=True)
    np.testing.assert_array_equal(out, TWINS["early_return"].expected)


# compute-sanitizer looks for races only in shared memory, and leaves out atomics. And it knows
# where all of shared, local or constant memory ends, but not where one array does.
SEEN_BY = {
    name: "racecheck"
    for name, pair in TWINS.items()
    if pair.kind == "race" and "atomic" not in pair.message and "shared" in getsource(pair.make)
}
SEEN_BY |= dict.fromkeys(
    [
        "global_overrun",
        "global_underrun",
        "shared_overrun",
        "overrun_inside_numba",
        "misaligned_view",
        "wrong_cast",
    ],
    "memcheck",
)


@pytest.mark.gpu
@pytest.mark.parametrize("version", ["bad", "good"])
@pytest.mark.parametrize("name", SEEN_BY)
def test_compute_sanitizer_agrees(name, version):
    sanitizer = [tool("compute-sanitizer"), "--tool", SEEN_BY[name], "--report-api-errors", "no"]
    result = python("-m", twins.__name__, name, version, under=sanitizer)
    found = re.search(r"Race reported|Invalid __(global|shared)__", result.stdout)
    assert bool(found) == (version == "bad"), result.stdout
    assert found or re.search(r"SUMMARY: 0 (errors|hazards)", result.stdout)
    assert found or result.returncode == 0, result.stderr


@pytest.mark.parametrize("forceinline", [False, True])
@pytest.mark.parametrize("build", [*BUILDS, "lineinfo", "stock"])
def test_every_build_names_the_line_and_the_calls(build, forceinline):
    # It is compiled now, with no lineinfo.
    @nas.jit("int32(int32[::1], int64)", device=True, forceinline=forceinline)
    def fetch(a, i):
        return a[i]

    def kernel(a):
        a[0] = fetch(a, 1)
        a[1] = fetch(a, 2)

    jit = {"lineinfo": nas.jit(lineinfo=True), "stock": cuda.jit}.get(build)
    with nas.emulate(), pytest.raises(nas.EmulationError) as caught:
        (jit or nas.jit(**BUILDS[build]))(kernel)[1, 1](np.zeros(2, np.int32))
    assert re.search(r"at .*: return a\[i\]\n  called from .*: a\[1\] = fetch", str(caught.value))


def test_wild_stores_are_caught_or_dropped():
    table = np.arange(4.0)

    @nas.jit
    def kernel(a, b, which, index):
        shared, local = cuda.shared.array(4, np.float64), cuda.local.array(4, np.float64)
        (a, b, shared, local)[which][index] = -1
        b[0] = table[index]

    whole = np.zeros(16)
    for which in range(4):
        for index in [4, -5, *(sign << bit for sign in (1, -1) for bit in range(3, 61))]:
            with nas.emulate(), pytest.raises(nas.EmulationError, match="8-byte store"):
                kernel[1, 1](whole[4:8], whole[8:12], which, index)
            with nas.emulate(checks=False):
                kernel[1, 1](whole[4:8], whole[8:12], which, index)
    assert not whole.any()


def test_an_unchecked_store_to_a_constant_lasts_for_one_launch():
    table = np.zeros(1)

    @intrinsic
    def unprotected(context, array):
        return types.float64[::1](array), lambda context, builder, signature, args: args[0]

    @nas.jit(specialize=False)  # a variant would fold the load
    def kernel(out, writes):
        if writes:
            unprotected(table)[0] = 5
        out[0] = table[0]

    out = np.zeros(2)
    with nas.emulate(), pytest.raises(nas.EmulationError, match="constant memory does not allow"):
        kernel[1, 1](out, True)
    with nas.emulate(checks=False):
        kernel[1, 1](out[:1], True)
        kernel[1, 1](out[1:], False)
    assert out.tolist() == [5, 0]


def test_a_failed_launch_leaves_numpy_arguments_as_they_were():
    @nas.jit
    def kernel(a):
        a[cuda.threadIdx.x] = 1

    a = np.zeros(4)
    with nas.emulate():
        with pytest.raises(nas.EmulationError):
            kernel[1, 5](a)
        assert not a.any()
        kernel[1, 4](a)
    assert a.all()


# These look like faults to a careless check.


@launches
def test_threads_may_all_raise_one_flag_and_write_neighbouring_bytes():
    @nas.jit
    def kernel(out):
        flags, t = cuda.shared.array(65, uint8), cuda.threadIdx.x
        flags[t], flags[64] = t, 1
        cuda.syncthreads()
        out[t] = flags[63 - t] + flags[64]

    out = np.zeros(64, np.uint8)
    kernel[1, 64](out)
    np.testing.assert_array_equal(out, np.arange(64, 0, -1))


@launches
def test_a_record_may_be_copied_with_its_padding():
    padded = np.dtype([("n", "i1"), ("x", "f8")], align=True)

    @nas.jit
    def kernel(out):
        tile = cuda.shared.array(1, padded)
        tile[0].n, tile[0].x = 1, 2
        out[0] = tile[0]

    out = np.zeros(1, padded)
    kernel[1, 1](out)
    assert out.tolist() == [(1, 2.0)]


@launches
@pytest.mark.parametrize("options", [{}, {"forceinline": True}, {"inline": "always"}], ids=str)
def test_a_helper_leaves_no_local_array_behind(options):
    @nas.jit(device=True, **options)
    def successor(n):
        mine = cuda.local.array(2, int32)
        mine[0], mine[1] = n, 1
        return mine[0] + mine[1]

    @nas.jit
    def kernel(counts):
        t = cuda.threadIdx.x
        total = 0
        for _ in range(counts[t]):
            total = successor(total)
        cuda.syncthreads()
        counts[t] = -total

    counts = np.array([0, 1, 5000])
    kernel[1, 3](counts)
    assert counts.tolist() == [0, -1, -5000]


@launches
def test_a_warp_synchronous_reduction():
    @nas.jit
    def kernel(a, out):
        tile, t = cuda.shared.array(96, float32), cuda.threadIdx.x
        tile[t] = a[t]
        for distance in (16, 8, 4, 2, 1):
            if cuda.laneid < 2 * distance:
                cuda.syncwarp((1 << 2 * distance) - 1)
            if cuda.laneid < distance:
                tile[t] += tile[t + distance]
        if cuda.laneid == 0:
            out[t // 32] = tile[t]

    a, out = np.arange(96, dtype=np.float32), np.zeros(3, np.float32)
    kernel[1, 96](a, out)
    np.testing.assert_array_equal(out, a.reshape(3, 32).sum(axis=1))


@launches
def test_a_loop_around_compare_and_swap():
    @nas.jit
    def kernel(out):
        product = cuda.shared.array(1, int32)
        product[0] = 1
        cuda.syncthreads()
        old = product[0]
        while True:
            found = cuda.atomic.cas(product, 0, old, old * 3 % 1009)
            if found == old:
                break
            old = found
        cuda.syncthreads()
        out[0] = product[0]

    out = np.zeros(1, np.int32)
    kernel[1, 96](out)
    assert out[0] == 3**96 % 1009


@launches
def test_a_lock_in_shared_memory():
    @nas.jit
    def kernel(out):
        lock, total = cuda.shared.array(1, int32), cuda.shared.array(1, int32)
        lock[0] = total[0] = 0
        cuda.syncthreads()
        while cuda.atomic.cas(lock, 0, 0, 1):
            pass
        cuda.threadfence_block()
        for _ in range(100):  # for longer than one turn
            total[0] += 1
        cuda.threadfence_block()
        cuda.atomic.exch(lock, 0, 0)
        cuda.syncthreads()
        out[0] = total[0]

    out = np.zeros(1, np.int32)
    kernel[1, 96](out)
    assert out[0] == 9600


@launches
def test_one_lane_hands_over_what_its_warp_wrote():
    @nas.jit
    def kernel(out):
        flag, tile, t = cuda.shared.array(1, int32), cuda.shared.array(32, int32), cuda.threadIdx.x
        flag[0] = 0
        cuda.syncthreads()
        if t >= 32:
            tile[t - 32] = t
            cuda.syncwarp()
            if t == 32:
                cuda.threadfence_block()
                cuda.atomic.exch(flag, 0, 1)
        else:
            while t == 0 and not cuda.atomic.add(flag, 0, 0):
                pass
            cuda.threadfence_block()
            cuda.syncwarp()
            out[t] = tile[t]

    out = np.zeros(32, np.int32)
    kernel[1, 64](out)
    np.testing.assert_array_equal(out, np.arange(32, 64))


@pytest.mark.parametrize(
    "options",
    [
        {"checks": "race"},
        {"checks": {"races"}},
        {"checks": None},
        {"max_steps": 0},
        {"max_steps": 1.5},
        {"seed": -1},
        {"seed": "1"},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"), nas.emulate(**options):
        pass
