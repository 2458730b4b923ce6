"""The part of a kernel's binder that makes the same choice of variant as Python has."""

import ctypes
import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from numba_addrspace.optimiser import Interval, Premises
from numba_addrspace.runtime.abi.observations import REGISTERS, Key, Observation, quantities_of
from numba_addrspace.runtime.launch.variant_choice import Choice
from numba_addrspace.runtime.stub.bytecode import Bytecode, Place, Word
from numba_addrspace.runtime.stub.interpreter import Opcode


class VariantGuards:
    """`fields` has each parameter, or where it is. `traced` is the launch that Python made."""

    def __init__(
        self,
        code: Bytecode,
        traced: Observation,
        fields: list[Word | Place | int],
        views: Mapping[int, Any],
        plain: set[int],  # the views that have been found to be in C order
        brackets: Word,
    ) -> None:
        self._plain = plain
        self._code, self._traced, self._fields, self._views = code, traced, fields, views
        self._brackets, self._quantities = brackets, quantities_of(traced.parameters)
        self._value, self._bounds = functools.cache(self._read), functools.cache(self._find_bounds)

    def require(self, choice: Choice) -> None:
        """Give up unless its premises hold, and those of no earlier variant do."""
        own, emit = choice.premises, self._code.emit
        for key, known in own.ranges.items():
            if known.is_exact:  # as most are, so it has to be quick
                emit(Opcode.REQUIRE, self._value(key), known.low)
        inexact = {key: known for key, known in own.ranges.items() if not known.is_exact}
        for breach in self._breaches(own._replace(ranges=inexact)):
            breach.require(0)
        for earlier in choice.passed_over:  # of which only what `own` lacks can be false
            more = Premises(
                dict(earlier.ranges.items() - own.ranges.items()),
                dict(earlier.alignments.items() - own.alignments.items()),
                tuple(pair for pair in earlier.disjoint if pair not in own.disjoint),
            )
            functools.reduce(operator.or_, self._breaches(more)).require_any()

    def note_run(self, choice: Choice) -> None:
        """Set `latest`."""
        self._code.object(choice.latest)
        address = ctypes.addressof(ctypes.c_char.from_buffer(choice.latest))
        self._code.native("memset", address, choice.number, 1)

    def _breaches(self, premises: Premises) -> Iterator[Word]:
        """Yield words that are all 0 if the premises hold."""
        emit = self._code.emit
        for key, known in premises.ranges.items():
            yield self._is_outside(key, known)
        for at, alignment in premises.alignments.items():
            yield emit(Opcode.AND, self._views[at].pointer, alignment - 1)
        for a, b in premises.disjoint:
            (low, high), (other_low, other_high) = self._bounds(a), self._bounds(b)
            yield emit(Opcode.LESS, low, other_high) & emit(Opcode.LESS, other_low, high)

    def _is_outside(self, key: Key, known: Interval) -> Word:
        emit, value = self._code.emit, self._value(key)
        if known.low:
            value = emit(Opcode.SUB, value, known.low)
        if known.low < 0:  # a narrow one has been padded with zeros
            value = emit(Opcode.AND, value, 2 * self._quantities[key].possible.high + 1)
        return emit(Opcode.BELOW, known.high - known.low, value)

    def _read(self, key: Key) -> Word | int:
        if isinstance(key, str):
            return self._brackets.load(4 * REGISTERS.index(key)) & 0xFFFF_FFFF
        field = self._fields[key]
        return field.base.load(field.offset) if isinstance(field, Place) else field

    def _find_bounds(self, at: int) -> tuple[Word, Word]:
        """Do as `View.bounds`."""
        view, itemsize = self._views[at], self._traced.views[at].dtype.itemsize
        if at in self._plain:
            return view.pointer, view.pointer + view.size * itemsize
        low, high = view.pointer, view.pointer + itemsize
        for extent, stride in zip(view.shape, view.strides, strict=True):
            span = (extent - 1) * stride
            below = span * self._code.emit(Opcode.LESS, stride, 0)
            low, high = low + below, high + span - below
        return low, high
