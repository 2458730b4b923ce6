"""Which values libNVVM may turn into constants, by unrolling loops and forwarding stores."""

import collections

from numba_addrspace.optimiser.effects import is_pure, origins, special_register
from numba_addrspace.optimiser.ir.ssa import BasicBlock, Node, Routine, slice_of
from numba_addrspace.optimiser.range_loops import literal_trips

_TABLE = "ptr addrspace(4)"


class Literals:
    """The values that follow from the source alone, once each loop of a literal length is unrolled.

    No fact reaches them, so it has to be asked before any is used.
    """

    def __init__(self, function: Routine) -> None:
        self._loops = function.loops()
        self._headers: dict[Node, BasicBlock] = {}  # of the phis of those loops
        self._trips: dict[BasicBlock, int] = {}
        for header, body in self._loops.items():
            exits = {block for block in body if {*block.successors}.difference(body)}
            if exits == {header} and (trips := literal_trips(header)):
                self._trips[header] = trips
                self._headers |= dict.fromkeys(header.phis(), header)

        candidates = [x for x in function.instructions() if x in self._headers or _folds(x)]
        self._values, size = {*candidates}, -1
        while size != (size := len(self._values)):  # from the best case down, for the loops
            for value in candidates:
                if not all(operand in self for operand in value.operands):
                    self._values.discard(value)

    def __contains__(self, value: Node) -> bool:
        return value.opcode in ("constant", "global") or value in self._values

    def loops_behind(self, value: Node) -> dict[BasicBlock, tuple[list[BasicBlock], int]]:
        """Return the blocks and the trips of each loop that a literal depends on."""
        seen = slice_of([value])
        headers = (header for phi, header in self._headers.items() if phi in seen)
        return {header: (self._loops[header], self._trips[header]) for header in headers}


def varying_values(function: Routine) -> set[Node]:
    """Return those that no unrolling, no choice of a branch and no store turns into a constant."""
    varying = {*function.arguments, *function.instructions()}
    sources = {x: origins(x) for x in function.instructions() if x.opcode in ("load", "store")}
    stored = collections.defaultdict(list)
    for access, memories in sources.items():
        for memory in memories if access.opcode == "store" else ():
            stored[memory].append(access.operands[0])
    with_constants: set[Node] = set()

    def varies(value: Node) -> bool:
        if value.opcode in ("phi", "select"):
            return varying.issuperset(value.choices)
        if value.opcode == "load":
            return value.operands[0].type != _TABLE and with_constants.isdisjoint(sources[value])
        if value.opcode in ("sitofp", "uitofp"):
            return surely_varies(value.operands[0], varying)
        return not _folds(value) or not varying.isdisjoint(value.operands)

    size = -1
    while size != (size := len(varying)):  # from the best case down, for the loops
        with_constants |= {m for m, values in stored.items() if not varying.issuperset(values)}
        for value in function.instructions():
            if value in varying and not varies(value):
                varying.remove(value)
    return varying


def surely_varies(integer: Node, varying: set[Node]) -> bool:
    """Tell whether it is just an offset from what was loaded, passed or read from a register.

    Other arithmetic may cancel once a loop is unrolled, as `j - start` and `(4 * i + k) % 4` do.
    """
    while integer.opcode in ("sext", "zext", "trunc", "add", "sub"):
        terms = [operand for operand in integer.operands if operand in varying]
        if len(terms) != 1:
            return False
        (integer,) = terms
    return integer in varying and integer.opcode in ("load", "argument", "call", "fptosi", "fptoui")


def _folds(value: Node) -> bool:
    """Tell whether it is a constant if its operands are."""
    if value.opcode == "load":
        return value.operands[0].type == _TABLE
    is_function = is_pure(value) or value.operation.startswith("__nv_")
    return is_function and value.opcode != "phi" and not special_register(value)
