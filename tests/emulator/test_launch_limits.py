import numpy as np
import pytest
from numba import cuda, float64

import numba_addrspace as nas
from numba_addrspace.compiler import cubin
from tests.runtime.test_loaded import reloaded
from tests.support import launches


def hungry(a):
    """It keeps 48 doubles in registers."""
    own, i = cuda.local.array(48, float64), cuda.grid(1)
    for k in range(48):
        own[k] = a[k, i]
    for _ in range(int(a[0, i])):
        for k in range(48):
            own[k] = own[k] * own[k - 1] + 1
    for k in range(48):
        a[k, i] = own[k]


SIGNATURE = "void(float64[:, ::1])"
BUILDS = {
    "plain": cuda.jit,
    "typed": nas.jit,
    "blob": lambda *args, **options: reloaded(nas.jit(SIGNATURE, **options)(*args)),
}


@pytest.mark.parametrize("build", BUILDS)
def test_a_block_that_wants_too_many_registers_is_refused(build):
    a = np.zeros((48, 1024))
    with nas.emulate():
        kernel = BUILDS[build](hungry)
        kernel[1, 256](a)
        with pytest.raises(nas.EmulationError, match=r"takes \d+ registers.*=1024") as caught:
            kernel[1, 1024](a)
        BUILDS[build](hungry, launch_bounds=1024)[1, 1024](a)
    assert caught.value.kind == "launch"


@launches
def test_the_largest_block_is_the_drivers():
    kernel, a = cuda.jit(SIGNATURE)(hungry), cuda.to_device(np.zeros((48, 1024)))
    most = kernel.get_max_threads_per_block()
    kernel[1, most](a)
    with pytest.raises(Exception, match=f"at most {most} threads|OUT_OF_RESOURCES"):
        kernel[1, most + 1](a)


@pytest.mark.parametrize("lto", [False, True])
def test_the_registers_in_a_cubin_are_those_that_ptxas_reports(lto):
    code = nas.compile(hungry, SIGNATURE, lto=lto)
    (name,) = (name[6:] for name in cubin.sections(code.cubin) if name.startswith(".text._ZN"))
    assert cubin.registers(code.cubin, name) == code.report().registers > 96
