"""`nas.shared.dynamic`."""

import numpy as np
import pytest
from numba import cuda, float32, float64, int16, uint8

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_refused
from tests.support import BUILDS, accesses, assert_traps, build, launches

KIB_48 = 48 * 1024


@cuda.jit(device=True)
def behind(previous, n):
    return (nas.shared.dynamic((n, 4), float32, after=previous),)


def carve(out, n):
    flags = nas.shared.dynamic(n, uint8)
    (rows,) = behind(flags, n)
    (more,) = behind(rows, 2)
    cube = nas.shared.dynamic((1 + 1, 3, 5), int16, more)
    nas.block.fill(flags, 1)
    nas.block.fill(rows, 2)
    nas.block.fill(more, 3)
    nas.block.fill(cube, 4)
    out[0], out[1], out[2], out[3] = flags.sum(), rows.sum(), more.sum(), cube.sum()
    out[4] = nas.load(more, (1, 0), 4)[3]


@launches
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_dynamic_arrays_are_aligned_and_apart(options):
    kernel = nas.jit(carve, strict=not options.get("debug"), **options)
    for n in [0, 1, 17, 5000]:
        needed = n + -n % 16 + 16 * n + 32 + 60
        kernel[1, 32, 0, needed](out := np.zeros(5), n)
        assert out.tolist() == [n, 8 * n, 24, 120, 3]


def one_byte_short():
    nas.jit(carve)[1, 32, 0, 16 + 16 + 32 + 59](np.zeros(5), 1)


def negative_extent():
    nas.jit(carve)[1, 32, 0, 4096](np.zeros(5), -1)


@pytest.mark.parametrize("launch", [one_byte_short, negative_extent])
def test_an_array_that_does_not_fit_traps(launch, backend):
    assert_traps(launch, "the array does not fit the shared memory of this launch", backend)


def constant_shapes(out):
    first = nas.shared.dynamic(3, uint8)
    second = nas.shared.dynamic((128, 64), float64, after=first)
    nas.block.fill(first, 1)
    nas.block.fill(second, 2)
    out[0] = first[2] + second[127, 63] + second[0, 0]


@launches
@pytest.mark.parametrize("jit", [nas.jit, cuda.jit])
def test_constant_shapes_need_no_size_at_launch(jit):
    kernel, out = jit(constant_shapes), cuda.to_device(np.zeros(1))
    kernel[1, 64](out)
    assert out[0] == 5
    out[0] = 0
    kernel.forall(1)(out)
    assert out[0] == 5


@cuda.jit(device=True)
def row_behind(previous):
    return (nas.shared.dynamic(4, float32, after=previous),)


@cuda.jit(device=True)
def doubled(previous, x):
    (scratch,) = row_behind(previous)
    scratch[3] = x
    return 2 * scratch[3]


@launches
def test_sizes_are_known_through_helpers_and_static_shapes():
    @nas.jit
    def kernel(out):
        model = cuda.local.array((3, 5), float32)
        first = nas.shared.dynamic(model.shape, uint8)
        (second,) = row_behind(first)
        (third,) = row_behind(second)
        first[2, 4], second[0], third[0] = 1, 2, 3
        out[0] = doubled(third, 4) + doubled(third, 5) + first[2, 4] + second[0] + third[0]

    kernel[1, 1](out := np.zeros(1))
    assert (out[0], kernel.overloads[kernel.signatures[0]].needs.dynamic_bytes) == (24, 64)


@cuda.jit(device=True)
def bumped(a, previous):
    scratch = nas.shared.dynamic(4, float32, after=previous)
    scratch[0] = 1
    a[0] += scratch[0]
    return a


@launches
def test_a_helpers_scratch_and_a_dead_branch_overlap_nothing():
    @nas.jit
    def kernel(out):
        if 2 * KIB_48 < 100:
            first = nas.shared.dynamic(100_000, float32)
        else:
            first = nas.shared.dynamic(4, float32)
        first[0] = 5
        out[0] = bumped(bumped(first, first), first)[0]

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 7


