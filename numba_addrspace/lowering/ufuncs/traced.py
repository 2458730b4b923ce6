"""A number on which NumPy's functions and Python's operators emit LLVM IR.

So a ufunc's formula is written as NumPy code, and costs no run of Numba's pipeline. A Python
number in a formula takes the type of the traced operand, so no formula widens by accident.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import as_dtype, cgutils
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.half_types import HALVES
from numba_addrspace.types.numpy_types.ufunc_loops import loop_of
from numba_addrspace.types.structure import as_items

Formula = TypeVar("Formula", bound=Callable[..., Any])

_formulas: dict[tuple[Any, str], Callable[..., Any]] = {}


@dataclass(frozen=True, eq=False)
class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in the function that is being lowered."""

    context: Any
    builder: ir.IRBuilder
    value: ir.Value
    type: types.Type
    stored_as: types.Type | None = None  # the half that a `float32` result will be rounded to

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        return evaluate(ufunc, self._alike(operands))

    def __array_function__(self, function: Any, classes: Any, args: Any, kws: Any) -> Any:
        if function is np.where:
            condition, *choices = args
            model = next(choice for choice in choices if isinstance(choice, Traced))
            return evaluate(function, [condition, *model._alike(choices)])
        return evaluate(function, args)

    def __bool__(self) -> NoReturn:
        raise TypeError("a formula cannot branch on a traced value: use np.where")

    def _alike(self, operands: Sequence[Any]) -> list[Traced]:
        return [each if isinstance(each, Traced) else self.constant(each) for each in operands]

    @property
    def kind(self) -> str:
        """NumPy's letter for the type: `b`, `i`, `u`, `f` or `c`."""
        return as_dtype(self.type).kind

    @property
    def real(self) -> Traced:
        return self._part(0) if self.kind == "c" else self

    @property
    def imag(self) -> Traced:
        return self._part(1) if self.kind == "c" else self.constant(0)

    def _part(self, index: int) -> Traced:
        return self.like(self.builder.extract_value(self.value, index), self.type.underlying_float)

    def like(self, value: ir.Value, numba_type: types.Type | None = None) -> Traced:
        """Return another value, by default of the same type."""
        return replace(self, value=value, type=numba_type or self.type)

    def constant(self, number: complex) -> Traced:
        """Return a number of the same type."""
        held = as_dtype(self.type).type(number).item()
        return self.like(self.context.get_constant_generic(self.builder, self.type, held))

    def astype(self, wanted: types.Type) -> Traced:
        """Convert, as an assignment does."""
        return self.like(self.context.cast(self.builder, self.value, self.type, wanted), wanted)

    def plus_i(self, imaginary: Traced) -> Traced:
        """Return the complex number that has this real part."""
        wanted = types.complex64 if self.type == types.float32 else types.complex128
        parts, struct = [self.value, imaginary.value], self.context.get_value_type(wanted)
        return self.like(cgutils.make_anonymous_struct(self.builder, parts, struct), wanted)

    def emit(self, instruction: str, *others: Traced) -> Traced:
        """Apply one of the builder's instructions whose result has the type of its operands."""
        operands = (each.value for each in (self, *others))
        return self.like(getattr(self.builder, instruction)(*operands))

    def call(self, function: Any, *others: Traced) -> Any:
        """Call a function as numba-cuda lowers it, with this as its first operand."""
        operands, typing = (self, *others), self.context.typing_context
        callee = typing.resolve_value_type(function)
        signature = callee.get_call_type(typing, tuple(each.type for each in operands), {})
        values = [each.astype(t).value for each, t in zip(operands, signature.args, strict=True)]
        with unit.as_stock():
            lowering = self.context.get_function(callee, signature)
        value, result = lowering(self.builder, values), signature.return_type
        if isinstance(result, types.BaseTuple):
            return tuple(map(self.like, cgutils.unpack_tuple(self.builder, value), result))
        return self.like(value, result)


def formula(kinds: str, *functions: Any) -> Callable[[Formula], Formula]:
    """Define functions for a first operand of any of these kinds."""

    def define(definition: Formula) -> Formula:
        _formulas.update({(function, kind): definition for function in functions for kind in kinds})
        return definition

    return define


def apply(function: Any, operands: Sequence[Traced]) -> Any:
    """Emit `function` of any operands that it takes, converted as NumPy would."""
    loop = loop_of(function, [each.type for each in operands])
    assert loop
    results = as_items(loop.result)
    half = results[0] if results[0] in HALVES else None

    def converted(given: Traced, wanted: types.Type) -> Any:
        if isinstance(wanted, types.Literal | types.NoneType):
            return getattr(wanted, "literal_value", None)
        return replace(given, stored_as=half).astype(wanted)

    found = evaluate(function, list(map(converted, operands, loop.operands)))
    items = map(Traced.astype, found if len(results) > 1 else [found], results)
    settled = tuple(replace(item, stored_as=None) for item in items)
    return settled if len(results) > 1 else settled[0]


def evaluate(function: Any, operands: Sequence[Any]) -> Any:
    """Emit `function` of operands that have the types of one of its loops."""
    first = operands[0]
    if (function, first.kind) in _formulas:
        return _formulas[function, first.kind](*operands)
    return first.call(function, *operands[1:])
