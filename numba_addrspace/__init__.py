"""Address spaces, static shapes and alignment in numba-cuda's array types."""

import typing as _typing

from numba_addrspace import _numba, algorithms
from numba_addrspace._version import __version__
from numba_addrspace.types import (
    AddressSpace,
    AddressSpaceError,
    AddressSpaceWarning,
    CompileError,
    CUDAArray,
    EmulationError,
    FormatError,
    KernelError,
)
from numba_addrspace.types.copies import CopyPlan
from numba_addrspace.types.space import CLUSTER, CONSTANT, GENERIC, GLOBAL, LOCAL, SHARED

if _typing.TYPE_CHECKING or not _numba.SIMULATOR:
    from numba_addrspace._numba import bfloat16
    from numba_addrspace._version_1 import first_matmul as _first_matmul
    from numba_addrspace._version_1 import first_plans as _first_plans
    from numba_addrspace._version_1 import first_sorts as _first_sorts
    from numba_addrspace.compiler import install, jit, plan_copy, uninstall
    from numba_addrspace.compiler.constants.constexpr import constexpr
    from numba_addrspace.device import *
    from numba_addrspace.inspection.compiled import Compiled, compile
    from numba_addrspace.inspection.report import Report, report
    from numba_addrspace.runtime import dispatchers as _dispatchers
    from numba_addrspace.runtime.abi.tensor_maps import TensorMap
    from numba_addrspace.runtime.autotuning.tuner import autotune
    from numba_addrspace.runtime.contexts import Context, Resources
    from numba_addrspace.runtime.emulation import emulate
    from numba_addrspace.runtime.recording import record
    from numba_addrspace.runtime.serialization import deserialize, serialize


__all__ = [
    "CLUSTER",
    "CONSTANT",
    "GENERIC",
    "GLOBAL",
    "LOCAL",
    "SHARED",
    "AddressSpace",
    "AddressSpaceError",
    "AddressSpaceWarning",
    "CUDAArray",
    "CompileError",
    "Compiled",
    "Context",
    "CopyPlan",
    "EmulationError",
    "FormatError",
    "KernelError",
    "Report",
    "Resources",
    "TensorMap",
    "__version__",
    "aligned",
    "atomic",
    "autotune",
    "bfloat16",
    "block",
    "cast",
    "cluster",
    "compile",
    "const",
    "constexpr",
    "copy",
    "deserialize",
    "emulate",
    "fence",
    "fill",
    "fragment",
    "from_words",
    "install",
    "is_in",
    "jit",
    "load",
    "load_async",
    "local",
    "map",
    "mma",
    "partial",
    "plan_copy",
    "prefetch",
    "record",
    "report",
    "serialize",
    "shared",
    "store",
    "tma",
    "to_words",
    "uninstall",
    "unroll",
    "warp",
    "warpgroup",
]

if _numba.SIMULATOR:  # which has its own version of each name that needs the compiler
    from numba_addrspace import _simulator

    globals().update({name: getattr(_simulator, name) for name in set(__all__) - set(globals())})
