"""Fusing products into sums, so that every variant gives the same bits.

libNVVM and ptxas fuse or not by where the two end up, which depends on what is known. So we fuse
before any fact is used, and `rounding.py` keeps them from fusing any more. The exact rules by which
they would have simplified first are here too.
"""

import collections
import math
import re
import struct
from collections.abc import Iterator, Mapping

import numpy as np

from numba_addrspace.optimiser.ir.ssa import FLOATS, Node, Routine, constant, inline_ptx
from numba_addrspace.optimiser.redundancy import eliminate_dead_code

_HALF = re.compile(r"(add|sub|mul)\.f16 \$0, \$1, \$2;")  # as `ir/sealing.py` writes it


def contract(function: Routine) -> None:
    """Decide each fusion as libNVVM mostly would."""
    for block in function.blocks:
        block.instructions = [each for x in block.instructions for each in _shrunk_draw(x)]
    for value in function.instructions():
        if value.opcode == "fptrunc":
            _shrink(value)
        elif _of_halves(value) in ("add", "sub"):
            _fuse_halves(value)
    function.replace(dict(filter(None, map(_simplified, function.instructions()))))
    eliminate_dead_code(function)
    uses = collections.Counter(x for value in function.instructions() for x in value.operands)
    for block in function.blocks:
        block.instructions = [each for x in block.instructions for each in _fused(x, uses)]
    eliminate_dead_code(function)


def _of_halves(value: Node) -> str | None:
    return found[1] if (found := _HALF.fullmatch(value.operation)) else None


def _fuse_halves(total: Node) -> None:
    for position in 0, 1:
        if _of_halves(product := total.operands[position]) == "mul":
            operands, names = [*product.operands, total.operands[1 - position]], ["$1", "$2", "$3"]
            negation = ""
            if _of_halves(total) == "sub":
                negated = 0 if position else 2
                negation, names[negated] = f".reg .b16 t; neg.f16 t, {names[negated]}; ", "t"
            text = f"{{ {negation}fma.rn.f16 $0, {', '.join(names)}; }}"
            total.operands, total.detail = operands, inline_ptx(text, "=h,h,h,h")
            return


def _shrink(cast: Node) -> None:
    """`float32(x * 2.0)` is the same in single precision. libNVVM cannot see that in a call."""
    wide, operands = cast.operands[0], []
    if (wide.type, cast.type) != ("double", "float") or wide.opcode not in ("fadd", "fsub", "fmul"):
        return
    for operand in wide.operands:
        if operand.opcode == "fpext" and operand.operands[0].type == "float":
            operands.append(operand.operands[0])
        elif _is_single(number_of(operand)):
            operands.append(constant("float", operand.detail))
        else:
            return
    cast.become(wide.beside(wide.opcode, "float", *operands))


def _shrunk_draw(cast: Node) -> list[Node]:
    """`cuda.random` makes a `float32` of 53 bits by way of a `float64`, in which nothing rounds."""
    if (cast.opcode, cast.type) != ("fptrunc", "float") or cast.operands[0].opcode != "fmul":
        return [cast]
    converted, scale = cast.operands[0].operands
    if converted.opcode != "uitofp" or number_of(scale) != 2.0**-53:
        return [cast]
    (bits,) = converted.operands
    if bits.opcode != "lshr" or (bits.operands[1].opcode, bits.operands[1].detail) != (
        "constant",
        11,
    ):
        return [cast]
    rounded = cast.beside("uitofp", "float", bits)
    cast.become(cast.beside("fmul", "float", rounded, constant("float", scale.detail)))
    return [rounded, cast]


def number_of(value: Node) -> float:
    """Return the value of a constant, and NaN for anything else."""
    if value.opcode != "constant" or value.detail.isalpha():  # such as "undef"
        return math.nan
    if "x" in value.detail:
        return struct.unpack(">d", bytes.fromhex(value.detail[2:].zfill(16)))[0]
    return float(value.detail)


def _is_single(number: float) -> bool:
    with np.errstate(over="ignore"):
        return float(np.float32(number)) == number


def _simplified(value: Node) -> tuple[Node, Node] | None:
    """Make a product of a division by a power of 2, and return what stands for one by 1."""
    if value.type not in FLOATS or value.opcode not in ("fmul", "fdiv"):
        return None
    x, y = value.operands
    is_power_of_2 = abs(math.frexp(divisor := number_of(y))[0]) == 0.5
    if value.opcode == "fdiv" and is_power_of_2 and 2**-100 < abs(divisor) < 2**100:
        y = constant(value.type, f"0x{struct.pack('>d', 1 / divisor).hex()}")
        value.become(value.beside("fmul", value.type, x, y))
    for factor, other in [(x, y), (y, x)] if value.opcode == "fmul" else []:
        if number_of(factor) == 1:
            return value, other
    return None


def _fused(value: Node, uses: Mapping[Node, int]) -> Iterator[Node]:
    """Yield an instruction, with a difference as a sum, and a sum as an "fma" if it can be one."""
    if value.type in FLOATS and value.opcode in ("fadd", "fsub") and not is_negation(value):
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


def is_negation(value: Node) -> bool:
    """Tell whether it is `-x`, which LLVM 7 writes as a difference."""
    return value.opcode == "fsub" and value.operands[0].detail in ("-0.0", "-0.000000e+00")


def _term(value: Node, is_negative: bool) -> tuple[Node, bool]:
    return _term(value.operands[1], not is_negative) if is_negation(value) else (value, is_negative)
