import cmath
import collections
import math

import numpy as np
import pytest
from numba import cuda, float32, float64, int64, types

import numba_addrspace as nas
from tests.compiler.arrays.programs import check, numbers
from tests.support import fp64, launches
from tests.tiers import covering

RATE, PLANCK, MASS, EXACT = 0.1, 6.626e-34, 9.109e-31, np.float64(0.1)
WEIGHTS = (0.1, 0.7, 0.2)
Step = collections.namedtuple("Step", "dt count")


@cuda.jit(device=True)
def third(x):
    return x * (1 / 3)


@cuda.jit(device=True)
def damped(x, rate=0.1):
    return x * rate, rate


@nas.jit(device=True, float32=False)
def in_stocks_types(x, factor):
    return x * factor


SCOPE = globals() | {"cmath": cmath, "math": math}


def kernel_of(expression, **options):
    lines = "def kernel(a, n, dt, out):", "i = cuda.grid(1)", "x, k = a[i], n[i]"
    exec("\n    ".join([*lines, f"out[i] = {expression}"]), scope := dict(SCOPE))
    return nas.jit(scope["kernel"], **{"float32": True} | options)


EXPRESSIONS = [
    "0.1 * x + RATE - math.pi * dt",
    "k / 3 + x * k + x / i if i else 0.3",
    "x * math.sqrt(k) + math.log(dt * k) + math.exp(-dt) + float(k) / 7",
    "(dt * k) ** 2 + dt**k + 2**x + x**0.3 + x**k + k**0.3 + x**-2",
    "min(x, 0.7) + max(0.1, dt, k) + abs(-dt) + (x > 0.7) + (k < 2.5)",
    "third(x) + third(k) + damped(x)[0] + damped(x, dt)[1] * x",
    "WEIGHTS[k % 3] * x + Step(dt, k).dt * x",
    "x % 0.3 + (k * dt) // 0.7 + divmod(k, 0.3)[1] + math.floor(k * dt) + int(k / 2)",
    "np.sqrt(x * 0.1) + np.exp(dt) + np.clip(x, 0.7, 1.1) + np.where(k > 2, 0.1, dt)",
    "abs(x * 0.1j + 0.3) + (dt * (0.1 + 0.3j)).imag",
    "x * (PLANCK * PLANCK / MASS / MASS) + math.pow(x, k) + math.atan2(x, k)",
    "math.hypot(x, 0.1) + math.ldexp(dt, 3) + math.fmod(x, k) + cuda.selp(k > 2, 0.1, x)",
    "x * k**2 + math.sqrt(i**2 + k**2) + (-1) ** k * x / 10**k",
]


def expected(expression, a, n):
    scope = SCOPE | {"third": third.py_func, "damped": damped.py_func, "dt": 0.1}
    expression = expression.replace("cuda.selp", "np.where")
    rows = enumerate(zip(a.tolist(), n.tolist()))
    return [eval(expression, scope | {"i": i, "x": x, "k": k}) for i, (x, k) in rows]


@covering(most=4)
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_float32_data_meets_no_fp64_instruction(expression):
    signature = float32[::1], int64[::1], float, float32[::1]
    assert not fp64(nas.compile(kernel_of(expression), signature, cc=(9, 0)))


def test_without_the_option_it_does():
    signature = float32[::1], int64[::1], float64, float32[::1]
    assert fp64(nas.compile(kernel_of(EXPRESSIONS[0], float32=False), signature, cc=(9, 0)))


@launches
@covering
@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 1e-14)])
def test_pythons_floats_have_all_the_digits_of_what_they_meet(expression, dtype, tolerance):
    a, n, out = np.array([0.5, 0.75, 1.25, 2], dtype), np.array([1, 2, 4, 5]), np.zeros(4, dtype)
    kernel_of(expression)[1, 4](a, n, 0.1, out)
    np.testing.assert_allclose(out, expected(expression, a, n), tolerance)


@launches
@pytest.mark.parametrize(
    ("expression", "dt", "is_single"),
    [
        ("x * dt", 0.1, True),
        ("x * dt", np.float64(0.1), False),
        ("x * float64(0.1)", 0.1, False),
        ("x * EXACT", 0.1, False),
        ("in_stocks_types(x, dt)", 0.1, False),
    ],
)
def test_a_float64_of_the_users_is_not_weak(expression, dt, is_single):
    kernel_of(expression)[1, 1](np.float32([3]), np.ones(1, int), dt, out := np.zeros(1))
    assert out[0] == (np.float32(3) * np.float32(0.1) if is_single else 3 * 0.1)


@launches
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_variable_takes_the_precision_of_what_it_accumulates(dtype):
    @nas.jit(float32=True)
    def kernel(a, out):
        total, count = 0.1, 0
        for x in a:
            total += x
            count += x
        for weight in 0.3, a[0]:
            total += weight
        out[0], out[1] = total, count
        cuda.atomic.add(out, 2, 0.1)

    kernel[1, 1](a := np.array([0.7, 0.9], dtype), out := np.zeros(3))
    assert out.tolist() == [dtype(0.1) + a[0] + a[1] + dtype(0.3) + a[0], a[0] + a[1], 0.1]


