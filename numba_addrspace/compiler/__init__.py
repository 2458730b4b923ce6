"""Switching typing on. Importing this package hooks it into numba-cuda's compiler."""

from numba_addrspace.compiler import (
    arrays,
    callees,
    checks,
    concurrency,
    debug_builds,
    diagnostics,
    kernels,
    orphans,
    typing,
    while_tests,
)
from numba_addrspace.compiler.copy_plans import plan_copy
from numba_addrspace.compiler.decorator import jit
from numba_addrspace.compiler.mode import install, uninstall

__all__ = ["install", "jit", "plan_copy", "uninstall"]
