"""Operators and predicates. Built-in ones follow NumPy's dtypes, and Python functions Numba's."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

import numba_addrspace as nas
from numba_addrspace._numba import CoreTypingError, NumbaError, TypingError
from numba_addrspace.algorithms import _dtypes as dtypes
from numba_addrspace.algorithms._tuning import LANES

Operator = Callable[..., Any]

# For our own device functions, and for those that only pass values to a user's.
device = nas.jit(device=True, forceinline=True)
_as_python = nas.jit(device=True, forceinline=True, int32=False, wraparound=True)


def _minimum(a: Any, b: Any) -> Any:
    return a if a < b or a != a else b


def _maximum(a: Any, b: Any) -> Any:
    return a if a > b or a != a else b


def _square(a: Any) -> Any:
    return a * a


def _sign(a: Any) -> Any:
    return (a > 0) - (a < 0) if a == a else a


_ROUNDINGS = np.floor, np.ceil, np.trunc
_IN_MATH = np.sqrt, np.exp, np.expm1, np.log1p, np.fabs, np.copysign, np.isfinite, np.isinf

# What computes each ufunc in a kernel, and what else users may call it.
_BUILT_IN: dict[np.ufunc, tuple[Operator, ...]] = {
    np.add: (operator.add,),
    np.subtract: (operator.sub,),
    np.multiply: (operator.mul,),
    np.divide: (operator.truediv,),
    np.floor_divide: (operator.floordiv,),
    np.remainder: (operator.mod,),
    np.power: (operator.pow, pow),
    np.square: (_square,),
    np.sign: (_sign,),
    np.positive: (operator.pos,),
    np.negative: (operator.neg,),
    np.absolute: (abs, operator.abs),
    np.minimum: (_minimum, min),
    np.maximum: (_maximum, max),
    np.bitwise_and: (operator.and_,),
    np.bitwise_or: (operator.or_,),
    np.bitwise_xor: (operator.xor,),
    np.invert: (operator.invert,),
    np.left_shift: (np.left_shift, operator.lshift),
    np.right_shift: (np.right_shift, operator.rshift),
    np.logical_not: (operator.not_,),
    **{ufunc: (getattr(math, ufunc.__name__),) for ufunc in _IN_MATH + _ROUNDINGS},
    **{
        ufunc: (ufunc, getattr(operator, name))
        for name, ufunc in zip(
            ("lt", "le", "eq", "ne", "ge", "gt"),
            (np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater),
            strict=True,
        )
    },
}
_UFUNCS = {id(name): ufunc for ufunc, names in _BUILT_IN.items() for name in names}
_ASSOCIATIVE = {np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax}
_ASSOCIATIVE |= {
    getattr(np, f"{a}_{b}") for a in ("bitwise", "logical") for b in ("and", "or", "xor")
}


def _ufunc_of(op: Any) -> np.ufunc | None:
    if not callable(op):
        raise TypeError(f"an operator must be a function, not {op!r}")
    return op if isinstance(op, np.ufunc) else _UFUNCS.get(id(op))


def _name_of(op: Any) -> str:
    return f"`{getattr(op, '__name__', op)}`"


class Map(NamedTuple):
    """A function of one element from each input. A `result` of None is whatever it returns."""

    function: Operator
    operands: tuple[np.dtype, ...]  # that the elements are converted to
    result: np.dtype | None = None

    @staticmethod
    def of(op: Operator, *inputs: np.dtype) -> "Map":
        """Return what `op` means for these dtypes."""
        if (ufunc := _ufunc_of(op)) is None:
            return Map(op, inputs)
        try:
            *operands, result = ufunc.resolve_dtypes((*inputs, None))
        except TypeError as error:
            listed = ", ".join(map(str, inputs))
            raise TypeError(f"{_name_of(op)} cannot take ({listed}): {error}") from None
        function = _BUILT_IN.get(ufunc, (ufunc,))[0]
        if ufunc in _ROUNDINGS and result.kind != "f":  # `math` would make it a float
            function = operator.pos
        return Map(function, tuple(map(dtypes.for_arithmetic, operands)), result)

    def compile(self, inputs: Sequence[np.dtype]) -> tuple[Any, np.dtype]:
        """In a recipe, return a device function of a tuple of elements, and its result's dtype."""
        function, convert = self.function, _converter(self.operands)
        apply = _as_python(lambda elements: function(*convert(elements)))
        listed = ", ".join(map(str, inputs))
        try:
            given = types.BaseTuple.from_types([dtypes.scalar(dtype) for dtype in inputs])
            returned = apply.compile_device((given,)).signature.return_type
        except (TypingError, CoreTypingError, NumbaError, TypeError) as error:
            raise TypeError(
                f"cannot compile {_name_of(function)} for ({listed}): {error}"
            ) from error
        except KeyError as error:  # numba-cuda types some ufuncs that it cannot lower
            if not isinstance(missing := error.args[0], np.ufunc):
                raise
            problem = f"numba-cuda has no `np.{missing.__name__}` for kernels"
            raise TypeError(f"{problem}: write it with operators and `math`") from None
        if self.result is not None:
            result = dtypes.scalar(self.result)
            return device(lambda elements: result(apply(elements))), self.result
        try:
            return apply, dtypes.checked(types.unliteral(returned))
        except TypeError:
            problem = f"{_name_of(function)} must return a real number for ({listed})"
            raise TypeError(f"{problem}, and returns {returned}") from None


