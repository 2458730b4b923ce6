"""SASS: its instructions, its loops, and what touches memory."""

import itertools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

from numba_addrspace.inspection.instruction import Instruction, MemoryInstruction
from numba_addrspace.types import AddressSpace, Location

_OPCODES = {
    AddressSpace.GENERIC: {"load": "LD", "store": "ST", "atomic": "ATOM"},
    # Before sm_90, the reduction on global memory is spelled RED.
    AddressSpace.GLOBAL: {
        "load": "LDG LDGSTS UBLKCP UTMALDG",
        "store": "STG UTMASTG",
        "atomic": "ATOMG REDG RED",
    },
    AddressSpace.SHARED: {"load": "LDS LDSM", "store": "STS STSM", "atomic": "ATOMS"},
    AddressSpace.LOCAL: {"load": "LDL", "store": "STL"},
    AddressSpace.CONSTANT: {"load": "LDC ULDC LDCU"},
}
_KINDS = {
    opcode: (op, space)
    for space, ops in _OPCODES.items()
    for op, opcodes in ops.items()
    for opcode in opcodes.split()
}
# Other constant banks hold the kernel's parameters and the compiler's own tables.
_USER_CONSTANT_BANK = "c[0x3]"

# The assembler pads asynchronous copies with loads under `@!PT`, which never run.
_INSTRUCTION = re.compile(
    r"\s*/\*[0-9a-f]+\*/\s+(?:@(?!!PT)!?\w+\s+)?(?P<opcode>[A-Z][\w.]*)\s*(?P<operands>[^;]*?)\s*;"
)
_LOCATION = re.compile(r'\s*//## File "(?P<file>.*?)", line (?P<line>\d+)')
_LABEL = re.compile(r"\.L_\w+")
_SECTION = re.compile(r"^//-+ (\S+) +-+$", re.MULTILINE)
_WIDTH = re.compile(r"\.(?:[USF]|BF)?(?P<bits>8|16|32|64|128|256)(?:x(?P<count>\d))?\b")


def disassembler() -> str:
    """Return the path of `nvdisasm`."""
    if path := find_nvidia_binary_utility("nvdisasm") or shutil.which("nvdisasm"):
        return path
    raise FileNotFoundError("SASS needs nvdisasm: pip install nvidia-cuda-nvdisasm")


def disassemble(cubin: bytes) -> str:
    """Return the code of `cubin`, with source lines if it has them."""
    nvdisasm = disassembler()
    # The dataflow pass is a third of the time, and has added nothing to code for sm_75 to sm_120.
    command = [nvdisasm, "--print-code", "-gi", "--no-dataflow"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "kernel.cubin")
        path.write_bytes(cubin)
        result = subprocess.run([*command, path], capture_output=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{nvdisasm} failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout.decode(errors="replace")


def reachable(sass: str, entry: str) -> str:
    """Return the code of `entry` and of all that it names. A link may bring in other kernels."""
    header, *parts = _SECTION.split(sass)
    code = dict(zip(parts[::2], parts[1::2], strict=True))
    kept = [f".text.{entry}"]
    for section in kept:  # which grows
        named = (f".text.{symbol}" for symbol in re.findall(r"[\w$]+", code[section]))
        kept += [name for name in dict.fromkeys(named) if name in code and name not in kept]
    return header + "".join(code[name] for name in kept)


def instructions(sass: str) -> Iterator[Instruction]:
    """Yield those of a disassembly, in order."""
    lines: tuple[Location, ...] = ()
    continues = False  # an inlined instruction is preceded by a comment for each level
    for row, text in enumerate(sass.split("\n")):
        if location := _LOCATION.match(text):
            lines = (*lines * continues, Location(location["file"], int(location["line"])))
        elif text.endswith("@function"):  # the next, which may have no lines
            lines = ()
        elif match := _INSTRUCTION.match(text):
            yield Instruction(match["opcode"], match["operands"], row, lines)
        continues = location is not None


def memory_instructions(sass: str) -> list[MemoryInstruction]:
    """Return the loads, stores and atomics of a disassembly, in order."""
    found = []
    for each in instructions(sass):
        if each.family in _KINDS:
            (opcode, operands, _, lines), (op, space) = each, _KINDS[each.family]
            if space is not AddressSpace.CONSTANT or _USER_CONSTANT_BANK in operands:
                found.append(MemoryInstruction(opcode, operands, op, space, _width(opcode), lines))
    return found


def loop_depths(sass: str) -> list[int]:
    """Return, for each row of a disassembly, how many labels are branched back to across it."""
    rows = sass.split("\n")
    starts = {text[:-1]: row for row, text in enumerate(rows) if _LABEL.fullmatch(text[:-1])}
    branches = (each for each in instructions(sass) if each.family == "BRA")
    ends = {label: each.row for each in branches for label in _LABEL.findall(each.operands)}
    changes = [0] * (len(rows) + 1)
    for label, end in ends.items():
        if starts.get(label, end) < end:
            changes[starts[label]] += 1
            changes[end + 1] -= 1
    return list(itertools.accumulate(changes))


def _width(opcode: str) -> int:
    if opcode.startswith(("LDSM", "STSM")):  # a register for each matrix
        return 4 * int(opcode[-1] if opcode.endswith((".2", ".4")) else 1)
    if opcode.startswith(("UBLKCP", "UTMA")):  # it moves any multiple of this
        return 16
    size = _WIDTH.search(opcode)
    return int(size["bits"]) * int(size["count"] or 1) // 8 if size else 4
