"""`int32=True`, `wraparound=False` and `nas.unroll`."""

import operator
import re

import numpy as np
import pytest
from numba import cuda, float32, int32, int64, uint8, uint32

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_refused
from tests.support import BUILDS, build, instructions, launches, opcodes
from tests.tiers import covering, full

INTS = np.arange(8, dtype=np.int32)
BIG, PAIR = 2**40, (3, 4)


def types_in(function, signature, **options):
    """Return the type of each variable that the source names."""
    typemap = nas.compile(function, signature, **options)._kernel.fndesc.typemap
    return {name.partition(".")[0]: t for name, t in typemap.items()}


def test_the_types_are_those_of_c():
    def kernel(i, u, b, n, x, a):
        total, mixed, byte, shifted = i * 2 + PAIR[i], u + i, b + b, b << i
        wide, large, length, real = i + n, i + BIG, len(a) + 1, i / 2
        least, signed, quotient = min(i, 7), u // i, divmod(i, 3)[0]
        count = 0
        for step in range(1, 9, i):
            count += step > 2
        a[0] = total + mixed + byte + shifted + wide + large + length + real + least + signed
        a[1] = quotient + count + x

    found = types_in(kernel, (int32, uint32, uint8, int64, float32, float32[::1]), int32=True)
    expected = {
        **dict.fromkeys("total byte shifted least quotient count step".split(), int32),  # noqa: SIM905
        **dict.fromkeys(["wide", "large", "length", "signed"], int64),
        "mixed": uint32,
    }
    assert {name: found[name] for name in expected} == expected


