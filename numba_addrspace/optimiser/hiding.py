"""Values that libNVVM and ptxas must not see through, since they would get a result wrong."""

import math
import re

from numba_addrspace.optimiser.constancy import Literals, surely_varies
from numba_addrspace.optimiser.contraction import number_of
from numba_addrspace.optimiser.intervals import Interval, Lookup
from numba_addrspace.optimiser.ir.ssa import (
    FLOATS,
    SHIFTS,
    WIDTHS,
    Module,
    Node,
    Routine,
    inline_ptx,
)
from numba_addrspace.optimiser.ranges import Ranges

_MOST_UNROLLED = 4000  # instructions
_REGISTERS = {"float": "f", "double": "d", "i32": "r", "i64": "l"}
# These use none of the special function unit's approximations, or round correctly all the same.
_EXACT = re.compile(
    r"__nv_(fabs|copysign|fmax|fmin|floor|ceil|trunc|rint|is\w+|finite|signbit|fmod)[fd]?"
    r"|__nv_(sqrt|sinf|cosf|logf)"
)
# No grid is 65,536 blocks deep, which ptxas does not know.
_ZERO = "mov.u32 z, %nctaid.z; shr.u32 z, z, 16;"
_PLUS_ZERO = {
    "fr": f"{{ .reg .b32 z; {_ZERO} xor.b32 $0, $1, z; }}",
    "dl": f"{{ .reg .b32 z, low, high; {_ZERO} mov.b64 {{low, high}}, $1; xor.b32 low, low, z; "
    "mov.b64 $0, {low, high}; }",
}


def sensitive_operands(
    module: Module, function: Routine, literals: Literals
) -> dict[Node, list[int]]:
    """Return the operands that one variant could have folded by other rules than a GPU computes by.

    ptxas folds `lg2.approx` and its kin more exactly than they are computed. libNVVM makes what it
    likes of a shift by too much, or of a float that is too large for an integer.
    """
    found = {}
    for value in function.instructions():
        if value.opcode in SHIFTS and value.type in _REGISTERS:
            found[value] = [1]
        elif value.opcode in ("fptosi", "fptoui"):
            (number,) = value.operands
            found[value] = [0] * bool(number not in literals or literals.loops_behind(number))
        elif _is_approximate(value):
            floats = ((n, x) for n, x in enumerate(value.operands) if x.type in FLOATS)
            found[value] = [n for n, x in floats if not _always_folds(module, x, literals)]
    return found


def _always_folds(module: Module, value: Node, literals: Literals) -> bool:
    """A literal does, once we have asked for its loops to be unrolled in every variant."""
    if value not in literals:
        return False
    loops = literals.loops_behind(value)
    size = sum(len(block.instructions) for block in {b for body, _ in loops.values() for b in body})
    if size * math.prod(trips for _, trips in loops.values()) > _MOST_UNROLLED:
        return False
    for header, (body, _) in loops.items():
        hint = module.new_loop_hint("llvm.loop.unroll.full")
        for latch in (block for block in body if header in block.successors):
            latch.instructions[-1].metadata.setdefault("llvm.loop", hint)
    return True


def hide_constants(
    function: Routine, sensitive: dict[Node, list[int]], ranges: Ranges, varying: set[Node]
) -> None:
    """Hide each of those that may be a constant in this variant. It costs one instruction."""
    for block in function.blocks:
        instructions = []
        for value in block.instructions:
            for position in sensitive.get(value, ()):
                operand = value.operands[position]
                register = _REGISTERS.get(operand.type)
                if register and not _is_harmless(value, operand, ranges.at(block), varying):
                    text = _PLUS_ZERO["fr" if register in "fr" else "dl"]
                    callee = inline_ptx(text, f"={register},{register}")
                    instructions.append(value.beside("call", operand.type, operand, detail=callee))
                    value.operands[position] = instructions[-1]
            instructions.append(value)
        block.instructions = instructions


def _is_harmless(user: Node, operand: Node, range_of: Lookup, varying: set[Node]) -> bool:
    """Tell whether it is never a constant, or never one for which its user is undefined."""
    if user.opcode in SHIFTS:
        counts = Interval(0, WIDTHS[user.type] - 1)
        return range_of(operand).within(counts) or surely_varies(operand, varying)
    if user.opcode == "fptosi" and user.type in WIDTHS and operand not in varying:
        return _magnitude(operand, range_of) < 2 ** (WIDTHS[user.type] - 2)
    return operand in varying


def _magnitude(value: Node, range_of: Lookup, depth: int = 6) -> float:
    """Bound a float that comes of integers and constants, but for rounding. NaN is no bound."""
    if value.opcode == "sitofp" and value.operands[0].type in WIDTHS:
        return max(map(abs, range_of(value.operands[0])))
    if not depth or value.opcode not in ("fpext", "fptrunc", "fadd", "fsub", "fmul", "fma", "fdiv"):
        return abs(number_of(value))
    x, *others = (_magnitude(operand, range_of, depth - 1) for operand in value.operands)
    if value.opcode == "fdiv":
        return x / (abs(number_of(value.operands[1])) or math.nan)
    return x * others[0] + sum(others[1:]) if value.opcode in ("fmul", "fma") else x + sum(others)


def hide_truncations(function: Routine) -> None:
    """Keep libNVVM from turning a `min` or `max` of two low halves into a choice of 64-bit words.

    If that is then sign-extended, the ptxas of CUDA 13.0 and 13.5 keeps only 16 bits of it. Delete
    this when tests/optimiser/test_hiding.py finds that fixed in every toolkit that we support.
    """
    for value in function.instructions():
        if (value.opcode, value.type) == ("trunc", "i32") and value.operands[0].type == "i64":
            (wide,) = value.operands
            if wide.opcode == "load" and wide.operands[0].type == "ptr addrspace(4)":
                half = Node("load", "i32", [*wide.operands], wide.detail, metadata=value.metadata)
                value.become(half)  # which can still fold, if a table's index turns into a constant
            elif wide.opcode not in ("sext", "zext", "constant"):
                callee = inline_ptx("cvt.u32.u64 $0, $1;", "=r,l")
                value.become(value.beside("call", "i32", wide, detail=callee))


def _is_approximate(value: Node) -> bool:
    if value.operation.startswith("__nv_"):
        return not _EXACT.fullmatch(value.operation)
    return value.opcode == "fdiv" and bool(value.flags)
