import ml_dtypes
import numpy as np
import pytest
from numba import cuda, float32, types
from numba.cuda.extending import overload

import numba_addrspace as nas
from numba_addrspace._numba import from_dtype
from tests.compiler.arrays.programs import check, function_of, kernel_of, local_bytes, numbers
from tests.support import assert_traps, fp64, launches
from tests.tiers import covering, full

U, V, M, N = numbers(3), numbers(3, seed=1), numbers(3, 3), numbers(3, 3, seed=1)
K = np.array([5, -2, 7], np.int32)
either_way = pytest.mark.parametrize("is_static", [True, False])

VECTORS = [
    "u + v * 2 - 1 / v",
    "-u**2 + abs(v - 5) ** 0.5 + u // v + u % 2",
    "np.sqrt(u) + np.exp(-v) * np.maximum(u, v) + np.log(u)",
    "np.where(u > v, u, 0.5) + np.clip(v, 2, 6) + (u - v).clip(None, 0) + np.round(u, 1)",
    "u / np.linalg.norm(u) * np.dot(u, v) + (u @ v) - u.dot(v) + np.inner(u, v)",
    "np.cross(u, v + 1) + np.cross((1, 0, 0), u) + np.array([u[2], 1, 0.5]) + (1, 2, 3)",
    "m @ u + u @ n + m.T @ (u - v) + np.dot(m, v)",
    "m.sum(axis=0) + (m * n).max(1) + np.mean(m, axis=-1) + np.linalg.norm(m, axis=1)",
    "(k << 1) + (k & 3) * ~k + k / 2 + k.astype(np.float32) + (u > 3) * (k == 5)",
    "u * (u - v).sum() + (u * v).min() + np.argmax(u - v) + np.any(u > v) + (u + 1).prod()",
    "(u + v)[0] + (m - n)[1, -1] + len(u - v) + (m + u).shape[1] + (m * 2).size + u.copy()",
    "np.sqrt((u[0], 4, v[1])) * np.mean([u[0], 2]) + np.asarray((1, 2, 3)) * sum(u * v)",
    "(u - v).var() + np.std(m, axis=0) + np.nansum(np.log(u - u.mean())) + np.average(u * k)",
]
MATRICES = [
    "m + u",
    "m[:, :1] * u + m[0] - v.reshape(3, 1)",
    "m @ n - np.outer(u, v) + np.eye(3) + m.T",
    "np.full((3, 3), 2.5) * np.ones((3, 1), dtype=int) + np.array([[1], [2], [3]]) + m",
]


@launches
@covering(most=6)
@either_way
@pytest.mark.parametrize("expression", VECTORS + MATRICES)
def test_an_expression_has_numpys_value(expression, is_static):
    out = np.zeros((2, 3) if expression in VECTORS else (2, 3, 3), np.float32)
    kernel = check(f"out[1] = {expression}", is_static, out=out, u=U, v=V, m=M, n=N, k=K)
    assert not is_static or not local_bytes(kernel)


@launches
@covering
@either_way
@pytest.mark.parametrize(
    "body",
    [
        "m[1] += u; m[0] *= 2; m[:, 2] -= v; m /= n; m[1:] **= 2",
        "np.add(u, v, u); np.sqrt(v, out=v); np.multiply(m, u, out=n)",
        "u[:] = m @ u; m @= n; v[:] = np.cross(v, u)",
        "m += m.T; n -= n[1]; u += u[::-1]",
        "d = u - v\nr = np.dot(d, d)\nif r > 0:\n    m[0] += d / r",
    ],
)
def test_an_update_in_place(body, is_static):
    check(body, is_static, u=U, v=V, m=M, n=N)


@launches
@covering(most=4)
@pytest.mark.parametrize("size", [5, 256, 700])
@pytest.mark.parametrize(
    "body",
    [
        "a[1:] += a[:-1]",
        "a[:-1] += a[1:]",
        "a[1:-1] = a[:-2] + a[2:]",
        "a[::-1][2:] = a[::-1][:-2] * 2",
        "a[len(a) // 2 :] *= a[: len(a) - len(a) // 2]",
        "a[::2] = a[: (len(a) + 1) // 2] + 1",
        "m -= m[0]",
        "m /= m[:, :1]",
        "m[1:, 1:] += m[:-1, :-1] + m[1:, :-1]",
        "a /= a.sum()",
    ],
)
def test_an_overlap_has_numpys_result(body, size):
    check(body, False, a=numbers(size), m=numbers(size, 3))


def reverse_too_much():
    a = numbers(1000)
    kernel_of("a += a[::-1]", {"a": a}, False)[1, 1](a)
    cuda.synchronize()


def add_unlike_rows():
    kernel_of("a += b", "ab", False)[1, 1](numbers(3), numbers(4))
    cuda.synchronize()


def multiply_unlike_rows():
    kernel_of("a[0] = a @ b", "ab", False)[1, 1](numbers(3), numbers(1))
    cuda.synchronize()


def store_in_a_short_row():
    kernel_of("a[:] = np.ones(3)", "a", False)[1, 1](numbers(2))
    cuda.synchronize()


