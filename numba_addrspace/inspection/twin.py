"""The statement behind each instruction of a kernel, found without changing that kernel.

Line information can change what ptxas emits, so the kernel gets none. Its modules are linked a
second time, as a *twin* whose "line numbers" count statements, and the instructions of the two are
then paired off. Numbering statements tells apart two arrays on one line.
"""

import difflib
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from llvmlite import ir

from numba_addrspace._numba.library import with_ir
from numba_addrspace.analysis.accesses import accesses
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.inspection.instruction import Instruction, MemoryInstruction
from numba_addrspace.inspection.strays import Strays
from numba_addrspace.lowering.core.specialisations import statement_of
from numba_addrspace.lowering.link.linking import texts
from numba_addrspace.lowering.link.optimising import optimise_alike
from numba_addrspace.types import AddressSpace, space_of

_FILE = "numba_addrspace.statements"
_OWN_LINE = re.compile(r",? !dbg !\d+")
_OWN_LISTS = re.compile(r"^!llvm\.(dbg\.cu|module\.flags) = .*", re.MULTILINE)
_OFFSET = re.compile(r"\+(-?\w+)\]")
# Registers, but for the stack pointer, and labels.
_ALLOCATED = re.compile(r"(?:\b(?!R1\b)U?[BPR]|%[a-z]+|\.L_x_|\$L__BB\d+_)\d+(?:\.reuse)?")

AnyInstruction = TypeVar("AnyInstruction", Instruction, MemoryInstruction)


class Twin:
    """A copy of `library`, the code of `program`, in which each instruction names its site."""

    def __init__(self, library: Any, program: Program) -> None:
        self._sites, self._strays = list(program.sites()), Strays(program)
        self._functions = {function.module: function for function in program.functions}

        # LLVM drops the line of an instruction that it has merged from two lines. So statements
        # share a number wherever the report has no need to tell them apart.
        firsts: dict[Hashable, int] = {}
        self._numbers = {}
        for number, site in enumerate(self._sites, 1):
            is_special = site in program.callees or _is_generic_or_local(site)
            loc = site.statement.loc
            key = site if is_special else (site.function, loc.filename, loc.line)
            self._numbers[id(site.statement)] = firsts.setdefault(key, number)

        self.library = with_ir(library, optimise_alike(library, texts(library, self._text)))

    def sites(self, instruction: Instruction | MemoryInstruction) -> list[Site]:
        """Return the site of one of the twin's instructions, and the calls inlined around it."""
        numbers = [line for file, line in instruction.lines if file.endswith(_FILE)]
        return [self._sites[max(number - 1, 0)] for number in numbers]

    def route(self, instruction: MemoryInstruction) -> list[Site]:
        """Return the same for an access, which is sent home if it has strayed."""
        route = self.sites(instruction)
        return [self._strays.home(site, instruction) for site in route[:1]] + route[1:]

    def _text(self, module: ir.Module) -> str:
        text = str(module)
        if (function := self._functions.get(module)) is None:
            return text
        if function.is_numbas:  # with no lines of its own, it takes that of the call to it
            return _OWN_LISTS.sub("", _OWN_LINE.sub("", text))
        nodes = _Metadata(len(module.metadata))
        for definition in module.functions:
            if definition.blocks:
                text = text.replace(str(definition), self._definition(definition, function, nodes))
        return "\n".join([_OWN_LISTS.sub("", text), *nodes.lines])

    def _definition(self, definition: ir.Function, function: Procedure, nodes: "_Metadata") -> str:
        prototype: list[str] = []
        definition.descr_prototype(prototype)
        number = self._numbers[id(function.statements[0])]
        scope = nodes.subprogram(definition.name, number)
        lines = [f"{_OWN_LINE.sub('', prototype[0].rstrip())} !dbg {scope}", "{"]
        for block in definition.blocks:
            lines.append(f"{block.get_reference()[1:]}:")
            for instruction in block.instructions:
                if getattr(getattr(instruction, "callee", None), "name", "").startswith(
                    "llvm.dbg."
                ):
                    continue
                number = self._numbers.get(id(statement_of(instruction)), number)
                bare = _OWN_LINE.sub("", str(instruction).rstrip())
                lines.append(
                    f"{bare}, !dbg {nodes.add(f'!DILocation(line: {number}, scope: {scope})')}"
                )
        return "\n".join([*lines, "}", ""])


def _is_generic_or_local(site: Site) -> bool:
    """An access to a peer counts, since its instruction is a generic one."""
    spaces = AddressSpace.LOCAL, AddressSpace.CLUSTER
    return any(
        is_generic or space_of(site.function.memory(use.variable)[use.part]) in spaces
        for use, is_generic in accesses(site)
    )


class _Metadata:
    """The least debug information that gives line numbers, numbered on from `first`."""

    def __init__(self, first: int) -> None:
        self._first, self.lines = first, list[str]()
        self._names: dict[str, str] = {}
        self._file = self.add(f'!DIFile(filename: "{_FILE}", directory: "/")')
        self._unit = self.add(
            f"distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: {self._file}, "
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )
        # The behaviour, 1, has to be NVRTC's, or code from it could not be linked in.
        version = self.add('!{i32 1, !"Debug Info Version", i32 3}')
        self.lines += [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]

    def add(self, node: str) -> str:
        if node not in self._names:
            self._names[node] = f"!{self._first + len(self._names)}"
            self.lines.append(f"{self._names[node]} = {node}")
        return self._names[node]

    def subprogram(self, symbol: str, line: int) -> str:
        signature = self.add(f"!DISubroutineType(types: {self.add('!{}')})")
        return self.add(
            f'distinct !DISubprogram(name: "{symbol}", linkageName: "{symbol}", '
            f"scope: {self._file}, file: {self._file}, line: {line}, type: {signature}, "
            f"isDefinition: true, isOptimized: true, unit: {self._unit})"
        )


def by_offsets(instruction: Instruction | MemoryInstruction) -> Hashable:
    """Return what is likely to be the same in an access and its counterpart."""
    return instruction.opcode, tuple(_OFFSET.findall(instruction.operands))


def by_constants(instruction: Instruction | MemoryInstruction) -> Hashable:
    """Return the same for any instruction."""
    return instruction.opcode, _ALLOCATED.sub("", instruction.operands)


def counterparts(
    ours: Sequence[AnyInstruction],
    twins: Sequence[AnyInstruction],
    likeness: Callable[[AnyInstruction], Hashable] = by_offsets,
) -> list[AnyInstruction | None]:
    """Return, for each of `ours`, the twin's instruction, which may have moved or be missing."""
    keys = list(map(likeness, ours)), list(map(likeness, twins))
    if keys[0] == keys[1]:
        return list(twins)
    pairs = {
        start + step: twin_start + step
        for start, twin_start, size in difflib.SequenceMatcher(None, *keys).get_matching_blocks()
        for step in range(size)
    }
    loosenings: list[Callable[[AnyInstruction], Hashable]] = [likeness, lambda i: i.opcode]
    for key in loosenings:
        spare = defaultdict[Hashable, deque[int]](deque)
        for index in sorted(set(range(len(twins))) - set(pairs.values())):
            spare[key(twins[index])].append(index)
        for index, instruction in enumerate(ours):
            if index not in pairs and spare[key(instruction)]:
                pairs[index] = spare[key(instruction)].popleft()
    return [twins[pairs[index]] if index in pairs else None for index in range(len(ours))]
