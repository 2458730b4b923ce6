"""Values that libNVVM and ptxas must not see through, since they would get a result wrong."""

import re
from collections.abc import Iterable

from numba_addrspace.optimiser.contraction import is_rounded
from numba_addrspace.optimiser.effects import is_pure, origins, special_register
from numba_addrspace.optimiser.intervals import Interval
from numba_addrspace.optimiser.ranges import Ranges
from numba_addrspace.optimiser.ssa import SHIFTS, Callee, Node, Routine

_REGISTERS = {"float": "f", "double": "d", "i32": "r", "i64": "l"}
_FLOATS = "float", "double"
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


def sensitive_operands(function: Routine) -> dict[Node, list[int]]:
    """Return the operands that would be folded by other rules than a GPU computes by.

    ptxas folds `lg2.approx` and its kin more exactly than they are computed. libNVVM makes what it
    likes of a shift by too much, or of a float that is too large for an integer. An operand that is
    a constant before any fact is used, as in `math.exp(math.ceil(2.5))`, is one in every variant.
    """
    constants, found = set[Node](), {}
    for value in function.instructions():
        unknown = [n for n, x in enumerate(value.operands) if not _is_in(x, constants)]
        if not unknown and value.operands and _is_function(value):
            constants.add(value)
        elif value.opcode in SHIFTS and value.type in _REGISTERS:
            found[value] = [n for n in unknown if n == 1]
        elif _is_approximate(value):
            found[value] = [n for n in unknown if value.operands[n].type in _FLOATS]
    return found


def hide_constants(function: Routine, sensitive: dict[Node, list[int]], ranges: Ranges) -> None:
    """Hide each of those that may be a constant in this variant. It costs one instruction."""
    varying = _varying(function)
    for block in function.blocks:
        instructions = []
        for value in block.instructions:
            for position in sensitive.get(value, ()):
                operand, register = (
                    value.operands[position],
                    _REGISTERS[value.operands[position].type],
                )
                counts = Interval(0, 31 if register == "r" else 63)
                is_safe = value.opcode in SHIFTS and ranges.at(block)(operand).within(counts)
                if not (is_safe or operand in varying):
                    text = _PLUS_ZERO["fr" if register in "fr" else "dl"]
                    callee = _inline_ptx(text, f"={register},{register}")
                    instructions.append(value.beside("call", operand.type, operand, detail=callee))
                    value.operands[position] = instructions[-1]
            instructions.append(value)
        block.instructions = instructions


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
                callee = _inline_ptx("cvt.u32.u64 $0, $1;", "=r,l")
                value.become(value.beside("call", "i32", wide, detail=callee))


def _inline_ptx(text: str, constraints: str) -> Callee:
    return Callee(f'asm "{text}", "{constraints}"', text, "nounwind readnone")


def _is_in(value: Node, constants: set[Node]) -> bool:
    return value.opcode == "constant" or value in constants


def _is_function(value: Node) -> bool:
    """Tell whether it is a constant if its operands are."""
    return value.opcode != "phi" and (is_pure(value) or value.operation.startswith("__nv_"))


def _is_approximate(value: Node) -> bool:
    if value.operation.startswith("__nv_"):
        return not (is_rounded(value) or _EXACT.fullmatch(value.operation))
    return value.opcode in ("fptosi", "fptoui") or (value.opcode == "fdiv" and bool(value.flags))


def _varying(function: Routine) -> set[Node]:
    """Return the values that no unrolling and no choice of a branch turns into a constant."""
    varying = {*function.arguments, *function.instructions()}

    def varies(value: Node) -> bool:
        chosen: Iterable[Node] = value.operands[value.opcode == "select" :]
        if value.opcode in ("phi", "select"):
            return all(x in varying for x in chosen)
        if value.opcode == "load":  # from a table or a local array, at an index that may be known
            is_private = value.operands[0].type == "ptr addrspace(4)" or any(
                x.opcode == "alloca" for x in origins(value)
            )
            return not is_private
        is_input = special_register(value) or not _is_function(value)
        return bool(is_input) or any(x in varying for x in value.operands)

    size = 0
    while size != (size := len(varying)):  # from the best case down, or a loop would know nothing
        for value in function.instructions():
            if value in varying and not varies(value):
                varying.remove(value)
    return varying