def arithmetic(x, y, out):
    for i in range(int32(len(x))):
        a, b = x[i], y[i]
        results = (a + b, a - b, a * b, a // b, a % b, -a, ~a, a & b, a | b, a ^ b)
        more = (a >> (b & 7), a << (b & 7), min(a, b), max(a, 3), abs(a), b**2, divmod(a, b)[1])
        for n, result in enumerate(results + more):
            out[i, n] = result


@launches
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_values_and_signs_are_pythons(options):
    x, y = np.int32([7, -7, 7, -7, 0, 40000]), np.int32([2, 2, -2, -2, 5, -40000])
    out, expected = np.zeros((2, len(x), 17), np.int64)
    arithmetic(x.astype(np.int64), y.astype(np.int64), expected)
    nas.jit(arithmetic, int32=True, wraparound=False, **options)[1, 1](x, y, out)
    np.testing.assert_array_equal(out, expected)


@launches
def test_operands_may_be_spread():
    def spread(a):
        pair = a[0], a[1]
        a[2], a[3] = divmod(*pair)
        a[4] = operator.sub(a[2], *pair[1:]) + len(range(*pair))

    nas.jit(spread, int32=True)[1, 1](a := np.int32([-7, 2, 0, 0, 0]))
    assert a.tolist() == [-7, 2, -4, 1, 3]


@launches
def test_unsigned_arithmetic_wraps_around():
    @nas.jit(int32=True)
    def kernel(a, out):
        out[0], out[1] = a[0] * 1664525 + 1013904223, a[0] - 4_000_000_001

    kernel[1, 1](np.uint32([4_000_000_000]), out := np.zeros(2, np.int64))
    assert out.tolist() == [(4_000_000_000 * 1664525 + 1013904223) % 2**32, 2**32 - 1]


@launches
def test_what_needs_integers_of_one_width_still_compiles():
    def kernel(out, i):
        out[0] = cuda.selp(i > 0, i, 0)
        out.reshape((len(out) // 2, 2))[0, 1] = (7, i)[i - 2]
        for j in (0, i, i + 1):
            out[2] += j
        for row, column in np.ndindex((i, 2)):
            out[3] += row * column

    nas.jit(kernel, int32=True)[1, 1](out := np.zeros(4), 3)
    assert out.tolist() == [3, 3, 7, 3]


@launches
@pytest.mark.parametrize("caller", [nas.jit, cuda.jit])
def test_an_inlined_function_keeps_the_options_that_it_states(caller):
    @nas.jit(device=True, inline="always", int32=True)
    def narrow(u):
        return u * u

    @nas.jit(device=True, inline="always", int32=False, wraparound=True)
    def wide(u, a):
        return u * u + a[-1]

    @nas.jit("uint64(uint32)", device=True, inline="always")
    def compiled(u):
        return u * u

    def kernel(out, u):
        out[0], out[1], out[2] = narrow(u), wide(u, out), compiled(u)

    for jit in (caller, nas.jit(int32=True, wraparound=False)):
        jit(kernel)[1, 1](out := np.int64([9, 9, 5]), np.uint32(1 << 16))
        assert out.tolist() == [0, 2**32 + 5, 2**32]


@pytest.mark.gpu
def test_addresses_into_global_arrays_stay_64_bit():
    @nas.jit(int32=True, wraparound=False)
    def kernel(a, i):
        a[i, i - 1] = 7
        a[i][i] = a[i, i - 1] + 1

    a = cuda.device_array((70_000, 70_000), np.uint8)
    kernel[1, 1](a, np.int32(69_999))
    assert a[69_999].copy_to_host()[-2:].tolist() == [7, 8]


def test_the_options_remove_64_bit_arithmetic_and_tests_of_sign():
    def chase(a):
        i = a[0]
        while i < a[3]:
            i = i * a[1] + a[i]
        a[0] = i

    def counts(**options):
        code = instructions(build(chase, (INTS,), **options))
        return sum(".EX" in i or "IADD3.X" in i for i in code)

    assert counts(int32=True, wraparound=False) == 0 < counts()


def test_no_wraparound_leaves_no_test_of_an_index():
    def kernel(a, i):
        a[i] = a[a[0]]
        cuda.atomic.add(a, a[1], 1)

    tests = [
        len(re.findall(r"\b(setp|selp|shr)\.", build(kernel, (INTS, 0), wraparound=wraps).ptx))
        for wraps in (True, False)
    ]
    assert tests[0] > tests[1] == 0


@launches
def test_the_options_reach_callees_and_no_other_kernel():
    @cuda.jit(device=True)
    def square(i):
        return i * i

    @cuda.jit(device=True)
    def through(a, i):
        return square(i) + a[i - 3]

    @nas.jit(device=True, wraparound=True)
    def last(a):
        return a[-1]

    def kernel(a, out, i):
        out[0], out[1] = through(a, i) + last(a), square(uint32(1 << 16))

    for options, wrapped in [({"int32": True, "wraparound": False}, 0), ({}, 2**32)] * 2:
        nas.jit(kernel, **options)[1, 1](INTS, out := np.zeros(2, np.int64), np.int32(4))
        assert out.tolist() == [16 + 1 + 7, wrapped]
    cuda.jit(kernel)[1, 1](INTS, out, np.int32(2))
    assert out.tolist() == [4 + 7 + 7, 2**32]


@cuda.jit(device=True)
def faulty(a, which, i):
    if which == 0:
        a[0] = a[i]
    elif which == 1:
        cuda.atomic.add(a, i, 1)
    elif which == 2:
        a[0] = i * i
    elif which == 3:
        a[0] = -i
    elif which == 4:
        a[0] = 1 << i
    elif which == 5:
        a[0] = abs(i)
    else:
        a[0] = i // -1


@pytest.mark.parametrize(
    ("which", "i", "kind", "pattern"),
    [
        (0, -1, "bounds", "the index -1 is negative"),
        (1, -2, "bounds", "the index -2 is negative"),
        (2, 46341, "overflow", r"46341 \* 46341 does not fit the int32"),
        (3, -(2**31), "overflow", r"-\(-2147483648\)"),
        (4, 32, "overflow", "1 << 32"),
        (5, -(2**31), "overflow", r"abs\(-2147483648\)"),
        (6, -(2**31), "overflow", "-2147483648 // -1"),
    ],
)
def test_the_emulator_reports_what_the_options_forbid(which, i, kind, pattern):
    with nas.emulate():
        call_faulty[1, 1](INTS.copy(), which, np.int32(3))
        with pytest.raises(nas.EmulationError, match=pattern) as error:
            call_faulty[1, 1](INTS.copy(), which, np.int32(i))
    assert (error.value.kind, error.value.line) == (
        kind,
        faulty.__code__.co_firstlineno + 3 + 2 * which,
    )


@nas.jit(int32=True, wraparound=False)
def call_faulty(a, which, i):
    faulty(a, which, i)


@launches
def test_a_constant_negative_index_needs_no_wraparound():
    last = -1

    @nas.jit(wraparound=False)
    def kernel(a, out):
        t = cuda.threadIdx.x
        out[t] = a[t, -1] + 10 * a[last][-2] + 100 * a[-3, t]
        if t == 0:
            cuda.atomic.add(out, -1, 7)

    a, out = np.arange(12).reshape(3, 4), np.zeros(4, np.int64)
    kernel[1, 3](a, out)
    assert out.tolist() == [*(a[:, -1] + 10 * a[-1, -2] + 100 * a[-3, :3]), 7]


def unrolled(factor, count):
    def kernel(a, n):
        for i in nas.unroll(range(count or n), factor):
            if a[i] > 5:
                continue
            a[i] = a[a[i]] + 1

    return kernel


@covering(most=1)
@pytest.mark.parametrize(("factor", "count", "stores"), [(None, 200, 200), (1, 4, 1), (5, 100, 5)])
def test_a_loop_is_unrolled_as_asked(factor, count, stores):
    assert build(unrolled(factor, count), (INTS, 0)).sass.count("STG") == stores


def test_unrolling_keeps_a_large_local_array_in_registers():
    def make(factor):
        def kernel(a):
            own = cuda.local.array(48, float32)
            for i in nas.unroll(range(48), factor):
                own[i] = np.sin(a[i])
            for i in nas.unroll(range(48), factor):
                a[i] = own[47 - i]

        return build(kernel, (np.zeros(1, np.float32),), fastmath=True)

    assert ("STL" in opcodes(make(None)), "STL" in opcodes(make(2))) == (False, True)


@full
def test_a_long_loop_that_ends_in_a_call_is_unrolled_too():
    @cuda.jit(device=True, forceinline=True)
    def add_row(sums, a, k):
        for i in nas.unroll(range(128)):
            sums[i] += a[k * 128 + i] * a[k]

    def kernel(a):
        sums = cuda.local.array(128, float32)
        nas.fill(sums, 0)
        for k in nas.unroll(range(12)):
            add_row(sums, a, k)
        nas.copy(a[:128], sums)

    assert build(kernel, (np.zeros(1, np.float32),), lto=False).ptx.count("fma") >= 11 * 128


@launches
def test_an_unrolled_loop_gives_the_same_values():
    expected = INTS.copy()
    expected[:6] += 1
    nas.jit(unrolled(4, 0))[1, 1](a := INTS.copy(), 7)
    np.testing.assert_array_equal(a, expected)


def test_a_loop_that_always_breaks_needs_no_unrolling():
    def kernel(a):
        for i in nas.unroll(range(4)):
            a[i] = 1
            break

    assert build(kernel, (INTS,)).sass.count("STG") == 1


refused = Cases()


@refused("nas.unroll takes a range")
def over_an_array(a, out):
    for x in nas.unroll(a):  # here
        out[0] = x


@refused("no `for` loop runs directly over this nas.unroll")
def wrapped(a, out):
    for n, i in enumerate(nas.unroll(range(4))):  # here
        out[n] = i


@refused("nas.unroll cannot unroll 0 times")
def no_times(a, out):
    for i in nas.unroll(range(4), 0):  # here
        out[i] = 0


test_refusals = refused.each(assert_refused)
