"""Lambda lifting: the numbers and device arrays that an operator captures become an argument.

The operator is frozen with only the kind of each, so one kernel serves all their values.
`compiler/typing/lifted_values.py` makes the thawed copy read them from its first parameter.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import from_dtype, mlir_objects, typeof
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace.compiler.typing.lifted_values import LiftedHelper, LiftedValue, add_parameter
from numba_addrspace.lowering.core.model import packed_strides
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.arrays.numpy import is_managed
from numba_addrspace.runtime.cache.freezing import (
    LIBRARIES,
    Freezer,
    Frozen,
    OperatorTemplate,
    Part,
    Referrer,
    is_readable,
    joined,
    library_name,
)
from numba_addrspace.runtime.cache.name_uses import CALL, ONLY_CALLED, OUT_OF_REACH, Use, uses_in
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16
from numba_addrspace.types import AddressSpace, CUDAArray
from numba_addrspace.types.promotion import type_of_python_number

# Of 8 bytes each. All of a kernel's parameters share 4 KiB, and it may have several operators.
MOST_WORDS = 64


class Captured(NamedTuple):
    """A number or a device array that is passed at the launch."""

    name: str  # for errors
    value: Any
    place: Any  # (id(op), id(the function that names it), that name, *indices into tuples)


class Lifted(NamedTuple):
    """An operator, apart from what it captures.

    Unless `captured` is empty, the template thaws to a function whose first parameter is a tuple of
    those values, each of its `operator_type`.
    """

    template: Any
    captured: tuple[Captured, ...]


def lift(op: Any, *, integers: bool = True) -> Lifted:
    """Return `op` as it is now. Without `integers`, those are compiled in, as a shape must be."""
    if not is_readable(op):
        return Lifted(op, ())
    lifter = _Lifter(id(op), integers, MOST_WORDS)
    lifted = lifter.lift(op)
    if lifter.array_words + lifter.number_words <= MOST_WORDS:
        return lifted
    # Arrays come first: one that is compiled in keeps its kernel out of the disk cache.
    return _Lifter(id(op), integers, MOST_WORDS - lifter.array_words).lift(op)


def operator_type(value: Any) -> types.Type:
    """Return the type in which an operator must be given a number or a device array."""
    if _is_device_array(value):
        dtype, ndim, layout, is_writable = _array_kind("the array", value)
        element = from_dtype(dtype) if dtype.names else typeof(np.zeros((), dtype)[()])
        array = types.Array(element, ndim, layout, readonly=not is_writable)
        return CUDAArray.of(array, addrspace=AddressSpace.GLOBAL)
    if isinstance(value, np.generic | bool):
        return typeof(value)
    if (found := type_of_python_number(value)) is None:
        raise TypeError(f"an operator takes numbers of up to 64 bits and arrays, not {value!r}")
    return found


def _is_device_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return is_managed(value)
    return not isinstance(value, type | ModuleType | FunctionType) and is_array(value)


def _array_kind(name: str, array: Any) -> tuple[np.dtype, int, str, bool]:
    """Only a contiguous array has `reshape` and `ravel`, so the layout is part of the kind."""
    view, is_writable = adapter_of(name, array).layout(name, array)
    packed = packed_strides(view.shape, view.dtype.itemsize, "C")
    axes = zip(view.shape, view.strides or packed, packed, strict=True)
    is_contiguous = all(extent <= 1 or stride == wanted for extent, stride, wanted in axes)
    return view.dtype, len(view.shape), "C" if is_contiguous else "A", is_writable


class _Binding(NamedTuple):
    """Where a function finds a value, and what it does with it."""

    function: int
    name: str
    uses: frozenset[Use]
    indices: tuple[int, ...] = ()


class _Lifter(Freezer):
    """No thaw may refer to it, since it holds the values."""

    def __init__(self, op: int, integers: bool, words_for_numbers: int) -> None:
        super().__init__()
        self._op, self._integers, self._words_for_numbers = op, integers, words_for_numbers
        self._captured: list[Captured] = []
        self._placeholders: list[LiftedValue] = []
        self.array_words = self.number_words = 0

    def lift(self, op: Any) -> Lifted:
        key, thaw_helper = self.freeze(op, Referrer(is_lifted=True))

        def thaw() -> Any:
            thawed = thaw_helper()
            return thawed.dispatcher if isinstance(thawed, LiftedHelper) else thawed

        frozen = Frozen(key, self.is_portable, tuple(self.places), thaw)
        return Lifted(OperatorTemplate(op.__name__, frozen), tuple(self._captured))

    def _function(self, given: Any, holder: Referrer) -> Part:
        package = str(getattr(given, "py_func", given).__module__).partition(".")[0]
        if not (holder.is_lifted and can_compile(given)) or package in LIBRARIES:
            return super()._function(given, holder._replace(is_lifted=False))
        # A helper that calls back may be frozen before its caller's values are, so all take them.
        (key, thaw), placeholders = super()._function(given, holder), self._placeholders
        return f"lifted {key}", lambda: LiftedHelper(thaw()) if placeholders else thaw()

    def _preparation(self, holder: Referrer) -> Callable[[FunctionType], None]:
        placeholders = self._placeholders if holder.is_lifted else []
        return lambda copy: add_parameter(copy) if placeholders else None

    def _variable(self, function: FunctionType, name: str, value: Any, holder: Referrer) -> Part:
        uses = uses_in(function.__code__).get(name) if holder.is_lifted else None
        holder = holder._replace(is_lifted=False)
        if not uses or OUT_OF_REACH in uses:
            return self.freeze(value, holder)
        return self._lifted(value, _Binding(id(function), name, uses), holder)

    def _lifted(self, value: Any, binding: _Binding, holder: Referrer) -> Part:
        if kind := self._number_kind(value):
            if self.number_words + _words_in(value) <= self._words_for_numbers:
                self.number_words += _words_in(value)
                return self._placeholder(value, binding, kind)
        elif isinstance(value, tuple):
            return self._items(value, binding, holder)
        elif isinstance(value, ModuleType):
            return self._members(value, binding, holder)
        elif callable(value) and binding.uses == ONLY_CALLED and not binding.indices:
            return self.freeze(value, holder._replace(is_lifted=True))
        elif _is_device_array(value):
            dtype, ndim, layout, is_writable = _array_kind(binding.name, value)
            if self.array_words + 1 + 2 * ndim <= MOST_WORDS:
                self.array_words += 1 + 2 * ndim
                return self._placeholder(value, binding, f"{dtype!r} {ndim} {layout} {is_writable}")
        return self.freeze(value, holder)

    def _number_kind(self, value: Any) -> str | None:
        """Return None unless it is a number that we lift."""
        if not isinstance(value, np.generic):
            found = (
                type_of_python_number(value) if self._integers or type(value) is not int else None
            )
            return found and found.name
        dtype = value.dtype
        is_number = dtype.char in "efdFDmM" or dtype == BFLOAT16
        is_lifted = self._integers if dtype.kind in "iu" else is_number
        return f"{type(value).__name__} {dtype.str}" if is_lifted else None

    def _placeholder(self, value: Any, binding: _Binding, kind: str) -> Part:
        name = binding.name + "".join(f"[{index}]" for index in binding.indices)
        place = self._op, binding.function, binding.name, *binding.indices
        self._placeholders.append(placeholder := LiftedValue(len(self._captured)))
        self._captured.append(Captured(name, value, place))
        return f"captured {kind}", lambda: placeholder

    def _items(self, items: tuple[Any, ...], binding: _Binding, holder: Referrer) -> Part:
        """A table that does not fit stays a constant as a whole."""
        leaves = _leaves(items)
        words = sum(_words_in(leaf) for leaf in leaves if self._number_kind(leaf))
        is_too_long = self.number_words + words > self._words_for_numbers
        if is_too_long and not any(map(_is_device_array, leaves)):
            return self.freeze(items, holder)
        bindings = (binding._replace(indices=(*binding.indices, n)) for n in range(len(items)))
        parts = [self._lifted(*each, holder) for each in zip(items, bindings, strict=True)]
        return joined(parts, type(items))

    def _members(self, module: ModuleType, binding: _Binding, holder: Referrer) -> Part:
        is_passed_on = binding.indices or any(use in ((), (CALL,)) for use in binding.uses)
        if is_passed_on or library_name(module) or mlir_objects.is_mlirs(module):
            return self.freeze(module, holder)
        copy, parts = ModuleType(module.__name__), {}
        for name in sorted({use[0] for use in binding.uses if hasattr(module, use[0])}):
            uses = frozenset(use[1:] for use in binding.uses if use[0] == name)
            member = _Binding(binding.function, f"{binding.name}.{name}", uses)
            parts[name] = self._lifted(getattr(module, name), member, holder)
        key, thaw_members = joined(list(parts.values()))

        def thaw() -> ModuleType:
            vars(copy).update(zip(parts, thaw_members(), strict=True))
            return copy

        return f"module {list(parts)} {key}", thaw


def _words_in(number: Any) -> int:
    return 2 if isinstance(number, complex) else 1


def _leaves(value: Any) -> list[Any]:
    is_tuple = isinstance(value, tuple)
    return [leaf for item in value for leaf in _leaves(item)] if is_tuple else [value]
