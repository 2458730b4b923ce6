"""PTX: its instructions, and those that touch memory."""

import itertools
import re
from collections.abc import Iterator

from numba_addrspace.inspection.instruction import Instruction, MemoryInstruction
from numba_addrspace.lowering.ptx.primitives import WINDOWS
from numba_addrspace.types import AddressSpace, Location

_OPS = {"ld": "load", "ldu": "load", "st": "store", "atom": "atomic", "red": "atomic", "cp": "load"}
_OPS |= {"ldmatrix": "load", "stmatrix": "store"}
_SPACES = {name: space for space, name in WINDOWS.items()}

# Inline PTX can put several statements on a line, inside braces.
_INSTRUCTION = re.compile(
    r"(?:^|(?<=[;{]))\s*(?:@!?%?\w+\s+)?(?P<opcode>[a-z][\w.:]*\w)(?![^\s;])\s*(?P<operands>[^;]*)"
)
_TYPE = re.compile(r"\.(?:[bfsu]|bf)(?P<bits>\d+)(?:x(?P<count>\d))?\b")
_VECTOR = re.compile(r"\.v(\d)\b")
_MATRICES = re.compile(r"\.m8n8\.x(\d)")
_LOCATION = re.compile(r"\s*\.loc\s+(?P<at>\d+ \d+ \d+)(?:.*inlined_at (?P<caller>\d+ \d+ \d+))?")
_FUNCTION = re.compile(r"\.(entry|func)\b")
_KERNEL = re.compile(r"\.entry\s+(?P<name>[\w$]+)[^{;]*\{.*?^\}$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*?)"', re.MULTILINE)


def without_other_kernels(ptx: str, entry: str) -> str:
    """Return `ptx` less the kernels that linked code has brought in."""
    return _KERNEL.sub(lambda kernel: kernel[0] if kernel["name"] == entry else "", ptx)


def instructions(ptx: str) -> Iterator[Instruction]:
    """Yield those of some PTX, in order."""
    rows = itertools.count()
    for module in re.split(r"\n(?=\.version)", ptx):  # each numbers its files
        files = dict(_FILE.findall(module))
        chains: dict[str, tuple[Location, ...]] = {}
        lines: tuple[Location, ...] = ()
        for text, row in zip(module.split("\n"), rows, strict=False):
            if location := _LOCATION.match(text):
                file, line, _ = location["at"].split()
                own = Location(files.get(file, ""), int(line))
                if own.line or not lines:  # 0 is for what was merged or made up, so stay put
                    lines = chains[location["at"]] = (own, *chains.get(location["caller"], ()))
            elif _FUNCTION.search(text):
                lines = ()
            for match in _INSTRUCTION.finditer(text.partition("//")[0]):
                yield Instruction(match["opcode"], match["operands"], row, lines)


def memory_instructions(ptx: str) -> list[MemoryInstruction]:
    """Return the loads, stores and atomics of some PTX in order, less those of parameters."""
    return list(filter(None, (_parse(each) for each in instructions(ptx) if each.family in _OPS)))


def _parse(instruction: Instruction) -> MemoryInstruction | None:
    opcode, operands, _, lines = instruction
    base, *words = (word.partition("::")[0] for word in opcode.split("."))
    if base == "cp" and "global" in words:  # the report has its global side, as it has LDGSTS
        op = "store" if "bulk_group" in words else "load"
        width = 16 if "bulk" in words else int(operands.split(",")[2], 0)
        return MemoryInstruction(opcode, operands.strip(), op, AddressSpace.GLOBAL, width, lines)
    size, vector = _TYPE.search(opcode), _VECTOR.search(opcode)
    if "param" in words or size is None:
        return None
    space = next((_SPACES[word] for word in words if word in _SPACES), AddressSpace.GENERIC)
    width = int(size["bits"]) // 8 * int(size["count"] or 1) * int(vector[1] if vector else 1)
    if matrices := _MATRICES.search(opcode):  # a register for each
        width = 4 * int(matrices[1])
    return MemoryInstruction(opcode, operands.strip(), _OPS[base], space, width, lines)
