"""`nas.partial`, `nas.map`, `nas.to_words`, `nas.from_words`, and arrays of tuples."""

import itertools

import numpy as np
import pytest
from numba import cuda, float32, float64, int8, int32, int64, types, uint32

import numba_addrspace as nas
from tests.support import build, launches, opcodes
from tests.tiers import covering

JITS = pytest.mark.parametrize("jit", [nas.jit, cuda.jit], ids=["ours", "plain"])
PAIR, MAP = types.Tuple([int8, float64]), types.UniTuple(int64, 2)


@cuda.jit(device=True)
def times(factor, value):
    return factor * value


@cuda.jit(device=True)
def item_of(array, index):
    return array[index]


@cuda.jit(device=True)
def twice(function, value):
    return function(function(value))


@cuda.jit(device=True)
def affine(a, x, b):
    return a * x + b


@cuda.jit(device=True)
def put(index, array, value):
    array[index] = value


@cuda.jit(device=True)
def follow(modulus, f, g):
    """Compose maps x -> a x + b, which does not commute."""
    return f[0] * g[0] % modulus, (f[1] * g[0] + g[1]) % modulus


def partials(x, out):
    t = cuda.threadIdx.x
    table = nas.shared.array(8, int64)
    table[t] = x[t]
    cuda.syncthreads()
    scaled = nas.partial(times, t)
    for _ in range(t % 3):
        scaled = nas.partial(times, int32(scaled(2)))
    out[0, t] = scaled(x[t])
    out[1, t] = twice(nas.partial(times, 3), x[t])
    out[2, t] = twice(nas.partial(item_of, table), t)
    out[3, t] = nas.partial(twice, nas.partial(item_of, x))(t)
    out[4, t] = nas.partial(max, 4)(x[t])


@launches
@JITS
def test_a_partial_function_is_called_passed_on_and_bound_again(jit):
    x, t = np.array([3, 0, 7, 1, 2, 6, 4, 5]), np.arange(8)
    jit(partials)[1, 8](x, out := np.zeros((5, 8), np.int64))
    np.testing.assert_array_equal(out, [(t << t % 3) * x, 9 * x, x[x], x[x], np.maximum(x, 4)])


def mappings(x, small, large):
    items = nas.local.array(3, int32)
    for i in range(3):
        items[i] = x[i]
    nas.map(nas.partial(put, 0), (small, large), nas.map(nas.partial(times, 3), (x[0], 0.5)))
    large[1], large[2], large[3] = nas.map(affine, (1, 2.5, True), items, nas.map(float32, items))
    small[1] = len(nas.map(abs, ()))


@launches
@JITS
def test_map_goes_over_tuples_of_any_types_and_over_local_arrays(jit):
    small, large = np.ones(2, np.int8), np.zeros(4)
    jit(mappings)[1, 1](np.array([5, -2, 7]), small, large)
    assert (small.tolist(), large.tolist()) == ([15, 0], [1.5, 10, -7, 14])


def through_words(given, words, back):
    value = (given[0][0], given[1][0]), given[2][0], given[3][0], given[4][0], given[5][0]
    held = nas.to_words(value)
    for n in range(len(held)):
        words[n] = held[n]
    like = (back[0][0], back[1][0]), back[2][0], back[3][0], back[4][0], back[5][0]
    pair, back[2][0], back[3][0], back[4][0], back[5][0] = nas.from_words(held, like)
    back[0][0], back[1][0] = pair


@covering(most=1)
@launches
@JITS
def test_words_have_the_bits_of_each_number_in_turn(jit):
    given = np.array([True]), np.int8([-3]), np.float16([-0.0]), np.uint64([0x7FF0_0000_0000_0001])
    given = *given[:3], given[3].view("f8"), np.complex64([1 - 2j]), np.array([-5], "m8[s]")
    words, back = np.zeros(9, np.uint32), tuple(map(np.zeros_like, given))
    on_device = [tuple(map(cuda.to_device, arrays)) for arrays in (given, back)]
    jit(through_words)[1, 1](on_device[0], words, on_device[1])
    assert words.tobytes() == b"".join(each.tobytes().ljust(4, b"\0") for each in given)
    assert [a.copy_to_host().tobytes() for a in on_device[1]] == [a.tobytes() for a in given]


