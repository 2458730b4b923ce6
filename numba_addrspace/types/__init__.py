"""The type rules. They know nothing of LLVM, so that another back end could share them."""

from numba_addrspace.types.array import AddressSpace, CUDAArray
from numba_addrspace.types.errors import (
    AddressSpaceError,
    AddressSpaceWarning,
    CompileError,
    EmulationError,
    FormatError,
    KernelError,
    Location,
    Misuse,
)
from numba_addrspace.types.record import CUDANestedArray, CUDARecord
from numba_addrspace.types.space import Operation, misuse, space_of
from numba_addrspace.types.structure import erase, is_typed, place

__all__ = [
    "AddressSpace",
    "AddressSpaceError",
    "AddressSpaceWarning",
    "CUDAArray",
    "CUDANestedArray",
    "CUDARecord",
    "CompileError",
    "EmulationError",
    "FormatError",
    "KernelError",
    "Location",
    "Misuse",
    "Operation",
    "erase",
    "is_typed",
    "misuse",
    "place",
    "space_of",
]
