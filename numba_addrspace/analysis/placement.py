"""Where a function's new arrays live, so that each acts as a fresh allocation would.

Each variable that is given a new array has one buffer. Two things can then go wrong.

In a loop over `x = x + v`, the variable may hold either of two arrays, and a choice between two
addresses keeps both in memory. So the variables of such a family each own a buffer, and assigning
one to another copies the elements. That is done only if no write can tell a copy from its original.
A tuple of arrays owns a buffer for each.

And a statement may run again while the array that it last made is still held, as after `old = x`.
Then it gets more buffers, and takes one that nothing holds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.liveness import Facts, Liveness
from numba_addrspace.analysis.places import ArraySlot, Dataflow
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.types import AddressSpace, CUDAArray, Misuse, space_of
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.numpy_types.array_expressions import (
    KEEP,
    ArrayExpression,
    expressions_in,
    is_small,
)
from numba_addrspace.types.structure import memory_in
from numba_addrspace.types.weak import Weak


class Placement(NamedTuple):
    """Variables by name, and statements by id."""

    owners: set[str]  # which copy what they are assigned
    holders: dict[int, set[str]]  # which may still hold an array that the statement made before


class _Points(NamedTuple):
    """A place may point into the buffer of another."""

    place: ArraySlot
    other: ArraySlot

    def is_live(self, live: frozenset[str]) -> bool:
        return self.place.name in live


class _Twins(NamedTuple):
    """Two places may stand for one array, which `owner` has copied."""

    place: ArraySlot
    other: ArraySlot
    owner: str

    def is_live(self, live: frozenset[str]) -> bool:
        return self.place.name in live and self.other.name in live

    def reversed(self) -> "_Twins":
        return _Twins(self.other, self.place, self.owner)


_Aliases = Facts[_Points | _Twins]


class Lifetimes(Liveness):
    """The function must have no phi."""

    def __init__(self, body: Dataflow) -> None:
        super().__init__(body)
        self._variables = {name: first.target for name, (first, *_) in body.assignments.items()}

    def stale_expressions(self) -> Iterator[tuple[Statement, Misuse]]:
        """Yield each use of an expression whose operands may have changed since it was written."""
        body, found = self.body, {}

        def step(statement: Statement, stale: Facts[str]) -> Facts[str]:
            for operand in body.operands(statement):
                if operand.name in stale:
                    found[id(statement)] = statement, _stale(body.own_name(operand))
            live = self.live_after(statement)
            own = {statement.target.name} if isinstance(statement, numba_ir.assign_types) else set()
            waiting = {n: list(expressions_in(body.held(self._variables[n]))) for n in live - own}
            written = body.spaces_written(statement) if any(waiting.values()) else frozenset()
            changed = {name for name, each in waiting.items() if _reads_any(each, written)}
            return (stale - own | changed) & live

        self.solve(step)
        return iter(found.values())

    def placement(self) -> Placement:
        """Return where each new array lives."""
        families = self._families()
        while True:
            owners = {name for family in families for name in family}
            holders, unfit = self._trace(owners)
            if not unfit:
                return Placement(owners, holders)
            families = [family for family in families if family.isdisjoint(unfit)]

    def _families(self) -> list[set[str]]:
        """Return each set of variables among which several new arrays are passed around whole."""
        body, origins, unfit = self.body, defaultdict(list), set[str]()
        family_of: dict[str, set[str]] = {}
        for name, assignments in body.assignments.items():
            held = body.type(assignments[0].target)
            if not (count := len(list(memory_in(held)))):
                continue
            family = family_of.setdefault(name, {name})
            unfit |= set() if _is_movable(held) else {name}
            for assignment in assignments:
                if whole := self._passed_whole(assignment):
                    family |= family_of.get(whole, {whole})
                    family_of |= dict.fromkeys(family, family)
                elif all(self._is_made_here(assignment, part, set()) for part in range(count)):
                    origins[name].append(assignment)
                elif not expression(assignment, "null", "undef"):
                    unfit.add(name)

        def gains(family: set[str]) -> bool:
            made = [assignment for name in family for assignment in origins[name]]
            return len(made) > 1 and not all(map(body.allocates, made))

        distinct = {id(family): family for family in family_of.values()}.values()
        return [family for family in distinct if family.isdisjoint(unfit) and gains(family)]

    def _passed_whole(self, assignment: Statement) -> str | None:
        """Return the variable whose array, or whose tuple of arrays, an assignment passes on."""
        if not isinstance(self.body.type(assignment.target), types.Array):
            is_copy = isinstance(assignment.value, numba_ir.var_types)
            return assignment.value.name if is_copy and self.body.memory(assignment.value) else None
        original = self.body.original(assignment, 0)
        is_array = original and isinstance(
            self.body.type(self._variables[original.name]), types.Array
        )
        return original.name if original and is_array else None

    def _is_made_here(self, assignment: Statement, part: int, seen: set[ArraySlot]) -> bool:
        """Follow a part back through tuples. An argument has other names, which we cannot see."""
        if self.body.new_parts(assignment).get(part) or self.body.allocates(assignment):
            return True
        if (original := self.body.original(assignment, part)) is None or original in seen:
            return original is not None
        earlier = self.body.assignments[original.name]
        return all(self._is_made_here(each, original.part, seen | {original}) for each in earlier)

    def _trace(self, owners: set[str]) -> tuple[dict[int, set[str]], set[str]]:
        """Return the holders, and the owners whose copies could be told from their originals."""
        body, holders, unfit = self.body, defaultdict[int, set[str]](set), set[str]()

        def step(statement: Statement, facts: _Aliases) -> _Aliases:
            live = self.live_after(statement)
            needed = live | {each.name for each in body.operands(statement)}
            if twins := [f for f in facts if isinstance(f, _Twins) and f.other.name in needed]:
                written = {each.name for each in body.written(statement)}
                unfit.update(f.owner for f in twins if f.place.name in written)
            if isinstance(statement, numba_ir.assign_types):
                name, before = statement.target.name, facts
                others = facts = frozenset(f for f in before if f.is_live(needed - {name}))
                # A twin of the variable itself is of the array that it is about to lose.
                passed = {f for f in before if isinstance(f, _Points) or f.other.name != name}
                for place in (places := body.places(statement.target)):
                    sources = body.sources(statement, place.part)
                    new = {f._replace(place=place) for f in passed if f.place in sources}
                    is_made = place.part in body.new_parts(statement) or body.allocates(statement)
                    held = _pointing_into({place}, others)
                    if name in owners and (is_made or sources):
                        is_one_copy = sources and len(places) == 1  # which may be onto itself
                        if {at.name for at in held} & (live if is_one_copy else needed):
                            unfit.add(name)
                        new = _copied(place, new, facts)
                    elif is_made:
                        holders[id(statement)] |= {at.name for at in held}
                        new.add(_Points(place, place))
                    new |= {f.reversed() for f in new if isinstance(f, _Twins)}
                    facts, passed = facts.union(new), passed | new
            return frozenset(f for f in facts if f.is_live(live))

        self.solve(step)
        return holders, unfit


def _pointing_into(buffers: set[ArraySlot], facts: Iterable[_Points | _Twins]) -> set[ArraySlot]:
    return {f.place for f in facts if isinstance(f, _Points) and f.other in buffers}


def _copied(
    place: ArraySlot, inherited: set[_Points | _Twins], facts: _Aliases
) -> set[_Points | _Twins]:
    """Return the facts of an owner's copy, given those that it would have had as a pointer."""
    buffers = {f.other for f in inherited if isinstance(f, _Points)}
    twins = {_Twins(place, other, place.name) for other in _pointing_into(buffers, facts)}
    return {_Points(place, place), *twins, *(f for f in inherited if isinstance(f, _Twins))}


def _is_movable(held: types.Type) -> bool:
    if isinstance(held, types.BaseTuple):
        return all(isinstance(item, (*NUMBERS, Weak)) or _is_movable(item) for item in held)
    is_local = isinstance(held, CUDAArray) and held.addrspace is AddressSpace.LOCAL
    return is_local and held.layout == "C" and held.mutable and is_small(held.extents)


def _reads_any(expressions: list[ArrayExpression], written: frozenset[AddressSpace]) -> bool:
    read = {space_of(array) for each in expressions for array in each.arrays()}
    read -= {AddressSpace.CONSTANT}
    return any(one.overlaps(other) for one in read for other in written)


def _stale(name: str | None) -> Misuse:
    problem = (
        f"{f'`{name}`' if name else 'this'} is not small and static, so it is computed only here"
    )
    cause = "a store or a barrier since it was written may have changed its operands"
    return Misuse(f"{problem}, and {cause}", f"use it before that, or {KEEP}")
