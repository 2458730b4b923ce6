"""What holds of a kernel's launches. Facts are unified, as types are, so that variants are few."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from numba_addrspace.optimiser import Interval, Premises, Usage, exactly
from numba_addrspace.runtime.abi.observations import (
    Key,
    Observation,
    Quantity,
    in_words,
    quantities_of,
)
from numba_addrspace.types.hardware import MOST_THREADS

MOST_VARIANTS = 4

# A number that changes gets the first of these bounds that holds it. Under the first a product fits
# in 32 bits, under the second a sum does, and under the third neither overflows 64.
_SMALL, _BOUNDS = 2**15, (2**30, 2**46)
_HEADROOM = 2  # that the first needs, since to outgrow it costs a variant
# To libNVVM, any other constant may be a negative factor: see `lowering/link/index_masks.py`.
_CONSTANTS = Interval(0, 2**31 - 1)
_LAST = "dropped every size and alignment: a launch that does not fit this runs the general code"


@dataclass(frozen=True)
class LaunchFacts:
    """The premises of a variant, and how to say them."""

    usage: Usage
    premises: Premises
    names: Mapping[Key, str]
    notes: tuple[str, ...] = ()  # why there are no more facts than these

    @staticmethod
    def none(reason: str) -> LaunchFacts:
        """Return those of a kernel that always runs its general code."""
        return LaunchFacts(Usage(), Premises(), {}, (f"no facts, since {reason}",))

    @staticmethod
    def of(launch: Observation, usage: Usage) -> LaunchFacts:
        """Return all that holds of a first launch, and that the code has a use for."""
        quantities, traffic = quantities_of(launch.parameters), usage.traffic
        used = (key for key in quantities if _is_used(key, usage))
        ranges = {key: _first(key, launch.value(key), quantities[key]) for key in used}
        arrays = sorted(traffic.reached & launch.views.keys())
        wanted = Premises(
            {key: known for key, known in ranges.items() if known},
            {at: launch.alignment(at) for at in arrays},
            tuple(pair for pair in itertools.combinations(arrays, 2) if traffic.needs_apart(*pair)),
        )
        names = {key: quantity.name for key, quantity in quantities.items()} | launch.names
        notes = (f"no array is apart, since {traffic.obstacle}",) if traffic.obstacle else ()
        return LaunchFacts(usage, wanted, names, notes).unified(launch, number=1)

    def unified(self, launch: Observation, number: int) -> LaunchFacts:
        """Return what they have in common with a launch, for the variant with that `number`.

        The last variant has to serve all that may still come, so it keeps no size or alignment.
        """
        old, is_last = self.premises, number == MOST_VARIANTS
        alignments = {at: min(a, launch.alignment(at)) for at, a in old.alignments.items()}
        apart = self.usage.traffic.apart({*old.disjoint} - {*launch.overlaps(old.disjoint)})
        premises = Premises(
            _unified_ranges(old.ranges, launch, number) if number > 1 else old.ranges,
            {at: a for at, a in alignments.items() if a > 1 and not is_last},
            tuple(pair for pair in old.disjoint if not apart.isdisjoint(pair)),
        )
        notes = [f"dropped that {fact}: a launch had {had}" for fact, had in launch.breaches(old)]
        notes += [_LAST] * is_last
        return LaunchFacts(self.usage, premises, self.names, (*self.notes, *notes))

    def lines(self) -> Iterator[str]:
        """Yield each fact, and then the notes."""
        for key, known in self.premises.ranges.items():
            yield in_words(self.names[key], known)
        for at, alignment in self.premises.alignments.items():
            yield f"{self.names[at]} is aligned to {alignment} bytes"
        traffic = self.usage.traffic
        for at in sorted(traffic.apart(self.premises.disjoint)):
            others = "other arrays" if at in traffic.written else "arrays that are written"
            yield f"{self.names[at]} is apart from all {others}"
        yield from self.notes


def _is_used(key: Key, usage: Usage) -> bool:
    """A block's index is bounded by the grid. A block's whole size bounds a thread's registers."""
    if isinstance(key, int):
        return key in usage.parameters
    if key.startswith("ntid"):
        return any("tid" in register for register in usage.registers)
    return not usage.registers.isdisjoint([key, key.removeprefix("n")])


def _first(key: Key, value: int, quantity: Quantity) -> Interval | None:
    if str(key).startswith("nctaid"):  # which mostly follows from a size, and is of no use exact
        return Interval(1, 1 << (value - 1).bit_length()) & quantity.possible
    seen = exactly(value)
    is_exact = seen.within(_CONSTANTS) and seen.within(quantity.possible)
    return seen if is_exact else _bounded(seen, quantity, _BOUNDS)


def _unified_ranges(
    old: Mapping[Key, Interval], launch: Observation, number: int
) -> dict[Key, Interval]:
    quantities, is_last = quantities_of(launch.parameters), number == MOST_VARIANTS
    ranges: dict[Key, Interval | None] = {}
    for key, known in old.items():
        quantity, value = quantities[key], launch.value(key)
        seen = known | exactly(value)
        if seen == known and (not is_last or _is_structural(known, quantity)):
            ranges[key] = known
        elif quantity.parameter:
            is_small = _may_be_a_factor(quantity) and max(map(abs, seen)) * _HEADROOM <= _SMALL
            ranges[key] = _bounded(
                seen, quantity, (_SMALL,) if is_small and number == 2 else _BOUNDS
            )

    # A grid grows with the sizes, so it gets room before it has needed any.
    for axis in "xyz":
        if ranges.get(key := f"nctaid.{axis}") != (1, 1):
            ranges.pop(key, None)
    if "nctaid.x" in old and "nctaid.x" not in ranges:
        most = _BOUNDS[0] // (ranges.get("ntid.x") or Interval(1, MOST_THREADS)).high
        is_within = max(old["nctaid.x"].high, launch.value("nctaid.x")) <= most
        ranges["nctaid.x"] = Interval(1, most) if is_within else None
    return {key: kept for key in old if (kept := ranges.get(key))}


def _is_structural(known: Interval, quantity: Quantity) -> bool:
    """Tell whether it is a wide bound already, or says that an axis is packed or is not used."""
    if not quantity.parameter:
        return known.high == 1 and not quantity.kind.endswith(".x")
    is_step = quantity.kind in ("strides", "itemsize")
    is_packed = is_step and known == (quantity.parameter.dtype.itemsize,) * 2
    return is_packed or known.high >= _BOUNDS[0] > known.low


def _may_be_a_factor(quantity: Quantity) -> bool:
    """Tell whether an index is likely to be multiplied by it, as by the length of a row."""
    is_matrix = bool(quantity.parameter and (quantity.parameter.ndim or 0) > 1)
    return quantity.kind == "scalar" or (quantity.kind == "shape" and is_matrix)


def _bounded(seen: Interval, quantity: Quantity, bounds: tuple[int, ...]) -> Interval | None:
    for bound in bounds:
        known = Interval(-bound if seen.low < 0 else 0, bound) & quantity.possible
        if known and seen.within(known):
            return known
    return None
