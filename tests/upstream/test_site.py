"""The interpreters of `make upstream`, which otherwise only a GPU would ever start."""

import os
from pathlib import Path

import pytest

from tests.support import python
from tests.tiers import full

SITE = Path(__file__).parent / "site"
PROGRAM = """if True:
    import sys
    from numba import cuda
    cuda.jit(lambda: None)
    print("numba_addrspace" in sys.modules)
"""


@full
@pytest.mark.parametrize("mode", ["stock", "typed"])
def test_the_first_kernel_installs_our_package_just_when_the_mode_is_typed(mode):
    paths = os.pathsep.join([str(SITE), *filter(None, [os.environ.get("PYTHONPATH")])])
    result = python("-c", PROGRAM, UPSTREAM_MODE=mode, PYTHONPATH=paths)
    assert result.stdout == f"{mode == 'typed'}\n", result.stderr
