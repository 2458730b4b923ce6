"""The type rules. They know nothing of LLVM, so that another back end could share them."""

from numba_addrspace.types.array import CUDAArray
from numba_addrspace.types.errors import (
    AddressSpaceError,
    AddressSpaceWarning,
    EmulationError,
    FormatError,
    Location,
    Misuse,
)
from numba_addrspace.types.legality import Operation, misuse
from numba_addrspace.types.record import CUDANestedArray, CUDARecord
from numba_addrspace.types.space import AddressSpace, space_of
from numba_addrspace.types.structure import erase, is_typed, place

__all__ = [
    "AddressSpace",
    "AddressSpaceError",
    "AddressSpaceWarning",
    "CUDAArray",
    "CUDANestedArray",
    "CUDARecord",
    "EmulationError",
    "FormatError",
    "Location",
    "Misuse",
    "Operation",
    "erase",
    "is_typed",
    "misuse",
    "place",
    "space_of",
]
