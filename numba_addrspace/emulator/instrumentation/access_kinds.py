"""The kind of each access, which depends on what becomes of the value that it reads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from numba_addrspace.emulator.instrumentation.printed_ir import (
    ACCESSES,
    Printed,
    PrintedFunction,
    is_arithmetic,
    values_in,
)
from numba_addrspace.emulator.machine.state import AccessKind

# To relax a bound with one of these is right even if the operand came from a stale load.
_RELAXES = re.compile(r"[uf]?(min|max) ")
_WAITS = {"nas.barrier", "nas.grid_barrier", "nas.cluster_barrier", "nas.named_barrier"}


def access_kinds(function: PrintedFunction, defined: set[str]) -> dict[Printed, AccessKind]:
    """`defined` has the names of the module's functions."""
    live = _needed(function, defined, lambda instruction: instruction.values)
    data = _needed(function, defined, _as_data)
    tests = _tests(function, defined, live, data)

    def kind(access: Printed) -> AccessKind:
        first = access.operands[0]
        match access.opcode:
            case "load" if first.startswith(("atomic ", "volatile ")):
                return AccessKind.OBSERVE if first.startswith("atomic ") else AccessKind.POLL
            case "load" if first.startswith("["):
                return AccessKind.RECORD
            case "load":
                return AccessKind.TEST if access in tests else AccessKind.LOAD
            case "store":
                is_plain = not first.startswith(("atomic ", "volatile "))
                return AccessKind.STORE if is_plain else AccessKind.EXCHANGE
            case "cmpxchg":
                return AccessKind.SWAP
        if access.result in live:
            return AccessKind.ATOMIC
        return AccessKind.EXCHANGE if first.startswith("xchg ") else AccessKind.REDUCE

    return {each: kind(each) for each in function.instructions() if each.opcode in ACCESSES}


def _tests(
    function: PrintedFunction, defined: set[str], live: set[str], data: set[str]
) -> set[Printed]:
    """Return the loads that only steer, and that come before a write to their array.

    Those are the look before a flag is set or a bound is relaxed, which copes with a stale value.
    A spin is not one. A compiler may hoist its load, and ptxas lets no other lane run meanwhile.
    """
    placed = [(label, each) for label in function.order for each in function.blocks[label]]
    last_write = dict[str | None, int]()  # by array
    in_loop = defaultdict[str | None, set[str | None]](set)  # the arrays written, and the callees
    for number, (label, each) in enumerate(placed):
        found = [function.base(pointer) for pointer in _written(each, defined)]
        last_write |= dict.fromkeys(found, number)
        if found or each.callee in _WAITS:
            in_loop[function.innermost_loop(label)].update(found or [each.callee])

    def is_test(number: int, label: str, load: Printed) -> bool:
        array, loop = function.base(load.address), function.innermost_loop(label)
        beside = in_loop[loop] if loop else set()
        state = (x.result for x in function.blocks[loop or label] if x.opcode == "phi")
        if loop and beside <= _WAITS and live.isdisjoint(state):
            return False
        # A function that it returns to may write, and so may a pointer that cannot be traced.
        if array is None or function.name != "nas.kernel":
            return True
        repeats = not beside & _WAITS and beside & {array, None}
        return bool(repeats) or max(last_write.get(array, 0), last_write.get(None, 0)) > number

    return {
        each
        for number, (label, each) in enumerate(placed)
        if each.opcode == "load" and each.result not in data and is_test(number, label, each)
    }


def _written(instruction: Printed, defined: set[str]) -> list[str]:
    if instruction.callee in defined:
        return [each for each in instruction.operands if each.startswith("ptr")]
    is_write = instruction.opcode in ACCESSES and instruction.opcode != "load"
    return [instruction.address] * is_write


def _as_data(instruction: Printed) -> list[str]:
    """Return those of its operands that do more than steer it."""
    match instruction.opcode:
        case "br" | "switch":
            return []
        case "select":
            return values_in(", ".join(instruction.operands[1:]))
        case "call" if instruction.callee == "nas.call_python":
            return []
        case "or" if len(instruction.values) == 1:  # it sets a bit, whatever was there
            return []
        case "cmpxchg":  # which is how a minimum or a maximum of floats is made
            return values_in(instruction.address)
        case "atomicrmw" if _RELAXES.match(instruction.rest):
            return values_in(instruction.address)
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
