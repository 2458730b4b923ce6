"""Operators and predicates. Built-in ones have NumPy's dtypes, and all have NumPy's values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import CoreTypingError, NumbaError, TypingError
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.guarded_calls import call_or_trap
from numba_addrspace.algorithms._plan.ufuncs import ASSOCIATIVE, Operator, implementation, ufunc_of
from numba_addrspace.compiler import jit
from numba_addrspace.compiler.mode import OPERATOR, OPTION
from numba_addrspace.runtime.cache.helpers import is_known_to_numba
from numba_addrspace.types.promotion import LONG, plain

# For our own device functions, and for those that only pass values to a user's.
device = jit(device=True, forceinline=True)
_as_python = cuda.jit(device=True, forceinline=True, **{OPTION: OPERATOR})


def commutes(op: Operator) -> bool:
    """Tell whether a reduction may take its elements in any order."""
    return ufunc_of(op) in ASSOCIATIVE


def _name_of(op: Any) -> str:
    return f"`{getattr(op, '__name__', op)}`"


def _cannot_call(op: Any) -> TypeError:
    problem = f"a kernel cannot call {_name_of(op)}, which is a {type(op).__name__}"
    return TypeError(f"{problem}: write the operator with `def` or `lambda`")


class Map(NamedTuple):
    """A function of one element from each input. A `result` of None is whatever it returns."""

    function: Operator
    operands: tuple[np.dtype, ...]  # that the elements are converted to
    result: np.dtype | None = None

    @staticmethod
    def of(op: Operator, *inputs: np.dtype) -> "Map":
        """Return what `op` means for these dtypes."""
        if (ufunc := ufunc_of(op)) is None:
            return Map(op, inputs)
        if ufunc.nout != 1:
            raise TypeError(f"{_name_of(op)} has {ufunc.nout} results, and an operator has one")
        if ufunc.nin != len(inputs):
            raise TypeError(f"{_name_of(op)} takes {ufunc.nin} of the inputs, not {len(inputs)}")
        try:
            *operands, result = ufunc.resolve_dtypes((*inputs, None))
        except TypeError as error:
            listed = ", ".join(map(str, inputs))
            raise TypeError(f"{_name_of(op)} cannot take ({listed}): {error}") from None
        function = implementation(ufunc, result)
        return Map(function, tuple(map(dtypes.for_arithmetic, operands)), result)

    def compile(self, inputs: Sequence[np.dtype], wanted: Any = None) -> tuple[Any, np.dtype]:
        """In a recipe, return a device function of a tuple of elements, and its result's dtype.

        An integer of 128 bits is converted straight to the dtype `wanted`, if there is one.
        """
        function, convert = self.function, _converter(self.operands)
        apply = _as_python(lambda elements: function(*convert(elements)))
        listed = ", ".join(map(str, inputs))
        try:
            given = types.BaseTuple.from_types([dtypes.scalar(dtype) for dtype in inputs])
            returned = apply.compile_device((given,)).signature.return_type
        except (TypingError, CoreTypingError, NumbaError, TypeError) as error:
            if not is_known_to_numba(function):
                raise _cannot_call(function) from None
            raise TypeError(
                f"cannot compile {_name_of(function)} for ({listed}): {error}"
            ) from error
        if returned in LONG:
            returned = LONG[returned] if wanted is None else dtypes.scalar(wanted)
        try:
            dtype = dtypes.checked(
                plain(types.unliteral(returned)) if self.result is None else self.result
            )
        except TypeError:
            problem = f"{_name_of(function)} must return a real number for ({listed})"
            raise TypeError(f"{problem}, and returns {returned}") from None
        result = dtypes.scalar(dtype)
        return device(lambda elements: result(call_or_trap(apply, elements))), dtype


def _converter(operands: Sequence[np.dtype]) -> Any:
    if not operands:
        return device(lambda elements: ())
    first, rest = dtypes.scalar(operands[0]), _converter(operands[1:])
    return device(lambda elements: (first(elements[0]),) + rest(elements[1:]))  # noqa: RUF005


def predicate(test: Map, dtype: np.dtype) -> Any:
    """In a recipe, return a device function that tells whether an element passes `test`."""
    apply, _ = test.compile([dtype], np.dtype(bool))
    return device(lambda element: bool(apply((element,))))


class ReductionOp(NamedTuple):
    """An associative operator on values of the dtype `accumulator`."""

    function: Operator
    accumulator: np.dtype
    commutes: bool = False

    def compile(self) -> Any:
        """In a recipe, return a device function that combines two values into a third."""
        pair, value = (self.accumulator,) * 2, dtypes.scalar(self.accumulator)
        apply, returned = Map(self.function, pair).compile(pair)
        if _KINDS[returned.kind] > _KINDS[self.accumulator.kind]:
            problem = f"{_name_of(self.function)} returns {returned} for two of {self.accumulator}"
            raise TypeError(f"{problem}, and must return the kind of number that it is given")
        return device(lambda left, right: value(apply((left, right))))


_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2}


class Reduction(NamedTuple):
    """What an operator means when it reduces or scans an array."""

    op: ReductionOp
    result: np.dtype
    identity: Any  # or None

    @staticmethod
    def of(op: Operator, dtype: np.dtype) -> "Reduction":
        """Return what `op` means for this dtype."""
        if (ufunc := ufunc_of(op)) is None:
            return Reduction(ReductionOp(op, dtype), dtype, None)
        if ufunc not in ASSOCIATIVE:
            problem = f"{_name_of(op)} is not among the built-in operators for a reduction or scan"
            raise TypeError(f"{problem}. If it is associative, write it as a Python function")
        try:
            result = ufunc.reduce(np.zeros(1, dtype)).dtype
        except TypeError:
            raise TypeError(f"{_name_of(op)} cannot reduce or scan an array of {dtype}") from None
        function = Map.of(op, result, result).function
        identity = None if ufunc.identity is None else ufunc.reduce(np.zeros(0, dtype)).item()
        return Reduction(
            ReductionOp(function, dtypes.for_arithmetic(result), True), result, identity
        )

    def start(self, init: Any) -> Any:
        """Return the value to start from, or None to start from the first element."""
        return self.identity if init is None else dtypes.converted("init", init, self.result)
