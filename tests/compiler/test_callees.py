"""Typed and plain kernels share device functions, and neither changes what the other gets."""

import re
import textwrap

import numpy as np
import pytest
from numba import cuda, float32, int32, njit
from numba.cuda.extending import register_jitable

import numba_addrspace as nas
from tests.support import instructions, launches, python, spaces
from tests.tiers import full

SIGNATURE = (float32[::1], int32)


def make_kernel(decorate):
    @decorate
    def without_arrays(steps):
        x, y = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
        x[cuda.threadIdx.x] = cuda.threadIdx.x
        for _ in range(steps):
            cuda.syncthreads()
            y[cuda.threadIdx.x] = x[cuda.threadIdx.x - 1]
            x, y = y, x
        return x[cuda.threadIdx.x]

    def kernel(a, steps):
        a[cuda.threadIdx.x] = without_arrays(steps) + a[::2].sum()

    return kernel


DECORATORS = {"device": cuda.jit(device=True), "njit": njit, "jitable": register_jitable}


@full
@pytest.mark.parametrize("decorator", DECORATORS)
def test_the_order_of_compiling_does_not_matter(decorator):
    def compile_in_order(*order):
        kernel = make_kernel(DECORATORS[decorator])
        return {t: nas.compile(kernel, SIGNATURE, cc=(9, 0), typed=t) for t in order}

    stock_first, typed_first = compile_in_order(False, True), compile_in_order(True, False)
    for typed in (False, True):
        assert instructions(stock_first[typed]) == instructions(typed_first[typed])
        assert (nas.GENERIC in spaces(typed_first[typed])) != typed


@full
def test_importing_changes_no_kernel():
    """The whole corpus has the same NVVM IR in a process that never imports the package."""
    program = """
        import gc, sys, types
        gc.set_threshold(50_000)
        import numpy as np
        if sys.argv[1] == "with":
            import numba_addrspace
        else:
            np.row_stack = lambda: None
        from numba import cuda
        from numba.cuda import compiler, dispatcher
        from numba.cuda.typing.typeof import typeof
        from tests.corpus import CASES

        dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(9, 0))
        for name, build in CASES.items():
            case = build()
            args = tuple(map(typeof, case.args))
            library = compiler.compile_cuda(case.kernel, None, args, cc=(9, 0)).library
            print(name, *sorted(map(str, library.modules)))
        assert ("numba_addrspace" in sys.modules) == (sys.argv[1] == "with")
    """
    runs = [
        python("-c", textwrap.dedent(program), package, PYTHONHASHSEED="0")
        for package in ("with", "without")
    ]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr + runs[1].stderr
    # A record is mangled by a serial number that every new type advances.
    listings = {re.sub(r"RecordILi\d+E", "Record", run.stdout) for run in runs}
    assert len(listings) == 1


def test_a_device_function_lists_its_specialisations():
    first = cuda.jit(lambda a: a[0], device=True)
    nas.compile(lambda a, n: a.fill(first(a)), SIGNATURE)
    assert first.signatures == [(nas.GLOBAL(float32[::1]),)]
    assert "addrspace(1)" in first.inspect_llvm(first.signatures[0])


def test_a_typed_device_function_in_a_plain_kernel():
    kernel = make_kernel(nas.jit(device=True))
    code = nas.compile(kernel, SIGNATURE, cc=(9, 0), typed=False)
    assert "ld.shared" in code.ptx
    assert "st.f32" not in code.ptx


SCALE = 2


@pytest.mark.usefixtures("dispatch")
def test_a_function_with_a_signature_keeps_the_globals_of_its_decoration(monkeypatch):
    scaled = cuda.jit("int32(int32)", device=True)(lambda x: x * SCALE + 1000)
    monkeypatch.setitem(globals(), "SCALE", 7777)

    def kernel(a, n):
        a[0] = scaled(n)

    llvm = nas.compile(kernel, SIGNATURE).llvm
    assert "1000" in llvm
    assert "7777" not in llvm


@nas.jit("float32(float32[::1], int32)", device=True)
def eager_recursion(a, depth):
    if depth == 0:
        return a[0]
    mine = cuda.local.array(1, float32)
    mine[0] = a[0] + 1
    return eager_recursion(mine, int32(depth - 1))


def recurses(a, n):
    a[1] = eager_recursion(a, n)


def test_recursion_through_a_plain_signature():
    assert "CALL" in " ".join(instructions(nas.compile(recurses, SIGNATURE)))


@launches
def test_recursion_through_a_plain_signature_matches():
    a = np.float32([10, 0])
    nas.jit(recurses)[1, 1](a, np.int32(2))
    assert a[1] == 12
