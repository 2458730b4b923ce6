"""The calls to the machine's services, in place of each access and around each loop and call."""

import itertools
import re
from collections.abc import Iterator, Mapping

from numba_addrspace.emulator.instrumentation.access_kinds import access_kinds
from numba_addrspace.emulator.instrumentation.printed_ir import (
    ACCESSES,
    MACHINE,
    Printed,
    PrintedFunction,
    field,
    is_inert,
    split,
    values_in,
)
from numba_addrspace.emulator.instrumentation.taints import CLEAN, PASSED, RETURNED, Taints
from numba_addrspace.emulator.machine.native import SERVICES
from numba_addrspace.emulator.machine.state import AccessKind
from numba_addrspace.types import AddressSpace

_FUNCTION = re.compile(r"^(define [^\n]*\{)\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_POINTER = re.compile(
    r"(?P<prefix>(\w+ )*?)ptr (addrspace\((?P<space>\d+)\) )?(?P<value>.*?)"
    r"( unordered| monotonic| acquire| release| seq_cst)?"
)
_SPACES_AND_VARIABLES = re.compile(
    r'"[^"]*"|(?P<space> addrspace\(\d+\))|(?P<cast>\baddrspacecast\b)|(?<=.)@(?P<variable>[\w.]+)'
)
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)


def _size_of(type_: str) -> str:
    return f"i64 ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"


