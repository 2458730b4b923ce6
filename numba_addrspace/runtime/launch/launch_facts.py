"""What holds of a kernel's launches. Facts are unified, as types are, so that variants are few."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from numba_addrspace.optimiser import Interval, Premises, Usage
from numba_addrspace.runtime.abi.observations import Key, Observation, Quantity, quantities_of
from numba_addrspace.types.hardware import MOST_THREADS

MOST_VARIANTS = 4

# A number that changes gets the first of these bounds that holds it. Under the first a product fits
# in 32 bits, under the second a sum does, and under the third neither overflows 64.
_SMALL, _BOUNDS = 2**15, (2**30, 2**46)
_HEADROOM = 2  # that the first needs, since to outgrow it costs a variant
# To libNVVM, any other constant may be a negative factor: see `lowering/link/index_masks.py`.
_CONSTANTS = Interval(0, 2**31 - 1)


@dataclass(frozen=True)
class LaunchFacts:
    """The premises of a variant, and how to say them."""

    usage: Usage
    premises: Premises
    names: Mapping[Key, str]
    notes: tuple[str, ...] = ()  # why there are no more facts than these

    @staticmethod
    def of(launch: Observation, usage: Usage, obstacle: str = "") -> LaunchFacts:
        """Return all that holds of a first launch, and that the code has a use for."""
        quantities, ranges = quantities_of(launch.parameters), dict[Key, Interval]()
        for key, quantity in quantities.items():
            if _is_used(key, usage):
                value = launch.value(key)
                known: Interval | None = Interval(value, value)
                if _is_grid(key):  # which is mostly worked out from a size, and is of no use exact
                    known = Interval(1, min(1 << (value - 1).bit_length(), quantity.possible.high))
                elif not (known and known.within(_CONSTANTS) and known.within(quantity.possible)):
                    known = _bounded(Interval(value, value), quantity, _BOUNDS)
                ranges |= {key: known} if known else {}

        traffic = usage.traffic
        arrays = sorted(traffic.reached & launch.views.keys())
        alignments = {at: launch.alignment(at) for at in arrays}
        pairs = itertools.combinations(arrays, 2)
        disjoint = tuple(pair for pair in pairs if traffic.needs_apart(*pair))
        names = {key: quantity.name for key, quantity in quantities.items()} | launch.names
        notes = [obstacle, traffic.obstacle and f"no array counts as apart: {traffic.obstacle}"]
        facts = LaunchFacts(
            usage, Premises(ranges, alignments, disjoint), names, (*filter(None, notes),)
        )
        return facts.unified(launch, number=1)

    def unified(self, launch: Observation, number: int) -> LaunchFacts:
        """Return what they have in common with a launch, for the variant with that `number`.

        The last variant has to serve all that may still come, so it keeps no size or alignment.
        """
        old, quantities = self.premises, quantities_of(launch.parameters)
        breaches, is_last = list(launch.breaches(old)), number == MOST_VARIANTS
        broken, ranges = {key for key, _ in breaches}, dict[Key, Interval]()
        for key, known in reversed(list(old.ranges.items())):  # the block before the grid
            quantity, value = quantities[key], launch.value(key)
            seen: Interval | None = known | Interval(value, value)
            if _is_grid(key) and number > 1 and (key in broken or known.high > 1):
                threads = ranges.get(str(key).replace("nctaid", "ntid"), Interval(1, MOST_THREADS))
                most = Interval(1, _BOUNDS[0] // threads.high)
                seen = most if seen and seen.within(most) and key == "nctaid.x" else None
            elif key in broken or (is_last and not _is_structural(known, quantity)):
                is_small = number == 2 and _may_be_a_factor(quantity) and seen
                is_small = is_small and seen and max(map(abs, seen)) * _HEADROOM <= _SMALL
                bounds = (_SMALL,) if is_small else _BOUNDS
                seen = _bounded(seen, quantity, bounds) if seen and quantity.parameter else None
            ranges = ({key: seen} if seen else {}) | ranges

        alignments = {at: min(a, launch.alignment(at)) for at, a in old.alignments.items()}
        alignments = {at: a for at, a in alignments.items() if a > 1 and not is_last}
        overlapping = launch.overlaps(old.disjoint).keys()
        apart = self.usage.traffic.apart(old.disjoint) - overlapping
        disjoint = tuple(pair for pair in old.disjoint if not apart.isdisjoint(pair))
        notes = [f"dropped, since a launch had {had}" for _, had in breaches]
        notes += ["dropped all sizes and alignments, since this is the last variant"] * is_last
        premises = Premises(ranges, alignments, disjoint)
        return LaunchFacts(self.usage, premises, self.names, (*self.notes, *notes))

    def lines(self) -> Iterator[str]:
        """Yield each fact, and then the notes."""
        for key, (low, high) in self.premises.ranges.items():
            name = self.names[key]
            yield f"{name} == {low}" if low == high else f"{low} <= {name} <= {high}"
        for at, alignment in self.premises.alignments.items():
            yield f"{self.names[at]} is aligned to {alignment} bytes"
        traffic = self.usage.traffic
        for at in sorted(traffic.apart(self.premises.disjoint)):
            others = "other arrays" if at in traffic.written else "arrays that are written"
            yield f"{self.names[at]} is apart from all {others}"
        yield from self.notes


def _is_used(key: Key, usage: Usage) -> bool:
    """A thread's index is bounded by the block, and a block's by the grid."""
    if isinstance(key, int):
        return key in usage.parameters
    return not usage.registers.isdisjoint([key, key.removeprefix("n")])


def _is_grid(key: Key) -> bool:
    return str(key).startswith("nctaid")


def _is_structural(known: Interval, quantity: Quantity) -> bool:
    """Tell whether it is a bound already, or says that an axis is packed or is not used."""
    if not quantity.parameter:
        return known.high == 1 and not quantity.name.endswith(".x")
    is_step = ".strides[" in quantity.name or quantity.name.endswith(".itemsize")
    is_packed = is_step and known == (quantity.parameter.dtype.itemsize,) * 2
    return is_packed or known.high >= _BOUNDS[0] > known.low


def _may_be_a_factor(quantity: Quantity) -> bool:
    """Tell whether an index is likely to be multiplied by it, as by the length of a row."""
    ndim = quantity.parameter and quantity.parameter.ndim
    return ndim is None or (ndim > 1 and ".shape[" in quantity.name)


def _bounded(seen: Interval, quantity: Quantity, bounds: tuple[int, ...]) -> Interval | None:
    for bound in bounds:
        known = Interval(-bound if seen.low < 0 else 0, bound) & quantity.possible
        if known and seen.within(known):
            return known
    return None
