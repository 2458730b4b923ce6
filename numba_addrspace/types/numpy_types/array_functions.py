"""The dtype and the shape of the result of each of NumPy's functions of arrays.

A rule has its function's parameters, and is given their types. Dtypes are NumPy 2's.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types

from numba_addrspace._numba import parse_dtype
from numba_addrspace.types.array import Extents
from numba_addrspace.types.errors import Misuse
from numba_addrspace.types.half_types import HALVES, NUMBERS
from numba_addrspace.types.numpy_types.array_expressions import ArrayExpression, known_shape
from numba_addrspace.types.numpy_types.ufunc_loops import loop_of, real_type
from numba_addrspace.types.structure import as_items
from numba_addrspace.types.weak import (
    PYTHON_COMPLEX,
    PYTHON_FLOAT,
    Weak,
    as_single,
    has_double,
    has_weak,
    is_inexact,
    weak_like,
)

_NAMES = (
    "add add sub subtract mul multiply truediv divide floordiv floor_divide mod remainder "
    "pow power lshift left_shift rshift right_shift and bitwise_and or bitwise_or xor bitwise_xor "
    "lt less le less_equal eq equal ne not_equal ge greater_equal gt greater "
    "neg negative pos positive invert invert abs absolute matmul matmul"
)
_PAIRS = list(zip(*[iter(_NAMES.split())] * 2, strict=True))
OPERATORS = {getattr(operator, f"__{ours}__"): getattr(np, theirs) for ours, theirs in _PAIRS}
OPERATORS |= {abs: np.absolute, pow: np.power}
IN_PLACE = {
    vars(operator)[name]: getattr(np, theirs)
    for ours, theirs in _PAIRS
    if (name := f"__i{ours}__") in vars(operator)
}

ALLOCATE = (
    "use cuda.local.array or cuda.shared.array with a constant size, or pass in an array from "
    "the host, and fill it in a loop"
)
_PYTHONS: dict[Any, Any] = {float: types.float64, int: types.int64, bool: types.boolean}
_PYTHONS[complex] = types.complex128


class UnfitError(Exception):
    """The arguments are not what a rule takes. With no `Misuse`, another may take them."""

    def __init__(self, misuse: Misuse | None = None) -> None:
        self.misuse = misuse


def _refuse(problem: str, fix: str) -> NoReturn:
    raise UnfitError(Misuse(problem, fix))


def _shown(extents: Extents) -> str:
    return str(extents).replace("None", "?")


def broadcast(*shapes: Extents) -> Extents:
    """Return the shape that these stretch to. A launch checks the extents that are not known."""
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(fixed := extents - {None}) > 1:
            listed = " and ".join(_shown(shape) for shape in shapes if shape)
            _refuse(f"the shapes {listed} do not broadcast together", "give each axis one extent")
        result.append(next(iter(fixed or extents), 1))
    return tuple(result)


def check_assignable(target: types.Array, value: ArrayExpression, *, in_place: bool) -> None:
    """Refuse to store what NumPy would."""
    wanted = known_shape(target)
    pairs = zip(wanted[::-1], broadcast(wanted, value.extents)[::-1], strict=False)
    if value.ndim > target.ndim or any(n == 1 and m not in (1, None) for n, m in pairs):
        problem = f"cannot store the shape {_shown(value.extents)} in the shape {_shown(wanted)}"
        _refuse(problem, "give the target as many axes, or reduce the value")
    kinds = _kind(value.dtype), _kind(target.dtype)
    if kinds[0] > kinds[1] and (in_place or isinstance(value.dtype, types.Complex)):
        problem = f"cannot store a result of {value.dtype} in an array of {target.dtype}"
        _refuse(problem, "convert it first, as with astype or .real, or use a wider array")


def _kind(number: types.Type) -> int:
    number = as_single(number)
    ranks = [types.Boolean, types.Integer, (types.Float, *map(type, HALVES)), types.Complex]
    return next(rank for rank, kind in enumerate(ranks) if isinstance(number, kind))


class Rules(NamedTuple):
    """The rules for a function that is compiled with `float32=True`, or without.

    An array has one dtype, but a result that `is_consumed` at once can stay weak until then.
    """

    float32: bool
    is_consumed: bool = False

    def element(self, given: types.Type) -> types.Type:
        """Return the type of an operand's elements."""
        if isinstance(given, types.BaseTuple):
            if len(shapes := set(map(known_shape, given))) != 1 or None in shapes.pop():
                problem = "cannot make an array of items whose shapes differ or are not constant"
                _refuse(problem, "give it numbers, or arrays of one static shape")
            items = [self.element(item) for item in given]
            return functools.reduce(self._common, map(types.unliteral, items))
        element = given.dtype if isinstance(given, types.Array | ArrayExpression) else given
        if not isinstance(element, (*NUMBERS, Weak, types.NoneType)):
            raise UnfitError
        return element

    def _common(self, *elements: types.Type) -> types.Type:
        common = self._loop(np.add, elements)[1]
        stays_weak = has_weak(*elements) and not any(map(is_inexact, elements))
        return (PYTHON_COMPLEX if _kind(common) > 2 else PYTHON_FLOAT) if stays_weak else common

    def _loop(self, function: Any, elements: Sequence[types.Type]) -> tuple[list[Any], Any]:
        """Return the types that go into a function, and the one that comes out."""
        given = [self._beside(each, elements) for each in elements]
        if (loop := loop_of(function, given)) is None or isinstance(loop.result, types.BaseTuple):
            raise UnfitError
        if self.float32 and has_double(*loop.operands) and not has_double(*given):
            pairs = zip(given, loop.operands, strict=True)
            narrow = [types.float32 if _kind(t) < 2 and has_double(w) else t for t, w in pairs]
            return self._loop(function, narrow)
        return given, loop.result

    def _beside(self, given: types.Type, others: Sequence[types.Type]) -> types.Type:
        """A weak number takes the precision of the floats that it meets."""
        if not isinstance(given, Weak):
            return given
        floats = {t for t in others if isinstance(t, NUMBERS) and _kind(t) > 1}
        if has_double(*floats) or not (floats or self.float32):
            return given.double
        is_half = len(floats) == 1 and floats <= {*HALVES} and _kind(given) == 2
        return floats.pop() if is_half else given.single

    def elementwise(self, function: Any, *operands: types.Type) -> ArrayExpression:
        """Type a ufunc, or a function such as `np.where`."""
        shapes, elements = list(map(known_shape, operands)), list(map(self.element, operands))
        chosen = _PROMOTED.get(function, range(len(operands)))
        arrays = [elements[n] for n in chosen if shapes[n]]
        if floats := [each for each in arrays if _kind(each) > 1]:  # as Python's integers do
            for n in chosen:
                if isinstance(elements[n], types.Integer) and not shapes[n]:
                    is_exponent = function is np.power and n == 1
                    is_kept = is_exponent and isinstance(elements[n], types.Literal)
                    elements[n] = elements[n] if is_kept else real_type(floats[0])
        given, result = self._loop(function, elements)
        if self.is_consumed and is_inexact(result) and not any(map(is_inexact, elements)):
            given, result = list(map(weak_like, given)), weak_like(result)
        converted = [
            _converted(operand, dtype) if shape else dtype
            for operand, dtype, shape in zip(operands, given, shapes, strict=True)
        ]
        return ArrayExpression(function, converted, result, broadcast(*shapes))

    # New arrays

    def _dtype(self, given: Any, default: types.Type) -> types.Type:
        if given in (None, types.none):
            stays_weak = isinstance(default, Weak) and self.is_consumed
            return default if stays_weak else self._beside(types.unliteral(default), ())
        if (pythons := _PYTHONS.get(getattr(given, "typing_key", None))) is not None:
            return pythons
        named = None if isinstance(given, types.Array) else parse_dtype(given)
        return self.element(named)

    def array(self, a: Any, dtype: Any = None) -> ArrayExpression:
        """Type `np.array`, `np.copy` and `astype`."""
        wanted = self._dtype(dtype, element := self.element(a))
        is_complex = isinstance(as_single(element), types.Complex)
        if is_complex and not isinstance(as_single(wanted), types.Complex | types.Boolean):
            problem = f"converting {as_single(element)} to {wanted} would drop the imaginary part"
            _refuse(problem, "take .real or abs first")
        return ArrayExpression(np.array, [a], wanted, known_shape(a))

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> ArrayExpression:
        """Type `np.full`. Its shape is a constant, or an array that has one."""
        is_like = isinstance(shape, types.Array | ArrayExpression)
        items = [] if is_like else as_items(shape)
        if not all(isinstance(item, types.Integer) for item in items):
            raise UnfitError
        extents = tuple(getattr(item, "literal_value", None) for item in items)
        if None in (extents := known_shape(shape) if is_like else extents):
            _refuse("an array of a run-time size needs a heap, which a kernel lacks", ALLOCATE)
        if min(filter(None, extents), default=0) < 0:
            _refuse(f"the shape {extents} has a negative extent", "give it none below 0")
        default = self.element(shape if is_like else fill_value)
        made = ArrayExpression(np.full, [fill_value], self._dtype(dtype, default), extents)
        target = types.Array(made.dtype, made.ndim, "C")
        broadcast(extents, known_shape(fill_value))
        check_assignable(target, self.array(fill_value), in_place=False)
        return made

    def filled(self, function: Any, shape: Any, dtype: Any = None) -> ArrayExpression:
        """Type `np.zeros`, `np.ones`, `np.empty`, `np.eye`, and those that end in `_like`."""
        default = types.float32 if self.float32 else types.float64
        like = self.full(shape, default, types.NumberClass(default) if _is_none(dtype) else dtype)
        is_inherited = isinstance(shape, types.Array | ArrayExpression) and _is_none(dtype)
        return ArrayExpression(
            function, [], shape.dtype if is_inherited else like.dtype, like.extents
        )

    def eye(self, N: Any, M: Any = None, *, dtype: Any = None) -> ArrayExpression:  # noqa: N803
        """Type `np.eye`."""
        return self.filled(np.eye, types.Tuple([N, N if _is_none(M) else M]), dtype)

    # Products

    def _product(self, function: Any, a: Any, b: Any, extents: Extents) -> ArrayExpression:
        dtype = self._loop(np.multiply, [self.element(a), self.element(b)])[1]
        return ArrayExpression(function, [a, b], dtype, extents)

    def matmul(self, a: Any, b: Any, function: Any = np.matmul) -> ArrayExpression:
        """Type `@`, `np.dot`, `np.inner` and `np.vdot`."""
        left, right = known_shape(a), known_shape(b)
        ranks = (1, 2) if function is np.matmul else (1,)
        shapes = f"the shapes {_shown(left)} and {_shown(right)}"
        if len(left) not in ranks or len(right) not in ranks:
            kinds = "vectors and matrices" if function is np.matmul else "vectors"
            _refuse(f"cannot multiply {shapes}", f"in a kernel, this product takes only {kinds}")
        if len({left[-1], right[0]} - {None}) > 1:
            _refuse(f"cannot multiply {shapes}", "give the inner axes one extent")
        return self._product(function, a, b, left[:-1] + right[1:])

    def outer(self, a: Any, b: Any) -> ArrayExpression:
        """Type `np.outer`."""
        if len(known_shape(a)) != 1 or len(known_shape(b)) != 1:
            _refuse("in a kernel, np.outer takes only vectors", "ravel them first")
        return self._product(np.outer, a, b, known_shape(a) + known_shape(b))

    def cross(self, a: Any, b: Any) -> ArrayExpression:
        """Type `np.cross`."""
        if not {known_shape(a), known_shape(b)} <= {(3,), (None,)}:
            shapes = f"{_shown(known_shape(a))} and {_shown(known_shape(b))}"
            _refuse(f"np.cross cannot take the shapes {shapes}", "give it two vectors of three")
        return self._product(np.cross, a, b, (3,))

    # Reductions

    def reduction(self, function: Any, a: Any, axis: Any = None) -> ArrayExpression:
        """Type `np.sum` and its kin."""
        element, shape = as_single(self.element(a)), known_shape(a)
        along = None if _is_none(axis) else getattr(axis, "literal_value", axis)
        if along is not None and along not in range(-len(shape), len(shape)):
            problem = f"the axis of {function.__name__} must be a constant below {len(shape)}"
            if isinstance(axis, types.BaseTuple):
                _refuse(f"{problem}, not a tuple", "reduce along one axis at a time")
            _refuse(problem, "give it a literal, a global or a nas.constexpr")
        along = along and along % len(shape)
        extents = () if along is None else shape[:along] + shape[along + 1 :]
        return ArrayExpression(function, [a], self._reduced(function, element), extents, along)

    def _reduced(self, function: Any, element: types.Type) -> types.Type:
        is_exact = _kind(element) < 2
        if function in (np.any, np.all):
            return types.boolean
        if function in (np.argmin, np.argmax):
            return types.int64
        if function in (np.sum, np.nansum, np.prod) and is_exact:
            return types.int64 if getattr(element, "signed", True) else types.uint64
        is_real = function in (np.linalg.norm, np.var, np.std)
        if (is_real or function is np.mean) and is_exact:
            return types.float32 if self.float32 else types.float64
        return real_type(element) if is_real else element

    def norm(self, x: Any, ord: Any = None, axis: Any = None) -> ArrayExpression:
        """Type `np.linalg.norm`."""
        of_vectors = len(known_shape(x)) == 1 or not _is_none(axis)
        if not (
            _is_none(ord) or getattr(ord, "literal_value", None) == (2 if of_vectors else "fro")
        ):
            fix = "write np.abs(x).sum() for the 1-norm, or np.abs(x).max() for the largest"
            _refuse("in a kernel, np.linalg.norm is Euclidean", fix)
        return self.reduction(np.linalg.norm, x, axis)

    def table(self) -> dict[Any, tuple[Callable[..., ArrayExpression], int]]:
        """Return each function's rule, and how many of its leading parameters hold operands."""
        found: dict[Any, tuple[Callable[..., ArrayExpression], int]] = {
            np.array: (self.array, 1),
            np.asarray: (self.array, 1),
            sum: (lambda items: self.reduction(np.sum, items, types.literal(0)), 1),
            np.copy: (lambda a: self.array(a), 1),
            np.eye: (self.eye, 0),
            np.identity: (lambda n, dtype=None: self.eye(n, dtype=dtype), 0),
            np.outer: (self.outer, 2),
            np.cross: (self.cross, 2),
            np.linalg.norm: (self.norm, 1),
        }
        for name in "zeros", "ones", "empty":
            rule = functools.partial(self.filled, getattr(np, name))
            found |= dict.fromkeys([getattr(np, name), getattr(np, f"{name}_like")], (rule, 0))
        found |= dict.fromkeys([np.full, np.full_like], (self.full, 2))
        for function, computed in _INNER_PRODUCTS.items():
            found[function] = functools.partial(self._of_two, computed), 2
        reductions = {each: each for each in REDUCTIONS} | SYNONYMS
        for function, computed in reductions.items():
            found[function] = functools.partial(self.reduction, computed), 1
        return found

    def _of_two(self, function: Any, a: Any, b: Any) -> ArrayExpression:
        return self.matmul(a, b, function)


