"""Python's `int` in a binder, so that ordinary code which runs on it writes its own guards."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_addrspace.runtime.stub.bytecode import UnboundError, Word
from numba_addrspace.runtime.stub.interpreter import Opcode

_OPCODES: dict[Callable[[Any, Any], Any], Opcode] = {
    operator.add: Opcode.CHECKED_ADD,
    operator.sub: Opcode.CHECKED_SUB,
    operator.mul: Opcode.CHECKED_MUL,
    operator.floordiv: Opcode.FLOOR_DIVIDE,
    operator.and_: Opcode.AND,
    operator.or_: Opcode.OR,
    operator.lt: Opcode.LESS,
}
_IDENTITIES = {operator.add: 0, operator.mul: 1, operator.or_: 0}


def value_of(number: Any) -> Any:
    """Return what it was in the traced call, with no guard."""
    return number.value if isinstance(number, SymbolicInt) else number


def _applied(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """One of the two is symbolic."""
    symbolic, other = (a, b) if isinstance(a, SymbolicInt) else (b, a)
    if not isinstance(other, SymbolicInt):
        if not isinstance(other, int | np.integer):
            return function(*(int(x) if x is symbolic else x for x in (a, b)))
        if other == _IDENTITIES.get(function):
            return symbolic
    values = [_held(int(value_of(x))) for x in (a, b)]
    return SymbolicInt(symbolic.code.computed(_OPCODES[function], a, b), int(function(*values)))


def _held(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise UnboundError
    return value


def _quotient(a: Any, b: Any) -> Any:
    return _applied(operator.floordiv, a, b) if b > 0 else int(a) // int(b)


def _remainder(a: Any, b: Any) -> Any:
    is_mask = isinstance(b, int) and b > 0 and b.bit_count() == 1
    return a & b - 1 if is_mask else a - a // b * b


def _both_ways(function: Callable[..., Any], *first: Any) -> tuple[Any, Any]:
    """Return the method for an operator, and the reflected one."""
    return lambda a, b: function(*first, a, b), lambda a, b: function(*first, b, a)


class SymbolicInt(Word):
    """A register, with the value that it had in the traced call.

    Its arithmetic is exact: the binder gives up where 64 bits would not hold a result. What Python
    decides by it becomes a guard. A branch must then go the same way, and `int(x)`, an index or
    arithmetic with a float must find the very same value.
    """

    __array_ufunc__ = None  # so that NumPy's scalars leave an operator to us

    def __init__(self, word: Word, value: int) -> None:
        super().__init__(word.code, word.register)
        self.value = _held(value)

    __add__, __radd__ = _both_ways(_applied, operator.add)
    __sub__, __rsub__ = _both_ways(_applied, operator.sub)
    __mul__, __rmul__ = _both_ways(_applied, operator.mul)
    __and__, __rand__ = _both_ways(_applied, operator.and_)
    __or__, __ror__ = _both_ways(_applied, operator.or_)
    __lt__, __gt__ = _both_ways(_applied, operator.lt)
    __le__, __ge__ = _both_ways(lambda a, b: 1 - (a > b))
    __floordiv__, __rfloordiv__ = _both_ways(_quotient)
    __mod__, __rmod__ = _both_ways(_remainder)
    __lshift__, __rlshift__ = _both_ways(lambda a, b: a * 2 ** int(b))
    __rshift__, __rrshift__ = _both_ways(lambda a, b: a // 2 ** int(b))
    __truediv__, __rtruediv__ = _both_ways(lambda a, b: float(a) / float(b))

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __eq__(self, other: Any) -> bool:
        other = int(other) if isinstance(other, np.integer) else other
        if not isinstance(other, SymbolicInt | int):
            return int(self) == other
        is_equal = self.value == _held(value_of(other))
        self.code.computed(Opcode.REQUIRE if is_equal else Opcode.REQUIRE_UNEQUAL, self, other)
        return is_equal

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.code.computed(Opcode.REQUIRE, self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(int(self))

    def bit_length(self) -> int:
        """Guard only where the highest bit is."""
        length = self.value.bit_length()
        int(abs(self) >> max(length - 1, 0))
        return length
