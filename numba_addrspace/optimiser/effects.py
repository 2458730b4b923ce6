"""What an instruction does besides giving a result, and which memory a pointer may be in."""

import enum
import re

from numba_addrspace.optimiser.ir.sealing import RANGE_TEST
from numba_addrspace.optimiser.ir.ssa import Node, slice_of
from numba_addrspace.types.hardware import SPECIAL_REGISTERS

_REGISTER = "llvm.nvvm.read.ptx.sreg."
_ACCESSES = "load", "store", "atomicrmw", "cmpxchg"
_STATEMENTS = *_ACCESSES, "alloca", "call", "fence", "br", "switch", "ret", "unreachable"

# The callees that touch no array but through a pointer that they are passed.
_ATOMIC = re.compile(r"llvm\.nvvm\.atomic\..*|atom\.relaxed\.gpu\.[\w.]+16 .*")  # or on a half
_COLLECTIVE = re.compile(r"llvm\.nvvm\.(bar|barrier0?|shfl|vote|match)\b.*|activemask\..*|// \w+")
_PRIVATE = re.compile(
    rf"{_REGISTER}.*|llvm\.(?!nvvm\.).*|__nv_\w+|vprintf|__assertfail|{RANGE_TEST}.*"
    r"|_Z(?!.*(P|shfl)).*(6__half|13__nv_bfloat16).*_nbst"  # numba-cuda's C++ that takes no pointer
    r"|nas\.line|assume\..*|frame\..*|keep"  # the emulator's
    r"|mov\.[^[]*|\{ \.reg \.b64 slot;.*"  # the last is how `raises.py` posts an exception
)


class Effect(enum.Enum):
    """How an instruction may order this thread's accesses against those of others."""

    NONE = enum.auto()
    COLLECTIVE = enum.auto()  # with threads of its block
    ATOMIC = enum.auto()
    UNKNOWN = enum.auto()  # a fence, or code that may do anything to any memory


def special_register(value: Node) -> str | None:
    """Return which of the thread's indices and sizes it reads, if any."""
    name = value.operation.removeprefix(_REGISTER)
    return name if name in SPECIAL_REGISTERS else None


def is_pure(value: Node) -> bool:
    """Tell whether it depends on its operands alone, and does nothing. A load may fault."""
    is_known = special_register(value) or value.operation.startswith(RANGE_TEST)
    return value.opcode not in _STATEMENTS or bool(is_known)


def effect_of(value: Node) -> Effect:
    """Classify any instruction."""
    if value.opcode in _ACCESSES:
        if "volatile" in value.flags or value.detail[1].replace(" monotonic", ""):
            return Effect.UNKNOWN
        return Effect.ATOMIC if value.detail[1] else Effect.NONE
    if value.opcode != "call":
        return Effect.UNKNOWN if value.opcode == "fence" else Effect.NONE
    callee = value.detail
    if (
        callee.is_arithmetic
        or "readnone" in callee.attributes
        or _PRIVATE.fullmatch(callee.operation)
    ):
        return Effect.NONE
    if _ATOMIC.fullmatch(value.operation):
        return Effect.ATOMIC
    return Effect.COLLECTIVE if _COLLECTIVE.fullmatch(value.operation) else Effect.UNKNOWN


def pointers_of(value: Node) -> list[Node]:
    """Return those that an instruction may read or write through."""
    if value.opcode in _ACCESSES:
        return [value.operands[value.opcode == "store"]]
    return [x for x in value.operands if x.type.startswith("ptr")] if value.opcode == "call" else []


def origins(value: Node) -> set[Node]:
    """Return what its pointers are offsets from: arguments, variables, or what hides either."""
    pointers = slice_of(pointers_of(value), _derived_from)
    # A constant is null, as a variable is before it is assigned.
    return {x for x in pointers if x.opcode != "constant" and not _derived_from(x)}


def _derived_from(pointer: Node) -> list[Node]:
    if pointer.opcode in ("getelementptr", "addrspacecast", "bitcast"):
        return pointer.operands[:1]
    return pointer.choices if pointer.opcode in ("phi", "select") else []
