"""What kernels call. All of it also works inside a plain `@cuda.jit`."""

from numba_addrspace.device import const, local, shared
from numba_addrspace.device.narrowing import cast, is_in
from numba_addrspace.device.unrolling import unroll

__all__ = ["cast", "const", "is_in", "local", "shared", "unroll"]
