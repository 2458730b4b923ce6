"""A kernel's IR in SSA form, as the passes edit it. Types are strings, with opaque pointers."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

SHIFTS, DIVISIONS = {"shl", "lshr", "ashr"}, {"sdiv", "udiv", "srem", "urem"}
INTEGER_OPERATORS = {"add", "sub", "mul", "and", "or", "xor", *SHIFTS, *DIVISIONS}
FLOAT_OPERATORS = {"fadd", "fsub", "fmul", "fdiv", "frem"}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
CASTS |= {"ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
FLOATS = "float", "double"
WIDTHS = {f"i{bits}": bits for bits in (1, 8, 16, 32, 64)}  # of the integers that are analysed


class UnsupportedError(Exception):
    """The kernel has something that the optimiser does not read, so libNVVM gets it as it is."""


class Callee(NamedTuple):
    """A function, an intrinsic or inline PTX."""

    reference: str  # what stands before the arguments of a call
    operation: str  # its name, or its text
    attributes: str = ""  # of the call

    @property
    def is_inline_ptx(self) -> bool:
        """Whether its `operation` is PTX."""
        return self.reference.startswith("asm ")

    @property
    def is_arithmetic(self) -> bool:
        """Whether it is inline PTX that has no side effect and no address."""
        return (
            self.is_inline_ptx
            and "asm sideeffect" not in self.reference
            and "[" not in self.operation
        )


def inline_ptx(text: str, constraints: str) -> Callee:
    """Return PTX that depends on its operands alone."""
    return Callee(f'asm "{text}", "{constraints}"', text, "nounwind readnone")


@dataclass(eq=False, slots=True)
class Node:
    """An instruction, or else an "argument", a "global" or a "constant".

    `detail` is the rest of what it says: a constant's value, a name, a predicate, a `Callee`, the
    type that a `getelementptr` steps over, or the text after the operands. `targets` are a branch's
    successors, or the block that each operand of a phi comes from.
    """

    opcode: str
    type: str
    operands: list[Node] = field(default_factory=list)
    detail: Any = None
    flags: tuple[str, ...] = ()
    targets: list[BasicBlock] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)

    def beside(
        self,
        opcode: str,
        type: str,
        *operands: Node,
        detail: Any = None,
        flags: Iterable[str] = (),
    ) -> Node:
        """Return a new instruction that has this one's source line."""
        line = {"dbg": self.metadata["dbg"]} if "dbg" in self.metadata else {}
        return Node(opcode, type, list(operands), detail, tuple(flags), [], line)

    def become(self, other: Node) -> None:
        """Compute what `other` does, for all users at once."""
        self.opcode, self.operands, self.detail = other.opcode, other.operands, other.detail
        self.flags, self.targets, self.metadata = other.flags, other.targets, other.metadata

    def set_incoming(self, edges: Sequence[tuple[Node, BasicBlock]]) -> None:
        """Give a phi these values, each with the block that it comes from."""
        self.operands, self.targets = [x for x, _ in edges], [block for _, block in edges]

    @property
    def operation(self) -> str:
        """What it calls, if anything."""
        return self.detail.operation if self.opcode == "call" else ""

    @property
    def is_number(self) -> bool:
        """Whether it is a constant integer, which `detail` then holds."""
        return self.opcode == "constant" and isinstance(self.detail, int)

    @property
    def choices(self) -> list[Node]:
        """The values of which a phi or a `select` takes one."""
        return self.operands[self.opcode == "select" :]


def slice_of(
    values: Iterable[Node], sources: Callable[[Node], Iterable[Node]] = lambda x: x.operands
) -> set[Node]:
    """Return the backward slice: these, their `sources`, the sources of those, and so on."""
    found = set(pending := list(values))
    while pending:
        pending += (new := {*sources(pending.pop())} - found)
        found |= new
    return found


@functools.lru_cache(maxsize=4096)  # so that equal constants are mostly the same value
def constant(type: str, value: int | str) -> Node:
    """Return an integer, which is kept signed unless it is an `i1`, or any other by its text."""
    if isinstance(value, int):
        half = 1 << int(type[1:]) - 1
        value = value & 1 if type == "i1" else (value + half) % (2 * half) - half
    return Node("constant", type, detail=value)


@dataclass(eq=False, slots=True)
class BasicBlock:
    """Phis, other instructions, and last a terminator."""

    instructions: list[Node] = field(default_factory=list)

    @property
    def successors(self) -> list[BasicBlock]:
        """One for each edge, so a block may be listed twice."""
        return self.instructions[-1].targets

    def phis(self) -> Iterator[Node]:
        """Yield those that it starts with."""
        for instruction in self.instructions:
            if instruction.opcode != "phi":
                return
            yield instruction


