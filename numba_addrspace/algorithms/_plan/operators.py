"""Operators and predicates. Built-in ones have NumPy's dtypes, and all have NumPy's values."""

import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import CoreTypingError, DispatcherType, NumbaError, TypingError
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.guarded_calls import call_or_trap, convert
from numba_addrspace.algorithms._plan.ufuncs import Operator, implementation, loop_of, ufunc_of
from numba_addrspace.compiler import jit
from numba_addrspace.compiler.mode import OPERATOR, OPTION
from numba_addrspace.runtime.cache import disk
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.helpers import is_known_to_numba
from numba_addrspace.runtime.cache.lifting import Captured, Lifted, lift, operator_type
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.cache.recipes import kept_with_kernel, without_collections
from numba_addrspace.types.partial import Partial
from numba_addrspace.types.promotion import LONG, plain

# For our own device functions, and for those that only pass values to a user's.
device = jit(device=True, forceinline=True)
_as_python = cuda.jit(device=True, forceinline=True, **{OPTION: OPERATOR})

_results: Recent[bytes] = Recent(512)


def name_of(op: Any) -> str:
    """Return what errors call an operator."""
    return f"`{getattr(op, '__name__', op)}`"


def partial_type(function: Any, *bound: types.Type) -> types.Type:
    """Return the type of a parameter that is a device function, with a tuple for its first."""
    return Partial(DispatcherType(kept_with_kernel(function)), dtypes.tuple_of(*bound))


class Map(NamedTuple):
    """A function of one element from each input, apart from the values that it captures."""

    function: Operator
    operands: tuple[types.Type, ...]  # that the elements are converted to
    result: Any  # a `Dtype`
    captured: tuple[types.Type, ...] = ()  # as the function sees them
    passed: tuple[types.Type, ...] = ()  # as a kernel is given them
    widens: bool = False  # whether floats of 16 bits then become `float32`

    def device_function(self) -> Any:
        """In a recipe, return `apply(captured, elements)`, which takes two tuples."""
        return _applying(self)

    def spread(self) -> types.Type:
        """In a recipe, return the type of a parameter that is called with a tuple of elements."""
        return partial_type(_applying(self), *self.passed)

    def parameter(self) -> types.Type:
        """In a recipe, return the type of one that is called with its one or two elements."""
        return partial_type(_taking_elements(self), *self.passed)


class Closure(NamedTuple):
    """A `Map`, and the values that it captures now."""

    map: Map
    captured: tuple[Captured, ...] = ()

    @staticmethod
    def of(op: Operator, *inputs: Any, wanted: Dtype | None = None) -> "Closure":
        """Return what `op` means for these inputs. Each is a dtype, or a weak number or type.

        An integer of 128 bits is converted straight to the dtype `wanted`, if there is one.
        """
        if (ufunc := ufunc_of(op)) is not None:
            *operands, result = loop_of(ufunc, name_of(op), inputs)
            function = implementation(ufunc, operands, result)
            return Closure(Map(function, tuple(map(dtypes.scalar, operands)), result, widens=True))
        given = tuple(map(_operand_type, inputs))
        for template, captured in liftings(op):
            if found := _typed(template, given, captured, wanted, may_fail=template is not op):
                break
        return found

    def giving(self, result: Dtype) -> "Closure":
        """Return it with its result converted."""
        return self._replace(map=self.map._replace(result=result))


def liftings(op: Operator) -> Iterator[Lifted]:
    """Yield it with ever more compiled in, since a shape or a tuple's index must be a constant."""
    if ufunc_of(op) is None:
        yield (lifted := lift(op))
        if any(isinstance(each.value, int | np.integer) for each in lifted.captured):
            yield lift(op, integers=False)
    yield Lifted(op, ())


def _operand_type(given: Any) -> types.Type:
    if isinstance(given, types.Type):
        return given
    return operator_type(given) if dtypes.is_number(given) else dtypes.scalar(given)