class Instrumentation:
    """The rewritten text of a module. `pointers` gives the kernel's pointer to each variable."""

    def __init__(self, text: str, pointers: Mapping[str, int]) -> None:
        self.has_narrow_accesses = "@nas.copy(" in text or "@nas.fill(" in text
        self._numbers = itertools.count()
        self._staging: dict[str, str] = {}  # where a value of each type waits to be stored

        def flatten(match: re.Match[str]) -> str:
            """The host has one address space, and the variables have moved into regions."""
            if match["variable"] in pointers:
                return f"inttoptr (i64 {pointers[match['variable']]} to ptr)"
            return "bitcast" if match["cast"] else "" if match["space"] else match[0]

        functions = [PrintedFunction(*parts) for parts in _FUNCTION.findall(text)]
        self._defined = {function.name for function in functions}
        most = max(len(function.parameters) for function in functions)
        taints = [RETURNED, *(f"{PASSED}{number}" for number in range(most + 1))]
        parts = [
            _FUNCTION.sub("", text),
            *(line for function in functions for line in self._function(function)),
            # Each call gives its own signature.
            *(f"declare void @nas.{s}()" for s in SERVICES if f"@nas.{s}(" not in text),
            *(f"{name} = internal global i64 0" for name in taints),
        ]
        parts += (f"{name} = internal global {t} undef" for t, name in self._staging.items())
        self.text = _SPACES_AND_VARIABLES.sub(flatten, "\n".join(parts))

    def _temporary(self) -> str:
        return f"%nas.{next(self._numbers)}"

    def _function(self, function: PrintedFunction) -> Iterator[str]:
        self._kinds = access_kinds(function, self._defined)
        self._taints = Taints(function, self._defined).stored
        self._definitions, self._cleared = function.definitions, set[Printed]()
        # Each loop has a counter, which starts from a hash of the counter around it.
        counters = {header: self._temporary() for header in [None, *function.loops]}

        yield function.head
        for label, (*instructions, terminator) in function.blocks.items():
            head = list(itertools.takewhile(_comes_first, instructions))
            yield from (f"{label}:", *map(str, head))
            if label == function.entry:
                yield from (f"{name} = alloca i64" for name in counters.values())
                yield f"%nas.caller = load i64, {field('instance')}"
                yield f"store i64 %nas.caller, ptr {counters[None]}"
                yield f"%nas.frame = call i64 @nas.enter({MACHINE}, ptr {counters[None]})"
            if label in function.loops:
                yield f"{(old := self._temporary())} = load i64, ptr {counters[label]}"
                yield f"{(new := self._temporary())} = add i64 {old}, 1"
                yield f"store i64 {new}, ptr {counters[label]}"
            if label in function.loops or label == function.entry:
                yield f"call void @nas.step({MACHINE})"

            counter = counters[function.innermost_loop(label)]
            yield from self._block(instructions[len(head) :], counter)
            for header in function.successors[label]:
                if header in function.loops and label not in function.loops[header]:
                    around = counters[function.innermost_loop(header, header)]
                    yield from self._hash(around, f"ptr {counters[header]}")
            if terminator.opcode == "ret":
                yield f"call void @nas.leave({MACHINE}, i64 %nas.frame)"
            yield str(terminator)
        yield "}"

    def _hash(self, counter: str, target: str) -> Iterator[str]:
        """Store a number that stands for this place, in this iteration."""
        count, total, mixed = (self._temporary() for _ in range(3))
        yield f"{count} = load i64, ptr {counter}"
        yield f"{total} = add i64 {count}, {next(self._numbers) << 40}"
        yield f"{mixed} = mul i64 {total}, {_MIXER}"
        yield f"store i64 {mixed}, {target}"

    def _block(self, instructions: list[Printed], counter: str) -> Iterator[str]:
        marker: list[str] = []  # held back, because most lines have nothing left that needs one
        for each in instructions:
            if each.callee == "nas.line":
                marker = [f"store i64 {each.operands[0].removeprefix('i32 ')}, {field('line')}"]
                continue
            if each.opcode == "alloca":
                yield from (*marker, *self._allocation(each))
            elif each.opcode in ACCESSES:
                yield from (*marker, *self._access(each, counter))
            elif each.opcode == "call":
                is_placed = each.callee != "nas.use" and not is_inert(each, self._defined)
                instance = self._hash(counter, field("instance")) if is_placed else ()
                yield from (*marker, *instance, str(each))
            else:
                yield str(each)
                continue
            marker = []
        yield from marker

    def _allocation(self, alloca: Printed) -> Iterator[str]:
        type_, *count, align = alloca.operands
        count_type, count_value = count[0].split(" ", 1) if count else ("i64", "1")
        wide, size = self._temporary(), self._temporary()
        cast = "bitcast" if count_type == "i64" else "zext"
        yield f"{wide} = {cast} {count_type} {count_value} to i64"
        yield f"{size} = mul {_size_of(type_)}, {wide}"
        operands = f"{MACHINE}, i64 {size}, i64 {align.split()[1]}"
        yield f"{alloca.result} = call ptr @nas.allocate_temporary({operands})"

    def _access(self, access: Printed, counter: str) -> Iterator[str]:
        pointer, operands = _POINTER.fullmatch(access.address), access.operands
        assert pointer, operands
        is_atomic = access.opcode not in ("load", "store")
        data = re.sub(r"^(atomic |volatile )+", "", operands[is_atomic])
        type_, kind = split(data, " ")[0], self._kinds[access]
        align, space = int(operands[-1].split()[1]), int(pointer["space"] or 0)
        where = f"{MACHINE}, ptr {pointer['value']}, {_size_of(type_)}, i64 {align}, i64 {space}"

        is_zero = kind is AccessKind.STORE and data.endswith(" zeroinitializer")
        if is_zero and self._is_first_clearing(access):
            yield f"call void @nas.clear_array({MACHINE}, ptr {pointer['value']})"
            return

        if space in (AddressSpace.GENERIC, AddressSpace.SHARED):
            self.has_narrow_accesses |= align < 4 or bool(re.search(r"\b(i1|i8|i16|half)\b", type_))
        if space not in (AddressSpace.LOCAL, AddressSpace.CONSTANT):
            yield from self._hash(counter, field("instance"))

        if kind is AccessKind.STORE:
            staged, taint = "null", self._taints.get(access, CLEAN)
            if not is_zero:
                staged = self._staging.setdefault(type_, f"@nas.staged.{len(self._staging)}")
                yield f"store {data}, ptr {staged}"
            yield f"call void @nas.store({where}, ptr {staged}, i64 {taint})"
        else:
            yield f"{(host := self._temporary())} = call ptr @nas.reach({where}, i64 {kind})"
            atomic = f"{pointer['prefix']}ptr {host}, {', '.join(operands[1:])}"
            rest = atomic if is_atomic else f"{data}, ptr {host}, align 1"
            yield str(Printed(access.result, access.opcode, rest))

    def _is_first_clearing(self, store: Printed) -> bool:
        """Tell whether a store of zeros is the one with which Numba makes a local array."""
        source = self._definitions.get(next(iter(values_in(store.address)), ""))
        while source and source.opcode in ("bitcast", "inttoptr") and source.values:
            source = self._definitions.get(source.values[0])
        if not source or source.callee != "nas.allocate_array" or source in self._cleared:
            return False
        self._cleared.add(source)
        return True


def _comes_first(instruction: Printed) -> bool:
    """The taints of a function's parameters are read before another thread can run."""
    return instruction.opcode == "phi" or instruction.rest.startswith(f"i64, ptr {PASSED}")