@dataclass(eq=False)
class Routine:
    """Its blocks are in reverse postorder, so only a loop's back edge goes to an earlier one."""

    reference: str
    type: str  # of its result
    arguments: list[Node]
    blocks: list[BasicBlock]
    attributes: str = ""
    subprogram: str | None = None  # its line information

    def instructions(self) -> Iterator[Node]:
        """Yield each before its users, but for phis."""
        for block in self.blocks:
            yield from block.instructions

    def replace(self, values: Mapping[Node, Node]) -> None:
        """Make each user of a key use its value, which may itself be replaced."""
        for instruction in self.instructions() if values else ():
            for position, operand in enumerate(operands := instruction.operands):
                while operand in values:
                    operands[position] = operand = values[operand]

    def order(self) -> None:
        """Sort the blocks, and drop any that no edge leads to, with their part in phis."""
        finished, seen = [], {self.blocks[0]}
        path = [(self.blocks[0], reversed(self.blocks[0].successors))]
        while path:
            block, successors = path[-1]
            if (successor := next(successors, None)) is None:
                finished.append(path.pop()[0])
            elif successor not in seen:
                seen.add(successor)
                path.append((successor, reversed(successor.successors)))
        self.blocks = finished[::-1]
        for block in self.blocks:
            for phi in block.phis():
                pairs = zip(phi.operands, phi.targets, strict=True)
                kept = [pair for pair in pairs if pair[1] in seen and block in pair[1].successors]
                phi.set_incoming(kept)

    def loops(self) -> dict[BasicBlock, list[BasicBlock]]:
        """Return the blocks of each loop in order, by its header."""
        position = {block: n for n, block in enumerate(self.blocks)}
        predecessors = collections.defaultdict(list)
        for block in self.blocks:
            for successor in block.successors:
                predecessors[successor].append(block)
        found: dict[BasicBlock, list[BasicBlock]] = {}
        for header in self.blocks:
            pending = [
                block for block in predecessors[header] if position[block] >= position[header]
            ]
            body = {header} if pending else set()
            while pending:
                if (block := pending.pop()) not in body:
                    body.add(block)
                    pending += predecessors[block]
            found |= {header: sorted(body, key=position.__getitem__)} if body else {}
        return found

    def dominators(self) -> dict[BasicBlock, BasicBlock]:
        """Return the immediate dominator of each block but the first."""
        position = {block: n for n, block in enumerate(self.blocks)}
        above: dict[BasicBlock, BasicBlock] = {}

        def common(a: BasicBlock, b: BasicBlock) -> BasicBlock:
            while a is not b:
                a, b = (above[a], b) if position[a] > position[b] else (a, above[b])
            return a

        for block in self.blocks:
            for successor in block.successors:
                if position[successor] > position[block]:
                    above[successor] = common(above.get(successor, block), block)
                elif common(successor, block) is not successor:
                    raise UnsupportedError("a loop with two entries")
        return above


class GlobalVariable(NamedTuple):
    """A global variable."""

    definition: str
    type: str
    is_state: bool  # a launch may find in it what an earlier one has left
    contents: bytes | None  # if they are constant, and given as bytes


class Declaration(NamedTuple):
    """A function that is defined elsewhere, with the typed pointers that it was declared with."""

    text: str
    result: str
    parameters: Sequence[str]


@dataclass
class Module:
    """A kernel, and the functions that were not inlined into it."""

    functions: list[Routine]
    variables: dict[str, GlobalVariable]
    declarations: dict[str, Declaration]
    structs: dict[str, str]  # the types that have a name
    metadata: dict[str, str]  # by number or name, such as `!7`

    @property
    def kernel(self) -> Routine:
        """The entry point."""
        return self.functions[0]

    def new_metadata(self, text: str) -> str:
        """Add a node, and return its number."""
        self.metadata[number := f"!{len(self.metadata)}"] = text
        return number

    def new_loop_hint(self, hint: str) -> str:
        """Add the node for a loop's latches, which LLVM knows by its listing itself."""
        return self.new_metadata(f'distinct !{{!{len(self.metadata)}, !{{!"{hint}"}}}}')

    def library_function(self, name: str, result: str, *parameters: str) -> Callee:
        """Return one of libdevice's."""
        text = f"declare {result} @{name}({', '.join(parameters)})"
        self.declarations.setdefault(name, Declaration(text, result, parameters))
        return Callee(f"@{name}", name)
