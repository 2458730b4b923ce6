"""Items of a result that were one local array in their function, and are two in its caller.

Each array that is returned by value is copied on its own. Only a write can tell that two of them
overlapped, so the result's type says which may have, and the caller is refused such a write.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.liveness import Facts, Liveness
from numba_addrspace.analysis.places import ArraySlot, Dataflow
from numba_addrspace.analysis.statements import Statement, Variable
from numba_addrspace.types import Misuse
from numba_addrspace.types.numpy_types.array_expressions import ByValueCall
from numba_addrspace.types.structure import by_value_parts


class _Overlap(NamedTuple):
    """Two places may stand for the same local array. Each that may hold one overlaps itself."""

    place: ArraySlot
    other: ArraySlot
    is_split: bool = False  # by a return, so that they only should overlap


def split_parts(signature: object) -> set[tuple[int, int]]:
    """Return the pairs of arrays in a call's result that may be copies of one."""
    if not isinstance(signature, ByValueCall):
        return set()
    packed = by_value_parts(signature.packed.return_type)
    return {(part, other) for part, each in packed.items() for other in each.overlaps}


class Overlaps:
    """What may overlap in the results of a function, and the writes that a copy would miss."""

    def __init__(self, body: Dataflow) -> None:
        self._body, self._liveness = body, Liveness(body)
        self.returned = defaultdict[int, set[int]](set)  # for each part, the others
        self.lost_writes: list[tuple[Statement, Misuse]] = []
        self._liveness.solve(self._step, self._join)

    def _step(self, statement: Statement, facts: Facts[_Overlap]) -> Facts[_Overlap]:
        body, live = self._body, self._liveness.live_after(statement)
        if split := [fact for fact in facts if fact.is_split]:
            needed = live | {each.name for each in body.operands(statement)}
            for variable in body.written(statement):
                if any(f.place.name == variable.name and f.other.name in needed for f in split):
                    self.lost_writes.append((statement, _lost(body.spell(variable))))
        if isinstance(statement, numba_ir.return_types):
            for place, other, _ in facts:
                if place.name == other.name == statement.value.name and place != other:
                    self.returned[place.part].add(other.part)
        elif isinstance(statement, numba_ir.assign_types):
            places = body.places(statement.target)
            facts = _assigned({p: body.sources(statement, p.part) for p in places}, facts)
            facts = facts.union(self._made(statement, places))
        return frozenset(f for f in facts if f.place.name in live and f.other.name in live)

    def _made(self, assignment: Statement, places: list[ArraySlot]) -> Iterator[_Overlap]:
        for place in places:
            if place.part in self._body.new_parts(assignment) or self._body.allocates(assignment):
                yield _Overlap(place, place)
        for part, other in split_parts(self._body.signature(assignment)):
            yield _Overlap(places[part], places[other], is_split=True)

    def _join(self, label: int, phis: list[Statement], facts: Facts[_Overlap]) -> Facts[_Overlap]:
        sources: dict[ArraySlot, list[ArraySlot]] = {}
        for phi in phis:
            given: Variable = phi.value.incoming_values[phi.value.incoming_blocks.index(label)]
            for place in self._body.places(phi.target):
                anywhere = self._body.sources(phi, place.part)
                sources[place] = [s for s in anywhere if s.name == getattr(given, "name", None)]
        return _assigned(sources, facts)


def _assigned(
    sources: Mapping[ArraySlot, Iterable[ArraySlot]], facts: Facts[_Overlap]
) -> Facts[_Overlap]:
    """Return the facts after each of these places has been given one of its sources, at once."""

    def heirs(old: ArraySlot) -> list[ArraySlot]:
        kept = [] if old in sources else [old]
        return kept + [place for place, given in sources.items() if old in given]

    return frozenset(
        _Overlap(place, other, fact.is_split)
        for fact in facts
        for place in heirs(fact.place)
        for other in heirs(fact.other)
    )


def _lost(spelled: str) -> Misuse:
    return Misuse(
        f"cannot write to `{spelled}`: a device function may have returned its local array twice,"
        " by value, and the other copy would not change",
        "in that function, write .copy() on one of the two",
    )