@covering(most=2)
@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (reverse_too_much, "copy it first"),
        (add_unlike_rows, "do not broadcast"),
        (multiply_unlike_rows, "inner axes"),
        (store_in_a_short_row, "does not broadcast"),
    ],
)
def test_what_only_a_launch_can_know_ends_it(launch, message, backend):
    assert_traps(launch, message, backend)


@launches
def test_a_row_of_one_element_is_stretched_at_run_time():
    check("a += b; a[:] = b * a + np.ones(3)", False, a=numbers(3), b=numbers(1))


@launches
def test_an_array_with_no_axes():
    body = "a[a.shape] *= 2\na += 1\nu[:] = u * a + a.sum() + (a + 1)"
    check(body, False, a=np.array(2, np.float32), u=U)


@launches
def test_new_arrays():
    body = """
        z, e = np.zeros((2, 3)), np.empty(len(u), u.dtype)
        big = np.ones(1000, np.int32)
        e[:] = u
        z[1] = e + np.zeros_like(u) + np.ones_like(k) + np.full_like(k, 2.5)
        big[k[0]] = 7
        m[:2] = z + np.identity(3)[1:] + big.sum()
        m[2] = np.array((u, e * 2)).sum(0) + np.zeros(u.shape, dtype=bool) + np.zeros(0).sum()
    """
    check(body, u=U, k=K, m=M)


@pytest.mark.parametrize(
    "expression",
    [
        "u * 0.1 + t",
        "u * w[0]",
        "u * np.float64(t)",
        "u + w",
        "u * i",
        "k + 1",
        "k / 2",
        "k * t",
        "k * u",
        "u * 1j",
        "u > 1",
        "h * 0.5 + 2",
        "h * u",
        "np.array([1, 2])",
        "np.array([1, t])",
        "np.zeros(2)",
        "np.outer(k, k)",
        "(k > 0) + (k > 1)",
        "np.outer(k, k).sum(0)",
        "np.outer(k, k).var(0)",
        "np.outer(u, u * 1j).std(0)",
    ],
)
def test_a_result_has_numpys_dtype(expression):
    given = {"u": U, "w": numbers(3, dtype="f8"), "h": numbers(3, dtype="f2"), "k": K}
    given |= {"t": 0.5, "i": 3}
    (kernel,) = kernel_of(f"r = {expression}", given, True).overloads.values()
    wanted = eval(expression, {"np": np} | given)
    found = kernel._type_annotation.typemap["r"]
    assert (found.dtype, found.shape) == (from_dtype(wanted.dtype), wanted.shape)


@launches
def test_under_float32_arrays_stay_narrow():
    body = "u[:] = np.zeros(3) + np.array([0.1, t, 1]) * k / 3 + np.sqrt(k * k) * u.mean()"
    given = {"u": U, "k": K, "t": 0.1}
    kernel = check(body, False, options={"float32": True}, **given)
    assert not fp64(nas.compile(kernel, kernel.signatures[0], cc=(9, 0)))


@launches
@pytest.mark.parametrize("dtype", [np.complex64, np.float16, ml_dtypes.bfloat16, np.uint8])
def test_other_dtypes(dtype):
    a, out = np.array([1, 2, 3], dtype), np.zeros(3, np.complex128)
    a *= dtype(1j if dtype is np.complex64 else 1)
    body = "a += a * 2; out[0], out[1], out[2] = np.vdot(a, a), np.linalg.norm(a), (a + a).sum()"
    kernel_of(body, ["a", "out"], False)[1, 1](a, out)
    np.testing.assert_allclose(abs(out), [126, 126**0.5, 36], 1e-2)


@launches
@covering
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["mean", "average", "var", "std", "nansum"])
def test_a_long_array_of_halves_is_reduced_in_float32(name, dtype):
    a = numbers(4096, dtype=dtype)
    kernel_of(f"out[0] = np.{name}(a)", ["a", "out"], False)[1, 1](a, out := np.zeros(1))
    np.testing.assert_allclose(out, getattr(np, name)(a.astype("f8")), ml_dtypes.finfo(dtype).eps)


@full
@launches
@pytest.mark.parametrize("name", ["average", "sum", "var", "argmin"])
def test_a_reduction_takes_an_axis_with_the_nrt_too(name, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)
    check(f"u[:] = np.{name}(m, axis=0)", False, m=M, u=U)


@launches
@covering
@pytest.mark.parametrize(
    "k", [np.int32([1, 2, 6]) + 10**9, np.int64([-(2**63), 2**63 - 1]), np.int8([-128, 127, 3])]
)
def test_the_spread_of_integers_keeps_its_digits_in_float32(k):
    check("u[:2] = k.var(), k.std()", False, options={"float32": True}, k=k, u=U)


@launches
@either_way
def test_astype_truncates_a_float16(is_static):
    h = np.float16([1.7, 2.5, -1.7, 254.9])
    check("out[:] = h.astype(np.int32)", is_static, h=h, out=np.zeros(4, np.float32))


