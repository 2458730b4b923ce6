"""Which products are fused is settled before any fact is used."""

import collections
import re

import numpy as np
import pytest
from numba import cuda, float32
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_uniform_float32

import numba_addrspace as nas
from tests.optimiser.support import count, launched, ptx, run, sass
from tests.support import build, launches

FLOATS = np.zeros(4, np.float32)


def arithmetic(code):
    """A product needs no `.rn` if every sum has one."""
    code = code.replace("mul.rn.", "mul.")
    return collections.Counter(re.findall(r"\b((?:fma|mul|add|sub|div)[.\w]*\.f\d\d)\b", code))


@cuda.jit(device=True)
def product(x, y):
    return x * y


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x * y + z", {"fma.rn.f32": 1}),
        ("z - product(x, y)", {"fma.rn.f32": 1}),
        ("x**2 + y**2", {"fma.rn.f32": 1, "mul.f32": 1}),
        ("x / float32(4) + z", {"fma.rn.f32": 1}),
        ("x * float32(1) - z", {"add.rn.f32": 1}),
        ("x * 0.5", {"mul.f32": 1}),
        ("x * 0.1", {"mul.f64": 1}),
    ],
)
def test_every_sum_says_how_it_rounds(expression, expected):
    names = {"product": product, "float32": float32}
    exec(f"def kernel(a):\n    x, y, z = a[0], a[1], a[2]\n    a[3] = {expression}", names)
    assert arithmetic(build(names["kernel"], (FLOATS,)).ptx) == expected


@launches
@pytest.mark.parametrize("n", [0, 1])
def test_halves_are_fused_whether_or_not_their_product_has_another_use(n):
    def kernel(a, b, n):
        product = a[0] * a[1]
        if n > 0:
            a[2] = product
        b[0], b[1], b[2] = product + b[0], product - b[1], b[2] - product

    a, b = np.array([1.5, 3, 0], np.float16), np.array([1, 2, 3], np.float16)
    kernel, (_, b) = launched(kernel, (1, 1), a, b, n)
    assert b.tolist() == [5.5, 2.5, -1.5]
    assert "b is apart" in str(kernel.variants)
    assert arithmetic(*kernel.inspect_lto_ptx().values()) == collections.Counter(
        {"fma.rn.f16": 3, "mul.f16": n}
    )


def carried(out, a, n, scale):
    t = cuda.threadIdx.x
    total, last = a[t], a[t] * a[t + 1]
    for k in range(n):
        total += last
        last = a[t + k] * a[t + 2]
    out[t] = total * float32(scale) + a[t] * a[t + 3]


@launches
@pytest.mark.parametrize("fastmath", [False, True])
def test_all_variants_and_the_general_code_have_the_same_bits(fastmath):
    a, out = np.random.default_rng(0).random(80, np.float32), np.zeros(64, np.float32)
    fresh, used, general = (nas.jit(carried, fastmath=fastmath, specialize=s) for s in (1, 1, 0))
    run(used, (1, 64), out, a, 2, 7)
    results = [run(kernel, (1, 64), out, a, 3, 1)[0] for kernel in (fresh, used, general)]
    assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()
    assert all(
        ".rn" in each or "mul" in each
        for k in (fresh, used, general)
        for each in arithmetic(ptx(k))
    )


@launches
def test_a_wide_product_is_not_fused_once_a_known_factor_lets_it_be_narrow():
    def kernel(out, a, n):
        total = float32(0)
        for k in range(4):
            total += float32(a[k] * n) if k != 2 else float32(0)
        out[0] = total

    kernel, _ = launched(kernel, (1, 1), FLOATS, FLOATS, 3)
    assert ("FFMA" in sass(kernel), "FADD" in sass(kernel)) == (False, True)


@launches
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_power_rounds_as_stocks(dtype):
    def powers(a):
        x = a[0]
        a[1], a[2], a[3] = x**1, x**7, x**64
        a[0] **= 3

    a = np.full(4, 1.0123457, dtype)
    ours, stocks = (run(jit(powers), (1, 1), a)[0] for jit in (nas.jit, cuda.jit))
    assert ours.tobytes() == stocks.tobytes()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("x * y", {"mul.f16"}), ("x + y", {"add.f16"}), ("x * y, x - y", {"mul.rn.f16", "sub.f16"})],
)
def test_a_product_of_halves_says_how_it_rounds_only_beside_a_sum(expression, expected):
    names, targets = {}, "a[2], a[3]" if "," in expression else "a[2]"
    exec(f"def kernel(a):\n    x, y = a[0], a[1]\n    {targets} = {expression}", names)
    code = build(names["kernel"], (np.zeros(4, np.float16),)).ptx
    assert {*re.findall(r"\b(?:mul|add|sub)[.\w]*\.f16", code)} == expected


@launches
def test_a_random_float32_has_stocks_bits_and_no_fp64():
    def draw(out, states):
        out[cuda.grid(1)] = xoroshiro128p_uniform_float32(states, cuda.grid(1))

    states = np.random.default_rng(0).integers(2**64, size=2048, dtype=np.uint64)
    arguments = np.zeros(1024, np.float32), states.view(xoroshiro128p_dtype)
    kernel, (ours, _) = launched(draw, (4, 256), *arguments)
    np.testing.assert_array_equal(ours, run(cuda.jit(draw), (4, 256), *arguments)[0])
    assert not count(kernel, r"\.f64")
