"""Code that has never heard of our types goes on working."""

import numpy as np
import pytest
from numba import cuda, float32, int32, types
from numba.cuda.extending import (
    intrinsic,
    lower_builtin,
    overload,
    overload_attribute,
    overload_method,
    type_callable,
)

import numba_addrspace as nas
from tests.compiler import foreign
from tests.corpus import Case
from tests.support import build, launches, spaces
from tests.tiers import full

VECTOR = float32[::1]


def by_overload(a): ...


@overload(by_overload, target="cuda")
def _(a):
    return (lambda a: a[1]) if a == VECTOR else None


def by_lowering(a): ...


type_callable(by_lowering)(lambda context: lambda a: float32)


@lower_builtin(by_lowering, VECTOR)
def _(context, builder, signature, args):
    return builder.load(context.make_array(signature.args[0])(context, builder, args[0]).data)


@overload_method(types.Array, "by_method", target="cuda")
def _(a):
    return (lambda a: a[2]) if a == VECTOR else None


@overload_method(types.Array, "in_any_space", target="cuda")
def _(a):
    return lambda a: a[3]


@overload_attribute(types.Array, "by_attribute", target="cuda")
def _(a):
    assert a == VECTOR
    return lambda a: a[0]


def exact_types(a, out):
    tile = cuda.shared.array(4, float32)
    for i in range(4):
        tile[i] = 2 * a[i]
    out[0], out[1], out[2] = by_lowering(tile), by_overload(a=tile), tile.by_method()
    out[2] += tile.by_attribute


def method_of_a_variable_that_widens(a, out):
    tile = cuda.shared.array(4, float32)
    tile[3] = 100
    source = tile
    for i in range(len(out)):
        out[i] = source.in_any_space()
        source = a


A = np.float32([1, 2, 3, 4])
CASES = {
    exact_types: [2, 4, 8],
    method_of_a_variable_that_widens: [100, 4, 4],
}


def test_extensions_that_compare_types_exactly():
    assert nas.SHARED in spaces(build(exact_types, (A, A)))


def test_a_method_is_compiled_for_the_widened_type():
    llvm = build(method_of_a_variable_that_widens, (A, A)).llvm
    assert "load float, float addrspace(3)*" not in llvm
    assert "load float, float*" in llvm


@launches
@pytest.mark.parametrize("kernel", CASES)
def test_extensions_match(kernel):
    Case(kernel, (1, 1), (A, np.zeros(3, np.float32)), {1: np.float32(CASES[kernel])}).check(
        nas.jit
    )


FOREIGN = Case(
    foreign.kernel,
    (1, 1),
    (np.zeros(1, foreign.POINT), A, np.zeros(5, np.int64)),
    {2: np.array([1, 2, 3, 11, 1])},
)


def test_a_module_that_does_not_import_us_sees_stock_types():
    code = build(FOREIGN.kernel, FOREIGN.args)
    assert "12345" not in code.llvm
    assert "load float, float addrspace(3)*" in code.llvm  # in the implementation that it chose


@launches
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
def test_foreign_extensions_match(jit):
    FOREIGN.check(jit)


def test_a_module_that_imports_us_sees_our_types():
    seen = []

    def spy(a): ...

    overload(spy, target="cuda")(lambda a: seen.append(a) or (lambda a: None))

    @intrinsic
    def same_type(context, a):
        return a(a), lambda context, builder, signature, args: args[0]

    def kernel():
        tile = cuda.shared.array(4, float32)
        spy(tile)
        spy(same_type(tile))

    build(kernel, ())
    tile = nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED, shape=(4,))
    assert seen == [tile, nas.SHARED(VECTOR)]


def test_the_struct_is_the_stock_one():
    from numba.cuda.descriptor import cuda_target

    models = cuda_target.target_context.data_model_manager
    assert models[nas.SHARED(VECTOR)].get_value_type() == models[VECTOR].get_value_type()
    assert models[nas.SHARED(VECTOR)].get_type("data") == types.CPointer(float32)


def test_a_lowering_cannot_narrow_by_casting():
    from numba.cuda.descriptor import cuda_target

    context = cuda_target.target_context
    context.refresh()
    assert context.cast(None, "value", nas.SHARED(VECTOR), VECTOR) == "value"
    for source in (VECTOR, nas.GLOBAL(VECTOR)):
        with pytest.raises(Exception, match="Cannot cast"):
            context.cast(None, "value", source, nas.SHARED(VECTOR))


def allocations(a, out, n):
    """Every array made here is on the heap, though it is made from a shared one."""
    tile = cuda.shared.array((2, 2), float32)
    for i in range(4):
        tile.flat[i] = a[i]
    out[0] = np.ascontiguousarray(tile.T)[0, n]
    out[1] = np.asfortranarray(tile)[n, 0]
    out[2] = tile.imag[n, n] + tile.real[n, n]
    out[3] = tile.copy()[0, n] + np.empty_like(tile).size
    out[4] = tile.astype(int32)[n, 0] + tile.flatten()[n] + tile.ravel()[n]
    out[5] = np.fmax(tile, tile.T)[n, 0]


@pytest.fixture
def nrt(monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)


@full
@pytest.mark.usefixtures("nrt")
def test_fresh_allocations_do_not_inherit_the_space():
    assert "NRT_MemInfo_alloc" in build(allocations, (A, A, 1)).llvm


@launches
@pytest.mark.usefixtures("nrt")
def test_fresh_allocations_match_numpy():
    expected = np.float32([3, 3, 4, 6, 7, 3])
    Case(allocations, (1, 1), (A, np.zeros(6, np.float32), 1), {1: expected}).check(nas.jit)
