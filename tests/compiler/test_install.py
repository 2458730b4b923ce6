import sys
import warnings

import numpy as np
import pytest
from numba import cuda, float32, vectorize
from numba.core.errors import NumbaError
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from tests.compiler.test_jit import SIGNATURE, VECTOR, check_launch, is_typed, rotate
from tests.support import BUILDS, assert_traps, launches, spaces
from tests.tiers import full

pytestmark = pytest.mark.usefixtures("dispatch")


def test_kernels_compiled_in_between_are_typed():
    before, during, after = (cuda.jit(rotate) for _ in range(3))
    assert not is_typed(before)
    nas.install()
    nas.install()
    try:
        assert is_typed(during)
        assert not is_typed(before)
        assert nas.GENERIC in spaces(nas.compile(rotate, SIGNATURE, cc=(9, 0), typed=False))
    finally:
        nas.uninstall()
    nas.uninstall()
    assert is_typed(during)
    assert not is_typed(after)


@pytest.mark.usefixtures("installed")
def test_a_device_function_with_a_signature_is_typed_when_decorated():
    helper = cuda.jit(SIGNATURE, device=True)(rotate)
    assert "addrspace(3)* %" in helper.inspect_llvm(SIGNATURE)


@launches
@pytest.mark.usefixtures("installed")
def test_launches():
    check_launch(cuda.jit(rotate)[1, 32])

    @vectorize(["float32(float32)"], target="cuda")
    def double(x):
        return 2 * x

    np.testing.assert_array_equal(double(np.float32([1, 2])), [2, 4])


@intrinsic
def breaks_on_subclasses(context, array):
    def lower(context, builder, signature, args):
        if signature.args[0] != VECTOR:
            raise RuntimeError("an extension's own bug")
        return context.get_constant(float32, 1)

    return float32(array), lower


def uses_the_extension(a):
    a[0] = breaks_on_subclasses(a)


@pytest.mark.usefixtures("installed")
def test_install_falls_back_with_a_warning():
    with pytest.warns(nas.AddressSpaceWarning, match="uses_the_extension.*own bug") as caught:
        kernel = cuda.jit((VECTOR,))(uses_the_extension)
    assert caught[0].filename == __file__
    assert "CUDAArray" not in kernel.inspect_llvm((VECTOR,))


@pytest.mark.usefixtures("installed")
def test_jit_never_falls_back():
    with pytest.raises(RuntimeError, match="own bug"):
        nas.jit((VECTOR,))(uses_the_extension)


@pytest.mark.usefixtures("installed")
def test_misuse_never_falls_back():
    @cuda.jit(device=True)
    def helper(bins):
        cuda.atomic.add(bins, 0, 1)

    def kernel(a):
        helper(cuda.local.array(4, float32))

    with pytest.raises(nas.AddressSpaceError, match="atomic"):
        cuda.jit((VECTOR,))(kernel)


@pytest.mark.usefixtures("installed")
def test_a_kernel_that_stock_refuses_too_gets_stocks_error_alone():
    with warnings.catch_warnings():
        warnings.simplefilter("error", nas.AddressSpaceWarning)
        with pytest.raises(NumbaError, match=r"'nothing' of type array\(float32, 1d, C\)"):
            cuda.jit((VECTOR,))(lambda a: a.nothing())


@cuda.jit(device=True)
def bump(a, is_shared):
    if is_shared:
        cuda.atomic.add(a, 0, 1)
    else:
        a[0] += 1


def bump_a_local_array(is_shared=True):
    def kernel(out, flag):
        mine = cuda.local.array(1, float32)
        mine[0] = 0
        bump(mine, flag)
        out[0] = mine[0]

    nas.install()
    with pytest.warns(nas.AddressSpaceWarning, match="must never reach this misuse.*atomic"):
        cuda.jit(kernel)[1, 1](out := np.zeros(1, "f4"), is_shared)
    return out


@pytest.mark.usefixtures("installed")
def test_a_misuse_that_a_flag_skips_warns_and_traps_only_if_it_is_reached(backend):
    assert bump_a_local_array(False) == 1
    assert_traps(bump_a_local_array, "atomic", backend)


def overrun(out, flag):
    if flag:
        cuda.shared.array(4, float32)[7] = 1
    out[0] = 1


def misfit(out, flag):
    if flag:
        cuda.local.array(3, float32)[:] = cuda.shared.array(4, float32)
    out[0] = 1


def fractional_index(out, flag):
    if flag:
        cuda.atomic.add(out, out[0] / 1, 1)
    out[0] = 1


def either(out, flag):
    cuda.atomic.add((out, cuda.local.array(1, float32))[flag], 0, 1)


@launches
@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("build", ["lto", "debug"])
@pytest.mark.parametrize(
    ("function", "raised"),
    [(overrun, None), (misfit, ValueError), (fractional_index, None), (either, None)],
)
def test_a_misuse_that_is_not_reached_does_nothing(function, raised, build):
    kernel, out = cuda.jit(function, **BUILDS[build]), np.zeros(1, "f4")
    with pytest.warns(nas.AddressSpaceWarning, match="must never reach"):
        kernel[1, 1](out, 0)
    assert out == 1
    if raised and build == "debug":
        with pytest.raises(raised):
            kernel[1, 1](out, 1)


@full
@launches
@pytest.mark.usefixtures("installed")
def test_a_debug_build_raises_for_a_slice_that_does_not_fit():
    @cuda.jit(**BUILDS["debug"])
    def kernel(a, b):
        a[:] = b

    with pytest.raises(ValueError, match="cannot assign"):
        kernel[1, 1](np.zeros(3), np.zeros(2))


@pytest.mark.parametrize("typed", [False, True])
def test_calls_nest_as_deep_as_in_stock(typed):
    """Stock's limit is 43 from the top of a script, and less under pytest's own frames."""

    def calling(helper):
        return cuda.jit(lambda x: helper(x) + 1, device=True)

    helper = cuda.jit(lambda x: x, device=True)
    for _ in range(38):
        helper = calling(helper)

    def kernel(a):
        a[0] = helper(a[0])

    limit = sys.getrecursionlimit()
    assert nas.compile(kernel, (VECTOR,), typed=typed).ptx
    assert sys.getrecursionlimit() == limit
