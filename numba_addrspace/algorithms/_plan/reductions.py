"""What an operator means when it reduces or scans: its dtypes, and what it starts from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import Closure, Map, name_of
from numba_addrspace.algorithms._plan.plans import TilePlan
from numba_addrspace.algorithms._plan.sort_order import first_extreme
from numba_addrspace.algorithms._plan.ufuncs import ASSOCIATIVE, Operator, implementation, ufunc_of
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.identities import identity

_LATEST = np.iinfo(np.int64).max
_MODULAR = np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor


class Narrowed(NamedTuple):
    """A result that is `computed` in one dtype, and only `stored` in that of `out`."""

    computed: Dtype
    stored: Dtype


class Reduction(NamedTuple):
    """An associative operator. It computes in `accumulator`, and the outputs get `result`."""

    op: Closure
    result: Dtype
    identity: Any  # or None
    commutes: bool

    @property
    def accumulator(self) -> Dtype:
        """The dtype of the operator's operands and of what it returns."""
        return self.op.map.result

    @staticmethod
    def of(op: Operator, dtype: Dtype, wanted: Any = None) -> "Reduction":
        """Return what `op` means for elements of `dtype`, once converted to any that is wanted."""
        if isinstance(wanted, Narrowed):
            return Reduction.of(op, dtype, wanted.computed)._replace(result=wanted.stored)
        if wanted is not None:
            _check_conversion(dtype, wanted)
        given = dtype if wanted is None else wanted
        if isinstance(given, tuple) and (op is min or op is max):
            op = first_extreme(given, op is max)
        if (ufunc := ufunc_of(op)) is None:
            return Reduction(_of_function(op, given), given, None, False)
        if ufunc not in ASSOCIATIVE:
            problem = f"{name_of(op)} is not among the built-in operators for a reduction or scan"
            raise TypeError(f"{problem}. If it is associative, write it as a Python function")

        natural = dtypes.each_column(lambda column: _result_of(ufunc, op, column), given)
        result = natural if wanted is None else wanted
        accumulator = dtypes.for_arithmetic(natural if "logical" in ufunc.__name__ else result)
        functions = [implementation(ufunc, [c, c], c) for c in dtypes.columns(accumulator)]
        function = _columnwise(functions) if isinstance(given, tuple) else functions[0]
        closure = Closure(Map(function, (dtypes.scalar(accumulator),) * 2, accumulator))
        start = None if ufunc.identity is None else neutral(ufunc, accumulator)
        return Reduction(closure, result, start, True)

    @staticmethod
    def asked_for(op: Operator, x: Dtype, dtype: Any, out: Any) -> Any:
        """Return the result that a function is asked for: by `dtype`, or else by that of `out`."""
        if dtype is not None or out is None:
            return dtypes.optional(dtype)
        natural = Reduction.of(op, x).result if commutes(op, x) else x
        if not dtypes.can_hold(out := dtypes.filled(out, natural), natural):
            needed, given = map(dtypes.spelled, (natural, out))
            problem = f"`out` must have the dtype {needed}, or one that can hold it"
            raise TypeError(f"{problem}, and has {given}: or else give `dtype`")

        def computed(own: np.dtype, asked: np.dtype) -> np.dtype:
            wraps_alike = ufunc_of(op) in _MODULAR and own.kind in "iu" and asked.kind in "iu"
            return asked if wraps_alike or np.can_cast(own, asked) else own

        columns = tuple(map(computed, dtypes.columns(natural), dtypes.columns(out)))
        wide = columns if isinstance(out, tuple) else columns[0]
        return out if wide == out else Narrowed(wide, out)

    def start(self, init: Any) -> tuple[Any, ...]:
        """Return the columns of the value to start from, or none to start from an element."""
        if init is None and self.identity is None:
            return ()
        given = self.identity if init is None else dtypes.converted("init", init, self.result)
        held = dtypes.converted("init", given, self.accumulator)
        return held if isinstance(held, tuple) else (held,)


def commutes(op: Operator, dtype: Dtype) -> bool:
    """Tell whether a reduction may take its elements in any order."""
    return ufunc_of(op) in ASSOCIATIVE and not (isinstance(dtype, tuple) and op in (min, max))


def has_identity(op: Operator) -> bool:
    """Tell whether it can reduce no elements at all."""
    return getattr(ufunc_of(op), "identity", None) is not None


def neutral(op: Operator, dtype: Dtype) -> Any:
    """Return the value that `op` leaves any other unchanged with, or failing that, zero."""

    def of(column: np.dtype) -> Any:
        if not dtypes.is_time(column):
            return dtypes.converted("init", identity(op, column) or 0, column)
        ticks = max(identity(op, dtypes.INT64) or 0, -_LATEST)  # the least of all is NaT
        return np.array(ticks).view(column)[()]

    return dtypes.each_column(of, dtype)


def _check_conversion(dtype: Dtype, wanted: Dtype) -> None:
    """As in NumPy, `dtype=` may cut a float down to an integer."""

    def as_bool(column: np.dtype) -> np.dtype:
        return column if column.kind in "cmM" else dtypes.BOOL

    if not dtypes.can_hold(wanted, dtypes.each_column(as_bool, dtype)):
        raise TypeError(f"cannot convert {dtypes.spelled(dtype)} to {dtypes.spelled(wanted)}")


def _of_function(op: Operator, dtype: Dtype) -> Closure:
    closure = Closure.of(op, dtype, dtype)
    if not dtypes.can_hold(dtype, returned := closure.map.result):
        problem = f"{name_of(op)} returns {dtypes.spelled(returned)} for two of"
        fix = "and must return the kind of number that it is given"
        raise TypeError(f"{problem} {dtypes.spelled(dtype)}, {fix}")
    return closure.giving(dtype)


def _result_of(ufunc: np.ufunc, op: Operator, dtype: np.dtype) -> np.dtype:
    half = dtypes.FLOAT16 if dtype == dtypes.BFLOAT16 else dtype  # whose rules it has
    try:
        if dtypes.is_time(dtype) and "logical" in ufunc.__name__:
            raise TypeError
        result = ufunc.reduce(np.zeros(1, half)).dtype
    except TypeError:
        raise TypeError(f"{name_of(op)} cannot reduce or scan an array of {dtype}") from None
    return dtype if result == half else dtypes.checked(result)


def _columnwise(functions: Sequence[Operator]) -> Operator:
    if not functions:
        return lambda left, right: ()
    first, rest = functions[0], _columnwise(functions[1:])
    return lambda left, right: (first(left[0], right[0]),) + rest(left[1:], right[1:])  # noqa: RUF005


@storable()
class ReductionPlan(TilePlan):
    """One whose kernels take an operator, a value to start from, and whether there is one."""

    dtype: Dtype
    result_dtype: Dtype
    _accumulator: Dtype
    _init: tuple[np.generic, ...]

    def __post_init__(self) -> None:
        if self._init and tuple(x.dtype for x in self._init) != dtypes.columns(self._accumulator):
            raise ValueError(f"`init` is {self._init}, and no {dtypes.spelled(self._accumulator)}")

    @property
    def _results(self) -> Dtype:
        return self.result_dtype

    def _start(self, call: Call) -> tuple[Any, bool]:
        zeros = (np.zeros((), column)[()] for column in dtypes.columns(self._accumulator))
        return [call.passes(x, x.dtype, None) for x in self._init or zeros], bool(self._init)
