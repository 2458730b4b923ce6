import numpy as np
import pytest
from numba import cuda, float32, int32, void
from numba.cuda.types import float16

import numba_addrspace as nas
from tests.compiler.test_jit import SIGNATURE, rotate
from tests.support import BUILDS, instructions, opcodes, spaces
from tests.tiers import covering


def test_every_stage():
    code = nas.compile(rotate, SIGNATURE, cc=(9, 0))
    assert "addrspace(3)*" in code.llvm
    assert ".target sm_90a" in code.ptx
    assert "ld.shared" in code.ptx
    assert code.cubin.startswith(b"\x7fELF")
    assert "LDS" in code.sass


@covering(most=1)
@pytest.mark.parametrize("sig", [void(*SIGNATURE), "void(float32[::1], int32)"], ids=str)
def test_forms_of_signature(sig):
    assert instructions(nas.compile(rotate, sig)) == instructions(nas.compile(rotate, SIGNATURE))


def test_a_dispatcher_brings_its_options():
    code = nas.compile(cuda.jit(rotate, launch_bounds=96), SIGNATURE)
    assert ".maxntid 96" in code.ptx
    assert nas.GENERIC not in spaces(code)
    assert nas.GENERIC in spaces(nas.compile(nas.jit(rotate), SIGNATURE, cc=(9, 0), typed=False))


@covering
@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (9, 0), (10, 0)], ids=str)
@pytest.mark.parametrize("options", [{}, {"lto": False}, {"lineinfo": True}], ids=str)
def test_routes_and_architectures(cc, options):
    code = nas.compile(rotate, SIGNATURE, cc=cc, **options)
    assert f"sm_{cc[0]}{cc[1]}" in code.ptx
    assert spaces(code) == {nas.SHARED, nas.GLOBAL}


def test_a_debug_build_keeps_the_space():
    stock, typed = (
        opcodes(nas.compile(rotate, SIGNATURE, typed=typed, debug=True, opt=False))
        for typed in (False, True)
    )
    assert {"LDS", "STS", "LDG", "STG"} <= typed - stock


@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_linked_cuda_source_needs_no_driver(options):
    def kernel(a):
        a[0] = a[1] * a[2]

    assert nas.GLOBAL in spaces(nas.compile(kernel, (float16[::1],), **options))


@pytest.mark.gpu
def test_it_is_the_code_that_a_launch_runs():
    kernel = nas.jit(rotate)
    kernel[1, 32](np.zeros(32, np.float32), np.int32(1))
    assert instructions(kernel) == instructions(nas.compile(rotate, SIGNATURE))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"cc": (9, 5)}, ValueError, r"cc must be one of .*\(9, 0\).*, not \(9, 5\)"),
        ({"cc": 90}, ValueError, "cc must be one of"),
        ({"sig": int32(*SIGNATURE)}, TypeError, "a kernel returns void, not int32"),
        ({"sig": (float32,)}, TypeError, "rotate takes 2 arguments, but the signature has 1"),
        ({"sig": (np.float32, int32)}, TypeError, "invalid type in signature"),
        ({"fn": "rotate"}, TypeError, "expected a Python function"),
        ({"line_info": True}, TypeError, "has no option 'line_info'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nas.compile(**{"fn": rotate, "sig": SIGNATURE} | arguments)


@nas.jit("float32(float32[::1])", device=True)
def generic_callee(a):
    return a[1]


def swaps_and_widens(a, n):
    x, y = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
    for i in range(n):
        y[cuda.threadIdx.x] = generic_callee(x) + x.sum() + x.flat[i]
        cuda.syncthreads()
        x, y = y, x
    a[0] = x[0]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("lto", [True, False])
def test_libnvvm_does_not_hang_on_a_loop_that_swaps_and_widens(lto):
    assert nas.SHARED in spaces(nas.compile(swaps_and_widens, SIGNATURE, lto=lto))