def reversing(tags, values):
    t = cuda.threadIdx.x
    own, pairs = nas.local.array(2, PAIR), nas.shared.array((32, 2), PAIR)
    for i in nas.unroll(range(2)):
        own[i] = tags[2 * t + i], values[2 * t + i]
        pairs[t, i] = own[i]
    cuda.syncthreads()
    for i in nas.unroll(range(2)):
        tags[2 * t + i], values[2 * t + i] = pairs[31 - t][1 - i]


@launches
@JITS
def test_local_and_shared_arrays_hold_tuples(jit):
    tags, values = np.arange(-32, 32, dtype=np.int8), np.arange(64) / 4
    expected = tags[::-1].tolist(), values[::-1].tolist()
    jit(reversing)[1, 32](tags, values)
    assert (tags.tolist(), values.tolist()) == expected


def test_none_of_them_costs_a_generic_or_a_local_access():
    cases = [(partials, ["i8", "i8"], (1, 2)), (reversing, ["i1", "f8"], (1, 1))]
    for kernel, dtypes, ranks in cases:
        args = [np.zeros((1,) * rank, dtype) for dtype, rank in zip(dtypes, ranks)]
        assert opcodes(build(kernel, args, strict=True)) == {"LDG", "STG", "LDS", "STS"}


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("jit", "group", "threads"), [(nas.jit, nas.block, 70), (cuda.jit, nas.warp, 32)]
)
def test_a_collective_takes_a_partial_operator(jit, group, threads):
    @jit
    def kernel(x, modulus, out):
        t, op = cuda.threadIdx.x, nas.partial(follow, modulus)
        items = nas.local.array(2, MAP)
        items[0], items[1] = (x[2 * t, 0], x[2 * t, 1]), (x[2 * t + 1, 0], x[2 * t + 1, 1])
        out[0, t] = group.reduce(items[0], op)[1]
        out[1, t] = group.exclusive_scan(items[0], op, init=(1, 0))[1]
        group.inclusive_scan(items, op)
        out[2, t] = items[1][1]

    def shifts(maps):
        scanned = itertools.accumulate(maps.tolist(), lambda f, g: follow.py_func(1009, f, g))
        return [shift for _, shift in scanned]

    x = np.random.default_rng(0).integers(1, 1009, (2 * threads, 2))
    kernel[1, threads](x, 1009, out := np.zeros((3, threads), np.int64))
    evens = shifts(x[::2])
    assert out.tolist() == [evens[-1:] * threads, [0, *evens[:-1]], shifts(x)[1::2]]


REFUSED = {
    "nas.partial cannot call": lambda x: nas.partial(x, 1),
    "nas.partial is given a partial function": lambda x: nas.partial(nas.partial(affine, 1), 2),
    "nas.map cannot call": lambda x: nas.map(3, (1, 2)),
    "a 1-D array of static shape": lambda x: nas.map(abs, x),
    "nas.map cannot go over": lambda x: nas.map(abs, nas.local.array((2, 2), int32)),
    r"nas.map is given the lengths \[1, 2\]": lambda x: nas.map(times, (1, 2), (3,)),
    "nas.to_words cannot take": lambda x: nas.to_words((1, x)),
    "nas.from_words cannot take": lambda x: nas.from_words((uint32(1),), x),
    "give a tuple of 2 uint32": lambda x: nas.from_words((uint32(1),), x[0]),
    "give a tuple of 1 uint32": lambda x: nas.from_words((x[0],), float32(0)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    misuse = cuda.jit(device=True)(REFUSED[message])

    def kernel(x):
        misuse(x)

    with pytest.raises(nas.AddressSpaceError, match=message):
        build(kernel, [np.zeros(4)])


def test_only_a_kernel_may_call_them():
    for call in (nas.partial, nas.map, nas.from_words):
        with pytest.raises(NotImplementedError, match="only be called inside a kernel"):
            call(abs, (1,))
