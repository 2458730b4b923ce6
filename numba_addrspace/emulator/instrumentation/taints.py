"""Following what was read from unwritten memory, until it reaches a result.

Each value that may come from a load gets a *taint* beside it, which is 0 if the value is defined.
One taint serves a whole value, and every doubt is settled for the kernel: an aggregate is tainted
only if all its members are, and a branch is a result only if its arms do more than pick a value.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from numba_addrspace.emulator.instrumentation.printed_ir import (
    ACCESSES,
    MACHINE,
    ON_HOST,
    Printed,
    PrintedFunction,
    field,
    is_arithmetic,
    is_inert,
    split,
    values_in,
)
from numba_addrspace.emulator.machine.state import Sink

CLEAN = "0"
# Taints go to and from a function in these variables, since no other thread runs meanwhile.
PASSED, RETURNED = "@nas.taint.passed.", "@nas.taint.returned"
_LOAD, _STORE = f"{ON_HOST}load", f"{ON_HOST}store"
_EXIT = ""  # in place of a label
_IN_SHUFFLE = 40  # a taint crosses lanes in these spare bits of the word


class Taints:
    """Adds the taints to `function`. `stored` then has that of each store's value."""

    def __init__(self, function: PrintedFunction, defined: set[str]) -> None:
        self._function, self._defined = function, defined
        self._numbers, self._added = itertools.count(), list[Printed]()
        self._of: dict[str, str] = {}
        self.stored: dict[Printed, str] = {}

        self._ranks = {label: rank for rank, label in enumerate(function.order)}
        self._is_callee = function.name != "nas.kernel"
        self._suspects: set[str] = set()  # the values that need a taint
        self._joins: dict[str, str | None] = {}  # of the blocks that branch on one
        self._find_suspects()
        # Where each join finds the taint of the branches that have led to it.
        self._slots = {join: self._name() for join in self._joins.values() if join is not None}
        self._rewrite()

    def _find_suspects(self) -> None:
        function, users, branches = self._function, defaultdict(list), defaultdict(list)
        pending = list(function.parameters) if self._is_callee else []
        for label in function.order:
            for each in function.blocks[label]:
                if each.opcode == "load" or each.callee in self._defined:
                    pending.append(each.result)
                elif each.opcode in ("br", "switch"):
                    for value in each.values:
                        branches[value].append(label)
                elif each.result and self._propagates(each):
                    for value in each.values:
                        users[value].append(each.result)

        while pending:
            if (value := pending.pop()) not in self._suspects:
                self._suspects.add(value)
                pending += users[value]
                for label in branches[value]:
                    join = self._joins[label] = self._join_of(label)
                    pending += (phi.result for phi in (self._phis(join) if join else ()))

    def _propagates(self, instruction: Printed) -> bool:
        if instruction.opcode == "call":
            return instruction.callee == "nas.shuffle" or is_arithmetic(instruction, self._defined)
        return instruction.opcode not in (*ACCESSES, "alloca")

    def _join_of(self, branch: str) -> str | None:
        """Return where the arms of a branch meet, unless they have an effect or a loop."""
        function, ahead, ends = self._function, set[str](), set[str]()
        label = branch
        while True:
            is_return = function.blocks[label][-1].opcode == "ret"
            ends.update([_EXIT] * is_return)
            for successor in function.successors[label]:
                is_forward = self._ranks[successor] > self._ranks[label]
                if not is_forward and self._ranks[successor] > self._ranks[branch]:
                    return None
                (ahead if is_forward else ends).add(successor)
            if len(ahead) + len(ends) == 1:
                return (ahead | ends).pop()
            if not ahead:
                return None
            ahead.remove(label := min(ahead, key=self._ranks.__getitem__))
            block = function.blocks[label]
            if not all(is_inert(x, self._defined) or self._is_return(x) for x in block):
                return None

    def _is_return(self, instruction: Printed) -> bool:
        """Numba's functions store their result through their first parameter."""
        is_store = instruction.opcode == "store" and self._function.parameters[:1] == ["%.ret"]
        return is_store and values_in(instruction.address) == ["%.ret"]

    def _phis(self, label: str) -> list[Printed]:
        return [each for each in self._function.blocks[label] if each.opcode == "phi"]

    def _rewrite(self) -> None:
        function, phis = self._function, list[tuple[Printed, Printed]]()
        for label in function.order:
            own = self._phis(label)
            suspects = [phi for phi in own if phi.result in self._suspects]
            twins = [Printed(self._name(), "phi", "") for _ in suspects]
            phis += zip(suspects, twins, strict=True)
            self._added = [*own, *twins]
            if label == function.entry:
                self._begin()
            steered = self._take(self._slots[label]) if label in self._slots else CLEAN
            for phi, twin in zip(suspects, twins, strict=True):
                self._of[phi.result] = self._any([twin.result, steered])
            for instruction in function.blocks[label][len(own) :]:
                self._follow(label, instruction)
            function.blocks[label] = self._added

        for phi, twin in phis:
            edges = (split(split(edge, " ")[-1][1:-1]) for edge in phi.operands)
            twin.rest = "i64 " + ", ".join(f"[{self._taint(x)}, {label}]" for x, label in edges)

    def _begin(self) -> None:
        for number, parameter in enumerate(self._function.parameters * self._is_callee):
            self._of[parameter] = self._new(_LOAD, f"i64, ptr {PASSED}{number}")
        for slot in self._slots.values():
            self._added.append(Printed(slot, f"{ON_HOST}alloca", "i64"))
            self._do(_STORE, f"i64 {CLEAN}, ptr {slot}")

    def _follow(self, label: str, instruction: Printed) -> None:
        opcode, result = instruction.opcode, instruction.result
        if opcode in ACCESSES:
            self._follow_access(instruction)
        elif instruction.callee in self._defined:
            for number, argument in enumerate(instruction.operands):
                self._do(_STORE, f"i64 {self._taint(argument)}, ptr {PASSED}{number}")
            self._added.append(instruction)
            self._of[result] = self._new(_LOAD, f"i64, ptr {RETURNED}")
        elif instruction.callee == "nas.shuffle" and result in self._suspects:
            self._follow_shuffle(instruction)
        else:
            if label in self._joins and opcode in ("br", "switch"):
                self._follow_branch(self._joins[label], self._taint(instruction.operands[0]))
            elif opcode == "ret":
                self._do(_STORE, f"i64 {self._taint(instruction.rest)}, ptr {RETURNED}")
            self._added.append(instruction)
            if result in self._suspects:
                self._of[result] = self._derive(instruction)

    def _follow_access(self, access: Printed) -> None:
        address = self._taint(access.address)
        if access.opcode == "load":
            self._added.append(access)
            loaded = self._new(_LOAD, f"i64, {field('taint')}")
            self._of[access.result] = self._any([loaded, address])
            return
        self._use(address, Sink.ADDRESS)
        if access.opcode == "store" and not access.rest.startswith(("atomic ", "volatile ")):
            is_steered = _EXIT in self._slots and self._is_return(access)
            steered = self._take(self._slots[_EXIT]) if is_steered else CLEAN
            self.stored[access] = self._any([self._taint(access.operands[0]), steered])
        else:
            self._use(self._taint(access.rest), Sink.ATOMIC)
        self._added.append(access)

    def _follow_branch(self, join: str | None, taint: str) -> None:
        if join is None:
            self._use(taint, Sink.BRANCH)
        else:
            earlier = self._new(_LOAD, f"i64, ptr {self._slots[join]}")
            self._do(_STORE, f"i64 {self._any([earlier, taint])}, ptr {self._slots[join]}")

    def _follow_shuffle(self, shuffle: Printed) -> None:
        # The machine, the mask, the mode and the value come first.
        operands = list(shuffle.operands)
        above = self._new("shl", f"i64 {self._taint(operands[3])}, {_IN_SHUFFLE}")
        operands[3] = "i64 " + self._new("or", f"{operands[3]}, {above}")
        call = f"i64 @nas.shuffle({', '.join(operands)})"
        self._added.append(Printed(shuffle.result, "call", call))
        self._of[shuffle.result] = self._new("lshr", f"i64 {shuffle.result}, {_IN_SHUFFLE}")

    def _derive(self, instruction: Printed) -> str:
        operands = instruction.operands
        match instruction.opcode:
            case "select" if condition := re.search(r"(?:^| )(i1 .*)", operands[0]):
                test, yes, no = map(self._taint, operands)
                chosen = (
                    yes
                    if yes == no
                    else self._new("select", f"{condition[1]}, i64 {yes}, i64 {no}")
                )
                return self._any([test, chosen])
            case "and" | "or" if bits := re.fullmatch(
                r"(?:disjoint )?i1 (.*), (.*)", instruction.rest
            ):
                return self._unless_decided(instruction, bits[1], bits[2])
            case "or" if self._packs(instruction):
                return self._pick("ult", *map(self._taint, operands))
            case "insertvalue" | "insertelement":
                whole, member = map(self._taint, operands[:2])
                is_first = operands[0].endswith((" undef", " poison", " zeroinitializer"))
                return member if is_first else self._pick("ult", whole, member)
            case "extractvalue":
                return self._taint(self._function.member(operands[0], operands[1:]))
        return self._taint(instruction.rest)

    def _unless_decided(self, instruction: Printed, *bits: str) -> str:
        """A defined false decides an `and`, and a defined true an `or`."""
        both, deciding = self._taint(instruction.rest), int(instruction.opcode == "or")
        for bit in bits:
            decides = self._new("icmp", f"eq i1 {bit}, {deciding}")
            own = self._new("select", f"i1 {decides}, i64 {self._taint(bit)}, i64 {both}")
            both = self._pick("ult", both, own)
        return both

    def _packs(self, union: Printed) -> bool:
        """Tell whether an `or` puts a narrow lane into a word, which is then an aggregate."""
        defining = self._function.definitions.get
        shifts = (x for x in map(defining, union.values) if x and x.opcode == "shl")
        lanes = (defining(shift.values[0]) for shift in shifts if len(shift.values) == 1)
        is_word = "i64" not in union.operands[0]  # as Python's integers would be
        return is_word and any(lane and lane.opcode == "zext" for lane in lanes)

    def _taint(self, text: str) -> str:
        """Return that of anything computed from the values in `text`."""
        return self._any(self._of.get(value, CLEAN) for value in values_in(text))

    def _any(self, taints: Iterable[str]) -> str:
        distinct = dict.fromkeys(taint for taint in taints if taint != CLEAN)
        return functools.reduce(functools.partial(self._pick, "ugt"), distinct or [CLEAN])

    def _pick(self, order: str, one: str, other: str) -> str:
        if one == other or (order == "ult" and CLEAN in (one, other)):
            return one if one == other else CLEAN
        test = self._new("icmp", f"{order} i64 {one}, {other}")
        return self._new("select", f"i1 {test}, i64 {one}, i64 {other}")

    def _take(self, slot: str) -> str:
        taint = self._new(_LOAD, f"i64, ptr {slot}")
        self._do(_STORE, f"i64 {CLEAN}, ptr {slot}")
        return taint

    def _use(self, taint: str, how: Sink) -> None:
        if taint != CLEAN:
            self._do("call", f"void @nas.use({MACHINE}, i64 {taint}, i64 {how})")

    def _name(self) -> str:
        return f"%nas.taint.{next(self._numbers)}"

    def _new(self, opcode: str, rest: str) -> str:
        self._added.append(Printed(self._name(), opcode, rest))
        return self._added[-1].result

    def _do(self, opcode: str, rest: str) -> None:
        self._added.append(Printed("", opcode, rest))
