"""Switching typing on. Importing this package hooks it into numba-cuda's compiler."""

from numba_addrspace.compiler import (
    callees,
    captures,
    checks,
    debug_builds,
    extensions,
    folding,
    forks,
    haste,
    inference,
    integers,
    kernels,
    literals,
    operators,
    orphans,
    promotion,
    record_typing,
    recursion,
    streams,
)
from numba_addrspace.compiler.decorator import jit
from numba_addrspace.compiler.mode import install, uninstall
from numba_addrspace.compiler.offline import Compiled, compile
from numba_addrspace.compiler.plans import plan_copy
from numba_addrspace.compiler.reports import report

__all__ = [
    "Compiled",
    "callees",
    "captures",
    "checks",
    "compile",
    "debug_builds",
    "extensions",
    "folding",
    "forks",
    "haste",
    "inference",
    "install",
    "integers",
    "jit",
    "kernels",
    "literals",
    "operators",
    "orphans",
    "plan_copy",
    "promotion",
    "record_typing",
    "recursion",
    "report",
    "streams",
    "uninstall",
]
