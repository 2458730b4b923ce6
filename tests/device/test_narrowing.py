import textwrap

import numpy as np
import pytest
from numba import cuda, float32, int32, types

import numba_addrspace as nas
from tests.support import build, launches, python, spaces
from tests.tiers import covering

TABLE = np.arange(4, dtype=np.float32) + 30
SIGNATURE = (float32[::1], int32)


def narrows(checked):
    def kernel(a, n):
        x, y = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
        for _ in range(n):
            nas.cast(x, nas.SHARED, checked=checked)[cuda.threadIdx.x] = n
            cuda.syncthreads()
            x, y = y, (a if n == 100 else x)
        a[0] = nas.cast(x, nas.AddressSpace.SHARED, checked)[1]

    return kernel


@covering(most=2)
@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("checked", [False, True])
def test_a_cast_narrows_and_tests_only_if_checked(checked, typed):
    code = nas.compile(narrows(checked), SIGNATURE, typed=typed)
    assert spaces(code) == {nas.SHARED, nas.GLOBAL}
    assert ("isspacep.shared" in code.ptx and "trap;" in code.ptx) == checked


def test_is_in_guards_an_atomic():
    @cuda.jit(device=True)
    def count(bins):
        if nas.is_in(bins, nas.LOCAL):
            bins[0] += 1
        else:
            cuda.atomic.add(bins, 0, 1)

    def kernel(a, n):
        mine = cuda.local.array(1, float32)
        count(mine)
        count(a)
        a[1] = mine[0]

    ptx = nas.compile(kernel, SIGNATURE).ptx
    assert ptx.count(".global.add") == 1
    assert "trap" not in ptx


def test_a_cast_to_generic_forgets_the_space():
    def kernel(a, n):
        nas.cast(cuda.shared.array(32, float32), nas.GENERIC)[n] = 1

    with pytest.raises(nas.AddressSpaceError, match="strict=True forbids"):
        nas.compile(kernel, SIGNATURE, strict=True)


@cuda.jit(device=True)
def locate(a, row):
    row[0], row[1] = nas.is_in(a, nas.GENERIC), nas.is_in(a, nas.GLOBAL)
    row[2], row[3] = nas.is_in(a, nas.SHARED), nas.is_in(a, space=nas.CONSTANT)
    row[4] = nas.is_in(a, nas.LOCAL)
    if nas.is_in(a, nas.SHARED):
        row[5] = nas.cast(a, nas.SHARED)[1]
    elif nas.is_in(a, nas.LOCAL):
        row[5] = nas.cast(a, nas.LOCAL)[1]
    elif nas.is_in(a, nas.CONSTANT):
        row[5] = nas.cast(a, nas.CONSTANT)[1]
    else:
        row[5] = nas.cast(a, nas.GLOBAL)[1]


def locate_all(a, out):
    tile, mine = cuda.shared.array(4, float32), cuda.local.array(4, float32)
    tile[1], mine[1] = 20, 40
    locate(a, out[0, 0])
    locate(tile, out[0, 1])
    locate(TABLE, out[0, 2])
    locate(mine, out[0, 3])
    for i in range(len(a)):
        locate(a if i == 0 else tile if i == 1 else TABLE if i == 2 else mine, out[1, i])


def test_a_cast_behind_is_in_compiles_for_every_space():
    code = build(locate_all, (TABLE, np.zeros((2, 4, 6))))
    assert nas.GENERIC not in spaces(code)


@launches
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit])
def test_is_in_by_type_and_by_address(jit):
    out = np.zeros((2, 4, 6))
    jit(locate_all)[1, 1](np.full(4, 10, np.float32), out)
    expected = np.column_stack([np.ones(4), np.eye(4), [10, 20, 31, 40]])
    np.testing.assert_array_equal(out, [expected, expected])


@pytest.mark.gpu
def test_a_wrong_cast_traps():
    """In a process of its own, because a trap ruins the CUDA context."""
    program = """
        import numpy as np
        import numba_addrspace as nas
        from numba import cuda

        @cuda.jit
        def kernel(a):
            nas.cast(a[:0], nas.LOCAL)
            if a[0]:
                nas.cast(a, nas.SHARED)[0] = 2

        kernel[1, 1](np.zeros(1))
        print("an empty array casts to anything", flush=True)
        kernel[1, 1](np.ones(1))
        print("not stopped")
    """
    result = python("-c", textwrap.dedent(program))
    assert result.stdout == "an empty array casts to anything\n"
    assert "CUDA_ERROR_" in result.stderr


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a, n: nas.cast(a, nas.SHARED).fill(0), "cannot cast `a`, .* GLOBAL .* to SHARED"),
        (lambda a, n: nas.cast(a, n).fill(0), "the space must be a constant such as SHARED"),
        (lambda a, n: nas.cast(a, 2).fill(0), "2 is not an address space"),
        (lambda a, n: nas.cast(a, nas.GLOBAL, n).fill(0), "checked must be True or False"),
        (lambda a, n: a.fill(nas.is_in(n, nas.SHARED)), "is_in takes an array, not int32"),
    ],
)
def test_refusals(kernel, message):
    with pytest.raises(nas.AddressSpaceError, match=message) as error:
        nas.compile(kernel, SIGNATURE)
    assert "candidate implementations" not in str(error.value)


def test_a_generic_array_does_not_narrow_unasked():
    first = nas.jit(float32(nas.SHARED(float32[::1])), device=True)(lambda a: a[0])

    def kernel(a, n):
        a[0] = first(a)

    for typed in (False, True):
        with pytest.raises(nas.AddressSpaceError, match="signature wants SHARED"):
            nas.compile(kernel, SIGNATURE, typed=typed)


def test_of_two_signatures_the_one_for_the_space_is_chosen():
    plain, shared = types.int8(float32[::1]), float32(nas.SHARED(float32[::1]))

    for signatures in ([plain, shared], [shared, plain]):
        first = nas.jit(signatures, device=True)(lambda a: a[0])
        context = first.typingctx
        tile = nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED, shape=(4,))
        for argument, expected in [(tile, shared), (float32[::1], plain), (nas.LOCAL(tile), plain)]:
            chosen = context.resolve_function_type(first._numba_type_, (argument,), {})
            assert chosen.args == expected.args