_INNER_PRODUCTS = {np.matmul: np.matmul, np.dot: np.matmul, np.inner: np.inner, np.vdot: np.vdot}
PRODUCTS = *_INNER_PRODUCTS, np.outer, np.cross
REDUCTIONS: Any = np.sum, np.prod, np.min, np.max, np.mean, np.any, np.all, np.argmin, np.argmax
REDUCTIONS += np.nansum, np.var, np.std
SYNONYMS = {np.amin: np.min, np.amax: np.max, np.average: np.mean}
# The operands that are promoted together, where a condition or a count is not among them.
_PROMOTED: dict[Any, Sequence[int]] = {
    np.where: (1, 2),
    np.round: (0,),
    np.around: (0,),
    np.ldexp: (0,),
}


def working_type(reduction: ArrayExpression) -> types.Type:
    """Return the type that a reduction converts its operand's elements to."""
    element = as_single(Rules(float32=False).element(*reduction.operands))
    is_kept = reduction.function in (np.argmin, np.argmax) or isinstance(element, types.Complex)
    return element if is_kept and reduction.dtype != types.boolean else reduction.dtype


def _is_none(given: Any) -> bool:
    return given is None or given == types.none


def _converted(operand: types.Type, dtype: types.Type) -> types.Type:
    is_same = getattr(operand, "dtype", None) == dtype and not isinstance(operand, types.BaseTuple)
    return operand if is_same else ArrayExpression(np.array, [operand], dtype, known_shape(operand))
