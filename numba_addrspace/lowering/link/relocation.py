"""Static shared arrays past 48 KiB, where the assembler allows no more.

The largest move to the front of dynamic shared memory, and each launch adds room for them. The rest
stay static, so that NVVM still knows that they overlap nothing.
"""

import re
from typing import Any, NamedTuple

from cuda.bindings import nvjitlink
from llvmlite import ir

from numba_addrspace._numba import cuda_target
from numba_addrspace._numba.library import forget_ir, target_of
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import STATIC_SHARED_BYTES, VECTOR_BYTES

NATIVE_SINCE = (9, 0)  # from there on, CUDA 13's ptxas allows all. CUDA 12's never does
_NOTE = "_addrspace_relocation"


class Relocation(NamedTuple):
    """The offset of each symbol that has moved, and the bytes and alignment that they take."""

    offsets: tuple[tuple[str, int], ...] = ()
    nbytes: int = 0
    alignment: int = 1


def relocation_of(library: Any) -> Relocation:
    """Return what has moved in a kernel's library."""
    return vars(library).get(_NOTE, Relocation())


def relocate(library: Any) -> None:
    """Move as much as it takes for `library` to assemble."""
    if target_of(library) >= NATIVE_SINCE and nvjitlink.version() >= (13, 0):
        return
    used = set(re.findall(r"[\w$]+", library.get_asm_str()))  # NVVM drops dead arrays
    variables = (value for module in library.modules for value in module.global_values)
    shared = [v for v in variables if getattr(v, "addrspace", None) == AddressSpace.SHARED]
    live = {v.name: v for v in shared if _size(v) and v.name.replace(".", "_$_") in used}
    staying, moving = sorted(live.values(), key=_size), []
    while _most_bytes(staying) > STATIC_SHARED_BYTES:
        moving.append(staying.pop())
    if not moving:
        return

    offsets, end = [], 0
    for variable in moving:
        offsets.append((variable.name, end := end + -end % variable.align))
        end += _size(variable)
    # What is dynamic to the kernel starts behind them, and may have asked for an alignment too.
    alignment = max(VECTOR_BYTES, *(v.align for v in shared if v in moving or not _size(v)))
    vars(library)[_NOTE] = Relocation(tuple(offsets), end + -end % alignment, alignment)
    forget_ir(library)
    library.get_asm_str()


def _most_bytes(variables: list[ir.GlobalVariable]) -> int:
    """Return the room that `variables` take with their padding, in whichever order is worst."""
    alignment = max([VECTOR_BYTES, *(v.align for v in variables)])
    return sum(_size(v) + -_size(v) % alignment for v in variables)


def _size(variable: ir.GlobalVariable) -> int:
    return cuda_target.target_context.get_abi_sizeof(variable.value_type)
