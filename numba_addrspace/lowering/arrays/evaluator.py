"""An operand as a shape and a way to compute any element, so that expressions fuse."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import StructModel, array_lowering, cgutils, register_model
from numba_addrspace.lowering.arrays.nests import Extent, Indices, count, for_each, word
from numba_addrspace.lowering.copy.walks import MemRef
from numba_addrspace.lowering.core.small_powers import EXPONENTS, multiplied_out
from numba_addrspace.lowering.ptx.traps import assert_or_raise
from numba_addrspace.lowering.ufuncs import Traced, apply
from numba_addrspace.types.half_types import widened
from numba_addrspace.types.numpy_types.array_expressions import ArrayExpression, known_shape
from numba_addrspace.types.numpy_types.array_functions import REDUCTIONS, working_type
from numba_addrspace.types.numpy_types.ufunc_loops import real_type
from numba_addrspace.types.weak import as_double, as_single, has_double

_MISFIT = "the shapes of these arrays do not broadcast together"


@register_model(ArrayExpression)
class _ExpressionModel(StructModel):
    def __init__(self, models: Any, expression: ArrayExpression) -> None:
        fields = [(f"operand{n}", each) for n, each in enumerate(expression.operands)]
        super().__init__(models, expression, fields)


class LazyArray(NamedTuple):
    """An element reads its own place in each `aligned` view, and any in a `gathered` one."""

    shape: Sequence[Extent]
    at: Callable[[Indices], Any]  # gives a `Traced`
    aligned: Sequence[MemRef] = ()
    gathered: Sequence[MemRef] = ()


def _gathering(
    shape: Sequence[Extent], at: Callable[[Indices], Any], *parts: LazyArray
) -> LazyArray:
    views = [view for part in parts for view in (*part.aligned, *part.gathered)]
    return LazyArray(shape, at, gathered=views)


class Evaluator:
    """Makes operands in the function that `builder` is in. Shapes are checked as it does."""

    def __init__(self, context: Any, builder: ir.IRBuilder, is_double: bool = False) -> None:
        self.context, self.builder = context, builder
        self._settled = as_double if is_double else as_single  # what becomes of a weak number

    def operand(self, held: types.Type, value: ir.Value) -> LazyArray:
        """Return a number, an array or an expression as one."""
        if isinstance(held, types.Array):
            return self._array(held, value)
        if not isinstance(held, ArrayExpression):
            return LazyArray((), lambda _: self._traced(value, held).astype(self._settled(held)))
        return self.expression(held, cgutils.unpack_tuple(self.builder, value, len(held.operands)))

    def expression(self, expression: ArrayExpression, values: Sequence[ir.Value]) -> LazyArray:
        """Return an expression, given the value of each of its operands."""
        function, dtype = expression.function, self._settled(expression.dtype)
        pairs = list(zip(expression.operands, values, strict=True))
        if function is np.array:
            return self._converted(*pairs[0], dtype)
        if function is np.full:
            shape: Any = expression.extents
            return self.stretched(self._converted(*pairs[0], dtype), shape)
        if not pairs:
            return LazyArray(expression.extents, functools.partial(self._filler, function, dtype))
        if function in (*REDUCTIONS, np.linalg.norm):
            return self._reduction(expression, *pairs[0])
        if product := _PRODUCTS.get(function):
            factors = [self._converted(*pair, widened(dtype)) for pair in pairs]
            found = product(self, *factors, widened(dtype))
            return found._replace(at=lambda index: found.at(index).astype(dtype))
        return self._elementwise(expression, [self.operand(*pair) for pair in pairs])

    def _traced(self, value: ir.Value, held: types.Type) -> Any:
        return Traced(self.context, self.builder, value, held)

    def _number(self, number: int, dtype: types.Type) -> Any:
        return self._traced(cgutils.bool_t(number), types.boolean).astype(dtype)

    def _filler(self, function: Any, dtype: types.Type, index: Indices) -> Any:
        if function is np.eye:
            return self._traced(self.builder.icmp_signed("==", *index), types.boolean).astype(dtype)
        return self._number(int(function is np.ones), dtype)

    # Shapes

    def shape_of(self, held: types.Array, value: ir.Value) -> list[Extent]:
        """Return an array's extents, as constants where its type knows them."""
        view = MemRef.of(self.context, self.builder, held, value)
        pairs = zip(known_shape(held), view.extents, strict=True)
        return [extent if known is None else known for known, extent in pairs]

    def _require(self, condition: ir.Value, problem: str) -> None:
        assert_or_raise(self.context, self.builder, condition, problem)

    def _is(self, first: Extent, second: Extent) -> ir.Value:
        return self.builder.icmp_signed("==", word(first), word(second))

    def same(self, first: Extent, second: Extent, problem: str) -> Extent:
        """Require two extents to be equal, and return the one that says more."""
        if not (isinstance(first, int) and isinstance(second, int)):
            self._require(self._is(first, second), problem)
        return first if isinstance(first, int) else second

    def _common_shape(self, operands: Sequence[LazyArray]) -> list[Extent]:
        shape: list[Extent] = []
        for axis in range(-max(len(each.shape) for each in operands), 0):
            extents = [each.shape[axis] for each in operands if len(each.shape) >= -axis]
            fixed = [extent for extent in extents if isinstance(extent, int) and extent != 1]
            open_ = [extent for extent in extents if not isinstance(extent, int)]
            shape.append(fixed[0] if fixed else functools.reduce(self._longer, open_ or [1]))
        return shape

    def _longer(self, first: Extent, second: Extent) -> Extent:
        return self.builder.select(self._is(first, 1), word(second), word(first))

    def stretched(self, operand: LazyArray, shape: Sequence[Extent]) -> LazyArray:
        """Return an operand with `shape`, which it has to broadcast to."""
        builder, moves = self.builder, []
        for own, wanted in zip(
            operand.shape, shape[len(shape) - len(operand.shape) :], strict=True
        ):
            if isinstance(own, int):
                moves.append(cgutils.bool_t(own != 1))
                if own != 1:
                    self.same(own, wanted, _MISFIT)
            else:
                moves.append(builder.not_(self._is(own, 1)))
                self._require(builder.or_(self._is(own, 1), self._is(own, wanted)), _MISFIT)

        def at(index: Indices) -> Any:
            own = zip(moves, index[len(index) - len(moves) :], strict=True)
            return operand.at([_chosen(builder, does, n, word(0)) for does, n in own])

        return operand._replace(shape=shape, at=at)

    # Elements

    def pointer(self, held: types.Array, value: ir.Value) -> Callable[[Indices], ir.Value]:
        """Return what gives the address of any element of an array."""
        array = self.context.make_array(held)(self.context, self.builder, value)
        return functools.partial(cgutils.get_item_pointer, self.context, self.builder, held, array)

    def _array(self, held: types.Array, value: ir.Value) -> LazyArray:
        context, builder, pointer = self.context, self.builder, self.pointer(held, value)

        def at(index: Indices) -> Any:
            loaded = array_lowering.load_item(context, builder, held, pointer(index))
            return self._traced(loaded, held.dtype)

        return LazyArray(self.shape_of(held, value), at, [MemRef.of(context, builder, held, value)])

    def _converted(self, held: types.Type, value: ir.Value, dtype: types.Type) -> LazyArray:
        if not isinstance(held, types.BaseTuple):
            operand = Evaluator(self.context, self.builder, has_double(dtype)).operand(held, value)
            return operand._replace(at=lambda index: _as_numpy_casts(operand.at(index), dtype))
        values = cgutils.unpack_tuple(self.builder, value, len(held))
        items = [self._converted(*each, dtype) for each in zip(held, values, strict=True)]

        def at(index: Indices) -> Any:
            if isinstance(index[0], ir.Constant):
                return items[index[0].constant].at(index[1:])
            found = items[0].at(index[1:])
            for n, item in enumerate(items[1:], 1):
                chosen = self._is(index[0], n), item.at(index[1:]).value, found.value
                found = found.like(self.builder.select(*chosen))
            return found

        return _gathering([len(items), *items[0].shape], at, *items)

    def _elementwise(self, expression: ArrayExpression, operands: Sequence[LazyArray]) -> LazyArray:
        shape = self._common_shape(operands)
        operands = [self.stretched(each, shape) for each in operands]
        exponent = getattr(expression.operands[-1], "literal_value", 0)
        dtype = self._settled(expression.dtype)
        is_real_power = expression.function is np.power and dtype in types.real_domain

        def at(index: Indices) -> Any:
            given = [each.at(index) for each in operands]
            if is_real_power and exponent in EXPONENTS:
                return multiplied_out(operator.mul, given[0].astype(dtype), exponent)
            return apply(expression.function, given)

        aligned = [view for each in operands for view in each.aligned]
        return LazyArray(shape, at, aligned, [view for each in operands for view in each.gathered])

    def _fold(
        self, shape: Sequence[Extent], start: Sequence[Any], step: Callable[..., Sequence[Any]]
    ) -> list[Any]:
        """Return the state after `step(index, *state)` has had each index."""
        slots = [cgutils.alloca_once_value(self.builder, each.value) for each in start]

        def state() -> list[Any]:
            return [each.like(self.builder.load(s)) for each, s in zip(start, slots, strict=True)]

        def body(index: Indices) -> None:
            for following, slot in zip(step(index, *state()), slots, strict=True):
                self.builder.store(following.value, slot)

        for_each(self.builder, shape, body)
        return state()

    def _total(
        self, shape: Sequence[Extent], term: Callable[[Indices], Any], dtype: types.Type
    ) -> Any:
        zero, size = self._number(0, dtype), count(self.builder, shape)
        if dtype in types.real_domain and isinstance(size, int) and size:
            zero = zero.constant(-0.0)  # whose addition folds away
        return self._fold(shape, [zero], lambda index, total: [total + term(index)])[0]

    # Products

    def matmul(self, a: LazyArray, b: LazyArray, dtype: types.Type) -> LazyArray:
        """Return the product of vectors and matrices."""
        inner = self.same(
            a.shape[-1], b.shape[0], "the inner axes of this product differ in length"
        )
        rows = len(a.shape) - 1

        def at(index: Indices) -> Any:
            def term(k: Indices) -> Any:
                return a.at([*index[:rows], *k]) * b.at([*k, *index[rows:]])

            return self._total([inner], term, dtype)

        return _gathering([*a.shape[:-1], *b.shape[1:]], at, a, b)

    def vdot(self, a: LazyArray, b: LazyArray, dtype: types.Type) -> LazyArray:
        """Return the product of two vectors, the first conjugated."""
        return self.matmul(a._replace(at=lambda index: np.conjugate(a.at(index))), b, dtype)

    def outer(self, a: LazyArray, b: LazyArray, dtype: types.Type) -> LazyArray:
        """Return the product of each pair of elements."""
        return _gathering([*a.shape, *b.shape], lambda n: a.at(n[:1]) * b.at(n[1:]), a, b)

    def cross(self, a: LazyArray, b: LazyArray, dtype: types.Type) -> LazyArray:
        """Return the cross product. It is always small, so its index is a constant."""
        for each in a, b:
            self.same(3, each.shape[0], "np.cross takes two vectors of three elements")

        def at(index: Indices) -> Any:
            j, k = ([word((index[0].constant + step) % 3)] for step in (1, 2))
            return a.at(j) * b.at(k) - a.at(k) * b.at(j)

        return _gathering([3], at, a, b)

    # Reductions

    def _reduction(
        self, expression: ArrayExpression, held: types.Type, value: ir.Value
    ) -> LazyArray:
        function, axis, dtype = expression.function, expression.axis, expression.dtype
        working = widened(working_type(expression))
        is_narrowed = working == types.float32 and getattr(held, "dtype", 0) in types.integer_domain
        is_shifted = is_narrowed and function in (np.var, np.std)
        source = self._converted(held, value, held.dtype if is_shifted else working)
        shape = list(source.shape)
        along = shape if axis is None else [shape.pop(axis)]
        if function in _EXTREMA:
            is_filled = self.builder.not_(self._is(count(self.builder, along), 0))
            self._require(is_filled, f"an empty array has no {function.__name__}")

        def at(index: Indices) -> Any:
            def item(k: Indices) -> Any:
                return source.at(k if axis is None else [*index[:axis], *k, *index[axis:]])

            term = self._above_least(along, item, held.dtype) if is_shifted else item
            return self._reduce(function, along, term, working).astype(dtype)

        return _gathering([] if axis is None else shape, at, source)

    def _above_least(
        self, shape: Sequence[Extent], item: Callable[[Indices], Any], dtype: types.Integer
    ) -> Callable[[Indices], Any]:
        """Give integers as `float32` distances from the least, to keep the digits that vary."""
        most = self._number(0, dtype).constant(dtype.maxval)
        least = self._fold(shape, [most], lambda k, x: [np.minimum(x, item(k))])[0]
        base = least.astype(types.uint64)
        return lambda k: (item(k).astype(types.uint64) - base).astype(types.float32)

    def _reduce(
        self,
        function: Any,
        shape: Sequence[Extent],
        item: Callable[[Indices], Any],
        dtype: types.Type,
    ) -> Any:
        real = real_type(dtype)
        if function is np.linalg.norm:
            return np.sqrt(self._total(shape, lambda k: _squared_length(item(k)), real))
        if function in (np.var, np.std):
            mean = self._reduce(np.mean, shape, item, dtype)
            variance = self._reduce(np.mean, shape, lambda k: _squared_length(item(k) - mean), real)
            return variance if function is np.var else np.sqrt(variance)
        if function is np.nansum:
            zero = self._number(0, dtype)
            return self._total(shape, lambda k: np.where(np.isnan(x := item(k)), zero, x), dtype)
        if function in (np.sum, np.any, np.mean):
            total = self._total(shape, item, dtype)
            size = self._traced(word(count(self.builder, shape)), types.intp)
            return total / size.astype(dtype) if function is np.mean else total
        if function in (np.prod, np.all):
            return self._fold(shape, [self._number(1, dtype)], lambda k, x: [x * item(k)])[0]

        wants_index = function in (np.argmin, np.argmax)

        def step(k: Indices, best: Any, where: Any, position: Any) -> list[Any]:
            x = item(k)
            is_better = _EXTREMA[function](x, best) | np.isnan(x)
            is_better = is_better & ~np.isnan(best) if wants_index else is_better
            return [
                np.where(is_better, x, best),
                np.where(is_better, position, where),
                position + 1,
            ]

        zero = self._number(0, types.intp)
        best, where, _ = self._fold(shape, [item([word(0)] * len(shape)), zero, zero], step)
        return where if wants_index else best


_EXTREMA: dict[Any, Any] = dict.fromkeys([np.min, np.argmin], np.less)
_EXTREMA |= dict.fromkeys([np.max, np.argmax], np.greater)
_PRODUCTS: dict[Any, Callable[..., LazyArray]] = {
    np.matmul: Evaluator.matmul,
    np.inner: Evaluator.matmul,
    np.vdot: Evaluator.vdot,
    np.outer: Evaluator.outer,
    np.cross: Evaluator.cross,
}


def _as_numpy_casts(x: Any, dtype: types.Type) -> Any:
    """Stock's cast of a `float16` to an integer rounds to the nearest, where NumPy truncates."""
    return (x.astype(widened(x.type)) if isinstance(dtype, types.Integer) else x).astype(dtype)


def _squared_length(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.kind == "c" else x * x


def _chosen(builder: ir.IRBuilder, condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    if isinstance(condition, ir.Constant):
        return yes if condition.constant else no
    return builder.select(condition, yes, no)
