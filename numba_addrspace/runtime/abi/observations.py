"""The numbers of one launch that a variant may have been compiled for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from numba_addrspace.optimiser import Interval, Premises
from numba_addrspace.runtime.abi.parameters import Parameter, positions_of
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.format.schema import Size
from numba_addrspace.types.hardware import VECTOR_BYTES

Key = int | str  # the position of a parameter in the PTX, or a special register
Word = Annotated[int, range(-1 << 63, 1 << 63)]

REGISTERS = tuple(f"{kind}.{axis}" for kind in ("nctaid", "ntid") for axis in "xyz")
_IN_PYTHON = {"nctaid": "gridDim", "ntid": "blockDim"}


class Quantity(NamedTuple):
    """An integer of a launch."""

    name: str  # as a kernel would say it
    kind: str  # "size", "itemsize", "shape", "strides", "scalar", or a register such as "ntid.x"
    possible: Interval  # as far as the optimiser, which reads every integer as signed, can follow
    parameter: Parameter | None = None


def _observed(parameters: Sequence[Parameter]) -> Iterator[tuple[int, Parameter]]:
    """Nothing is assumed of a tensor map."""
    return ((start, each) for start, each in positions_of(parameters) if not each.box)


def quantities_of(parameters: Sequence[Parameter]) -> dict[Key, Quantity]:
    """Return all that a launch with these parameters has."""
    found: dict[Key, Quantity] = {}
    for start, each in _observed(parameters):
        if each.ndim is not None:
            axes = ((kind, f"[{n}]") for kind in ("shape", "strides") for n in range(each.ndim))
            fields = {2: ("size", ""), 3: ("itemsize", "")} | dict(enumerate(axes, 5))
            for field, (kind, index) in fields.items():
                found[start + field] = Quantity(
                    f"{each.name}.{kind}{index}", kind, _signed(8), each
                )
        elif each.dtype.kind in "biu":
            low, high = _signed(each.dtype.itemsize)
            possible = Interval(low if each.dtype.kind == "i" else 0, high)
            found[start] = Quantity(each.name, "scalar", possible, each)
    for register in REGISTERS:
        kind, axis = register.split(".")
        found[register] = Quantity(f"{_IN_PYTHON[kind]}.{axis}", register, Interval(1, 2**31 - 1))
    return found


def _signed(nbytes: int) -> Interval:
    return Interval(-(256**nbytes) // 2, 256**nbytes // 2 - 1)


class Observation:
    """A launch, given the `words` of its parameters and its grid and block."""

    def __init__(self, parameters: Sequence[Parameter], words: Sequence[Any], shape: Shape) -> None:
        self.parameters = parameters
        self.values: dict[Key, Any] = dict(zip(REGISTERS, shape, strict=True))
        self.values.update(enumerate(words))
        self.views: dict[int, View] = {}  # by the position of their address
        self.names: dict[int, str] = {}
        for start, each in _observed(parameters):
            if each.is_passed_by_address:
                at, ndim = start + each.data_field, each.ndim or 0
                pointer, *axes = words[at : at + 1 + 2 * ndim]
                self.views[at] = View(pointer, (*axes[:ndim],), (*axes[ndim:],), each.dtype)
                self.names[at] = each.name
            elif each.dtype.kind in "iu":  # whose word may be just its bits
                bits = int(words[start]) % 256**each.dtype.itemsize
                self.values[start] = np.array(bits, np.uint64).astype(each.dtype)

    def value(self, key: Key) -> int:
        """Return one of its quantities."""
        return int(self.values[key])

    def alignment(self, position: int) -> int:
        """Return that of an array, as far as an instruction could use it."""
        return math.gcd(self.views[position].pointer, VECTOR_BYTES)

    def overlaps(self, pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return those that overlap. Views that interleave do, since a binder must be quick."""
        bounds = {at: view.bounds() for at, view in self.views.items()}
        return [
            (a, b) for a, b in pairs if bounds[a][0] < bounds[b][1] and bounds[b][0] < bounds[a][1]
        ]

    def breaches(self, premises: Premises) -> Iterator[tuple[str, str]]:
        """Yield each premise that does not hold, and what the launch has in its place, in words."""
        for key, known in premises.ranges.items():
            if not known.low <= (value := self.value(key)) <= known.high:
                name = quantities_of(self.parameters)[key].name
                yield in_words(name, known), f"{name} == {value}"
        for at, alignment in premises.alignments.items():
            if (actual := self.alignment(at)) < alignment:
                name = self.names[at]
                yield f"{name} is aligned to {alignment} bytes", f"{name} aligned to {actual}"
        for a, b in self.overlaps(premises.disjoint):
            a_name, b_name = self.names[a], self.names[b]
            yield f"{a_name} is apart from {b_name}", f"{a_name} overlapping {b_name}"


def in_words(name: str, known: Interval) -> str:
    """Return what a kernel would write to test for it."""
    return f"{name} == {known.low}" if known.is_exact else f"{known.low} <= {name} <= {known.high}"


class StoredPremises(NamedTuple):
    """`Premises`, for a variant in a log."""

    ranges: tuple[tuple[Size | Annotated[str, REGISTERS], Word, Word], ...]
    alignments: tuple[tuple[Size, Annotated[int, (2, 4, 8, 16)]], ...]
    disjoint: tuple[tuple[Size, Size], ...]

    @staticmethod
    def of(premises: Premises) -> "StoredPremises":
        """Return them as plain data."""
        ranges = tuple((key, *interval) for key, interval in premises.ranges.items())
        return StoredPremises(ranges, tuple(premises.alignments.items()), premises.disjoint)

    def restored(self) -> Premises:
        """Undo `of`."""
        ranges = {key: Interval(low, high) for key, low, high in self.ranges}
        return Premises(ranges, dict(self.alignments), self.disjoint)

    def check(self, parameters: Sequence[Parameter]) -> None:
        """Refuse one that speaks of what these parameters do not have."""
        arrays = {n + p.data_field for n, p in _observed(parameters) if p.is_passed_by_address}
        named = {*dict(self.alignments), *itertools.chain(*self.disjoint)}
        if named - arrays or {key for key, *_ in self.ranges} - quantities_of(parameters).keys():
            raise ValueError("its premises name a parameter that it does not have")
