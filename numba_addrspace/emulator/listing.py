"""All that the emulator needs of a kernel, as plain data. It is stored, so it stays readable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from llvmlite import ir

from numba_addrspace.compiler.dispatch.exceptions import Raise

VERSION = 1  # of what its modules may call, and of how they mark lines
STAND_IN = "nas.meaning."  # stored modules call these names
# An index past its axis moves the pointer this far, so that only an access through it faults.
STRAY = 0x1A2B3C5D << 8
# PTX's directives about a launch. A listing has them among its stand-ins, each with its number.
CLUSTER_BLOCKS, LEAST_BLOCKS = ".reqnctapercluster", ".minnctapersm"
Index = Annotated[int, range(1 << 31)]

_NAMED = {str(t): t for t in (ir.VoidType(), ir.HalfType(), ir.FloatType(), ir.DoubleType())}
_SEQUENCES = {"array": ir.ArrayType, "vector": ir.VectorType}
_BYTE = ir.IntType(8)


class Line(NamedTuple):
    """A line of Python, and what it said, if that was stored."""

    file: str
    line: Index
    source: str


class StandIn(NamedTuple):
    """The function that is named `STAND_IN` and its index, which does what only a GPU can."""

    operation: str  # an intrinsic's name, inline PTX or an opcode
    description: str  # for the error, if it turns out to have no host implementation
    types: tuple[Any, ...]  # of its result, then of its operands, from `spell`

    @property
    def signature(self) -> ir.FunctionType:
        """Its type."""
        result, *operands = map(_read, self.types)
        return ir.FunctionType(result, operands)


@dataclass(frozen=True, eq=False)
class Listing:
    """A kernel in IR that any LLVM takes."""

    version: Annotated[int, (VERSION,)]
    name: str
    symbol: str
    parameters: tuple[str, ...]
    max_threads: int | None
    raises: tuple[Raise, ...] | None
    lines: tuple[Line, ...]  # by the number in a marker
    first_uses: tuple[tuple[str, Index], ...]  # the line of each global variable
    stand_ins: tuple[StandIn, ...]
    modules: tuple[str, ...]

    def directive(self, name: str) -> int:
        """Return the number that the kernel has for one, or else 1."""
        parts = (each.operation.partition(" ") for each in self.stand_ins)
        return next((int(number) for word, _, number in parts if word == name), 1)


def spell(llvm_type: ir.Type) -> Sequence[Any]:
    """Return a type as nested tuples. One that nothing looks into is spelled as a byte."""
    if llvm_type.is_pointer:
        return "pointer", int(llvm_type.addrspace), spell(getattr(llvm_type, "pointee", _BYTE))
    if isinstance(llvm_type, ir.LiteralStructType):
        return "struct", *map(spell, llvm_type.elements)
    for name, kind in _SEQUENCES.items():
        if isinstance(llvm_type, kind):
            return name, llvm_type.count, spell(llvm_type.element)
    return (str(llvm_type),) if str(llvm_type) in _NAMED else ("i", getattr(llvm_type, "width", 8))


def _read(spelled: Sequence[Any]) -> ir.Type:
    match spelled:
        case "pointer", space, pointee:
            return _read(pointee).as_pointer(space)
        case "struct", *elements:
            return ir.LiteralStructType(list(map(_read, elements)))
        case name, count, element:
            return _SEQUENCES[name](_read(element), count)
        case "i", width:
            return ir.IntType(width)
    return _NAMED[spelled[0]]
