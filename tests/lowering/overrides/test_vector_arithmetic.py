"""`cuda.float32x3` and its kin in typed kernels."""

import operator

import numpy as np
import pytest
from numba import cuda, float32
from numba.cuda.extending import overload
from numba.cuda.vector_types import vector_types

import numba_addrspace as nas
from numba_addrspace._numba import CoreTypingError
from tests.analysis.refusals import assert_refused
from tests.support import accesses, build, launches
from tests.tiers import covering

ANY = "u + v; u - v; u * v; -u; +u; abs(u); u * 3; 2 - u; u // v; u % v; u**2; np.cross(u, v)"
EXPRESSIONS = {"f": f"{ANY}; u / v; 1 / u; u * 0.1 + v", "i": f"{ANY}; u / v; u * 0.5; ~u & v << 1"}


@launches
@covering(most=2)
@pytest.mark.parametrize("name", ["float32", "int32", "float64", "int8", "int64"])
def test_operators_are_numpys(name):
    expressions = EXPRESSIONS[name[0]].split("; ")
    source = ["def kernel(a, out):", "u, v = V(a[0], a[1], a[2]), V(a[3], a[4], a[5])"]
    source += [f"r{k} = {e}; out[{k}] = r{k}.x, r{k}.y, r{k}.z" for k, e in enumerate(expressions)]
    source += ["out[-1, 0], out[-1, 1], out[-1, 2] = np.dot(u, v), u @ v, np.linalg.norm(u)"]
    exec("\n  ".join(source), scope := {"V": getattr(cuda, f"{name}x3"), "np": np})

    a, out = np.array([7, -2, 100, 3, 5, -9], name), np.zeros((len(expressions) + 1, 3))
    nas.jit(scope["kernel"])[1, 1](a, out)
    u, v = a.reshape(2, 3)
    wanted = [eval(expression, {"u": u, "v": v, "np": np}) for expression in expressions]
    np.testing.assert_allclose(out, [*wanted, [u @ v, u @ v, np.linalg.norm(u)]], rtol=1e-6)


@cuda.jit(device=True)
def normalised(v):
    return v / np.linalg.norm(v)


def gather(a, out):
    tile, t = cuda.shared.array(32, cuda.float32x4), cuda.threadIdx.x
    mine, rest = cuda.local.array(2, dtype=cuda.float4), nas.shared.dynamic(32, cuda.float32x3)
    tile[t] = cuda.float32x4(a[t, 0], a[t, 1], a[t, 2], a[t, 3])
    rest[t] = cuda.float32x3(t, 0, 0)
    cuda.syncthreads()
    total = cuda.float32x4(0, 0, 0, 0)
    for j in range(32):
        total += (tile[j] - tile[t]) * 0.5
    total -= cuda.float64x4(1, 1, 1, rest[31 - t].x)
    mine[0] = total
    mine[0] *= 2
    unit = normalised(mine[0])
    out[t] = unit.x, unit.y, unit.z, unit.w


@launches
def test_a_loop_accumulates_from_arrays_of_vectors():
    a = np.random.default_rng(0).normal(size=(32, 4)).astype(np.float32)
    nas.jit(gather)[1, 32, 0, 32 * 12](a, out := np.zeros_like(a))
    total = (a.sum(0) - 32 * a) / 2 - [[1, 1, 1, 31 - t] for t in range(32)]
    np.testing.assert_allclose(out, total / np.linalg.norm(total, axis=1)[:, None], atol=1e-5)


def test_a_vector_moves_in_one_instruction_and_stays_in_float32():
    def kernel(out):
        tile, t = cuda.shared.array(32, cuda.float32x4), cuda.threadIdx.x
        tile[t] = cuda.float32x4(out[0], out[1], out[2], out[3]) * 0.1 + 1
        cuda.syncthreads()
        out[t] = np.dot(tile[t ^ 1], tile[t ^ 2])

    code = build(kernel, (np.zeros(32, np.float32),))
    assert accesses(code) == {"LDG", "STG", "LDS.128", "STS.128"}
    assert "f64" not in code.ptx


@overload(operator.mul, target="cuda")
def _complex_product(u, v):
    if u == v == vector_types["uint16x2"]:
        return lambda u, v: cuda.uint16x2(u.x * v.x - u.y * v.y, u.x * v.y + u.y * v.x)
    return None


@launches
def test_an_extensions_operator_comes_first():
    @nas.jit
    def kernel(out):
        w = cuda.uint16x2(3, 1) * cuda.uint16x2(4, 2) + 1
        out[0], out[1] = w.x, w.y

    kernel[1, 1](out := np.zeros(2, np.int32))
    assert out.tolist() == [11, 11]


def divides_in_place(a):
    v = cuda.int32x2(1, 2)
    v /= 2  # here


@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        (lambda a: cuda.float2(1, 2) + cuda.float3(1, 2, 3), "`add` to float32x2 and"),  # here
        (lambda a: np.cross(cuda.int2(1, 2), cuda.int2(1, 2)), "`cross` to int32x2"),  # here
        (lambda a: cuda.float2(1, 2) & 1, "`and` to float32x2 and int64"),  # here
        (lambda a: cuda.float2(1, 2) * 1j, "`mul` to float32x2 and complex128"),  # here
        (lambda a: np.dot(cuda.float2(1, 2), 2), "`dot` to float32x2 and int64"),  # here
        (divides_in_place, "in place, since that gives float64x2"),
    ],
)
def test_refusals(kernel, problem):
    assert_refused(kernel, problem, (float32[::1],))


def test_a_plain_kernel_has_no_such_arithmetic():
    @cuda.jit
    def kernel(a):
        a[0] = (cuda.float2(1, 2) * 2).x

    with nas.emulate(), pytest.raises(CoreTypingError):
        kernel[1, 1](np.zeros(1))