def test_scratch_is_not_shared_with_a_nested_call():
    def stage(inner):
        @cuda.jit(device=True)
        def step(x):
            scratch = nas.shared.dynamic(4, float32)
            scratch[0] = x
            return inner(x + 1) + scratch[0]

        return step

    both = stage(stage(abs))

    def kernel(out):
        out[0] = both(1.0)

    with pytest.raises(nas.AddressSpaceError, match="`scratch` would overlap `scratch`"):
        build(kernel, (np.zeros(1),))


@cuda.jit(device=True)
def passed_on(a):
    return (a,)


@launches
def test_a_loop_may_make_an_array_that_it_is_done_with_by_the_next_time():
    @nas.jit
    def kernel(out, n):
        first = last = earlier = nas.shared.dynamic(4, float32)
        for i in range(n):
            (row,) = row_behind(first)
            out[0] += len(earlier) + earlier.size
            earlier = row
            pair = (first, row)
            if i % 2 == 0:
                last = row
            else:
                (last,) = passed_on(row)
            for _ in range(2):
                tile = nas.shared.dynamic(4, float32, after=row)
                tile[0] = doubled(tile, i)
                pair[1][0] = tile[0]
        out[1] = last[0]

    kernel[1, 1](out := np.zeros(2), 3)
    assert out.tolist() == [24, 4]


def test_a_loop_that_never_comes_round_again_may_keep_its_array():
    def kernel(out):
        first = previous = nas.shared.dynamic(4, float32)
        for _ in out:
            current = nas.shared.dynamic(4, float32, after=first)
            current[0] = previous[0]
            previous = current
            if KIB_48 > 0:
                break

    assert build(kernel, (np.zeros(1),)).cubin


@cuda.jit(device=True)
def stacked(previous, n):
    if n == 0:
        return 0.0
    mine = nas.shared.dynamic(4, float32, after=previous)
    mine[0] = n
    return stacked(mine, n - 1) + stacked(mine, n - 1) + mine[0]


@cuda.jit(device=True)
def unstacked(previous, n):
    if n == 0:
        return 0.0
    mine = nas.shared.dynamic(4, float32, after=previous)
    mine[0] = n
    return unstacked(previous, n - 1) + mine[0]


@launches
def test_each_level_of_a_recursion_needs_a_place_of_its_own():
    def calling(helper):
        def kernel(out):
            first = nas.shared.dynamic(4, float32)
            out[0] = helper(first, len(out) + 2) + helper(first, len(out))

        return nas.jit(kernel)[1, 1, 0, 64]

    calling(stacked)(out := np.zeros(1))
    assert out[0] == 12
    with pytest.raises(nas.AddressSpaceError, match="`mine` would overlap `mine`"):
        calling(unstacked)(out)


def test_dynamic_arrays_are_typed():
    assert {"STS.128", "LDS.64"} <= accesses(code := build(constant_shapes, (np.zeros(1),)))
    assert code.report().generic == ()


refused = Cases()


@refused("`second` would overlap `first` in dynamic shared memory")
def both_at_the_start(a, out):
    first = nas.shared.dynamic(len(a), float32)
    second = nas.shared.dynamic(len(a), float32)  # here
    out[0] = first[0] + second[0]


@refused("`third` would overlap `second` in dynamic shared memory")
def both_after_one(a, out):
    first = nas.shared.dynamic(8, float32)
    second = nas.shared.dynamic(8, float32, after=first)
    third = nas.shared.dynamic(8, float32, after=first)  # here
    out[0] = second[0] + third[0]


@refused("cannot place `second` after `first`, which is not dynamic")
def after_static(a, out):
    first = cuda.shared.array(8, float32, 16)
    second = nas.shared.dynamic(8, float32, after=first)  # here
    out[0] = second[0]


@refused("cannot place `second` after part of `first`")
def after_a_row(a, out):
    first = nas.shared.dynamic((8, 4), float32)
    second = nas.shared.dynamic(8, float32, after=first[0])  # here
    out[0] = second[0]


@refused("cannot place `second` after part of `first`")
def after_a_slice(a, out):
    first = nas.shared.dynamic(8, float32)
    second = nas.shared.dynamic(8, float32, after=nas.aligned(first[:4], 16))  # here
    out[0] = second[0]