@launches
def test_a_row_takes_a_tuple_of_mixed_numbers():
    check("m[0] = u[0], 0.5, k[1]; k[:] = 2**24 + 1, u[1], True", False, m=M, u=U, k=K)


@launches
def test_a_field_of_a_record_is_an_array_of_static_shape():
    body = "p[0].v += p[1].v * 2; d = p[0].v - p[1].v; d[0] = 1; p[1]['v'][:] = d"
    points = np.array([(U,), (V,)], [("v", "f4", 3)])
    kernel_of(body, "p", False)[1, 1](points)
    assert points["v"].tolist() == [list(U + 2 * V), [1, *(U + V)[1:]]]


def test_a_field_widens_an_array_only_if_it_is_wide():
    given = {"u": U, "p": np.zeros(1, np.dtype([("narrow", "f4"), ("wide", "f8")], align=True))}
    body = "a, b = u * (p[0].narrow * 0.5), u * (p[0].wide * 0.5)"
    (kernel,) = kernel_of(body, given, True).overloads.values()
    typemap = kernel._type_annotation.typemap
    assert (typemap["a"].dtype, typemap["b"].dtype) == (float32, types.float64)


@launches
def test_the_mean_of_a_small_array_is_stocks():
    given = {"out": np.zeros(1), "u": np.float32([1, 2, 2])}
    kernel_of("out[0] = u.mean()", given, True)[1, 1](*given.values())
    assert given["out"][0] == 5 / 3


def test_an_update_of_a_row_stores_it_once():
    rows = nas.CUDAArray(float32, 2, "C", shape=(None, 3))
    ptx = nas.compile(function_of("a[i] += 1", "ai"), (rows, types.int64)).ptx
    assert (ptx.count("ld.global"), ptx.count("st.global"), ptx.count(".local")) == (3, 3, 0)


@launches
def test_an_extension_keeps_its_own_meaning():
    @overload(np.outer)
    def outer(a, b):
        return (lambda a, b: 42) if a == types.int16[::1] else None

    kernel_of("a[0] = np.outer(a, a)", "a", False)[1, 1](a := np.zeros(2, np.int16))
    assert a[0] == 42


@pytest.mark.parametrize(
    ("body", "is_static", "problem", "fix"),
    [
        ("u + m[0, :2]", True, r"\(3,\) and \(2,\) do not broadcast", "one extent"),
        ("u += m", True, r"shape \(3, 3\) in the shape \(3,\)", "reduce"),
        ("k += 0.5", True, "float64 in an array of int32", "astype"),
        ("m[:2] @ m[:2]", True, "cannot multiply", "inner axes"),
        ("np.cross(u[:2], u[:2])", True, "np.cross", "three"),
        ("np.linalg.norm(u, 1)", True, "Euclidean", "np.abs"),
        ("m.sum(axis=2)", True, "constant below 2", "literal"),
        ("np.array((1j, 2), np.float32)", True, "imaginary part", "real"),
        ("m.sum(axis=(0, 1))", True, "not a tuple", "one axis"),
        ("cuda.atomic.add(u, 0, u * u)", True, "one float32.*1-d array", "sum"),
        ("cuda.stcg(k, 0, m)", False, "one int32.*2-d array", "one element"),
        ("np.zeros(k[0])", True, "run-time size", "cuda.local.array"),
        ("np.zeros(len(u))", False, "run-time size", "cuda.local.array"),
        ("np.zeros(10**6)", True, "local bytes", "from the host"),
        ("np.array([u, m])", True, "shapes differ", "static shape"),
        ("d = u + 1; d += 1", False, "run-time size", "cuda.local.array"),
        ("d = u + 1; d[0] = 1", False, "run-time size", "promise"),
        ("d = u + 1\nfor x in d: pass", False, "run-time size", "promise"),
        ("d = u.copy(); u[0] = 1; m[0] = d", False, "`d`.* may have changed", "promise"),
        ("d = u + 1; cuda.syncthreads(); m[0] = d", False, "barrier", "before"),
        ("d = u + 1\nfor row in m: row += d", False, "may have changed", "before"),
    ],
)
def test_a_refusal_has_its_cause_and_its_remedy(body, is_static, problem, fix):
    given = {"u": U, "m": M, "k": K}
    pattern = f"{problem}.*\n.*line \\d+\nFix: .*{fix}"
    with nas.emulate(), pytest.raises((nas.AddressSpaceError, nas.CompileError), match=pattern):
        kernel_of(body, given, is_static)[1, 1](*given.values())


HELPERS = """
    @device
    def twice(x):
        return 2 * x

    @device
    def clear(a):
        a[0] = 0
        return 1
"""


@launches
def test_a_helper_comes_between_an_expression_and_its_use_unless_it_stores():
    check("m[twice(1)] = (u + v) * twice(u[0]) + twice(u - v)", False, HELPERS, u=U, v=V, m=M)
    with pytest.raises(nas.AddressSpaceError, match="may have changed"):
        check("m[0] = (u + v) * clear(u)", False, HELPERS, u=U, v=V, m=M)
