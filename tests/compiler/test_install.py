import warnings

import numpy as np
import pytest
from numba import cuda, float32, vectorize
from numba.core.errors import NumbaError
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from tests.compiler.test_jit import SIGNATURE, VECTOR, check_launch, is_typed, rotate
from tests.support import launches, spaces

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