@refused("cannot place `third` after an array that varies")
def after_either(a, out):
    first = nas.shared.dynamic(8, float32)
    second = nas.shared.dynamic(8, float32, after=first)
    third = nas.shared.dynamic(8, float32, after=first if a[0] else second)  # here
    out[0] = third[0]


@refused("cannot place `second` after an array that varies")
def after_maybe(a, out):
    first = nas.shared.dynamic(8, float32)
    second = nas.shared.dynamic(8, float32, after=first if a[0] else None)  # here
    out[0] = second[0]


@refused(r"cannot take \*args")
def spread(a, out):
    arguments = (4, float32)
    out[0] = nas.shared.dynamic(*arguments)[0]  # here


@refused("cannot place `last` after an array that varies")
def in_a_loop(a, out):
    last = nas.shared.dynamic(8, float32)
    for _ in a:
        last = nas.shared.dynamic(8, float32, after=last)  # here
    out[0] = last[0]


@refused("`third` would overlap `second` in dynamic shared memory")
def one_helper_twice(a, out):
    first = nas.shared.dynamic(8, float32)
    second = row_behind(first)
    third = row_behind(first)  # here
    out[0] = second[0][0] + third[0][0]


EARLIER = "would overlap the array that this line gave in an earlier iteration"


@refused(f"`current` {EARLIER}")
def kept_from_the_last_iteration(a, out):
    first = previous = nas.shared.dynamic(4, float32)
    for i in range(2):
        current = nas.shared.dynamic(4, float32, after=first)  # here
        current[0] = i
        out[i] = previous[0]
        previous = current


@refused(f"`current` {EARLIER}")
def kept_as_a_view_until_after_the_loop(a, out):
    kept, i = (a, a[1:]), 0
    while i < len(a):
        current = nas.shared.dynamic(4, float32)  # here
        current[1] = i
        if i == 0:
            kept = (a, current[1:])
        i += 1
    out[0] = kept[1].sum()


@refused(f"`current` {EARLIER}")
def made_and_kept_by_helpers(a, out):
    first = nas.shared.dynamic(4, float32)
    previous = (first,)
    for _ in a:
        current = row_behind(first)  # here
        nas.copy(current[0], previous[0])
        previous = passed_on(current[0])


@cuda.jit(device=True)
def shifted(first, old):
    (new,) = row_behind(first)
    new[cuda.threadIdx.x] = old[0][3 - cuda.threadIdx.x]
    return (new,)


@refused(f"`state` {EARLIER}")
def handed_back_to_its_maker(a, out):
    first = nas.shared.dynamic(4, float32)
    state = (first,)
    for _ in a:
        state = shifted(first, state)  # here


def kept_behind(size):
    size = cuda.jit(size, device=True, inline="always")

    def kernel(a, out):
        kept = a
        for i in range(len(a)):
            ahead = nas.shared.dynamic(size(a, i), float32)
            if i == 0:
                kept = nas.shared.dynamic(4, float32, after=ahead)  # here
            nas.fill(ahead, 1)
            kept[0] += 1

    return kernel


@pytest.mark.parametrize("size", [lambda a, i: 4 * i + 4, lambda a, i: int(a[0])])
def test_an_array_is_not_kept_behind_one_that_grows(size):
    assert_refused(kept_behind(size), "`kept` is kept while a loop resizes `ahead`, ahead of it")


def test_it_may_be_kept_behind_one_whose_size_is_the_same_each_time():
    assert build(kept_behind(lambda a, i: len(a) + a.shape[0]), (np.zeros(1, "f4"),) * 2).cubin


@cuda.jit(device=True)
def behind_scratch(previous):
    return row_behind(nas.shared.dynamic(4, float32, after=previous))


@refused("`third` would overlap `second` in dynamic shared memory")
def twice_behind_one_scratch_array(a, out):
    first = nas.shared.dynamic(8, float32)
    second = behind_scratch(first)
    third = behind_scratch(first)  # here
    out[0] = second[0][0] + third[0][0]


@refused("cannot place an array after `a`")
def after_global(a, out):
    out[0] = nas.shared.dynamic(8, float32, after=a)[0]  # here


@refused(r"cannot make a shape of \(float32\)")
def float_shape(a, out):
    out[0] = nas.shared.dynamic(a[0], float32)[0]  # here


test_refusals = refused.each(assert_refused)