@launches
def test_floats_at_a_launch_are_passed_in_both_precisions():
    @nas.jit(float32=True)
    def kernel(narrow, wide, step, z):
        narrow[0] = step.dt * narrow[1] + z.imag
        wide[0] = step.dt * wide[1] + z.imag

    narrow, wide = (cuda.to_device(np.ones(2, dtype)) for dtype in "fd")
    loaded = None
    for dt in 0.1, 0.3, 0.7, 1e300, 0.9:
        for each in kernel, loaded or kernel:
            each[1, 1](narrow, wide, Step(dt, 1), 0.25j)
            assert wide.copy_to_host()[0] == dt + 0.25
            assert narrow.copy_to_host()[0] == (np.float32(dt) + 0.25 if dt < 1 else np.inf)
        loaded = loaded or nas.deserialize(nas.serialize(kernel))
    assert len(kernel.signatures) == 1
    assert not fp64(nas.compile(kernel, (float32[::1], float32[::1], *kernel.signatures[0][2:])))


@launches
def test_a_signatures_float64_stays_one():
    @nas.jit((float64[::1], float32, float64), float32=True)
    def kernel(out, x, dt):
        out[0] = x * dt

    kernel[1, 1](out := np.zeros(1), 3, 0.1)
    assert out[0] == 3 * 0.1


@launches
def test_a_float_reaches_a_kernel_that_numba_cuda_binds():
    @nas.jit(float32=True)
    def kernel(out, dt):
        out[0] = dt

    class Unchanged:
        def prepare_args(self, ty, val, **options):
            return ty, val

    for each in nas.jit(kernel, extensions=[Unchanged()]), kernel.specialize(np.zeros(1), 0.3):
        each[1, 1](out := np.zeros(1), 0.1)
        assert out[0] == 0.1


@launches
def test_a_plain_kernel_can_use_a_weak_result():
    @nas.jit(device=True, float32=True)
    def tenth(k):
        return k / 10

    @cuda.jit
    def kernel(out):
        out[0] = tenth(out.size) + 1

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 1.1


@launches
def test_an_explicit_signature_chooses_the_precision():
    wide = nas.jit(float64(float64), device=True)(lambda x: x)

    @nas.jit(float32=True)
    def kernel(out):
        out[0] = wide(0.1)

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 0.1


def test_a_sine_has_no_more_fp64_than_libdevices_for_huge_arguments():
    signature = float32[::1], int64[::1], float, float32[::1]
    weak, plain = (kernel_of(f"math.sin({x})") for x in ("dt * k", "x"))
    assert len(fp64(nas.compile(weak, signature))) == len(fp64(nas.compile(plain, signature)))


def test_stock_has_no_such_option():
    with pytest.raises(TypeError, match="float32=True need typed=True"):
        nas.compile(lambda n: None, (types.int32,), typed=False, float32=True)


HELPERS = """
    import cmath, collections
    Ray = collections.namedtuple("Ray", "start step")

    @device
    def hit(x):
        if x > 4:
            return Ray(x * 2.0, x + 1.0)
        return Ray(0.1, 0.3)
"""


@launches
@covering(most=4)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "body",
    [
        "m[0, :] = dt; m[1][1:] = 0.1; m[2] = (m[2, 0], 0.1, 1.0); m[3] = (0.1, 0.2, dt)",
        "m[0] += (0.1, 0.2, 1); m[1] = m[2] * (0.1, dt, 0.3); m[3, 0] = sum(m[3])",
        "r = Ray(0.1, 1.0)\nfor x in m[0]: r = Ray(r.start + x, hit(x).step * 0.3)\nm[1, :2] = r",
        "m[0, 0] = (dt + 0.2j).conjugate().imag; m[1, 0] = ((m[1, 0] + 0.1j) ** 3).real",
        "m[0] = np.where(m[1] > 4, 0.1, dt); m[2] *= np.array([0.1, 0.2, 1]) ** 2 + (m[3] > 4) / 3",
        "m[0] = np.full(3, dt); m[1, 0] = np.dot(np.array([0.1, 0.2, dt]), m[2])",
        "m[0] = np.maximum(np.array([0.1, 9.1, dt]), m[1] / 99); m[2] = 0.1, 1, m[3].std()",
        "x = np.add(m[0], m[1], np.full(3, 0.1)); m[2] = x",
        "m[0, 0] = abs(cmath.sqrt(m[0, 0] + 0.1j))",
    ],
)
def test_weak_numbers_in_slices_tuples_and_complex_arithmetic(body, dtype):
    kernel = check(body, False, HELPERS, {"float32": True}, m=numbers(4, 3, dtype=dtype), dt=0.1)
    assert dtype == "f8" or not fp64(nas.compile(kernel, kernel.signatures[0], cc=(9, 0)))


@launches
def test_an_array_of_integers_meets_weak_numbers():
    given = {"k": np.array([1, 2, 7]), "wide": np.ones((2, 3))}
    body = "wide[0] = k * 0.1; wide[1] += -(k / 3); k[0] = 1e9 + 7"
    check(body, options={"float32": True}, **given)


@launches
def test_cudas_own_arithmetic_on_weak_numbers():
    kernel = kernel_of("cuda.selp(k > 2, 0.3, 0.1) + cuda.fma(dt, dt, 0.2) + cuda.cbrt(dt)")
    kernel[1, 1](np.ones(1), np.ones(1, int), 0.1, out := np.zeros(1))
    np.testing.assert_allclose(out, 0.1 + 0.21 + 0.1 ** (1 / 3), 1e-15)
