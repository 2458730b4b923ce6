"""The types in which NumPy's elementwise functions compute on scalars.

They are NumPy 2's, with an integer literal as a weak operand. The one difference is Numba's too:
where NumPy would take 8-bit integers to `float16`, they go to `float32`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import TypingError, as_dtype, from_dtype
from numba_addrspace._numba.scalar_types import has_stock_loops
from numba_addrspace.types.half_types import HALVES, NUMBERS
from numba_addrspace.types.structure import unless_none

_BYTES = types.boolean, types.int8, types.uint8  # which a half holds exactly


class Loop(NamedTuple):
    """What the operands are converted to, and the type of the result."""

    operands: tuple[types.Type, ...]
    result: types.Type


def real_type(given: types.Type) -> types.Type:
    """Return the type of a number's real part."""
    return getattr(given, "underlying_float", given)


def bounds_of(given: types.Type) -> tuple[int, int] | None:
    """Return the least and the most that a literal, or an integer that stands for one, can be."""
    if isinstance(given, types.IntegerLiteral):
        return given.literal_value, given.literal_value
    return getattr(given, "bounds", None)  # see promotion.py


def _dtypes(operands: Sequence[types.Type]) -> list[np.dtype]:
    """Return the operands' dtypes. A literal takes the others', if that can hold it."""

    def dtype(given: types.Type) -> np.dtype:
        plain = getattr(given, "plain", types.unliteral(given))  # see promotion.py
        return as_dtype(types.float32 if given in HALVES else plain)

    strong = [dtype(t) for t in operands if not bounds_of(t)]
    common = np.result_type(*strong, bool)

    def is_weak(given: types.Type) -> bool:
        if not (bounds := bounds_of(given)) or common.kind == "b":
            return False
        if common.kind not in "iu":
            return True
        (least, most), limits = bounds, np.iinfo(common)
        fits = limits.min <= least and most <= limits.max
        if not fits and least <= limits.max and limits.min <= most:
            raise TypingError(f"the result's dtype depends on whether a Python int fits {common}")
        return fits

    return [common if is_weak(given) else dtype(given) for given in operands]


def _computed(dtype: np.dtype) -> types.Type:
    return types.float32 if dtype == np.float16 else from_dtype(dtype)


def _common(*operands: types.Type) -> types.Type:
    return _computed(np.result_type(*_dtypes([t for t in operands if t != types.none])))


def _inexact(*operands: types.Type) -> types.Type:
    common = _common(*operands)
    return common if isinstance(common, types.Float | types.Complex) else types.float64


def _rounded(result: types.Type, *operands: types.Type) -> types.Type:
    """Return the half that a `float32` result is rounded to, if the operands call for one."""
    variables = {t for t in operands if not (isinstance(t, types.Literal) or bounds_of(t))}
    wide = variables - {*_BYTES, types.none}
    return wide.pop() if result == types.float32 and len(wide) == 1 and wide < {*HALVES} else result


def _of_ufunc(ufunc: np.ufunc, operands: Sequence[types.Type]) -> Loop | None:
    promoted = operands[:1] if ufunc is np.ldexp else operands  # an exponent stays an integer
    given = _dtypes(promoted) + _dtypes(operands[len(promoted) :])
    try:
        found = list(map(_computed, ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))))
    except TypeError:
        return None
    results = [_rounded(result, *promoted) for result in found[ufunc.nin :]]
    result = types.BaseTuple.from_types(results) if ufunc.nout > 1 else results[0]
    return Loop(tuple(found[: ufunc.nin]), result)


def _unless_none(wanted: types.Type, *operands: types.Type) -> list[types.Type]:
    return [given if given == types.none else wanted for given in operands]


# The rules of the functions that are not ufuncs. Each has its function's parameters and defaults.


def _where(condition: Any, x: Any, y: Any) -> Loop:
    common = _common(x, y)
    return Loop((types.boolean, common, common), _rounded(common, x, y))


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Loop:
    common = _common(a, a_min, a_max)
    return Loop((common, *_unless_none(common, a_min, a_max)), _rounded(common, a, a_min, a_max))


def _round(a: Any, decimals: Any = 0) -> Loop | None:
    if not isinstance(decimals, types.Integer):
        return None
    places = decimals if isinstance(decimals, types.Literal) else types.int64
    return Loop((_common(a), places), _rounded(_common(a), a))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Loop:
    common = _inexact(a, b)
    return Loop((common, common, *[real_type(common)] * 2, types.boolean), types.boolean)


def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Loop:
    common = _common(x)
    fills = _unless_none(real_type(common), nan, posinf, neginf)
    return Loop((common, types.boolean, *fills), _rounded(common, x))


def _angle(z: Any, deg: Any = False) -> Loop:
    return Loop((_inexact(z), types.boolean), _rounded(real_type(_inexact(z)), z))


def _sinc(x: Any) -> Loop:
    return Loop((_inexact(x),), _rounded(_inexact(x), x))


def _fix(x: Any) -> Loop | None:
    return _of_ufunc(np.trunc, [x])


def _test(x: Any) -> Loop:
    return Loop((_common(x),), types.boolean)


def _test_of_real(x: Any) -> Loop | None:
    return None if isinstance(x, types.Complex) else _test(x)


_RULES: dict[Any, Callable[..., Loop | None]] = {
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.fix: _fix,
    np.isclose: _isclose,
    np.nan_to_num: _nan_to_num,
    np.angle: _angle,
    np.sinc: _sinc,
    np.isposinf: _test_of_real,
    np.isneginf: _test_of_real,
    np.isreal: _test,
    np.iscomplex: _test,
}
_UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}
_IDENTITIES = {id(function) for function in (*_UFUNCS, *_RULES)}


def is_elementwise(function: Any) -> bool:
    """Tell whether this is one of NumPy's ufuncs, or a function such as `np.where`."""
    return id(function) in _IDENTITIES


def is_stocks(function: Any) -> bool:
    """Tell whether stock can compile an elementwise function for scalars."""
    return has_stock_loops(function) or function in (np.angle, np.sinc)


def parameters_of(function: Any, keywords: Mapping[str, Any]) -> inspect.Signature | None:
    """Return the parameters of an elementwise function. A ufunc's have no names."""
    if function not in _RULES:
        return None
    if function is np.clip and {"min", "max"} & keywords.keys():  # as NumPy 2.1 also has them
        return inspect.signature(lambda a, min=None, max=None: None)
    return inspect.signature(_RULES[function])


def loop_of(function: Any, operands: Sequence[types.Type]) -> Loop | None:
    """Return how an elementwise function computes, or None unless it takes these as scalars."""
    given = list(map(unless_none, operands))
    if isinstance(function, np.ufunc):
        is_scalar = len(given) == function.nin and all(isinstance(t, NUMBERS) for t in given)
        return _of_ufunc(function, given) if is_scalar else None
    rule = _RULES[function]
    parameters = inspect.signature(rule).parameters.values()
    is_scalar = len(given) == len(parameters) and all(
        isinstance(operand, NUMBERS) or (operand == types.none and parameter.default is None)
        for operand, parameter in zip(given, parameters, strict=True)
    )
    return rule(*given) if is_scalar else None
