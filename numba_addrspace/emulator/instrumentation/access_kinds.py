"""The kind of each access, which depends on what becomes of the value that it reads."""

import re
from collections.abc import Callable, Iterator

from numba_addrspace.emulator.instrumentation.printed_ir import (
    ACCESSES,
    Printed,
    PrintedFunction,
    is_arithmetic,
    is_inert,
    values_in,
)
from numba_addrspace.emulator.machine.state import AccessKind

# To relax a bound with one of these is right even if the operand came from a stale load.
_RELAXES = re.compile(r"[uf]?(min|max) |___numba_atomic_\w+(min|max)")


def access_kinds(function: PrintedFunction, defined: set[str]) -> dict[Printed, AccessKind]:
    """`defined` has the names of the module's functions."""
    live = _needed(function, defined, lambda instruction: instruction.values)
    data = _needed(function, defined, _as_data)
    spins = {
        instruction
        for header, labels in function.loops.items()
        if function.blocks[header][0].opcode != "phi"
        and all(is_inert(each, defined) for label in labels for each in function.blocks[label])
        for label in labels
        for instruction in function.blocks[label]
    }

    def kind(access: Printed) -> AccessKind:
        first = access.operands[0]
        match access.opcode:
            case "load" if first.startswith(("atomic ", "volatile ")):
                return AccessKind.OBSERVE if first.startswith("atomic ") else AccessKind.POLL
            case "load" if first.startswith("["):
                return AccessKind.RECORD
            case "load":  # a compiler may hoist the load out of a loop that does nothing else
                is_test = access.result not in data and access not in spins
                return AccessKind.TEST if is_test else AccessKind.LOAD
            case "store":
                is_plain = not first.startswith(("atomic ", "volatile "))
                return AccessKind.STORE if is_plain else AccessKind.EXCHANGE
            case "cmpxchg":
                return AccessKind.SWAP
        if access.result in live:
            return AccessKind.ATOMIC
        return AccessKind.EXCHANGE if first.startswith("xchg ") else AccessKind.REDUCE

    return {each: kind(each) for each in function.instructions() if each.opcode in ACCESSES}


def _as_data(instruction: Printed) -> list[str]:
    """Return those of its operands that do more than steer it."""
    match instruction.opcode:
        case "br" | "switch":
            return []
        case "select":
            return values_in(", ".join(instruction.operands[1:]))
        case "call" if instruction.callee == "nas.call_python":
            return []
        case "atomicrmw" | "call" if _RELAXES.match(instruction.callee or instruction.rest):
            return values_in(instruction.operands[0])
    return instruction.values


def _needed(
    function: PrintedFunction, defined: set[str], inputs: Callable[[Printed], list[str]]
) -> set[str]:
    """Return the values that are the `inputs` of an effect, or of such a value."""

    def effects() -> Iterator[Printed]:
        for each in function.instructions():
            is_call = each.opcode == "call" and not is_arithmetic(each, defined)
            if is_call or not each.result or each.opcode in ACCESSES:
                yield each

    needed, pending = set[str](), [value for each in effects() for value in inputs(each)]
    while pending:
        if (value := pending.pop()) not in needed and value in function.definitions:
            needed.add(value)
            pending += inputs(function.definitions[value])
    return needed
