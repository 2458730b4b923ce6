"""A plan's call, made a second time on symbolic arrays, to write its binder."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays.interface import ArrayAdapter
from numba_addrspace.runtime.backend.readback import Readback
from numba_addrspace.runtime.backend.workspaces import Workspace
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.passed_scalars import ScalarBits, ScalarPlace
from numba_addrspace.runtime.stub.bytecode import Bytecode, UnboundError, Word
from numba_addrspace.runtime.stub.symbolic_int import SymbolicInt


class SymbolicCall(Call):
    """It takes the path that `call` took, on `views` that a binder has read, and queues nothing.

    So the checks and the plan's own arithmetic write the guards, and no rule is stated twice.
    `scalars` has the words that the binder has read for each place that the call `passes` one from.
    """

    def __init__(
        self,
        call: Call,
        code: Bytecode,
        views: Sequence[View],
        scalars: Mapping[ScalarPlace, Sequence[Word]],
    ) -> None:
        vars(self).update(vars(call))
        self._begin()
        self._code, self._scalars, self._made_before = code, scalars, iter(call.made)
        self._readbacks_before, self._stamps_before = iter(call.readbacks), iter(call.stamps)
        described, self._described = self._described, {}
        for (name, _, adapter, seen, _), view in zip(call.operands, views, strict=True):
            _, *rest = described[name][1]
            description: Any = symbolic_view(view, seen), *rest
            self._described[name] = adapter, description
        self.perform(call.work)
        self._release_producers()
        code.catch_up()
        for readback in self.readbacks if self.steps else ():  # now that no guard is left
            code.call(setattr, readback, "is_queued", True)

    def can_wait(self) -> bool:
        if self._code.is_first("guard_capture"):
            self.device.guard_capture(self._code, self.stream)
        return super().can_wait()

    def passes(self, value: Any, dtype: np.dtype, place: ScalarPlace | None) -> Sequence[Any]:
        if place is None:
            return super().passes(value, dtype, place)
        if place not in self._scalars or np.asarray(value).dtype != dtype:
            raise UnboundError
        return self._scalars[place]

    def _take_stamp(self) -> tuple[Workspace, Any] | None:
        if not (taken := next(self._stamps_before)):
            return None
        workspace, stamp = taken
        if self._code.is_first("guard_workspace"):
            self.device.guard_workspace(self._code, self.stream)
        with self._code.deferred():  # or each binder for other sizes would use one up
            return workspace, SymbolicInt(workspace.trace_stamp(self._code), stamp)

    def _new_readback(self, size: int) -> tuple[Any, Any]:
        slots = self.device.readback_slots()
        with self._code.deferred():
            readback = self._code.call(Readback, slots, self.device, self.stream, size)
            pointer = readback.attribute("pointer").integer()
        return readback, SymbolicInt(pointer, next(self._readbacks_before).pointer)

    def _allocate(
        self, adapter: ArrayAdapter | None, allocate: functools.partial[Any]
    ) -> tuple[Any, Any]:
        function, keywords = allocate.func, allocate.keywords
        function = functools.partial(function, **keywords) if keywords else function
        with self._code.deferred():  # or each binder for other sizes would allocate, and give up
            made = self._code.call(function, *allocate.args)
            start = adapter.trace_address(made) if adapter else made.attribute("pointer").integer()
        return made, SymbolicInt(start, next(self._made_before).view.pointer)

    def _queue(self, method: str, *arguments: Any) -> None:
        if method == "launch":
            kernel, shape, shared_bytes, stream, words = arguments
            sizes = [_within("I", size) for size in shape]
            pairs = [low + (high << 32) for low, high in zip(sizes[::2], sizes[1::2], strict=True)]
            arguments = kernel, pairs, shared_bytes, stream, self._table(kernel, words)
        self.steps.append((method, arguments))

    def _table(self, kernel: Any, words: Sequence[Any]) -> list[Any]:
        """Return the address of each field. A register begins with its low bytes."""
        values = (x.value if isinstance(x, SymbolicInt | ScalarBits) else x for x in words)
        start = self._code.constant(kernel.layout.packed(list(values)))
        fields = (field for parameter in kernel.parameters for field in parameter.fields)
        table = [
            self._code.address(word)
            if isinstance(word := _within(field, given), Word)
            else start + offset
            for given, field, offset in zip(words, fields, kernel.layout.offsets, strict=True)
        ]
        return [words[at] if at in kernel.layout.maps else x for at, x in enumerate(table)]


def symbolic_view(view: Any, seen: View) -> View:
    """Return a view that a binder has read, with the values that it had in the traced call."""
    shape: Any = tuple(map(SymbolicInt, view.shape, seen.shape))
    strides: Any = tuple(map(SymbolicInt, view.strides, seen.strides))
    pointer: Any = SymbolicInt(view.pointer, seen.pointer)
    return View(pointer, shape, strides, seen.dtype)


def _within(field: str, word: Any) -> Any:
    """Guard what `struct` would check. A word for a field that is no integer is a constant."""
    if isinstance(word, ScalarBits) and word.dtype != field:  # `struct` would convert it
        raise UnboundError
    if not isinstance(word, SymbolicInt) or field in "qQlL":
        return word
    if field not in "bBhHiI":
        return int(word)
    bool(np.iinfo(field).min <= word <= np.iinfo(field).max)
    return word
