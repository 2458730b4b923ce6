"""The types of integer arithmetic under `int32=True`. They are C's, for values that fit 32 bits."""

import operator
from collections.abc import Sequence
from typing import Any

from numba import types

from numba_addrspace.types.structure import rebuild

_INT32, _UINT32 = range(-(2**31), 2**31), range(2**32)


class Int32Literal(types.IntegerLiteral):
    """A constant that becomes an `int32` where stock's becomes an `int64`."""

    def __init__(self, value: int) -> None:
        super().__init__(value)
        self.name = f"Literal[int32]({value})"

    @property
    def literal_type(self) -> types.Integer:
        return types.int32


def narrowed(stock_type: types.Type, value: Any) -> types.Type:
    """Return the type of a constant, with each Python integer in it that fits as 32 bits."""
    if isinstance(stock_type, types.BaseTuple) and isinstance(value, tuple):
        return rebuild(stock_type, list(map(narrowed, stock_type, value)))
    if type(value) is not int or value not in _INT32:
        return stock_type
    return Int32Literal(value) if isinstance(stock_type, types.Literal) else types.int32


def widened(numba_type: types.Type) -> types.Type:
    """Return the type with each `int32` in it as 64 bits, which stock may have made it."""
    if isinstance(numba_type, Int32Literal):
        return types.IntegerLiteral(numba_type.literal_value)
    if isinstance(numba_type, types.BaseTuple):
        return rebuild(numba_type, list(map(widened, numba_type)))
    return types.int64 if numba_type == types.int32 else numba_type


def and_in_place(names: str) -> list[Any]:
    """Return the operators of these names, each with its in-place version."""
    functions = (f"__{prefix}{name}__" for name in names.split() for prefix in ("", "i"))
    return [getattr(operator, function) for function in functions]


_SHIFTS = and_in_place("lshift rshift")
_UNARY = [operator.neg, operator.pos, operator.invert]
_CONVERTING = and_in_place("add sub mul and or xor")
# C would make a negative operand unsigned, and so get the sign or the order wrong.
_SIGN_KEEPING = [*and_in_place("floordiv mod pow"), divmod, pow, min, max]


def operand_type(function: object, operands: Sequence[types.Type]) -> types.Integer | None:
    """Return the 32-bit type in which `function` works on `operands`, or None for stock's rule."""
    is_integer = [isinstance(t, types.Integer) for t in operands]
    if not any(is_integer) or not all(
        isinstance(t, types.Integer | types.Boolean) for t in operands
    ):
        return None

    def is_among(functions: list[Any]) -> bool:
        return any(function is other for other in functions)

    if is_among(_SHIFTS + _UNARY):
        return _promoted(operands[0]) if all(map(_promoted, operands)) else None
    if not is_among(_CONVERTING + _SIGN_KEEPING):
        return None
    if types.uint32 not in operands:
        return types.int32 if all(map(_promoted, operands)) else None
    fits = (_fits_uint32(t) or (is_among(_CONVERTING) and _promoted(t)) for t in operands)
    return types.uint32 if all(fits) else None


def _promoted(operand: types.Type) -> types.Integer | None:
    if isinstance(operand, types.IntegerLiteral):
        return types.int32 if operand.literal_value in _INT32 else None
    if operand == types.uint32:
        return types.uint32
    return types.int32 if getattr(operand, "bitwidth", 1) <= 32 else None


def _fits_uint32(operand: types.Type) -> bool:
    if isinstance(operand, types.IntegerLiteral):
        return operand.literal_value in _UINT32
    return not getattr(operand, "signed", False) and _promoted(operand) is not None
