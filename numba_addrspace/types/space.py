"""The address space of a type, and the one table of what is legal in each."""

import enum

from numba import types

from numba_addrspace.types.array import AddressSpace  # stored pickles of kernels look for it here
from numba_addrspace.types.errors import Misuse

GENERIC, GLOBAL, SHARED, CONSTANT, LOCAL, CLUSTER = AddressSpace


class Operation(enum.Enum):
    """Something done with memory, and how an error words it."""

    LOAD = "load from"
    STORE = "store to"
    ATOMIC = "use an atomic on"
    HINT = "use a cache hint on"
    ORDER = "order an access to"
    COLLECTIVE = "have a block share"
    ARGUMENT = "launch a kernel with"


LEGAL: dict[Operation, tuple[AddressSpace, ...]] = {
    Operation.LOAD: tuple(AddressSpace),
    Operation.STORE: (GENERIC, GLOBAL, SHARED, LOCAL, CLUSTER),
    Operation.ATOMIC: (GENERIC, GLOBAL, SHARED, CLUSTER),
    Operation.HINT: (GENERIC, GLOBAL),
    Operation.ORDER: (GENERIC, GLOBAL, SHARED, CLUSTER),
    Operation.COLLECTIVE: (GENERIC, GLOBAL, SHARED, CONSTANT, CLUSTER),
    Operation.ARGUMENT: (GENERIC, GLOBAL),
}

_WRITES = (Operation.STORE, Operation.ATOMIC)
_MAKE_WRITABLE = "pass the array to the kernel as an argument, or write to a shared or local copy"
_FIXES = {
    Operation.STORE: _MAKE_WRITABLE,
    Operation.ATOMIC: "use a GLOBAL or SHARED array; a LOCAL one is private, and needs no atomic",
    Operation.HINT: "index it plainly, since only GLOBAL memory takes hints",
    Operation.ORDER: "leave out the order and the scope, since no other thread can write to it",
    Operation.COLLECTIVE: "each thread has its own, so let each call nas.copy or nas.fill",
    Operation.ARGUMENT: "make the parameter GLOBAL or plain, and allocate inside the kernel",
}


def space_of(numba_type: types.Type) -> AddressSpace:
    """Return the space of an array or record type. Stock types are generic."""
    return getattr(numba_type, "addrspace", AddressSpace.GENERIC)


def misuse(operation: Operation, memory: types.Type, verb: str = "is") -> Misuse | None:
    """Return what is wrong with doing `operation` with an array or record type, if anything."""
    space, problem = space_of(memory), f"cannot {operation.value} {Misuse.ARRAY}, which {verb}"
    if space not in LEGAL[operation]:
        is_write = space is CONSTANT and operation in _WRITES
        fix = _MAKE_WRITABLE if is_write else _FIXES[operation]
        return Misuse(f"{problem} in {space.name} memory", fix, memory)
    if operation in _WRITES and isinstance(memory, types.Array) and not memory.mutable:
        fix = "pass a writable array, and let it meet no read-only one in a variable"
        return Misuse(f"{problem} a read-only {space.name} array", fix, memory)
    return None
