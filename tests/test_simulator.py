"""Programs that use the package run under NUMBA_ENABLE_CUDASIM=1."""

import textwrap

from tests.support import python


def simulate(program):
    result = python("-c", textwrap.dedent(program), NUMBA_ENABLE_CUDASIM="1")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_allocators_and_narrowing():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        from numba import cuda, float32
        from tests.device import test_allocation, test_narrowing

        nas.install()
        test_allocation.EXPLICIT.check(nas.jit(lineinfo=True, launch_bounds=32))
        test_allocation.EXPLICIT.check(nas.jit((nas.GLOBAL(float32[::1]),)))
        test_narrowing.test_is_in_by_type_and_by_address(lambda f: nas.jit(cuda.jit(f)))
        nas.uninstall()
        print(all(hasattr(nas, name) for name in nas.__all__))
    """)
    assert output == "True\n"


def test_refusals():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        import pytest
        from numba_addrspace.cli import main

        with pytest.raises(nas.AddressSpaceError, match="cannot cast a GLOBAL array to SHARED"):
            nas.jit(lambda a: nas.cast(a, nas.SHARED))[1, 1](np.zeros(1))
        with pytest.raises(NotImplementedError, match="unset NUMBA_ENABLE_CUDASIM"):
            nas.compile(lambda: None, ())
        with pytest.raises(NotImplementedError, match="unset NUMBA_ENABLE_CUDASIM"):
            nas.emulate()
        with pytest.raises(NotImplementedError, match="inside a kernel"):
            nas.shared.array(4, np.float32)
        print(main(["demo"]))
    """)
    assert output == "2\n"
