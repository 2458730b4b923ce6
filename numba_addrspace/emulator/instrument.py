"""Routing a kernel's every access, call and loop through the machine.

This runs once LLVM has turned variables into values, so that only real memory is left. llvmlite
cannot edit a module by then, so it works on the text that LLVM prints, an instruction to a line.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from numba_addrspace.emulator.machine.native import SERVICES
from numba_addrspace.emulator.machine.state import AccessKind
from numba_addrspace.emulator.memory import machine
from numba_addrspace.types import AddressSpace

_NAME = r'(?:"[^"]*"|[\w.$-]+)'
_FUNCTION = re.compile(r"^(define [^\n]*\{)\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_LABEL = re.compile(rf"^({_NAME}):.*\n", re.MULTILINE)
_INSTRUCTION = re.compile(rf"(?P<result>%{_NAME} = )?(?P<opcode>\w+) ?(?P<rest>.*)")
_POINTER = re.compile(
    r"(?P<prefix>(\w+ )*?)ptr (addrspace\((?P<space>\d+)\) )?(?P<value>.*?)"
    r"( unordered| monotonic| acquire| release| seq_cst)?"
)
_SPACES_AND_VARIABLES = re.compile(
    r'"[^"]*"|(?P<space> addrspace\(\d+\))|(?P<cast>\baddrspacecast\b)|(?<=.)@(?P<variable>[\w.]+)'
)
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)

_M = f"ptr inttoptr (i64 {machine.ctypes.data} to ptr)"


def _field(name: str) -> str:
    return f"ptr inttoptr (i64 {machine[name].ctypes.data} to ptr)"


def _size_of(type_: str) -> str:
    return f"i64 ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"


def _split(text: str, separator: str) -> list[str]:
    """Split at each `separator` that is outside brackets and quotes."""
    depth, cuts = 0, [-1]
    for token in re.finditer(r'"[^"]*"|.', text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if token[0] == separator and not depth:
            cuts.append(token.start())
    return [
        text[start + 1 : stop].strip() for start, stop in itertools.pairwise([*cuts, len(text)])
    ]


class Instrumentation:
    """The rewritten text of a module. `pointers` gives the kernel's pointer to each variable."""

    def __init__(self, text: str, pointers: Mapping[str, int]) -> None:
        self.has_narrow_accesses = "@nas.copy" in text or "@nas.fill" in text
        self._numbers = itertools.count()
        self._staging: dict[str, str] = {}  # where a value of each type waits to be stored
        self._used: set[str] = set()  # the values that the current function has a use for

        def flatten(match: re.Match[str]) -> str:
            """The host has one address space, and the variables have moved into regions."""
            if match["variable"] in pointers:
                return f"inttoptr (i64 {pointers[match['variable']]} to ptr)"
            return "bitcast" if match["cast"] else "" if match["space"] else match[0]

        # Each call gives its own signature.
        services = [f"declare void @nas.{s}()" for s in SERVICES if f"@nas.{s}(" not in text]
        text = _FUNCTION.sub(lambda f: "\n".join([f[1], *self._function(f[2]), "}"]), text)
        staging = [f"{name} = internal global {t} undef" for t, name in self._staging.items()]
        self.text = _SPACES_AND_VARIABLES.sub(flatten, "\n".join([text, *services, *staging]))

    def _temporary(self) -> str:
        return f"%nas.{next(self._numbers)}"

    def _function(self, body: str) -> Iterator[str]:
        body = re.sub(r"\n(?=    |  \])", " ", body)  # a switch takes several lines
        self._used = set(re.findall(rf"(?<=\S) (%{_NAME})", body))
        entry, *rest = _LABEL.split(body)[1:]
        labels, texts = [entry, *rest[1::2]], rest[::2]
        successors = {
            label: re.findall(rf"label %({_NAME})", text)
            for label, text in zip(labels, texts, strict=True)
        }
        loops = find_loops(entry, successors)
        # Each loop has a counter, which starts from a hash of the counter around it.
        counters = {header: self._temporary() for header in [None, *loops]}

        def counter(label: str, skipped: str | None = None) -> str:
            around = [h for h, blocks in loops.items() if label in blocks and h != skipped]
            return counters[min(around, key=lambda header: len(loops[header]), default=None)]

        for label, text in zip(labels, texts, strict=True):
            *instructions, terminator = (line.strip() for line in text.strip().splitlines())
            phis = [line for line in instructions if re.match(rf"%{_NAME} = phi ", line)]
            yield from (f"{label}:", *phis)
            if label == entry:
                yield from (f"{name} = alloca i64" for name in counters.values())
                yield f"%nas.caller = load i64, {_field('instance')}"
                yield f"store i64 %nas.caller, ptr {counters[None]}"
                yield f"%nas.frame = call i64 @nas.enter({_M}, ptr {counters[None]})"
            if label in loops:
                yield f"{(old := self._temporary())} = load i64, ptr {counters[label]}"
                yield f"{(new := self._temporary())} = add i64 {old}, 1"
                yield f"store i64 {new}, ptr {counters[label]}"
            if label in loops or label == entry:
                yield f"call void @nas.step({_M})"

            yield from self._block(instructions[len(phis) :], counter(label))
            for header in successors[label]:
                if header in loops and label not in loops[header]:
                    yield from self._hash(counter(header, header), f"ptr {counters[header]}")
            if terminator.startswith("ret "):
                yield f"call void @nas.leave({_M}, i64 %nas.frame)"
            yield terminator

    def _hash(self, counter: str, target: str) -> Iterator[str]:
        """Store a number that stands for this place, in this iteration."""
        count, total, mixed = (self._temporary() for _ in range(3))
        yield f"{count} = load i64, ptr {counter}"
        yield f"{total} = add i64 {count}, {next(self._numbers) << 40}"
        yield f"{mixed} = mul i64 {total}, {_MIXER}"
        yield f"store i64 {mixed}, {target}"

    def _block(self, instructions: list[str], counter: str) -> Iterator[str]:
        marker: list[str] = []  # held back, because most lines have nothing left that needs one
        for line in instructions:
            match = _INSTRUCTION.fullmatch(line)
            assert match, line
            result, opcode, rest = match["result"] or "", match["opcode"], match["rest"]
            if number := re.match(r"call void @nas\.line\(i32 (\d+)\)", line):
                marker = [f"store i64 {number[1]}, {_field('line')}"]
                continue
            if opcode == "alloca":
                yield from (*marker, *self._allocation(result, _split(rest, ",")))
            elif opcode in ("load", "store", "atomicrmw", "cmpxchg"):
                yield from (*marker, *self._access(result, opcode, _split(rest, ","), counter))
            elif opcode == "call":
                yield from (*marker, *self._hash(counter, _field("instance")), line)
            else:
                yield line
                continue
            marker = []
        yield from marker

    def _allocation(self, result: str, operands: list[str]) -> Iterator[str]:
        type_, *count, align = operands
        count_type, count_value = count[0].split(" ", 1) if count else ("i64", "1")
        wide, size = self._temporary(), self._temporary()
        cast = "bitcast" if count_type == "i64" else "zext"
        yield f"{wide} = {cast} {count_type} {count_value} to i64"
        yield f"{size} = mul {_size_of(type_)}, {wide}"
        yield f"{result}call ptr @nas.allocate_local({_M}, i64 {size}, i64 {align.split()[1]})"

    def _access(self, result: str, opcode: str, operands: list[str], counter: str) -> Iterator[str]:
        # `load TYPE, POINTER` and `store DATA, POINTER`, but `atomicrmw add POINTER, DATA`
        place = 1 if opcode in ("load", "store") else 0
        pointer = _POINTER.fullmatch(operands[place])
        assert pointer, operands
        data = re.sub(r"^(atomic |volatile )+", "", operands[1 - place])
        type_ = _split(data, " ")[0]
        align, space = int(operands[-1].split()[1]), int(pointer["space"] or 0)
        where = f"{_M}, ptr {pointer['value']}, {_size_of(type_)}, i64 {align}, i64 {space}"
        access = self._classify(result, opcode, operands[0])

        if space in (AddressSpace.GENERIC, AddressSpace.SHARED):
            self.has_narrow_accesses |= align < 4 or bool(re.search(r"\b(i1|i8|i16|half)\b", type_))
            yield from self._hash(counter, _field("instance"))

        if access is AccessKind.STORE and data.endswith(" zeroinitializer"):  # a new local array
            yield f"call void @nas.store({where}, ptr null)"
        elif access is AccessKind.STORE:
            staged = self._staging.setdefault(type_, f"@nas.staged.{len(self._staging)}")
            yield f"store {data}, ptr {staged}"
            yield f"call void @nas.store({where}, ptr {staged})"
        else:
            yield f"{(host := self._temporary())} = call ptr @nas.reach({where}, i64 {access})"
            atomic = f"{pointer['prefix']}ptr {host}, {', '.join(operands[1:])}"
            yield f"{result}{opcode} " + (f"{data}, ptr {host}, align 1" if place else atomic)

    def _classify(self, result: str, opcode: str, first_operand: str) -> AccessKind:
        is_plain = not first_operand.startswith(("atomic ", "volatile "))
        match opcode:
            case "load" if is_plain:
                return AccessKind.RECORD if first_operand.startswith("[") else AccessKind.LOAD
            case "load":
                return (
                    AccessKind.OBSERVE if first_operand.startswith("atomic ") else AccessKind.POLL
                )
            case "store":
                return AccessKind.STORE if is_plain else AccessKind.EXCHANGE
            case "cmpxchg":
                return AccessKind.SWAP
        is_unused = result.removesuffix(" = ") not in self._used
        return (
            AccessKind.EXCHANGE
            if first_operand.startswith("xchg ") and is_unused
            else AccessKind.ATOMIC
        )


def find_loops(entry: str, successors: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    """Return the blocks of each loop, by its header. Every cycle passes through a header."""
    predecessors, latches = defaultdict(list), defaultdict(list)
    path, seen = {entry: iter(successors[entry])}, {entry}
    while path:
        block = next(reversed(path))
        if (successor := next(path[block], None)) is None:
            del path[block]
            continue
        predecessors[successor].append(block)
        if successor in path:
            latches[successor].append(block)
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors[successor])

    loops = {}
    for header, pending in latches.items():
        loops[header] = {header}
        while pending:
            if (block := pending.pop()) not in loops[header]:
                loops[header].add(block)
                pending += predecessors[block]
    return loops