def _typed(
    template: Any,
    operands: tuple[types.Type, ...],
    captured: tuple[Captured, ...],
    wanted: Dtype | None,
    may_fail: bool,
) -> Any:
    """The result's dtype is cached as a kernel is, since to infer it starts the whole compiler."""
    seen = tuple(operator_type(each.value) for each in captured)
    passed = tuple(
        dtypes.scalar(dtypes.of_number(each.value)) if dtypes.is_number(each.value) else kind
        for each, kind in zip(captured, seen, strict=True)
    )
    untyped = Map(template, operands, wanted, seen, passed)
    key = f"result {may_fail} {(frozen := freeze(untyped)).key}"
    if (text := _results.get(key) or (frozen.is_portable and disk.read(key))) in (None, False):
        try:
            text = json.dumps(dtypes.each_column(str, _returned(frozen.thaw()))).encode()
        except TypeError:
            if not may_fail:
                raise
            text = b"null"
        if frozen.is_portable:
            disk.write(key, text)
    if frozen.is_portable:  # or else the key has an address, which may be used again
        _results.keep(key, text)
    if (names := json.loads(text)) is None:
        return None
    result = dtypes.checked_columns(tuple(names) if isinstance(names, list) else names)
    return Closure(untyped._replace(result=result), captured)


@without_collections()
def _returned(op: Map) -> Dtype:
    _, _, returned = _compiled(op)
    wanted = dict(enumerate(dtypes.columns(op.result or ())))

    def storable(column: int, held: types.Type) -> Any:
        return wanted.get(column, LONG[held]) if held in LONG else plain(types.unliteral(held))

    try:
        if isinstance(returned, types.BaseTuple):
            return dtypes.checked_columns(tuple(storable(*each) for each in enumerate(returned)))
        return dtypes.checked(storable(0, returned))
    except TypeError:
        problem = f"{name_of(op.function)} must return a number, or a tuple of them"
        raise TypeError(f"{problem}, for {_listed(op.operands)}, and returns {returned}") from None


def _listed(operands: Sequence[types.Type]) -> str:
    return f"({', '.join(map(str, operands))})"


@functools.lru_cache(maxsize=128)
def _compiled(op: Map) -> tuple[Any, types.Type, types.Type]:
    """Return a device function of the captured values and the elements, its type and its result."""
    function, operands = op.function, op.operands
    if op.widens:
        operands = tuple(map(_widened, operands))
    if op.captured:
        apply = _as_python(lambda given: function(given[0], *given[1]))
    else:
        apply = _as_python(lambda given: function(*given[1]))
    argument = dtypes.tuple_of(dtypes.tuple_of(*op.captured), dtypes.tuple_of(*operands))
    try:
        return apply, argument, apply.compile_device((argument,)).signature.return_type
    except (TypingError, CoreTypingError, NumbaError, TypeError) as error:
        if not is_known_to_numba(function):
            problem = f"a kernel cannot call {name_of(function)}, which is a"
            fix = "write the operator with `def` or `lambda`"
            raise TypeError(f"{problem} {type(function).__name__}: {fix}") from None
        problem = f"cannot compile {name_of(function)} for {_listed(op.operands)}"
        raise TypeError(f"{problem}: {error}") from error


def _widened(operand: types.Type) -> types.Type:
    return dtypes.scalar(dtypes.for_arithmetic(dtypes.checked_columns(operand)))


@functools.lru_cache(maxsize=128)
def _applying(op: Map) -> Any:
    apply, argument, _ = _compiled(op._replace(result=None))
    operands, result = dtypes.tuple_of(*op.operands), dtypes.scalar(op.result)

    @device
    def applied(captured: Any, elements: Any) -> Any:
        given = convert((captured, convert(elements, operands)), argument)
        return convert(call_or_trap(apply, given), result)

    return applied


@functools.lru_cache(maxsize=128)
def _taking_elements(op: Map) -> Any:
    apply = _applying(op)
    if len(op.operands) == 1:
        return device(lambda captured, element: apply(captured, (element,)))
    return device(lambda captured, left, right: apply(captured, (left, right)))


def predicate(test: Operator, dtype: Dtype) -> Closure:
    """Return a function that tells whether an element passes `test`."""
    closure = Closure.of(test, dtype, wanted=dtypes.BOOL)
    if isinstance(result := closure.map.result, tuple) or result.kind in "cmM":
        problem = f"{name_of(test)} returns {dtypes.spelled(result)} for {dtypes.spelled(dtype)}"
        raise TypeError(f"{problem}, and a predicate must return a bool or a real number")
    return closure.giving(dtypes.BOOL)