def _converter(operands: Sequence[np.dtype]) -> Any:
    if not operands:
        return device(lambda elements: ())
    first, rest = dtypes.scalar(operands[0]), _converter(operands[1:])
    return device(lambda elements: (first(elements[0]),) + rest(elements[1:]))  # noqa: RUF005


def predicate(test: Map, dtype: np.dtype) -> Any:
    """In a recipe, return a device function that tells whether an element passes `test`."""
    apply, returned = test.compile([dtype])
    answer = dtypes.scalar(dtypes.for_arithmetic(returned))  # `bool` cannot take a `float16`
    return device(lambda element: bool(answer(apply((element,)))))


class Fold(NamedTuple):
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
    """What an operator means when it folds an array."""

    fold: Fold
    result: np.dtype
    identity: Any  # or None

    @staticmethod
    def of(op: Operator, dtype: np.dtype) -> "Reduction":
        """Return what `op` means for this dtype."""
        if (ufunc := _ufunc_of(op)) is None:
            return Reduction(Fold(op, dtype), dtype, None)
        if ufunc not in _ASSOCIATIVE:
            problem = f"{_name_of(op)} is not among the built-in operators that can fold"
            raise TypeError(f"{problem}. If it is associative, write it as a Python function")
        try:
            result = ufunc.reduce(np.zeros(1, dtype)).dtype
        except TypeError:
            raise TypeError(f"{_name_of(op)} cannot fold an array of {dtype}") from None
        function = Map.of(op, result, result).function
        identity = None if ufunc.identity is None else ufunc.reduce(np.zeros(0, dtype)).item()
        return Reduction(Fold(function, dtypes.for_arithmetic(result), True), result, identity)

    def start(self, init: Any) -> Any:
        """Return the value that a fold starts from, or None if it starts from the first element."""
        return self.identity if init is None else dtypes.converted("init", init, self.result)


def each(function: Any, count: int) -> Any:
    """Return a device function that maps `function(item, argument)` over a tuple of that length.

    The items may differ in type, so a loop would not do. `function` returns its result in a tuple,
    since numba-cuda lets no device function return a bare view.
    """
    if not count:
        return device(lambda items, argument: ())
    rest = each(function, count - 1)
    return device(lambda items, x: function(items[0], x) + rest(items[1:], x))


element_of = device(lambda items, index: (items[index],))


@device
def warp_index() -> int:
    """Return the warp's place in its block. The shuffle shows the assembler that lanes agree."""
    return nas.warp.shuffle(cuda.threadIdx.x // LANES, 0) & LANES - 1
