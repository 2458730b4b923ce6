"""What libNVVM and ptxas would get wrong, if they could see it."""

import math
from unittest import mock

import numpy as np
import pytest
from numba import cuda, float32, int32, uint64

import numba_addrspace as nas
from tests.optimiser.support import count, launched, run, sass
from tests.support import build, launches
from tests.tiers import covering


def hides(kernel):
    return "%nctaid.z" in str(kernel.inspect_asm())


def logarithm(out, n):
    out[0] = math.log(float32(n) + float32(0.7))


@launches
def test_an_approximation_of_a_known_integer_is_left_to_the_gpu():
    out = np.zeros(1, np.float32)
    kernel, (result,) = launched(logarithm, (1, 1), out, 4, fastmath=True)
    assert "MUFU.LG2" in sass(kernel)
    assert result == launched(logarithm, (1, 1), out, 4, fastmath=True, specialize=False)[1][0]
    with mock.patch("numba_addrspace.optimiser.hiding.hide_constants"):
        assert "MUFU.LG2" not in sass(launched(logarithm, (1, 1), out, 4, fastmath=True)[0])


@launches
@pytest.mark.parametrize("space", ["shared", "global"])
def test_a_constant_is_followed_through_memory(space):
    is_shared = space == "shared"

    def kernel(out, words, n):
        floats = cuda.shared.array(1, float32) if is_shared else out
        floats[0] = float32(n) + float32(0.7)
        out[1] = math.log(floats[0])
        words[1] = n
        words[0] = words[2] << words[1]

    args = np.zeros(2, np.float32), np.ones(3, int), 70
    kernel, (_, words) = launched(kernel, (1, 1), *args, fastmath=True)
    assert ("MUFU.LG2" in sass(kernel), count(kernel, r"st\.global\.[ub]64")) == (True, 2)
    assert words.tolist() == [0, 70, 1]


def test_a_loop_of_literals_still_folds():
    def kernel(a, words):
        factorial = 1.0
        for k in range(1, 6):
            factorial *= k
            a[k] = a[k] * (1 / factorial) + math.log(float32(k))
            words[k] = words[int(0.5 * k - 0.25)] >> 8 * k

    code = build(kernel, (np.zeros(6), np.zeros(6, int)), fastmath=True)
    assert ("MUFU" in code.sass, "nctaid" in code.ptx) == (False, False)


@launches
def test_what_was_loaded_or_is_always_constant_is_not_hidden():
    def kernel(a):
        a[0] = math.exp(a[1] * a[2]) + int(math.sqrt(6.25))

    assert not hides(launched(kernel, (1, 1), np.ones(3))[0])


@launches
@pytest.mark.parametrize("n", [0, 64, 70])
def test_what_is_undefined_in_llvm_is_the_same_in_every_variant(n):
    def edges(out, n):
        out[0], out[1] = out[0] << n, out[1] >> n
        out[2] = int(1e30 * n)

    a = np.array([5, -5, 0])
    assert (run(nas.jit(edges), (1, 1), a, n)[0] == run(cuda.jit(edges), (1, 1), a, n)[0]).all()


def shifted(out, a):
    total = 0
    for k in range(10):
        for m in range(len(a)):
            total += a[m] >> 8 * k
    out[0] = total


def rotated(out, a):
    total = uint64(0)
    for k in range(8):
        for m in range(len(a)):
            total += uint64(a[m]) << uint64(8 * k) | uint64(a[m]) >> uint64(64 - 8 * k)
    out[0] = total


def saturated(out, a):
    total = 0
    for k in range(12):
        for m in range(len(a)):
            total += a[m] * int32(float32(k) * float32(3e8))
    out[0] = total


@launches
@pytest.mark.parametrize("function", [shifted, rotated, saturated])
def test_nor_is_it_undefined_in_a_literal_loop_that_only_a_variant_unrolls(function):
    args = np.zeros(1, int), np.array([12345])
    kernel, (out, _) = launched(function, (1, 1), *args)
    assert out == launched(function, (1, 1), *args, specialize=False)[1][0]
    assert (count(kernel, r"st\.global"), hides(kernel)) == (1, True)


@covering(most=1)
@launches
@pytest.mark.parametrize("integer", ["j % n", "j - start", "j & 3", "k * i"])
def test_nor_is_an_approximation_folded_where_indices_cancel(integer):
    names = {"cuda": cuda, "math": math, "float32": float32}
    exec(
        f"""def kernel(out, n):
        i = cuda.threadIdx.x
        start = i * n
        for k in range(n):
            j = start + k
            out[j] = math.log(float32({integer}) + float32(0.7))""",
        names,
    )
    args = (1, 2), np.zeros(8, np.float32), 4
    kernel, (out,) = launched(names["kernel"], *args, fastmath=True)
    (general,) = launched(names["kernel"], *args, fastmath=True, specialize=False)[1]
    assert (sass(kernel).count("MUFU.LG2"), out.tobytes()) == (4, general.tobytes())


def least(out, a, p, q):
    bound, i = min(int32(p), int32(q)), 0
    while a[i] < bound:
        i += 1
    out[0] = i


def test_ptxas_still_keeps_16_bits_of_a_minimum_of_two_low_halves():
    """When the second assertion fails with every toolkit, `hide_truncations` can go."""
    args = np.zeros(1), np.zeros(1, np.int64), 0, 0
    assert "0x7610" not in build(least, args).sass
    with mock.patch("numba_addrspace.optimiser.hiding.hide_truncations"):
        assert "0x7610" in build(least, args).sass


@launches
def test_that_minimum_has_all_its_bits():
    a = np.array([1, 2**16, 2**29, 2**40])
    assert launched(least, (1, 1), np.zeros(1), a, 2**30, 2**31 - 1, specialize=False)[1][0] == 3
