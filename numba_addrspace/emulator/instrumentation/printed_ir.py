"""A function as LLVM prints it, read as far as the instrumentation needs."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from numba_addrspace.emulator.memory import machine

NAME = r'(?:"[^"]*"|[\w.$-]+)'
ACCESSES = "load", "store", "atomicrmw", "cmpxchg"
ON_HOST = "host."  # before an opcode: it is ours, and its pointer is a real one
MACHINE = f"ptr inttoptr (i64 {machine.ctypes.data} to ptr)"

_OFFSETS = "getelementptr", "bitcast", "addrspacecast", "inttoptr", "ptrtoint", "add"
_LABEL = re.compile(rf"^({NAME}):.*\n", re.MULTILINE)
_INSTRUCTION = re.compile(rf"(?:(%{NAME}) = )?(?:tail )?(\w+) ?(.*)")
_VALUE = re.compile(rf'(?<!label )(%{NAME})|"[^"]*"')
_CALLEE = re.compile(rf"@({NAME})\((.*)\)")
_BRACKETS = re.compile(r'"[^"]*"|[][(){}<>, ]')


def field(name: str) -> str:
    """Return the address of one of the machine's fields."""
    return f"ptr inttoptr (i64 {machine[name].ctypes.data} to ptr)"


def split(text: str, separator: str = ",") -> list[str]:
    """Split at each `separator` that is outside brackets and quotes."""
    depth, cuts = 0, [-1]
    for token in _BRACKETS.finditer(text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if token[0] == separator and not depth:
            cuts.append(token.start())
    return [
        text[start + 1 : stop].strip() for start, stop in itertools.pairwise([*cuts, len(text)])
    ]


def values_in(text: str) -> list[str]:
    return list(filter(None, _VALUE.findall(text)))


@dataclass(eq=False)
class Printed:
    """One instruction. Its `result` is empty if it has none."""

    result: str
    opcode: str
    rest: str

    @staticmethod
    def read(line: str) -> "Printed":
        match = _INSTRUCTION.fullmatch(line.strip())
        assert match, line
        return Printed(match[1] or "", match[2], match[3])

    def __str__(self) -> str:
        assignment = f"{self.result} = " if self.result else ""
        return f"{assignment}{self.opcode.removeprefix(ON_HOST)} {self.rest}"

    @functools.cached_property
    def callee(self) -> str:
        match = _CALLEE.search(self.rest) if self.opcode == "call" else None
        return match[1] if match else ""

    @functools.cached_property
    def operands(self) -> list[str]:
        """Each with its type. Those of a call are its arguments."""
        match = _CALLEE.search(self.rest) if self.opcode == "call" else None
        return split(match[2] if match else self.rest)

    @functools.cached_property
    def values(self) -> list[str]:
        """The names that it uses."""
        return values_in(self.rest)

    @property
    def address(self) -> str:
        """The pointer of an access: `load TYPE, POINTER`, but `atomicrmw add POINTER, DATA`."""
        return self.operands[self.opcode in ("load", "store")]


class PrintedFunction:
    """Its blocks by their labels, from the entry."""

    def __init__(self, head: str, body: str) -> None:
        signature = _CALLEE.search(head)
        assert signature, head
        self.head, self.name = head, signature[1]
        self.parameters = [values_in(each)[-1] for each in split(signature[2]) if each]

        body = re.sub(r"\n(?=    |  \])", " ", body)  # a switch takes several lines
        parts = _LABEL.split(body)[1:]
        self.entry = parts[0]
        self.blocks = {
            label: list(map(Printed.read, text.strip().splitlines()))
            for label, text in zip(parts[::2], parts[1::2], strict=True)
        }
        self.successors = {
            label: re.findall(rf"label %({NAME})", block[-1].rest)
            for label, block in self.blocks.items()
        }
        self.definitions = {each.result: each for each in self.instructions() if each.result}
        self.order, self.loops = self._walk()

    def instructions(self) -> Iterator[Printed]:
        return itertools.chain.from_iterable(self.blocks.values())

    def innermost_loop(self, label: str, skipped: str | None = None) -> str | None:
        """Return the header of the smallest loop around a block."""
        around = (h for h, blocks in self.loops.items() if label in blocks and h != skipped)
        return min(around, key=lambda header: len(self.loops[header]), default=None)

    def member(self, whole: str, path: list[str]) -> str:
        """Return what was inserted there, or else as small a part around it as can be found."""
        while (source := self.definitions.get(split(whole, " ")[-1])) is not None:
            if source.opcode == "extractvalue":
                whole, path = source.operands[0], source.operands[1:] + path
                continue
            if source.opcode != "insertvalue":
                break
            place = source.operands[2:]
            if place == path[: len(place)]:
                whole, path = source.operands[1], path[len(place) :]
            elif place[: len(path)] == path:
                break
            else:
                whole = source.operands[0]
            if not path:
                break
        return whole

    def base(self, pointer: str) -> str | None:
        """Return the parameter or the allocation that an operand is an offset from, if known."""
        while source := self.definitions.get(name := next(iter(values_in(pointer)), "@")):
            if source.opcode == "alloca" or source.callee == "nas.allocate_array":
                break
            if source.opcode == "extractvalue":
                pointer = self.member(source.operands[0], source.operands[1:])
            elif source.opcode in _OFFSETS:
                pointer = source.operands[source.opcode == "getelementptr"]
            else:
                return None
        return name

    def _walk(self) -> tuple[list[str], dict[str, set[str]]]:
        """Return the reverse postorder, and the blocks of each loop by its header.

        Every cycle passes through a header.
        """
        predecessors, latches, postorder = defaultdict(list), defaultdict(list), []
        path, seen = {self.entry: iter(self.successors[self.entry])}, {self.entry}
        while path:
            block = next(reversed(path))
            if (successor := next(path[block], None)) is None:
                del path[block]
                postorder.append(block)
                continue
            predecessors[successor].append(block)
            if successor in path:
                latches[successor].append(block)
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(self.successors[successor])

        loops = {}
        for header, pending in latches.items():
            loops[header] = {header}
            while pending:
                if (block := pending.pop()) not in loops[header]:
                    loops[header].add(block)
                    pending += predecessors[block]
        return postorder[::-1], loops


_COMPUTING = {"nas.from_half", "nas.to_half", "nas.add_single", "nas.add_double", "nas.map_to_peer"}
_WATCHING = {"nas.line", "nas.note_stray", "nas.register", "nas.lane", "nas.call_python"}
_WATCHING |= {"nas.cluster_rank", "nas.cluster_size"}


def is_arithmetic(call: Printed, defined: set[str]) -> bool:
    """Tell whether a call only computes its result from its arguments."""
    if call.callee.startswith("nas."):
        return call.callee in _COMPUTING
    return call.callee not in defined


def is_inert(instruction: Printed, defined: set[str]) -> bool:
    """Tell whether it leaves memory and other threads alone. Python is called only to report."""
    if instruction.opcode == "call":
        return instruction.callee in _WATCHING or is_arithmetic(instruction, defined)
    return instruction.opcode not in ("store", "atomicrmw", "cmpxchg")
