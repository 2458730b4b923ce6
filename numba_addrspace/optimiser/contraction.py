"""The same bits from every variant.

libNVVM and ptxas fuse a product into a sum or not, by where the two end up, and they fold constants
by other rules than a GPU computes by. Both depend on what is known. So we fuse before any fact is
used, give every other product and sum its rounding in so many words, and hide operands from them.
"""

import collections
import re
import struct
from collections.abc import Iterator, Mapping

import numpy as np

from numba_addrspace.optimiser.intervals import Interval
from numba_addrspace.optimiser.ranges import Ranges
from numba_addrspace.optimiser.redundancy import eliminate_dead_code
from numba_addrspace.optimiser.ssa import (
    CASTS,
    FLOAT_OPERATORS,
    SHIFTS,
    Callee,
    Module,
    Node,
    Routine,
    constant,
)

_ROUNDED = {
    "float": {"fma": "__nv_fmaf_rn", "fadd": "__nv_fadd_rn", "fmul": "__nv_fmul_rn"},
    "double": {"fma": "__nv_fma_rn", "fadd": "__nv_dadd_rn", "fmul": "__nv_dmul_rn"},
}
_REGISTERS = {"float": "f32 f", "double": "f64 d", "i32": "b32 r", "i64": "b64 l"}
_EXACT = re.compile(
    r"__nv_(fabs|copysign|fmax|fmin|floor|ceil|trunc|rint|is\w+|finite|signbit)[fd]?"
)


def contract(module: Module, function: Routine) -> None:
    """Decide each fusion as libNVVM mostly would."""
    for value in function.instructions():
        if value.opcode == "fptrunc":
            _shrink(value)
    eliminate_dead_code(function)
    uses = collections.Counter(x for value in function.instructions() for x in value.operands)
    for block in function.blocks:
        block.instructions = [each for x in block.instructions for each in _fused(x, uses)]
    eliminate_dead_code(function)

    for value in function.instructions():
        if name := _ROUNDED.get(value.type, {}).get(value.opcode):
            callee = module.library_function(name, value.type, *[value.type] * len(value.operands))
            value.become(value.beside("call", value.type, *value.operands, detail=callee))


def _shrink(cast: Node) -> None:
    """`float32(x * 2.0)` is the same in single precision. libNVVM cannot see that in a call."""
    wide, operands = cast.operands[0], []
    if (wide.type, cast.type) != ("double", "float") or wide.opcode not in ("fadd", "fsub", "fmul"):
        return
    for operand in wide.operands:
        if operand.opcode == "fpext" and operand.operands[0].type == "float":
            operands.append(operand.operands[0])
        elif operand.opcode == "constant" and _is_single(operand.detail):
            operands.append(constant("float", operand.detail))
        else:
            return
    cast.become(wide.beside(wide.opcode, "float", *operands))


def _is_single(text: str) -> bool:
    if text.isalpha():  # such as "undef"
        return False
    number = (
        struct.unpack(">d", bytes.fromhex(text[2:].zfill(16)))[0] if "x" in text else float(text)
    )
    with np.errstate(over="ignore"):
        return float(np.float32(number)) == number


def _fused(value: Node, uses: Mapping[Node, int]) -> Iterator[Node]:
    """Yield an instruction, with a difference as a sum, and a sum as an "fma" if it can be one."""
    if value.type in _ROUNDED and value.opcode in ("fadd", "fsub") and not _is_negation(value):
        terms = [_term(value.operands[0], False), _term(value.operands[1], value.opcode == "fsub")]
        terms.sort(key=lambda term: (term[0].opcode != "fmul", uses[term[0]]))
        (first, is_negative), last = terms
        x, *factor = first.operands if first.opcode == "fmul" else [first]
        signed = []
        for term, is_negated in (x, is_negative), last:
            if is_negated:
                yield (term := value.beside("fsub", value.type, constant(value.type, "-0.0"), term))
            signed.append(term)
        opcode = "fma" if factor else "fadd"
        value.become(value.beside(opcode, value.type, signed[0], *factor, signed[1]))
    yield value


def _is_negation(value: Node) -> bool:
    return value.opcode == "fsub" and value.operands[0].detail in ("-0.0", "-0.000000e+00")


def _term(value: Node, is_negative: bool) -> tuple[Node, bool]:
    return (
        _term(value.operands[1], not is_negative) if _is_negation(value) else (value, is_negative)
    )


def _is_rounded(value: Node) -> bool:
    return value.operation in _ROUNDED.get(value.type, {}).values()


def hide_operands(function: Routine, ranges: Ranges) -> None:
    """Keep libNVVM from folding what it would not fold to the value that a GPU gives.

    That is an approximate function or quotient, a shift by too much, and a float that is too large
    for an integer. The `mov` costs nothing.
    """
    for block in function.blocks:
        instructions = []
        for value in block.instructions:
            hidden = []
            if value.opcode in SHIFTS and value.type in ("i32", "i64"):
                allowed = Interval(0, int(value.type[1:]) - 1)
                hidden = [] if ranges.at(block)(value.operands[1]).within(allowed) else [1]
            elif _is_approximate(value):
                hidden = [n for n, x in enumerate(value.operands) if _may_fold(x)]
            for position in hidden:
                operand = value.operands[position]
                kind, register = _REGISTERS[operand.type].split()
                text = f"mov.{kind} $0, $1;"
                move = Callee(f'asm "{text}", "={register},{register}"', text, "readnone")
                instructions.append(value.beside("call", operand.type, operand, detail=move))
                value.operands[position] = instructions[-1]
            instructions.append(value)
        block.instructions = instructions


def _is_approximate(value: Node) -> bool:
    if value.operation.startswith("__nv_"):
        return not (_is_rounded(value) or _EXACT.fullmatch(value.operation))
    return value.opcode in ("fptosi", "fptoui") or (value.opcode == "fdiv" and bool(value.flags))


def _may_fold(value: Node) -> bool:
    is_opaque = value.opcode == "argument" or _is_rounded(value)
    return value.type in _ROUNDED and not (is_opaque or _is_constant(value))


def _is_constant(value: Node, depth: int = 4) -> bool:
    """Tell whether it is one in the general code, as `math.ceil(2.5)` is. Variants then agree."""
    if value.opcode in CASTS | FLOAT_OPERATORS or value.operation.startswith("__nv_"):
        return depth > 0 and all(_is_constant(x, depth - 1) for x in value.operands)
    return value.opcode == "constant"
