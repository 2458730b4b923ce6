"""The Python line that each LLVM instruction came from, for the emulator.

`lineinfo=True` would not do. It changes the build, and a device function may have been compiled
without it long before a kernel is emulated. These notes never reach the IR's text.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from numba_addrspace import _numba
from numba_addrspace._numba import numba_ir


class Location(NamedTuple):
    file: str
    line: int


def location_of(instruction: ir.Instruction) -> Location | None:
    """Return where `instruction` came from, unless it is glue that no line asked for."""
    loc = vars(instruction).get("_addrspace_loc")
    return Location(loc.filename, loc.line) if isinstance(loc, numba_ir.loc_types) else None


@_numba.begin_lowering
def _note_locations(stock: Callable[..., None], lower: Any) -> None:
    insert = lower.builder._insert

    def note_and_insert(instruction: ir.Instruction) -> None:
        instruction._addrspace_loc = lower.loc
        insert(instruction)

    lower.builder._insert = note_and_insert
    stock(lower)
