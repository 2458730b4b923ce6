"""A plan's call, made a second time on symbolic arrays, to write its binder."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_addrspace.compiler.dispatch.streams import LEGACY
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays.interface import ArrayAdapter
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stub.bytecode import Bytecode
from numba_addrspace.runtime.stub.symbolic_int import SymbolicInt, value_of


class SymbolicCall(Call):
    """It takes the path that `call` took, on `views` that a binder has read, and queues nothing.

    So the checks and the plan's own arithmetic write the guards, and no rule is stated twice.
    """

    def __init__(self, call: Call, code: Bytecode, views: Sequence[View]) -> None:
        vars(self).update(vars(call))
        self._begin()
        self._code, self._made_before = code, iter(call.made)
        described, self._described = self._described, {}
        for (name, _, adapter, seen, _), view in zip(call.operands, views, strict=True):
            _, *rest = described[name][1]
            description: Any = _symbolic(view, seen), *rest
            self._described[name] = adapter, description
        self.perform(call.work)
        self._release_producers()
        code.catch_up()

    def can_wait(self) -> bool:
        is_capturing = self.device.is_capturing
        if self.stream != LEGACY and self._code.is_first(is_capturing):
            self._code.call(is_capturing, self.stream).require_is(is_capturing(self.stream))
        return super().can_wait()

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
        start = self._code.constant(kernel.layout.pack(*map(value_of, words)))
        fields = (field for parameter in kernel.parameters for field in parameter.fields)
        return [
            self._code.address(word)
            if isinstance(word := _within(field, given), SymbolicInt)
            else start + offset
            for given, field, offset in zip(words, fields, kernel.layout.offsets, strict=True)
        ]


def _symbolic(view: Any, seen: View) -> View:
    shape: Any = tuple(map(SymbolicInt, view.shape, seen.shape))
    strides: Any = tuple(map(SymbolicInt, view.strides, seen.strides))
    pointer: Any = SymbolicInt(view.pointer, seen.pointer)
    return View(pointer, shape, strides, seen.dtype)


def _within(field: str, word: Any) -> Any:
    """Guard what `struct` would check. A word for a field that is no integer is a constant."""
    if not isinstance(word, SymbolicInt) or field in "qQlL":
        return word
    if field not in "bBhHiI":
        return int(word)
    bool(np.iinfo(field).min <= word <= np.iinfo(field).max)
    return word
